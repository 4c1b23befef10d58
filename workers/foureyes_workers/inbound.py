"""The way of a delivery: decoded, given to its agent, and made into a result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from autogen_core import Agent, AgentId, MessageContext, MessageHandlerContext, TopicId

from foureyes import limits
from foureyes.errors import InvalidInput
from foureyes_protos import workers_pb2
from foureyes_workers.codec import Codec
from foureyes_workers.handling import Handling
from foureyes_workers.instances import Instances
from foureyes_workers.sending import Envelope
from foureyes_workers.spans import Spans
from foureyes_workers.stateful import StatefulAgents

# Each checks its type with a pattern.
_agent_id, _topic_id = lru_cache(1024)(AgentId), lru_cache(1024)(TopicId)


@dataclass(frozen=True)
class Inbound:
    codec: Codec
    instances: Instances
    stateful: StatefulAgents
    spans: Spans
    on_unhandled: Callable[[BaseException], None]

    async def handle(self, handling: Handling) -> workers_pb2.Result:
        delivery = handling.delivery
        message = self.codec.decode(delivery.message)
        to, on = delivery.recipient, delivery.topic
        id = _agent_id(to.type, to.key)
        topic = _topic_id(on.type, on.key) if delivery.HasField("topic") else None
        sender = AgentId(delivery.sender.type, delivery.sender.key) if delivery.HasField("sender") else None
        context = MessageContext(sender, topic, topic is None, handling.token, delivery.message_id)
        handling.outbox = [] if delivery.is_atomic else None
        result = workers_pb2.Result(lease=delivery.lease)
        is_stateful = delivery.HasField("state")
        try:
            async with (
                self.stateful.use(id, delivery.state, result.state)
                if is_stateful
                else self.instances.use(id) as agent
            ):
                reply = await self.give(agent, Envelope(message, context, delivery.message.traceparent))
        except BaseException as error:
            if topic is not None and not handling.is_stopped:
                self.on_unhandled(error)
            raise
        if delivery.wants_reply and reply is not None:
            result.reply.CopyFrom(self.codec.encode(reply, "result"))
        if handling.outbox:
            result.publishes.extend(handling.outbox)
            if len(handling.outbox) > limits.ATOMIC_PUBLISHES or result.ByteSize() > limits.RESULT_BYTES:
                raise InvalidInput(
                    f"One handler may commit at most {limits.ATOMIC_PUBLISHES:,} publishes, "
                    f"and {limits.RESULT_BYTES // limits.MIB} MiB in all."
                )
        return result

    async def give(self, agent: Agent, envelope: Envelope) -> Any:
        with (
            self.spans.process(agent, envelope.context, envelope.origin),
            MessageHandlerContext.populate_context(agent.id),
        ):
            return await agent.on_message(envelope.message, envelope.context)
