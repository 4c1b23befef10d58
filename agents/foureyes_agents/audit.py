"""The audit agent follows each tenant's log, and closes each finished run with a summary. It has no model."""

from collections.abc import AsyncIterator, Iterable
from contextlib import suppress

from autogen_core import AgentRuntime, MessageContext, RoutedAgent, TypeSubscription, message_handler
from pydantic import BaseModel

from foureyes import limits, logs
from foureyes.client.client import Client
from foureyes.errors import InvalidInput, NotFound
from foureyes.records import AUDIT, MALFORMED, EventType
from foureyes.values import Summary
from foureyes_agents.summary import Account

_log = logs.get_logger()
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

    @message_handler
    async def on_log(self, message: LogGrew, ctx: MessageContext) -> None:
        client = self._client.for_tenant(message.tenant)
        finished = [run_id async for run_id in _endings(client, message.tenant, message.start, message.end)]
        closed: set[str] = set()
        with suppress(*MALFORMED):
            await self._close_intact(client, finished, closed)
        # An altered record may not say whose it is, so the runs that are left are read one at a time.
        for run_id in finished:
            if run_id not in closed:
                await self._close_alone(client, run_id)

    async def _close_intact(self, client: Client, finished: list[str], closed: set[str]) -> None:
        async def write(summaries: list[Summary]) -> None:
            if intact := [summary for summary in summaries if not summary.fault]:
                await client.summarize(intact, worker=self._worker)
                closed.update(summary.run_id for summary in intact)

        summaries: list[Summary] = []
        size = 0
        account: Account | None = None
        async for record in client.records(*finished):
            if account is None or record.run_id != account.run_id:
                if account is not None:
                    summaries.append(account.summary())
                    size += len(summaries[-1].body)
                if size >= limits.FRAME_BYTES:
                    await write(summaries)
                    summaries, size = [], 0
                account = Account(record.run_id or "")
            account.add(record)
        if account is not None:
            await write([*summaries, account.summary()])

    async def _close_alone(self, client: Client, run_id: str) -> None:
        account = Account(run_id)
        with suppress(*MALFORMED):  # the summary then says that the ending is missing
            async for record in client.records(run_id):
                account.add(record)
        summary = account.summary()
        if summary.fault:
            _log.error("audit.chain_broken", run_id=run_id, fault=summary.fault)
        try:
            await client.summarize([summary], worker=self._worker)
        except (NotFound, InvalidInput) as error:  # no retry can mend it, and the tenant's audit must go on
            _log.error("audit.summary_refused", run_id=run_id, exc_info=error)


async def _endings(client: Client, tenant: str, start: int, end: int) -> AsyncIterator[str]:
    """The runs that finish in this stretch. A damaged place in it is reported and passed over."""
    while start < end:
        try:
            async for record in client.tail(start, end):
                if _ENDING in record.line and record.event_type == EventType.RUN_FINISHED and record.run_id:
                    yield str(record.run_id)
                start += 1
            return
        except MALFORMED:  # which covers the `NotFound` of a record that has been removed
            _log.error("audit.log_broken", tenant=tenant, position=start)
            start += 1


async def register_audit(runtime: AgentRuntime, client: Client, worker: str, stages: Iterable[str]) -> None:
    await AuditAgent.register(
        runtime, AUDIT, lambda: AuditAgent(client, worker), skip_direct_message_subscription=True
    )
    for stage in dict.fromkeys([*stages, AUDIT]):
        await runtime.add_subscription(TypeSubscription(stage, AUDIT))
