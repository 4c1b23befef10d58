"""Deliveries that are messages between agents: events on a topic, and calls that await a reply."""

from collections.abc import Iterable
from datetime import timedelta

from foureyes import payloads
from foureyes.errors import InvalidInput
from foureyes.records import HOST, Entry, EventType
from foureyes.workflow.definition import Retry
from foureyes_host.access import Caller
from foureyes_host.batch import Batch, Wants
from foureyes_host.queue.kind import Fault, Kind
from foureyes_host.store.deliveries import Delivery
from foureyes_host.store.ledger import Payload, chain_id
from foureyes_host.store.sends import Reply, Sent
from foureyes_protos import workers_pb2

PREFIX = "msg-"
_RETRY = Retry()


def _record(
    batch: Batch, delivery: Delivery, event_type: EventType, payload: Payload | None, **facts: object
) -> None:
    data = {"delivery": delivery.id, "attempt": delivery.attempt, **facts}
    entry = Entry(event_type, data, delivery.principal or HOST, worker=delivery.worker)
    batch.ledger.record("messages", delivery.tenant, entry, payload)


def end_call(
    batch: Batch,
    delivery: Delivery,
    outcome: str,
    payload: Payload | None,
    type_name: str = "",
    content_type: str = "",
) -> None:
    """Keep the reply for the caller. Any outcome but `replied` is an error, which `payload` describes."""
    _record(batch, delivery, EventType.MESSAGE_REPLIED, payload, outcome=outcome, type=type_name)
    chain = chain_id("messages", delivery.tenant)
    reply = Reply(chain, payload.digest if payload else None, type_name, content_type, outcome != "replied")
    batch.sends.put(delivery.envelope["call"], Sent(delivery.envelope["call_attempt"], delivery.id, reply))
    batch.deliveries.delete(delivery)


class Messages(Kind):
    def want(self, wants: Wants, tenant: str, delivery_id: str) -> None:
        wants.chain("messages", tenant)

    def retry(self, batch: Batch, delivery: Delivery) -> Retry:
        return _RETRY

    def timeout(self, batch: Batch, delivery: Delivery) -> timedelta | None:
        expires = delivery.envelope.get("expires")
        return None if expires is None else timedelta(seconds=max(expires - batch.now.timestamp(), 0.001))

    def payloads(self, delivery: Delivery) -> Iterable[tuple[str, str]]:
        return [(chain_id("messages", delivery.tenant), delivery.envelope["digest"])]

    def fill(self, batch: Batch, delivery: Delivery, caller: Caller, out: workers_pb2.Delivery) -> None:
        it = delivery.envelope
        out.recipient.type, out.recipient.key = it["agent_type"], caller.inward(it["key"])
        if "call" in it:
            out.wants_reply = True
        else:
            out.topic.type, out.topic.key = it["topic"], out.recipient.key
        if it["sender"]:
            out.sender.type, out.sender.key = it["sender"][0], caller.inward(it["sender"][1])
        out.message_id = it["message_id"]
        out.message.type_name, out.message.content_type = it["type_name"], it["content_type"]
        out.message.body = batch.ledger.body(it["digest"])

    def succeed(self, batch: Batch, delivery: Delivery, result: workers_pb2.Result) -> Fault | None:
        if "call" not in delivery.envelope:
            batch.deliveries.delete(delivery)
            return None
        reply = result.reply
        try:
            payload = (
                Payload.of(payloads.check_size(reply.body, "reply")) if result.HasField("reply") else None
            )
        except InvalidInput as error:
            return Fault.of("invalid_output", False, "InvalidInput", str(error))
        end_call(batch, delivery, "replied", payload, reply.type_name, reply.content_type)
        return None

    def retried(self, batch: Batch, delivery: Delivery, fault: Fault) -> None:
        _record(batch, delivery, EventType.MESSAGE_RETRIED, fault.error, cause=fault.cause)

    def give_up(self, batch: Batch, delivery: Delivery, fault: Fault) -> None:
        if "call" in delivery.envelope:
            lost = Fault.of(fault.cause, False, "TimeoutError", "The agent's worker stopped answering.")
            end_call(batch, delivery, fault.cause, fault.error or lost.error)
        else:
            _record(batch, delivery, EventType.MESSAGE_DEAD, fault.error, cause=fault.cause)

    def redriven(self, batch: Batch, delivery: Delivery, principal: str) -> None:
        entry = Entry(EventType.MESSAGE_REDRIVEN, {"delivery": delivery.id}, principal)
        batch.ledger.record("messages", delivery.tenant, entry)

    def refuse(self, batch: Batch, caller: Caller, lease: workers_pb2.Lease, entry: Entry) -> None:
        if delivery := batch.deliveries.get(lease.tenant, lease.delivery_id):
            entry.data = {"delivery": delivery.id, **entry.data}
            batch.ledger.record("messages", delivery.tenant, entry)
