"""What follows an attempt that has come to nothing: a retry, or a dead letter."""

import random
from datetime import timedelta

from foureyes import limits
from foureyes.workflow.parts import Retry
from foureyes_host.commit.batch import Batch
from foureyes_host.queue import suspects
from foureyes_host.queue.kind import Fault, kind_of
from foureyes_host.store.deliveries import Delivery

_FOR_EVER = Retry(max_backoff=timedelta(seconds=30))
_RATE_LIMITED = Retry(max_backoff=timedelta(minutes=1))


async def fail(batch: Batch, delivery: Delivery, fault: Fault) -> None:
    """End the current attempt, and retry after a backoff or give up."""
    retry = kind_of(delivery.id).retry(batch, delivery)
    tries = delivery.attempt - delivery.attempt_base
    # Spread out, or the steps that were told to wait together would all come back together.
    least = fault.wait * random.uniform(1, 1.2)
    if fault.cause == "rate_limited" and delivery.waits < limits.RATE_LIMIT_WAITS:
        delivery.attempt_base += 1
        delivery.waits += 1
        await _retry(batch, delivery, fault, max(least, _backoff(_RATE_LIMITED, delivery.waits)))
    elif retry is None or (fault.retryable and tries < retry.attempts):
        await _retry(batch, delivery, fault, max(least, _backoff(retry or _FOR_EVER, tries)))
    else:
        await _give_up(batch, delivery, fault)


async def lose(batch: Batch, delivery: Delivery) -> None:
    """End an attempt whose lease has run out with no word from its worker."""
    delivery.losses += 1
    if delivery.lease_expires_at == delivery.deadline:  # it was still being renewed
        why = "It ran past its timeout, and did not stop. It may have blocked, or ignored cancellation."
        await fail(batch, delivery, Fault.of("timed_out", True, "TimeoutError", why))
        return
    delivery.attempt_base += 1  # another delivery may be to blame, so this one is not charged
    retry = kind_of(delivery.id).retry(batch, delivery)
    if retry is None or delivery.losses < max(retry.attempts, suspects.FATAL_LOSSES):
        # It has cost a lease's wait already, so there is no backoff.
        await _retry(batch, delivery, Fault("lease_expired", retryable=True, is_cut_short=True), timedelta())
    else:
        why = (
            f"Its worker died each time that it ran: {delivery.losses} times in a row. "
            "Look in the worker's log for a crash, a lack of memory or a hang."
        )
        died = Fault.of("lease_expired", True, "WorkerDied", why)
        await _give_up(batch, delivery, died._replace(is_cut_short=True))


async def _retry(batch: Batch, delivery: Delivery, fault: Fault, wait: timedelta) -> None:
    _end_attempt(batch, delivery, fault)
    delivery.state, delivery.due_at = "ready", batch.now + wait
    batch.deliveries.retried.append(delivery)
    await kind_of(delivery.id).retried(batch, delivery, fault)


async def _give_up(batch: Batch, delivery: Delivery, fault: Fault) -> None:
    _end_attempt(batch, delivery, fault)
    delivery.state, delivery.due_at = "dead", batch.now
    delivery.losses = delivery.waits = 0
    await kind_of(delivery.id).give_up(batch, delivery, fault)


def _end_attempt(batch: Batch, delivery: Delivery, fault: Fault) -> None:
    delivery.lease_expires_at = delivery.deadline = None
    delivery.cause, delivery.error = fault.cause, fault.error.digest if fault.error else None
    batch.deliveries.save(delivery)


def _backoff(retry: Retry, tries: int) -> timedelta:
    seconds = min(retry.backoff.total_seconds() * 2 ** min(tries - 1, 40), retry.max_backoff.total_seconds())
    return timedelta(seconds=seconds * random.uniform(0.5, 1))
