"""How a run stops: it withdraws what is open, waits for effects that have started, and then finishes."""

from collections.abc import Iterable

from foureyes.engine.events import Tick
from foureyes.engine.state import StepState
from foureyes.engine.walk import Ending, Walk
from foureyes.records import Entry, EventType


def stop(walk: Walk, why: Ending) -> None:
    """The first reason to stop is the one that stands."""
    if walk.is_over:
        return
    progress = walk.progress
    progress.ending, progress.is_paused = (
        [why.stop_reason, why.detail, why.output],
        progress.is_paused and bool(progress.undoing),
    )
    for step in active(walk, progress.marks):
        if not step.is_applying:
            walk.withdraw(step)
    progress.timer = walk.now.isoformat() if progress.children else None
    if progress.open or progress.undoing:
        walk.entries.append(Entry(EventType.RUN_STOPPING, {"stop_reason": why.stop_reason}))


def active(walk: Walk, names: Iterable[str]) -> list[StepState]:
    begun = (it for it in names if walk.progress.marks.get(it) == "active" and it not in walk.keeping)
    return walk.steps(map(walk.key_of, begun))


def remark(walk: Walk, text: str) -> None:
    """Add to the detail of a run that is stopping."""
    if ending := walk.progress.ending:
        walk.progress.ending = [ending[0], f"{ending[1]}; {text}", ending[2]]


def tick(walk: Walk, event: Tick) -> None:
    walk.check_time()
    if walk.progress.ending:
        for step in walk.steps(map(walk.key_of, event.children)):
            walk.withdraw(step)
            walk.progress.swept = step.name


def finish_if_quiet(walk: Walk) -> None:
    progress = walk.progress
    if progress.ending and not progress.children:
        progress.timer = None
        if not progress.open:
            (stop_reason, detail, output), progress.ending, progress.kept = progress.ending, None, ()
            progress.is_paused = False
            walk.run = walk.run._replace(stop_reason=stop_reason, detail=detail, output=output)
            data = {"stop_reason": stop_reason, "detail": detail, "output": output}
            walk.entries.append(Entry(EventType.RUN_FINISHED, data))
