"""Deliveries that are steps of a run."""

from collections.abc import Iterable
from datetime import timedelta

import orjson

from foureyes import payloads
from foureyes.engine.events import Attempt, Completed, Died, Redriven, WentStale
from foureyes.errors import InvalidInput
from foureyes.ids import StepId
from foureyes.records import HOST, Entry, EventType
from foureyes.workflow.definition import EffectNode, Retry, WorkNode
from foureyes_host.access import Caller
from foureyes_host.batch import Batch, Wants
from foureyes_host.queue.kind import JSON, Fault, Kind
from foureyes_host.store.deliveries import Delivery
from foureyes_host.store.ledger import Payload, Unreadable
from foureyes_host.store.runs import LiveRun
from foureyes_protos import workers_pb2


def locate(batch: Batch, delivery: Delivery) -> tuple[LiveRun, WorkNode]:
    run = batch.runs.live[delivery.run_id or ""]
    node = run.graph.nodes[delivery.envelope["name"]]
    assert isinstance(node, WorkNode)
    return run, node


def record(
    batch: Batch,
    delivery: Delivery,
    event_type: EventType,
    payload: Payload | None = None,
    /,
    **facts: object,
) -> None:
    """Add to the run's chain something that the current attempt did, or that befell it."""
    run, node = locate(batch, delivery)
    data = {**facts, "step": delivery.id, "attempt": delivery.attempt}
    batch.ledger.append(
        run.chain, Entry(event_type, data, delivery.principal or HOST, node.role, delivery.worker), payload
    )


def _attempt(delivery: Delivery) -> Attempt:
    return Attempt(delivery.envelope["name"], delivery.attempt, delivery.principal or HOST, delivery.worker)


class Steps(Kind):
    def want(self, wants: Wants, tenant: str, delivery_id: str) -> None:
        if step := StepId.parse(delivery_id):
            wants.step(step)

    def retry(self, batch: Batch, delivery: Delivery) -> Retry:
        return locate(batch, delivery)[1].retry

    def timeout(self, batch: Batch, delivery: Delivery) -> timedelta:
        return locate(batch, delivery)[1].timeout

    def payloads(self, delivery: Delivery) -> Iterable[tuple[str, str]]:
        it = delivery.envelope
        return [
            (delivery.run_id or "", digest)
            for digest in (*it["inputs"], it["feedback"], it["previous"])
            if digest
        ]

    def fill(self, batch: Batch, delivery: Delivery, caller: Caller, out: workers_pb2.Delivery) -> None:
        run, node = locate(batch, delivery)
        envelope, body = delivery.envelope, batch.ledger.body
        step = {
            "id": delivery.id,
            "tenant": delivery.tenant,
            "run_id": delivery.run_id,
            "workflow": run.graph.name,
            "round": envelope["round"],
            "attempt": delivery.attempt,
            "skill": node.skill,
            "version": node.version,
            "inputs": [body(digest).decode() for digest in envelope["inputs"]],
            "sources": node.sees,
            "prompt": node.prompt,
            "policy": node.policy,
            "tools": node.tools,
            "feedback": envelope["feedback"] and body(envelope["feedback"]).decode(),
            "previous": envelope["previous"] and body(envelope["previous"]).decode(),
            "effect": isinstance(node, EffectNode),
            "effect_started": delivery.effect_attempt > 0,
        }
        out.recipient.type = out.topic.type = node.role
        out.recipient.key = out.topic.key = delivery.tenant
        out.message_id = delivery.id
        out.message.type_name, out.message.content_type, out.message.body = "Step", JSON, orjson.dumps(step)
        out.wants_reply = out.is_atomic = True
        record(batch, delivery, EventType.STEP_CLAIMED)

    def succeed(self, batch: Batch, delivery: Delivery, result: workers_pb2.Result) -> Fault | None:
        run, node = locate(batch, delivery)
        body = result.reply.body
        try:
            if isinstance(node, EffectNode) and not delivery.effect_attempt:
                raise InvalidInput("The worker gave a result for an effect that it never started.")
            value = payloads.parse(body, "output")
            run.graph.schemas[node.name].check(value, "output")
        except InvalidInput as error:
            return Fault.of("invalid_output", False, "InvalidInput", str(error))
        output = Payload.of(body)
        try:
            batch.advance(run, Completed(_attempt(delivery), output.digest), output, value)
        except Unreadable as error:
            return Fault.of("error", False, "Unreadable", str(error))
        batch.deliveries.delete(delivery)
        return None

    def retried(self, batch: Batch, delivery: Delivery, fault: Fault) -> None:
        record(
            batch, delivery, EventType.STEP_RETRIED, fault.error, cause=fault.cause, due_at=delivery.due_at
        )

    def give_up(self, batch: Batch, delivery: Delivery, fault: Fault) -> None:
        run, node = locate(batch, delivery)
        if fault.cause == "stale" and fault.error and isinstance(node, EffectNode):
            batch.advance(run, WentStale(_attempt(delivery), fault.error.digest), fault.error)
            batch.deliveries.delete(delivery)
        else:
            batch.advance(run, Died(_attempt(delivery), fault.cause, delivery.error), fault.error)

    def redriven(self, batch: Batch, delivery: Delivery, principal: str) -> None:
        run, node = locate(batch, delivery)
        batch.advance(run, Redriven(node.name, principal))
        if delivery.cause == "unknown_outcome":
            delivery.effect_attempt = 0  # the operator has seen that warning, and says to run it

    def refuse(self, batch: Batch, caller: Caller, lease: workers_pb2.Lease, entry: Entry) -> None:
        step = StepId.parse(lease.delivery_id)
        run = batch.runs.get(lease.tenant, step.run_id) if step else None
        node = run.graph.nodes.get(step.name) if step and run else None
        if run and isinstance(node, WorkNode):
            caller.require_stage(node.role)
            entry.stage, entry.data = node.role, {"step": str(step), **entry.data}
            batch.ledger.append(run.chain, entry)

    def has_succeeded(self, batch: Batch, lease: workers_pb2.Lease) -> bool:
        id = StepId.parse(lease.delivery_id)
        run = batch.runs.get(lease.tenant, id.run_id) if id else None
        step = run.steps.get(id.name) if id and run else None
        return bool(id and step and (step.round, step.attempts) == (id.round, lease.attempt))
