"""What time does to a gate or a wait."""

from collections.abc import Sequence

from foureyes.engine import ending
from foureyes.engine.events import Expired
from foureyes.engine.kinds.event import deliver
from foureyes.engine.state import StepState
from foureyes.engine.walk import Ending, Walk


def expire_if_due(walk: Walk, event: Expired) -> None:
    if walk.rounds_of(event.name) == event.round and event.name.partition("-")[0] not in walk.graph.work:
        _expire(walk, walk.latest(event.name))


def catch_up(walk: Walk, steps: Sequence[StepState]) -> None:
    """Do what the host's sweep would have done to these and to the run, lest something late get in ahead."""
    try:
        for it in steps:
            _expire(walk, it)
            deliver(walk)
        walk.check_time()
    except Ending as late:
        ending.stop(walk, late)
        ending.finish_if_quiet(walk)
        for it in steps:
            _expire(walk, it)


def _expire(walk: Walk, step: StepState) -> None:
    step = walk.step(step.key)
    if walk.is_over:  # what a spawned step waits for stays open until the run's timer comes to it
        walk.withdraw(step)
    elif step.due_at and walk.now >= step.due_at:
        walk.kind_of(step.name).expire(walk, step)
