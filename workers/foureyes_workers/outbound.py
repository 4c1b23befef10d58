"""The way of a publish or a call: through the intervention handlers, then to the host or to a team."""

import uuid
from dataclasses import dataclass
from typing import Any

from autogen_core import AgentId, CancellationToken, DropMessage, MessageContext, TopicId

from foureyes_protos import workers_pb2
from foureyes_workers import sending
from foureyes_workers.codec import Codec
from foureyes_workers.inbox import Inbox
from foureyes_workers.interventions import Interventions
from foureyes_workers.sending import Envelope
from foureyes_workers.spans import Spans
from foureyes_workers.teams import Teams


def context_of(
    sender: AgentId | None, topic: TopicId | None, token: CancellationToken | None, message_id: str | None
) -> MessageContext:
    token, message_id = token or CancellationToken(), message_id or str(uuid.uuid4())
    return MessageContext(sender, topic, topic is None, token, message_id)


@dataclass(frozen=True)
class Outbound:
    inbox: Inbox
    codec: Codec
    teams: Teams
    interventions: Interventions
    spans: Spans
    call_timeout_ms: int

    async def publish(self, message: Any, topic: TopicId, context: MessageContext) -> None:
        with self.spans.create(topic, message):
            message = await self.interventions.on_publish(message, context)
            if message is DropMessage:
                return
            envelope = Envelope(message, context, self.spans.origin())
            with self.spans.linked("publish", topic, envelope.origin):
                if members := self.teams.subscribers(topic):
                    await self.teams.publish(envelope, topic, members)
                else:
                    await self._publish_on_host(envelope, topic)

    async def call(self, message: Any, recipient: AgentId, context: MessageContext) -> Any:
        is_to_team = self.teams.members.has_factory(recipient.type)
        with self.spans.create(recipient, message):
            message = await self.interventions.on_send(message, context, recipient)
            envelope = Envelope(message, context, self.spans.origin())
            with self.spans.linked("send", recipient, envelope.origin), self.inbox.awaiting_reply():
                reply = await (self.teams.call if is_to_team else self._call_on_host)(envelope, recipient)
            reply = await self.interventions.on_response(reply, recipient, context.sender)
            with self.spans.linked("ack", context.sender, envelope.origin):
                return reply

    async def _publish_on_host(self, envelope: Envelope, topic: TopicId) -> None:
        send, handling = self._to_send(envelope, topic), self.inbox.current
        if handling and handling.outbox is not None:
            handling.outbox.append(send)
        else:
            await self.inbox.link.perform(workers_pb2.Operation(publish=send))

    async def _call_on_host(self, envelope: Envelope, recipient: AgentId) -> Any:
        send = self._to_send(envelope, recipient)
        send.timeout_ms = self.call_timeout_ms
        if handling := self.inbox.current:
            handling.name_as_waiter(send)
        reply = await sending.call(self.inbox.link, send, envelope.context)
        return None if reply is None else self.codec.decode(reply)

    def _to_send(self, envelope: Envelope, to: AgentId | TopicId) -> workers_pb2.Send:
        sender = self.teams.sender_for_host(envelope.context.sender)
        return sending.to_send(self.codec, envelope, to, sender, self.inbox.current)
