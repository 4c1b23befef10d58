"""What operators do to a run."""

from foureyes.engine import events
from foureyes.engine.kinds import WORK
from foureyes.engine.state import StepState
from foureyes.engine.walk import Ending, Walk
from foureyes.errors import Conflict
from foureyes.records import HOST_ROLES, Entry, EventType
from foureyes.workflow.definition import WorkNode


def cancel(walk: Walk, event: events.Cancelled) -> None:
    """A run that is over is left as it is, and its stop reason tells the caller which came first.

    But an undo that is a dead letter can be given up.
    """
    progress = walk.progress
    if progress.is_undo_dead:
        walk.entries.append(Entry(EventType.RUN_CANCELLED, {}, event.principal, payload=event.reason))
        left = ", ".join(f"'{it.partition('.')[0]}'" for it in progress.undoing)
        progress.ending, progress.undoing = None, ()
        raise Ending("cancelled", f"{event.principal} cancelled it with {left} not undone", event.reason)
    if not walk.is_over:
        walk.entries.append(Entry(EventType.RUN_CANCELLED, {}, event.principal, payload=event.reason))
        raise Ending("cancelled", f"{event.principal} cancelled it", event.reason)


def pause(walk: Walk, event: events.Paused) -> None:
    if walk.is_over and not walk.progress.undoing:
        raise Conflict("The run has finished or is stopping, so it cannot be paused or resumed.")
    if event.is_paused and not set(HOST_ROLES).isdisjoint(walk.graph.roles):
        raise Conflict(
            "The host runs this workflow itself, at once, so it cannot be paused. Cancel it instead."
        )
    if event.is_paused or walk.progress.is_paused:  # a further pause is recorded too, for its reason
        walk.progress.is_paused = event.is_paused
        event_type = EventType.RUN_PAUSED if event.is_paused else EventType.RUN_RESUMED
        walk.entries.append(Entry(event_type, {}, event.principal, payload=event.reason))


def _dead(walk: Walk, name: str) -> StepState:
    step = walk.work_in(name, "dead")
    if walk.is_over_for(step):
        raise Conflict("The run is stopping, so its steps cannot be redriven or overridden.")
    return step.changed(cause=None, error=None)


def redrive(walk: Walk, event: events.Redriven) -> None:
    step = walk.put(_dead(walk, event.name).changed(state="queued"))
    data, role = {"step": walk.id_of(step)}, walk.graph.work_of(step.name).role
    walk.entries.append(Entry(EventType.STEP_REDRIVEN, data, event.principal, role, payload=event.reason))


def check_overridable(node: WorkNode, step: StepState) -> None:
    WORK[type(node)].check_overridable(step)


def override(walk: Walk, event: events.Overridden) -> None:
    step, progress = _dead(walk, event.name), walk.progress
    progress.needs_person = True
    node = walk.graph.work_of(step.name)
    check_overridable(node, step)
    asker, *seconds = event.operators
    data = {
        "step": walk.id_of(step),
        "type": event.type_name,
        "bytes": event.size,
        "seconded_by": seconds,
        "change": event.change,
    }
    walk.entries.append(Entry(EventType.STEP_OVERRIDDEN, data, asker, node.role, payload=event.output))
    walk.withdrawn.append(walk.id_of(step))
    for operator in event.operators:
        walk.add_author(operator)
    done = step.changed(
        output=event.output, order=progress.messages, size=event.size, type_name=event.type_name
    )
    progress.messages += 1
    if step.name in walk.graph.static:
        progress.last_output = event.output
    WORK[type(node)].follow(walk, node, done, "was overridden")


def note_rollback(walk: Walk, event: events.RollbackStarted) -> None:
    walk.progress.rollbacks = [*walk.progress.rollbacks, event.rollback]
    data = {"rollback": event.rollback}
    walk.entries.append(Entry(EventType.ROLLBACK_STARTED, data, event.principal, payload=event.reason))


def note_fork(walk: Walk, event: events.ForkStarted) -> None:
    walk.progress.forks = [*walk.progress.forks, event.fork]
    walk.entries.append(
        Entry(EventType.FORK_STARTED, {"fork": event.fork}, event.principal, payload=event.reason)
    )


def erase(walk: Walk, event: events.Erased) -> None:
    walk.progress.is_erased = True
    data = {"seconded_by": list(event.seconded_by), "change": event.change}
    walk.entries.append(Entry(EventType.PAYLOADS_ERASED, data, event.principal))
