"""Joins a host in this process to agents on a `SingleThreadedAgentRuntime`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from autogen_core import (
    AgentId,
    AgentRuntime,
    BaseAgent,
    CancellationToken,
    MessageContext,
    SingleThreadedAgentRuntime,
    TopicId,
    TypeSubscription,
    try_get_known_serializers_for_type,
)

from foureyes.client.connection import Connection
from foureyes.client.values import Request
from foureyes.evidence.messages import Attest, LogGrew, Seal
from foureyes.skills.step import Step
from foureyes_host.api.channel import connect_within
from foureyes_host.api.guard import Route
from foureyes_workers.process import RoleRuntime

_CANCEL_SECONDS = 2


class LocalRuntime(SingleThreadedAgentRuntime):
    """As on a host, a `Request` that is published on a workflow's first topic starts a run."""

    def __init__(
        self, stages: Iterable[str], start_run: Callable[[Request, TopicId], Awaitable[object]]
    ) -> None:
        super().__init__()
        self._stages = frozenset(stages)
        self._start_run = start_run

    async def publish_message(
        self,
        message: Any,
        topic_id: TopicId,
        *,
        sender: AgentId | None = None,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> None:
        if isinstance(message, Request) and topic_id.type in self._stages:
            await self._start_run(message, topic_id)
        else:
            await super().publish_message(
                message, topic_id, sender=sender, cancellation_token=cancellation_token, message_id=message_id
            )

    async def close(self) -> None:
        """AutoGen's own leaves its handlers running, and they would go on to call a host that has gone."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_CANCEL_SECONDS):
                while handlers := list(self._background_tasks):
                    for handler in handlers:
                        handler.cancel()
                    await asyncio.wait(handlers)
        await super().close()


class RuntimeWithin(RoleRuntime):
    """The durable runtime, on a host in this process."""

    _is_remote = False

    def __init__(self, routes: Sequence[Route], token: str, **options: Any) -> None:
        self._routes = routes
        super().__init__(None, token, **options)

    def _connect(self, address: str | None, token: str | None, patience: float) -> Connection:
        return connect_within(self._routes, token or "")

    async def relay(
        self, role: str, topics: Iterable[str], agents: AgentRuntime, is_drill: Callable[[], bool]
    ) -> None:
        """Hold the role's leases here, and have its agent on `agents` do the work."""
        await _Relay.register(
            self, role, lambda: _Relay(agents, is_drill), skip_direct_message_subscription=True
        )
        for kind in (Step, LogGrew, Attest, Seal):
            self.add_message_serializer(try_get_known_serializers_for_type(kind))
        for topic in topics:
            await self.add_subscription(TypeSubscription(topic, role))


class _Relay(BaseAgent):
    def __init__(self, agents: AgentRuntime, is_drill: Callable[[], bool]) -> None:
        super().__init__("Hands each delivery to the agent of the same id on another runtime.")
        self._agents = agents
        self._is_drill = is_drill

    async def on_message_impl(self, message: Any, ctx: MessageContext) -> Any:
        """By a call, because that runtime hides the errors of an event's handler."""
        if isinstance(message, Step) and not message.effect and self._is_drill():
            message = message.model_copy(update={"is_drill": True})
        token = _HandlerToken()
        call = asyncio.ensure_future(self._agents.send_message(message, self.id, cancellation_token=token))
        try:
            return await asyncio.shield(call)
        except asyncio.CancelledError:
            token.cancel()
            if not isinstance(message, Step):
                call.cancel()
            return await call  # as on a worker, a step is over only once its code has stopped


class _HandlerToken(CancellationToken):
    """Cancels the handler's task, but not the future on which its caller waits for it."""

    def link_future(self, future: asyncio.Future[Any]) -> asyncio.Future[Any]:
        return super().link_future(future) if isinstance(future, asyncio.Task) else future
