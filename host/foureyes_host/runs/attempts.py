"""The run, the node and the attempt behind a step's delivery."""

from foureyes.engine.events import Attempt
from foureyes.records import HOST, Entry, EventType
from foureyes.workflow.definition import WorkNode
from foureyes_host.commit.batch import Batch
from foureyes_host.store.deliveries import Delivery
from foureyes_host.store.ledger import Payload
from foureyes_host.store.live_run import LiveRun


def locate(batch: Batch, delivery: Delivery) -> tuple[LiveRun, WorkNode]:
    run = batch.runs.live[delivery.run_id or ""]
    return run, run.graph.work_of(delivery.envelope["name"])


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


def attempt_of(delivery: Delivery) -> Attempt:
    return Attempt(delivery.envelope["name"], delivery.attempt, delivery.principal or HOST, delivery.worker)
