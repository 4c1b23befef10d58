"""Finds the delivery that keeps killing its worker, by keeping it apart from the others that died with it.

A worker that dies loses all that it holds, and the host cannot tell which was to blame. So a loss costs no
attempt, and a delivery that has been lost twice in a row is a suspect. A worker gets few suspects at a time,
and then only one. The innocent soon finish, and the culprit goes on to be lost alone.

A frozen worker keeps its stream and its credit. It gets a suspect again only once it has been heard from, or
its one silence would count as many deaths.
"""

import random
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from foureyes_host.commit.batch import Batch
from foureyes_host.queue.dispatcher import RuntimeStream
from foureyes_host.queue.names import LOG_QUEUE
from foureyes_host.store.deliveries import Delivery

FATAL_LOSSES = 5
"""So many in a row make a dead letter, unless the step allows more attempts than that."""

_PLACES = 8
"""A worker's places for suspects. Two losses take one place, and more take them all."""


def _places(losses: int) -> int:
    return 0 if losses < 2 else 1 if losses == 2 else _PLACES


def _is_suspect(delivery: Delivery) -> bool:
    """A call that a handler waits for is never kept back: that handler may hold the only place."""
    return _places(delivery.losses) > 0 and not delivery.waiter and delivery.queue != LOG_QUEUE


async def put_off(batch: Batch, matches: Sequence[tuple[RuntimeStream, Delivery]]) -> set[str]:
    """The ids of the suspects whose worker has no place. They become due later, so as to hold up no other."""
    suspects = [(session, it) for session, it in matches if _is_suspect(it)]
    if not suspects:
        return set()
    released = {it.id for it in batch.deliveries.released()}
    taken: Counter[str] = Counter()
    workers = [session.worker for session, _ in suspects]
    for id, worker, losses in await batch.db.fetch("leased_after_losses", workers):
        if id not in released:
            taken[worker] += _places(losses)
    later: set[str] = set()
    for session, delivery in suspects:
        places = taken[session.worker] + _places(delivery.losses)
        if places <= _PLACES and delivery.id not in session.unanswered:
            taken[session.worker] = places
        else:
            later.add(delivery.id)
            seconds = random.uniform(0.5, 1) * (0.2 + len(later) / 100)
            delivery.due_at = batch.now + timedelta(seconds=seconds)
            batch.deliveries.save(delivery)
    return later
