"""AgentChat teams. Each message is committed to the host, and then handed to the team in this process.

No other process could take it: the participants are objects in this one, and `run` reads a queue in memory.
A team also needs what a host's queue does not give: each message once and in order, with its sender's
cancellation token.
"""

import asyncio
import contextvars
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from autogen_core import (
    Agent,
    AgentId,
    AgentRuntime,
    CancellationToken,
    MessageContext,
    Subscription,
    TopicId,
)

from foureyes.errors import FoureyesError, Unavailable
from foureyes.ids import new_id
from foureyes.telemetry import logs
from foureyes_workers.instances import Instances
from foureyes_workers.sending import Envelope
from foureyes_workers.team_agent import TeamAgent

_log = logs.get_logger()

_PACKAGE = "autogen_agentchat.teams._group_chat"
_MEMBERS = {
    f"{_PACKAGE}._chat_agent_container.ChatAgentContainer",
    f"{_PACKAGE}._base_group_chat_manager.BaseGroupChatManager",
}
"""By name, so that a program with no team need not import AgentChat."""
_ENDINGS = ("GroupChatError", "GroupChatTermination")
_OUTPUT, _TURN = "GroupChatMessage", "GroupChatRequestPublish"
_STOPPED = "The runtime was stopped while the team was running."
_token = contextvars.ContextVar[CancellationToken | None]("team_token", default=None)
"""That of the message which a team's agent is handling."""


def is_member(kind: type | None) -> bool:
    return any(f"{it.__module__}.{it.__name__}" in _MEMBERS for it in getattr(kind, "__mro__", ()))


