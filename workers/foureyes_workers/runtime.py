"""AutoGen's `AgentRuntime`, on a foureyes host."""

import asyncio
import os
import re
import signal
import socket
import time
import uuid
import warnings
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from autogen_core import (
    Agent,
    AgentId,
    AgentMetadata,
    AgentRuntime,
    AgentType,
    CancellationToken,
    MessageContext,
    MessageHandlerContext,
    MessageSerializer,
    Subscription,
    TopicId,
)

from foureyes import limits
from foureyes.client.connection import Connection
from foureyes.client.link import Link
from foureyes.codec import payloads
from foureyes.errors import FoureyesError, InvalidInput
from foureyes.ids import new_id
from foureyes.net import wire
from foureyes_protos import workers_pb2
from foureyes_workers import codec, remote_errors
from foureyes_workers.handling import Handling
from foureyes_workers.inbox import Inbox
from foureyes_workers.instances import Instances
from foureyes_workers.stateful import StatefulAgents
from foureyes_workers.subscriptions import Subscriptions
from foureyes_workers.watchdog import Watchdog

_Agent = TypeVar("_Agent", bound=Agent)
_Operation = workers_pb2.Operation
_agent_id, _topic_id = (
    lru_cache(1024)(AgentId),
    lru_cache(1024)(TopicId),
)  # each checks its type with a pattern

_REGISTERING_SECONDS = 1.0
"""AutoGen adds a type's serializers after it registers the type, so a backlog may arrive between the two."""


