"""Publishes and calls between agents."""

import hashlib
from typing import Any, TypeVar

from foureyes import limits, payloads
from foureyes.errors import InvalidInput, NotFound, Refused
from foureyes.ids import new_id
from foureyes.records import Entry, EventType
from foureyes_host.access import MAY_SUBMIT, Caller, check_name
from foureyes_host.batch import Batch, Command, Wants
from foureyes_host.commands.runs import Submit
from foureyes_host.commands.subscriptions import AGENT_TYPE, TOPIC_TYPE
from foureyes_host.queue.kind import JSON, Fault
from foureyes_host.queue.messages import PREFIX, end_call
from foureyes_host.queue.names import agent_queue
from foureyes_host.store.deliveries import Delivery
from foureyes_host.store.ledger import Payload
from foureyes_host.store.sends import Sent
from foureyes_protos import workers_pb2

_Result = TypeVar("_Result")


class _Send(Command[_Result]):
    def __init__(self, caller: Caller, worker: str, send: workers_pb2.Send) -> None:
        self.caller, self.worker, self.send = caller, worker, send
        self.tenant, self.key = caller.outward(send.target.key)
        self.id = hashlib.sha256(f"{self.tenant} {caller.principal} {send.id}".encode()).hexdigest()[:40]
        self.sender = (
            (send.sender.type, caller.outward(send.sender.key)[1]) if send.HasField("sender") else None
        )
        if self.sender and self.sender[1].partition("/")[0] != self.tenant:
            raise Refused("A message cannot cross from one tenant to another.")
        payloads.check_size(send.message.body, "message")
        texts = (
            self.key,
            send.sender.key,
            send.message_id,
            send.message.type_name,
            send.message.content_type,
        )
        if not send.id or max(map(len, texts)) > limits.AGENT_KEY_CHARS:
            raise InvalidInput(
                f"A key, source, id or type name may have at most {limits.AGENT_KEY_CHARS} characters."
            )

    @property
    def size(self) -> int:
        return self.send.ByteSize()

    def want(self, wants: Wants) -> None:
        wants.directory(self.tenant)
        wants.sends.add(self.id)

    def _check_sender(self, batch: Batch) -> None:
        if self.sender:
            batch.directories[self.tenant].require_owner(self.caller, self.sender[0])

    def _deliver(
        self, batch: Batch, event_type: EventType, agent_types: list[str], **envelope: Any
    ) -> list[str]:
        """Record the message, and queue it for each of these types. Gives the ids of the deliveries."""
        message, payload = self.send.message, Payload.of(self.send.message.body)
        ids = [PREFIX + new_id() for _ in agent_types]
        data = {
            "to": f"{self.send.target.type}/{self.key}",
            "sender": self.sender and "/".join(self.sender),
            "message_id": self.send.message_id,
            "type": message.type_name,
            "deliveries": dict(zip(agent_types, ids, strict=True)),
        }
        batch.ledger.record(
            "messages",
            self.tenant,
            Entry(event_type, data, self.caller.principal, worker=self.worker),
            payload,
        )
        envelope.update(
            topic=self.send.target.type,
            key=self.key,
            sender=self.sender,
            message_id=self.send.message_id,
            type_name=message.type_name,
            content_type=message.content_type,
            digest=payload.digest,
        )
        for id, agent_type in zip(ids, agent_types, strict=True):
            addressed = {**envelope, "agent_type": agent_type}
            batch.deliveries.add(
                Delivery(id, self.tenant, agent_queue(agent_type), None, addressed, "ready", batch.now)
            )
        return ids


class Publish(_Send[None]):
    """A delivery for each subscribed agent type. A stage's topic takes only a `Request`, to start a run."""

    def __init__(self, caller: Caller, worker: str, send: workers_pb2.Send) -> None:
        super().__init__(caller, worker, send)
        check_name(send.target.type, "topic type", TOPIC_TYPE)
        self._submit: Submit | InvalidInput | None = None
        if (send.message.type_name, send.message.content_type) == ("Request", JSON):
            try:
                self._submit = self._as_submit()
            except (
                InvalidInput
            ) as error:  # it matters only on a stage's topic: elsewhere the type is the user's own
                self._submit = error

    def _as_submit(self) -> Submit:
        request = payloads.parse(self.send.message.body, "request")
        if not isinstance(request, dict) or "input" not in request:
            raise InvalidInput("A Request needs a `workflow` and an `input`.")
        workflow, key = request.get("workflow"), request.get("key") or self.id
        if not isinstance(workflow, str) or not isinstance(key, str):
            raise InvalidInput("A Request's `workflow` and `key` must be text.")
        body = payloads.dump(request["input"], "input")
        return Submit(self.caller.principal, self.tenant, workflow, body, key, self.send.target.type)

    def want(self, wants: Wants) -> None:
        super().want(wants)
        if isinstance(self._submit, Submit):
            self._submit.want(wants)

    async def apply(self, batch: Batch) -> None:
        self._check_sender(batch)
        directory, topic_type = batch.directories[self.tenant], self.send.target.type
        if topic_type in directory.stages:
            if self._submit is None:
                raise Refused(f"The topic '{topic_type}' is a stage. Only a Request may be published on it.")
            self.caller.require(MAY_SUBMIT, "Submit")
            if isinstance(self._submit, InvalidInput):
                raise self._submit
            await self._submit.apply(batch)
        elif self.id not in batch.sends.known:
            # As in AutoGen, an agent does not hear its own publish.
            agent_types = [
                each for each in directory.subscribers(topic_type) if (each, self.key) != self.sender
            ]
            self._deliver(batch, EventType.MESSAGE_PUBLISHED, agent_types)
            batch.sends.put(self.id, Sent(self.send.attempt))


class Call(_Send[str]):
    """Gives the id under which the reply will be stored."""

    async def apply(self, batch: Batch) -> str:
        send, directory = self.send, batch.directories[self.tenant]
        check_name(send.target.type, "agent type", AGENT_TYPE)
        self._check_sender(batch)
        if send.target.type in directory.stages:
            raise Refused(
                f"The agent '{send.target.type}' serves a stage. It takes steps from the host, and no calls."
            )
        if send.target.type not in directory.owners:
            raise NotFound(
                f"Recipient not found: no runtime has registered the agent type '{send.target.type}'."
            )
        earlier = batch.sends.known.get(self.id)
        if earlier is None or (earlier.reply and earlier.reply.failed and send.attempt > earlier.attempt):
            expires = batch.now.timestamp() + min(send.timeout_ms / 1000, 1e8) if send.timeout_ms else None
            [delivery_id] = self._deliver(
                batch,
                EventType.MESSAGE_SENT,
                [send.target.type],
                call=self.id,
                call_attempt=send.attempt,
                expires=expires,
            )
            batch.sends.put(self.id, Sent(send.attempt, delivery_id))
        return self.id


class CancelCall(_Send[None]):
    """The callee's handler learns of it at its next heartbeat."""

    async def apply(self, batch: Batch) -> None:
        sent = batch.sends.known.get(self.id)
        if sent and sent.delivery_id and not sent.reply and sent.attempt <= self.send.attempt:
            await batch.deliveries.lock([sent.delivery_id])
            if delivery := batch.deliveries.get(self.tenant, sent.delivery_id):
                fault = Fault.of("cancelled", False, "CancelledError", "The caller gave up the call.")
                end_call(batch, delivery, fault.cause, fault.error)
