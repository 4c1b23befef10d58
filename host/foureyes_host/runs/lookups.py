"""An unsettled effect's delivery. It only asks the effect's lookup, and can never start the effect."""

from foureyes.engine.events import Attempt, Settled
from foureyes.records import Entry, EventType
from foureyes_host.commit.batch import Batch
from foureyes_host.queue.kind import Fault
from foureyes_host.runs.advance import advance
from foureyes_host.store.deliveries import Delivery
from foureyes_host.store.ledger import Payload
from foureyes_host.store.live_run import LiveRun


async def answer(batch: Batch, run: LiveRun, delivery: Delivery, by: Attempt, result: Payload | None) -> None:
    """With no result, the effect was not applied."""
    digest, size = (result.digest, len(result.body)) if result else (None, 0)
    await advance(batch, run, Settled(by, delivery.envelope["round"], digest, size), result)
    batch.deliveries.delete(delivery)


async def give_up(batch: Batch, run: LiveRun, delivery: Delivery, by: Attempt, fault: Fault) -> None:
    """A worker says `stale` when the lookup found nothing. Any other ending leaves it to operators."""
    if fault.cause == "stale":
        await answer(batch, run, delivery, by, None)
        return
    delivery.cause = "unknown_outcome"
    data = {"step": delivery.id, "attempt": by.number, "cause": fault.cause}
    entry = Entry(EventType.LOOKUP_FAILED, data, by.principal, delivery.envelope["topic"], by.worker)
    batch.ledger.append(run.chain, entry, fault.error)


def redriven(batch: Batch, run: LiveRun, delivery: Delivery, principal: str) -> None:
    entry = Entry(EventType.LOOKUP_REDRIVEN, {"step": delivery.id}, principal, delivery.envelope["topic"])
    batch.ledger.append(run.chain, entry)
