"""AutoGen's `AgentRuntime`, on a foureyes host."""

import asyncio
import os
import re
import signal
import socket
import time
import warnings
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

from autogen_core import (
    Agent,
    AgentId,
    AgentMetadata,
    AgentRuntime,
    AgentType,
    CancellationToken,
    InterventionHandler,
    MessageSerializer,
    Subscription,
    TopicId,
)
from opentelemetry.trace import TracerProvider

from foureyes import limits
from foureyes.client.connection import Connection
from foureyes.client.link import Link
from foureyes.errors import FoureyesError, InvalidInput
from foureyes.ids import new_id
from foureyes.net import wire
from foureyes_protos import workers_pb2
from foureyes_workers import codec, teams
from foureyes_workers.handling import Handling
from foureyes_workers.inbound import Inbound
from foureyes_workers.inbox import Inbox
from foureyes_workers.instances import Instances
from foureyes_workers.interventions import Interventions
from foureyes_workers.outbound import Outbound, context_of
from foureyes_workers.spans import Spans
from foureyes_workers.stateful import StatefulAgents
from foureyes_workers.subscriptions import Subscriptions
from foureyes_workers.team_agent import TeamAgent
from foureyes_workers.watchdog import Watchdog

_Agent = TypeVar("_Agent", bound=Agent)
_Operation = workers_pb2.Operation

_REGISTERING_SECONDS = 1.0
"""AutoGen adds a type's serializers after it registers the type, so a backlog may arrive between the two."""