class Teams:
    def __init__(
        self,
        runtime: AgentRuntime,
        agent: TeamAgent,
        handle: Callable[[Agent, Envelope], Awaitable[Any]],
        on_unhandled: Callable[[BaseException], None],
    ) -> None:
        self.members = Instances(runtime, sys.maxsize)
        """Never evicted, since a member's state is nowhere else."""
        self.subscriptions: dict[str, Subscription] = {}
        self._agent = agent
        self._handle = handle
        self._on_unhandled = on_unhandled
        self._context = contextvars.copy_context()
        self._handlers: dict[asyncio.Task[Any], TopicId | None] = {}
        """With the topic of each one's event."""
        self._lines = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._sending = 0
        self._started = asyncio.Event()
        self._is_stopping = False

    @property
    def is_idle(self) -> bool:
        return not (self._handlers or self._sending)

    def sender_for_host(self, sender: AgentId | None) -> AgentId | None:
        return self._agent.id_for(sender) if sender and self.members.has_factory(sender.type) else sender

    def subscribers(self, topic: TopicId) -> list[AgentId]:
        matching = (it.map_to_agent(topic) for it in self.subscriptions.values() if it.is_match(topic))
        return list(dict.fromkeys(matching))

    async def publish(self, envelope: Envelope, topic: TopicId, subscribers: list[AgentId]) -> None:
        name, sender = type(envelope.message).__name__, envelope.context.sender
        recipients = [it for it in subscribers if it != sender]
        async with self._in_order(topic.source):
            try:
                await self._agent.publish(envelope, topic, self.sender_for_host(sender))
                if recipients and name not in (_OUTPUT, *_ENDINGS):  # those start no work
                    # In AutoGen, cancelling its token does not withdraw an event.
                    context = replace(envelope.context, cancellation_token=CancellationToken())
                    await self._until_delivered(Envelope(name, context, envelope.origin), topic)
            except FoureyesError as error:
                if name not in _ENDINGS:
                    raise
                _log.error("team.ending_not_recorded", exc_info=error)  # or its `run` would never return
            # The run may have been cancelled meanwhile. These two would then turn up in the next.
            if name in (_OUTPUT, _TURN) and (token := _token.get()) and token.is_cancelled():
                if name == _TURN:
                    raise asyncio.CancelledError
            else:
                await self._hand_over(envelope, recipients)

    async def call(self, envelope: Envelope, recipient: AgentId) -> Any:
        async def send() -> list[asyncio.Task[Any]]:
            async with self._in_order(recipient.key):
                await self._until_delivered(envelope, recipient)
                return await self._hand_over(envelope, [recipient])

        token = envelope.context.cancellation_token
        [handler] = await token.link_future(asyncio.ensure_future(send()))
        # As in AutoGen, a caller that gives up leaves the handler to heed its token.
        return await token.link_future(asyncio.shield(handler))

    @asynccontextmanager
    async def _in_order(self, team: str) -> AsyncIterator[None]:
        self._sending += 1
        try:
            async with self._lines[team]:
                yield
        finally:
            self._sending -= 1

    async def _until_delivered(self, envelope: Envelope, to: AgentId | TopicId) -> None:
        await self._started.wait()
        if not self._is_stopping:
            await self._agent.call(envelope, to, self.sender_for_host(envelope.context.sender))
        if self._is_stopping:
            raise Unavailable(_STOPPED)

    async def _hand_over(self, envelope: Envelope, recipients: list[AgentId]) -> list[asyncio.Task[Any]]:
        agents = []
        for id in recipients:
            async with self.members.use(id) as agent:
                agents.append(agent)
        # Nothing is awaited from here on, so every recipient has this message before any can answer it.
        handlers = [
            asyncio.create_task(self._run(agent, envelope), context=self._context.copy()) for agent in agents
        ]
        for handler in handlers:
            self._handlers[handler] = envelope.context.topic_id
            handler.add_done_callback(self._finished)
        return handlers

    async def _run(self, agent: Agent, envelope: Envelope) -> Any:
        _token.set(envelope.context.cancellation_token)
        try:
            return await self._handle(agent, envelope)
        except asyncio.CancelledError:
            if self._is_stopping:
                raise Unavailable(_STOPPED) from None
            raise
        except BaseException as error:
            if envelope.context.is_rpc:
                raise
            # Every participant raises at another's `GroupChatError`, since only the manager handles that.
            if type(envelope.message).__name__ not in _ENDINGS and not self._is_stopping:
                _log.warning("team.handler_failed", agent_type=agent.id.type, exc_info=error)
                self._on_unhandled(error)

    def _finished(self, handler: asyncio.Task[Any]) -> None:
        del self._handlers[handler]
        if not handler.cancelled():
            handler.exception()

    def start(self) -> None:
        self._started.set()

    def refuse_more(self) -> None:
        """A team that is running ends with an error, at its next message that would start work."""
        self._is_stopping = True

    async def stop(self, drain_seconds: float) -> None:
        self.refuse_more()
        await self._agent.close()  # which ends the wait of any team that a halt is holding
        await self._until_idle(drain_seconds)
        cut_short = {topic.source for topic in self._handlers.values() if topic}
        for handler in self._handlers:
            handler.cancel()
        for team in cut_short:
            await self._end(team)
        await self._until_idle(2)
        await self._agent.close()  # the teams' last messages have opened its stream again
        self._started.clear()
        self._is_stopping = False

    async def _end(self, team: str) -> None:
        """A handler that is cancelled tells nobody, and `run` would wait for ever."""
        from autogen_agentchat.teams._group_chat._events import GroupChatError, SerializableException

        topic = TopicId(f"group_topic_{team}", team)
        ending = GroupChatError(error=SerializableException.from_exception(Unavailable(_STOPPED)))
        context = MessageContext(None, topic, False, CancellationToken(), new_id())
        await self._hand_over(Envelope(ending, context, ""), self.subscribers(topic))

    async def _until_idle(self, seconds: float) -> None:
        until = asyncio.get_running_loop().time() + seconds
        while not self.is_idle and asyncio.get_running_loop().time() < until:
            await asyncio.sleep(0.01)
