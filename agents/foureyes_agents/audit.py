"""The audit agent follows each tenant's log, and closes each finished run with a summary. It has no model."""

from collections.abc import Iterable

import structlog
from autogen_core import AgentRuntime, MessageContext, RoutedAgent, TypeSubscription, event
from pydantic import BaseModel

from foureyes import limits
from foureyes.client.client import Client
from foureyes.records import AUDIT, EventType
from foureyes.values import Summary
from foureyes_agents.summary import Account

_log = structlog.get_logger()
_ENDING = f'"event_type":"{EventType.RUN_FINISHED}"'.encode()


class LogGrew(BaseModel):
    """The host publishes this for each new stretch of a log, and the next only when this is handled."""

    tenant: str
    start: int
    end: int


class AuditAgent(RoutedAgent):
    def __init__(self, client: Client, worker: str) -> None:
        super().__init__("Checks the chain of each finished run, and writes its closing summary.")
        self._client = client
        self._worker = worker

    @event
    async def on_log(self, message: LogGrew, ctx: MessageContext) -> None:
        client = self._client.for_tenant(message.tenant)
        finished = [
            record.run_id
            async for record in client.tail(message.start, message.end)
            if _ENDING in record.line and record.event_type == EventType.RUN_FINISHED and record.run_id
        ]
        summaries: list[Summary] = []
        size = 0
        account: Account | None = None
        async for record in client.records(*finished):
            if account is None or record.run_id != account.run_id:
                if account is not None:
                    summaries.append(account.summary())
                    size += len(summaries[-1].body)
                if size >= limits.FRAME_BYTES:
                    await self._write(client, summaries)
                    summaries, size = [], 0
                account = Account(record.run_id or "")
            account.add(record)
        if account is not None:
            await self._write(client, [*summaries, account.summary()])

    async def _write(self, client: Client, summaries: list[Summary]) -> None:
        for summary in summaries:
            if summary.fault:
                _log.error("audit.chain_broken", run_id=summary.run_id, fault=summary.fault)
        await client.summarize(summaries, worker=self._worker)


async def register_audit(runtime: AgentRuntime, client: Client, worker: str, stages: Iterable[str]) -> None:
    await AuditAgent.register(
        runtime, AUDIT, lambda: AuditAgent(client, worker), skip_direct_message_subscription=True
    )
    for stage in dict.fromkeys([*stages, AUDIT]):
        await runtime.add_subscription(TypeSubscription(stage, AUDIT))