class DurableRuntime(AgentRuntime):
    """Messages are committed to Postgres before they are confirmed, and handled at least once.

    `address` and `token` default to FOUREYES_ADDRESS and FOUREYES_TOKEN. The agent types named in `stateful`
    handle one message at a time for each agent, and their state commits with it. At most `concurrency`
    handlers run at a time, and at most `max_agents` idle agents are kept. A call fails after `call_timeout`
    seconds. The runtime reconnects by itself, and fails only once the host has been away for `patience`.
    The last three options are those of `SingleThreadedAgentRuntime`.
    """

    _is_remote = True
    """A host on the same event loop is blocked whenever the runtime is, and takes no lease meanwhile."""

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        stateful: Collection[str] = (),
        concurrency: int = 64,
        max_agents: int = 10_000,
        call_timeout: float = 600,
        patience: float = 60,
        intervention_handlers: Sequence[InterventionHandler] | None = None,
        ignore_unhandled_exceptions: bool = True,
        tracer_provider: TracerProvider | None = None,
    ) -> None:
        if isinstance(stateful, str):
            raise InvalidInput(f"`stateful` is a list of agent types, such as ['{stateful}'].")
        if not 0.001 <= call_timeout <= 1e9:
            raise InvalidInput("`call_timeout` is a number of seconds above zero.")
        if not 1 <= concurrency <= limits.WORKER_CONCURRENCY:
            raise InvalidInput(f"The concurrency must be from 1 to {limits.WORKER_CONCURRENCY:,}.")
        machine = re.sub(r"[^\w.-]", "_", socket.gethostname(), flags=re.ASCII)[:100]
        self.name = f"{machine}:{os.getpid()}:{new_id()[-4:]}"
        """How the records name this runtime."""
        self._connection = self._connect(address, token, patience)
        self._codec = codec.Codec()
        self._instances = Instances(self, max_agents)
        self._inbox = Inbox(self._handle, concurrency)
        self._link = self._inbox.link = Link(self._connection, self.name, self._inbox, patience)
        self._watchdog = Watchdog(self._inbox, self._connection, self.name)
        self._stateful = StatefulAgents(stateful, self._instances, self._link, max_agents)
        self._subscriptions = Subscriptions(self._register)
        self._skills: list[workers_pb2.Skill] = []
        self._registered_at = 0.0
        spans = Spans(tracer_provider)
        self._inbound = Inbound(self._codec, self._instances, self._stateful, spans, self._note_unhandled)
        team_agent = TeamAgent(self._connection, self.name, patience, self._codec)
        self._teams = teams.Teams(self, team_agent, self._inbound.give, self._note_unhandled)
        interventions = Interventions(intervention_handlers, spans)
        self._outbound = Outbound(
            self._inbox, self._codec, self._teams, interventions, spans, int(call_timeout * 1000)
        )
        self._is_started = False
        self._ignores_unhandled = ignore_unhandled_exceptions
        self._unhandled: BaseException | None = None

    def _connect(self, address: str | None, token: str | None, patience: float) -> Connection:
        return Connection(wire.resolve_address(address), wire.resolve_token(token), patience)

    def start(self) -> Awaitable[None]:
        """Begin to handle messages. Awaiting the result is optional, and waits for the host to answer."""
        if self._is_started:
            raise RuntimeError("Runtime is already started")
        self._is_started = self._inbox.is_open = True
        self._teams.start()
        if self._is_remote:
            self._watchdog.start()
        offered = asyncio.ensure_future(self._offer())
        offered.add_done_callback(lambda done: done.cancelled() or done.exception())
        return offered

    async def stop(self, drain_seconds: float = 30) -> None:
        """Take no more messages, and give running handlers this long. Queued messages stay queued."""
        if not self._is_started:
            raise RuntimeError("Runtime is not started")
        self._is_started = False
        if unknown := self._stateful.types.difference(self._instances.types):
            warnings.warn(f"`stateful` names '{min(unknown)}', which was never registered.", stacklevel=2)
        withdrawn = self._take_no_more()
        if self._link.is_connected:
            await asyncio.wait([withdrawn], timeout=5)
        await asyncio.gather(self._inbox.drain(drain_seconds), self._teams.stop(drain_seconds))
        self._watchdog.stop()
        await self._link.close()
        error, self._unhandled = self._unhandled, None
        if error is not None:
            raise error

    def _take_no_more(self) -> asyncio.Future[workers_pb2.Ack]:
        self._inbox.is_open = False
        self._teams.refuse_more()
        withdrawn = self._link.request(_Operation(offer=workers_pb2.Offer()))
        withdrawn.add_done_callback(asyncio.Future.exception)
        return withdrawn

    def _note_unhandled(self, error: BaseException) -> None:
        """The handler of an event has raised it."""
        if not self._ignores_unhandled and self._unhandled is None:
            self._unhandled = error
            if self._is_started:
                self._take_no_more()

    async def stop_when_idle(self) -> None:
        """Stop once no message for this runtime's agent types is queued or being handled."""
        if not self._is_started:
            raise RuntimeError("Runtime is not started")
        while self._unhandled is None and not await self._is_idle():
            await asyncio.sleep(0.02)
        await self.stop()

    async def _is_idle(self) -> bool:
        if not (self._inbox.is_empty and self._teams.is_idle):
            return False
        types = workers_pb2.Offer(agent_types=self._instances.types)
        return (await self._link.perform(_Operation(is_idle=types))).is_idle and self._teams.is_idle

    async def stop_when(self, condition: Callable[[], bool]) -> None:
        link = self._link.open()
        while not condition() and not link.done() and self._unhandled is None:
            await asyncio.sleep(0.05)
        await self._stop_after(link)

    async def stop_when_signal(
        self, signals: Sequence[signal.Signals] = (signal.SIGTERM, signal.SIGINT)
    ) -> None:
        signalled = asyncio.Event()
        for each in signals:
            asyncio.get_running_loop().add_signal_handler(each, signalled.set)
        try:
            await self.stop_when(signalled.is_set)
        finally:
            for each in signals:
                asyncio.get_running_loop().remove_signal_handler(each)

    async def _stop_after(self, link: asyncio.Task[None]) -> None:
        error = link.exception() if link.done() else None
        await self.stop()
        if error is not None:
            raise error

    async def close(self, drain_seconds: float = 30) -> None:
        try:
            if self._is_started:
                await self.stop(drain_seconds)
        finally:
            await self._link.close()
            await self._instances.close()
            await self._stateful.close()
            await self._teams.members.close()
            await self._connection.close()

    async def publish_message(
        self,
        message: Any,
        topic_id: TopicId,
        *,
        sender: AgentId | None = None,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> None:
        context = context_of(sender, topic_id, cancellation_token, message_id)
        await self._outbound.publish(message, topic_id, context)

    async def send_message(
        self,
        message: Any,
        recipient: AgentId,
        *,
        sender: AgentId | None = None,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> Any:
        context = context_of(sender, None, cancellation_token, message_id)
        return await self._outbound.call(message, recipient, context)

    async def _handle(self, handling: Handling) -> workers_pb2.Result:
        while (
            not self._codec.knows(handling.delivery.message)
            and time.monotonic() - self._registered_at < _REGISTERING_SECONDS
        ):
            await asyncio.sleep(0.02)
        return await self._inbound.handle(handling)

    async def register_factory(
        self,
        type: str | AgentType,
        agent_factory: Callable[[], _Agent | Awaitable[_Agent]],
        *,
        expected_class: type[_Agent] | None = None,
    ) -> AgentType:
        agent_type = AgentType(type) if isinstance(type, str) else type
        if teams.is_member(expected_class):
            self._teams.members.add_factory(agent_type.type, agent_factory, expected_class)
        else:
            self._instances.add_factory(agent_type.type, agent_factory, expected_class)
            await self._offer_type(agent_type.type)
        return agent_type

    async def register_agent_instance(self, agent_instance: Agent, agent_id: AgentId) -> AgentId:
        if agent_id.type in self._stateful.types:
            raise ValueError(
                f"The stateful type '{agent_id.type}' needs a factory, so that it can be reloaded."
            )
        await self._instances.add_instance(agent_id, agent_instance)
        await self._offer_type(agent_id.type)
        return agent_id

    async def _offer_type(self, agent_type: str) -> None:
        try:
            await self._offer()
        except FoureyesError:
            self._instances.forget_type(agent_type)
            raise

    async def _offer(self) -> None:
        await self._register(
            _Operation(
                offer=workers_pb2.Offer(
                    agent_types=self._instances.types,
                    stateful_types=self._stateful.types,
                    skills=self._skills,
                )
            )
        )

    async def _register(self, operation: _Operation) -> None:
        self._registered_at = time.monotonic()
        await self._link.perform(operation)
        self._registered_at = time.monotonic()

    async def add_subscription(self, subscription: Subscription) -> None:
        if self._teams.members.has_factory(getattr(subscription, "agent_type", "")):
            self._teams.subscriptions[subscription.id] = subscription
        else:
            await self._subscriptions.add(subscription)

    async def remove_subscription(self, id: str) -> None:
        if self._teams.subscriptions.pop(id, None) is None:
            await self._subscriptions.remove(id)

    def add_message_serializer(
        self, serializer: MessageSerializer[Any] | Sequence[MessageSerializer[Any]]
    ) -> None:
        self._codec.add(serializer)

    async def get(
        self, id_or_type: AgentId | AgentType | str, /, key: str = "default", *, lazy: bool = True
    ) -> AgentId:
        id = id_or_type if isinstance(id_or_type, AgentId) else AgentId(id_or_type, key)
        if not lazy:
            await self._agent(id)
        return id

    async def try_get_underlying_agent_instance(self, id: AgentId, type: type[_Agent] = Agent) -> _Agent:  # type: ignore[assignment]
        agent = await self._agent(id)
        if not isinstance(agent, type):
            raise TypeError(f"Agent with name {id.type} is not of type {type.__name__}.")
        return agent

    async def _agent(self, id: AgentId) -> Agent:
        """For a stateful type, an agent with the committed state. Changing that agent changes nothing."""
        if id.type in self._stateful.types:
            return await self._stateful.copy_of(id)
        members = self._teams.members
        async with (members if members.has_factory(id.type) else self._instances).use(id) as agent:
            return agent

    async def agent_metadata(self, agent: AgentId) -> AgentMetadata:
        return (await self._agent(agent)).metadata

    async def agent_save_state(self, agent: AgentId) -> Mapping[str, Any]:
        return await (await self._agent(agent)).save_state()

    async def agent_load_state(self, agent: AgentId, state: Mapping[str, Any]) -> None:
        if agent.type in self._stateful.types:
            await self._stateful.replace(agent, state)
        else:
            await (await self._agent(agent)).load_state(state)

    async def save_state(self) -> Mapping[str, Any]:
        return {
            str(id): dict(await self.agent_save_state(id))
            for id in (*self._instances.ids, *self._stateful.ids, *self._teams.members.ids)
        }

    async def load_state(self, state: Mapping[str, Any]) -> None:
        for text, saved in state.items():
            if (id := AgentId.from_str(text)).type in (*self._instances.types, *self._teams.members.types):
                await self.agent_load_state(id, saved)
