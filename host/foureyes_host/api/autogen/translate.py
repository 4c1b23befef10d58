"""AutoGen's messages as ours, and ours as AutoGen's."""

from autogen_ext.runtimes.grpc.protos import agent_worker_pb2 as stock
from autogen_ext.runtimes.grpc.protos import cloudevent_pb2
from google.protobuf.message import DecodeError

from foureyes.errors import InvalidInput
from foureyes.ids import new_id
from foureyes_host.queue.values import JSON
from foureyes_protos import workers_pb2

PROTOBUF = "application/x-protobuf"
_CALL_TIMEOUT_MS = 600_000

# The attributes of a CloudEvent that AutoGen reads.
_CONTENT_TYPE, _TYPE_NAME = "datacontenttype", "dataschema"
_SENDER_TYPE, _SENDER_KEY, _KIND = "agagentsendertype", "agagentsenderkey", "agmsgkind"
_NO_SENDER = ("unknown", "unknown")


def subscription_from(it: stock.Subscription) -> workers_pb2.Subscription:
    if it.HasField("typePrefixSubscription"):
        prefix = it.typePrefixSubscription
        return workers_pb2.Subscription(
            id=it.id, agent_type=prefix.agent_type, topic_type=prefix.topic_type_prefix, is_prefix=True
        )
    exact = it.typeSubscription
    return workers_pb2.Subscription(id=it.id, agent_type=exact.agent_type, topic_type=exact.topic_type)


def subscription_to(id: str, agent_type: str, topic_type: str, is_prefix: bool) -> stock.Subscription:
    if is_prefix:
        prefix = stock.TypePrefixSubscription(topic_type_prefix=topic_type, agent_type=agent_type)
        return stock.Subscription(id=id, typePrefixSubscription=prefix)
    return stock.Subscription(
        id=id, typeSubscription=stock.TypeSubscription(topic_type=topic_type, agent_type=agent_type)
    )


def publish_from(event: cloudevent_pb2.CloudEvent) -> workers_pb2.Send:
    named = {name: value.ce_string for name, value in event.attributes.items()}
    sender = named.get(_SENDER_TYPE, _NO_SENDER[0]), named.get(_SENDER_KEY, _NO_SENDER[1])
    body = event.proto_data.SerializeToString() if event.HasField("proto_data") else event.binary_data
    return workers_pb2.Send(
        id=new_id(),
        target=workers_pb2.Address(type=event.type, key=event.source),
        sender=None if sender == _NO_SENDER else workers_pb2.Address(type=sender[0], key=sender[1]),
        message_id=event.id,
        message=workers_pb2.Message(
            type_name=named.get(_TYPE_NAME, ""), content_type=named.get(_CONTENT_TYPE, ""), body=body
        ),
    )


def call_from(request: stock.RpcRequest) -> workers_pb2.Send:
    """Every stock runtime numbers its requests from 1, so those numbers go no further than its stream."""
    source = request.source
    return workers_pb2.Send(
        id=(id := new_id()),
        target=workers_pb2.Address(type=request.target.type, key=request.target.key),
        sender=workers_pb2.Address(type=source.type, key=source.key) if request.HasField("source") else None,
        message_id=id,
        message=_message_from(request.payload),
        timeout_ms=_CALL_TIMEOUT_MS,
    )


def report_from(response: stock.RpcResponse, lease: workers_pb2.Lease) -> workers_pb2.Operation:
    """An error with an empty message has no payload either, which is how it is told from success."""
    if response.error or not response.HasField("payload"):
        return failure(
            lease, response.error or "The agent raised an error that has no message.", retryable=False
        )
    return workers_pb2.Operation(
        result=workers_pb2.Result(lease=lease, reply=_message_from(response.payload))
    )


def failure(lease: workers_pb2.Lease, message: str, *, retryable: bool) -> workers_pb2.Operation:
    kind = workers_pb2.Failure.KIND_RETRYABLE if retryable else workers_pb2.Failure.KIND_PERMANENT
    return workers_pb2.Operation(
        failure=workers_pb2.Failure(lease=lease, kind=kind, error_type="Exception", message=message)
    )


def event_for(delivery: workers_pb2.Delivery) -> stock.Message:
    message = delivery.message
    event = cloudevent_pb2.CloudEvent(
        id=delivery.message_id, spec_version="1.0", type=delivery.topic.type, source=delivery.topic.key
    )
    named = {_CONTENT_TYPE: message.content_type, _TYPE_NAME: message.type_name, _KIND: "publish"}
    if delivery.HasField("sender"):
        named |= {_SENDER_TYPE: delivery.sender.type, _SENDER_KEY: delivery.sender.key}
    for name, value in named.items():
        event.attributes[name].ce_string = value
    if message.content_type == JSON:
        event.binary_data = message.body
    elif message.content_type == PROTOBUF:
        try:
            event.proto_data.ParseFromString(message.body)
        except DecodeError:
            raise InvalidInput(f"The message is not a valid '{message.type_name}'.") from None
    else:
        raise InvalidInput(
            f"AutoGen's runtime cannot decode '{message.type_name}' as {message.content_type}."
        )
    return stock.Message(cloudEvent=event)


def request_for(delivery: workers_pb2.Delivery, request_id: str) -> stock.Message:
    sender = delivery.sender
    request = stock.RpcRequest(
        request_id=request_id,
        target=stock.AgentId(type=delivery.recipient.type, key=delivery.recipient.key),
        source=stock.AgentId(type=sender.type, key=sender.key) if delivery.HasField("sender") else None,
        payload=_payload_for(delivery.message),
    )
    return stock.Message(request=request)


def response_for(ack: workers_pb2.Ack, request_id: str) -> stock.Message:
    if ack.HasField("error"):
        return error_for(ack.error.message or ack.error_type, request_id)
    none = workers_pb2.Message(type_name="NoneType", content_type=JSON, body=b"null")
    payload = _payload_for(ack.reply if ack.HasField("reply") else none)
    return stock.Message(response=stock.RpcResponse(request_id=request_id, payload=payload))


def error_for(message: str, request_id: str) -> stock.Message:
    return stock.Message(response=stock.RpcResponse(request_id=request_id, error=message))


def _message_from(payload: stock.Payload) -> workers_pb2.Message:
    return workers_pb2.Message(
        type_name=payload.data_type, content_type=payload.data_content_type, body=payload.data
    )


def _payload_for(message: workers_pb2.Message) -> stock.Payload:
    return stock.Payload(
        data_type=message.type_name, data_content_type=message.content_type, data=message.body
    )
