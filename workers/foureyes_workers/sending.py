"""Publishes and calls, on their way to the host."""

import asyncio
from typing import Any, NamedTuple

from autogen_core import AgentId, MessageContext, TopicId

from foureyes.client.link import Link
from foureyes.codec import payloads
from foureyes.errors import InvalidInput
from foureyes.ids import new_id
from foureyes.net import wire
from foureyes_protos import workers_pb2
from foureyes_workers import remote_errors
from foureyes_workers.codec import Codec
from foureyes_workers.handling import Handling

_Address = workers_pb2.Address


class Envelope(NamedTuple):
    message: Any
    context: MessageContext
    origin: str
    """See `Spans`."""


def to_send(
    codec: Codec,
    envelope: Envelope,
    to: AgentId | TopicId,
    sender: AgentId | None,
    handling: Handling | None = None,
) -> workers_pb2.Send:
    """What the handler of `handling` sends has the same id on each of its attempts."""
    key, message_id = to.key if isinstance(to, AgentId) else to.source, envelope.context.message_id
    if payloads.has_surrogate(key + message_id):
        raise InvalidInput("A key, source or message id has a lone surrogate, which UTF-8 cannot hold.")
    message, target = codec.encode(envelope.message, "message"), _Address(type=to.type, key=key)
    message.traceparent = envelope.origin
    return workers_pb2.Send(
        id=handling.send_id(target, message) if handling else new_id(),
        attempt=handling.delivery.lease.attempt if handling else 0,
        target=target,
        sender=_Address(type=sender.type, key=sender.key) if sender else None,
        message_id=message_id,
        message=message,
    )


async def call(link: Link, send: workers_pb2.Send, context: MessageContext) -> workers_pb2.Message | None:
    """Gives the reply, or raises the callee's error."""
    answer = link.request(workers_pb2.Operation(call=send))
    context.cancellation_token.link_future(answer)
    try:
        ack = await answer
    except asyncio.CancelledError:
        send.ClearField("message")
        link.request(workers_pb2.Operation(cancel_call=send)).add_done_callback(asyncio.Future.exception)
        raise
    if ack.error_type:
        raise remote_errors.rebuild(ack.error_type, ack.error.message)
    if ack.HasField("error"):
        raise wire.from_error(ack.error)
    return ack.reply if ack.HasField("reply") else None