class DurableRuntime(AgentRuntime):
    """Messages are committed to Postgres before they are confirmed, and handled at least once.

    `address` and `token` default to FOUREYES_ADDRESS and FOUREYES_TOKEN. The agent types named in `stateful`
    handle one message at a time for each agent, and their state commits with it. At most `concurrency`
    handlers run at a time, and at most `max_agents` idle agents are kept. A call fails after `call_timeout`
    seconds. The runtime reconnects by itself, and fails only once the host has been away for `patience`.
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
        self._call_timeout_ms = int(call_timeout * 1000)
        self._codec = codec.Codec()
        self._instances = Instances(self, max_agents)
        self._inbox = Inbox(self._handle, concurrency)
        self._link = self._inbox.link = Link(self._connection, self.name, self._inbox, patience)
        self._watchdog = Watchdog(self._inbox, self._connection, self.name)
        self._stateful = StatefulAgents(stateful, self._instances, self._link, max_agents)
        self._subscriptions = Subscriptions(self._register)
        self._skills: list[workers_pb2.Skill] = []
        self._registered_at = 0.0

    def _connect(self, address: str | None, token: str | None, patience: float) -> Connection:
        return Connection(wire.resolve_address(address), wire.resolve_token(token), patience)

    def start(self) -> Awaitable[None]:
        """Begin to handle messages. Awaiting the result is optional, and waits for the host to answer."""
        if self._inbox.is_open:
            raise RuntimeError("Runtime is already started")
        self._inbox.is_open = True
        if self._is_remote:
            self._watchdog.start()
        offered = asyncio.ensure_future(self._offer())
        offered.add_done_callback(lambda done: done.cancelled() or done.exception())
        return offered

    async def stop(self, drain_seconds: float = 30) -> None:
        """Take no more messages, and give running handlers this long. Queued messages stay queued."""
        if not self._inbox.is_open:
            raise RuntimeError("Runtime is not started")
        self._inbox.is_open = False
        if unknown := self._stateful.types.difference(self._instances.types):
            warnings.warn(f"`stateful` names '{min(unknown)}', which was never registered.", stacklevel=2)
        withdrawn = self._link.request(_Operation(offer=workers_pb2.Offer()))
        withdrawn.add_done_callback(asyncio.Future.exception)
        if self._link.is_connected:
            await asyncio.wait([withdrawn], timeout=5)
        await self._inbox.drain(drain_seconds)
        self._watchdog.stop()
        await self._link.close()

    async def stop_when_idle(self) -> None:
        """Stop once no message for this runtime's agent types is queued or being handled."""
        if not self._inbox.is_open:
            raise RuntimeError("Runtime is not started")
        while True:
            types = workers_pb2.Offer(agent_types=self._instances.types)
            if self._inbox.is_empty and (await self._link.perform(_Operation(is_idle=types))).is_idle:
                return await self.stop()
            await asyncio.sleep(0.02)

    async def stop_when(self, condition: Callable[[], bool]) -> None:
        link = self._link.open()
        while not condition() and not link.done():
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
        if self._inbox.is_open:
            await self.stop(drain_seconds)
        await self._link.close()
        await self._instances.close()
        await self._stateful.close()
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
        send = self._send(message, topic_id.type, topic_id.source, sender, message_id)
        handling = self._inbox.current
        if handling and handling.outbox is not None:
            handling.outbox.append(send)
        else:
            await self._link.perform(_Operation(publish=send))

    async def send_message(
        self,
        message: Any,
        recipient: AgentId,
        *,
        sender: AgentId | None = None,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> Any:
        send = self._send(message, recipient.type, recipient.key, sender, message_id)
        send.timeout_ms = self._call_timeout_ms
        if handling := self._inbox.current:
            handling.name_as_waiter(send)
        answer = self._link.request(_Operation(call=send))
        if cancellation_token is not None:
            cancellation_token.link_future(answer)
        try:
            with self._inbox.awaiting_reply():
                ack = await answer
        except asyncio.CancelledError:
            send.ClearField("message")
            self._link.request(_Operation(cancel_call=send)).add_done_callback(asyncio.Future.exception)
            raise
        if ack.error_type:
            raise remote_errors.rebuild(ack.error_type, ack.error.message)
        if ack.HasField("error"):
            raise wire.from_error(ack.error)
        return self._codec.decode(ack.reply) if ack.HasField("reply") else None

    def _send(
        self, value: Any, type: str, key: str, sender: AgentId | None, message_id: str | None
    ) -> workers_pb2.Send:
        if payloads.has_surrogate(key + (message_id or "")):
            raise InvalidInput("A key, source or message id has a lone surrogate, which UTF-8 cannot hold.")
        message, target = self._codec.encode(value, "message"), workers_pb2.Address(type=type, key=key)
        handling = self._inbox.current
        return workers_pb2.Send(
            id=handling.send_id(target, message) if handling else new_id(),
            attempt=handling.delivery.lease.attempt if handling else 0,
            target=target,
            sender=workers_pb2.Address(type=sender.type, key=sender.key) if sender else None,
            message_id=message_id or str(uuid.uuid4()),
            message=message,
        )

    async def _handle(self, handling: Handling) -> workers_pb2.Result:
        delivery = handling.delivery
        while (
            not self._codec.knows(delivery.message)
            and time.monotonic() - self._registered_at < _REGISTERING_SECONDS
        ):
            await asyncio.sleep(0.02)
        message = self._codec.decode(delivery.message)
        to, on = delivery.recipient, delivery.topic
        id = _agent_id(to.type, to.key)
        topic = _topic_id(on.type, on.key) if delivery.HasField("topic") else None
        sender = AgentId(delivery.sender.type, delivery.sender.key) if delivery.HasField("sender") else None
        context = MessageContext(sender, topic, topic is None, handling.token, delivery.message_id)
        handling.outbox = [] if delivery.is_atomic else None
        result = workers_pb2.Result(lease=delivery.lease)
        is_stateful = delivery.HasField("state")
        async with (
            self._stateful.use(id, delivery.state, result.state)
            if is_stateful
            else self._instances.use(id) as agent
        ):
            with MessageHandlerContext.populate_context(id):
                reply = await agent.on_message(message, context)
        if delivery.wants_reply and reply is not None:
            result.reply.CopyFrom(self._codec.encode(reply, "result"))
        if handling.outbox:
            result.publishes.extend(handling.outbox)
            if len(handling.outbox) > limits.ATOMIC_PUBLISHES or result.ByteSize() > limits.RESULT_BYTES:
                raise InvalidInput(
                    f"One handler may commit at most {limits.ATOMIC_PUBLISHES:,} publishes, "
                    f"and {limits.RESULT_BYTES // limits.MIB} MiB in all."
                )
        return result

    async def register_factory(
        self,
        type: str | AgentType,
        agent_factory: Callable[[], _Agent | Awaitable[_Agent]],
        *,
        expected_class: type[_Agent] | None = None,
    ) -> AgentType:
        agent_type = AgentType(type) if isinstance(type, str) else type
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
        await self._subscriptions.add(subscription)

    async def remove_subscription(self, id: str) -> None:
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
        async with self._instances.use(id) as agent:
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
            for id in (*self._instances.ids, *self._stateful.ids)
        }

    async def load_state(self, state: Mapping[str, Any]) -> None:
        for text, saved in state.items():
            if (id := AgentId.from_str(text)).type in self._instances.types:
                await self.agent_load_state(id, saved)
