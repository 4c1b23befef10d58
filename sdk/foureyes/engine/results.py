"""How a worker's last attempt at a step ends: with a result, or as a dead letter."""

from typing import Any

from foureyes.engine import budget, ending, events, growth, undoing
from foureyes.engine.kinds import WORK
from foureyes.engine.state import StepState
from foureyes.engine.walk import Ending, Walk
from foureyes.records import HOST_ROLES, EventType


def complete(walk: Walk, event: events.Completed) -> None:
    attempt, progress = event.attempt, walk.progress
    step = walk.work_in(attempt.name, "queued")
    is_over = walk.is_over_for(step)
    node = walk.graph.work_of(step.name)
    kind = WORK[type(node)]
    spawns = () if is_over else event.spawns
    children = growth.check(walk, step, spawns) if spawns else []
    facts: dict[str, Any] = {"type": event.type_name, "bytes": event.size}
    if spawns:
        facts["spawns"] = len(spawns)
    if event.memory:
        facts["memory"] = event.memory
    kind.accept(walk, node, event, facts)
    if event.limit is not None:
        facts["limit"] = [it.model_dump(mode="json") for it in event.limit]
    step = (budget.lapse(walk, step) if step.holds else step).changed(
        state="joining" if spawns else "done",
        attempts=attempt.number,
        output=event.output,
        order=progress.messages,
        size=event.size,
        type_name=event.type_name,
        memory=event.memory or step.memory,
        limit=facts.get("limit"),
    )
    walk.record(walk.put(step), attempt, EventType.STEP_COMPLETED, facts, event.output)
    progress.messages += 1
    if step.name in walk.graph.static and not _is_overtaken(walk, step):
        progress.last_output = event.output
    if is_over:
        if step.started:
            ending.remark(walk, f"'{step.name}' had started, and was applied")
    elif spawns:
        growth.add(walk, step, spawns, children)
    else:
        kind.follow(walk, node, step, "completed")


def _is_overtaken(walk: Walk, step: StepState) -> bool:
    """Whether an `any` join has gone on without it."""
    successors = walk.graph.shape.successors[step.name]
    for name in successors:
        if walk.progress.marks.get(name) in (None, "skipped", "barred"):
            return False
    return bool(successors)


def die(walk: Walk, event: events.Died) -> None:
    attempt, cause, error = event.attempt, event.cause, event.error
    step = budget.lapse(walk, walk.work_in(attempt.name, "queued"))
    step = walk.put(step.changed(state="dead", attempts=attempt.number, cause=cause, error=error))
    facts: dict[str, Any] = {"cause": cause, "exhausted": event.exhausted}
    # Only its lookup can tell that an effect which has started was not applied.
    is_unknown = undoing.end_doubt(walk, step) or cause == "unknown_outcome"
    may_undo = not is_unknown and undoing.is_due(walk, step)
    if may_undo and step.started:
        facts["in_doubt"] = True
    walk.record(step, attempt, EventType.STEP_DEAD, facts, error)
    node = walk.graph.static.get(step.name)
    if walk.is_over_for(step):
        walk.withdraw(step)
    elif may_undo and step.started:
        walk.progress.in_doubt = [*walk.progress.in_doubt, walk.put(step.changed(state="queued")).key]
    elif may_undo:
        undoing.begin(walk, step, error)
    elif growth.goes_on_without(walk, step):
        growth.abandon(walk, step)
    elif node and (node.on_failure == "stop" or node.role in HOST_ROLES):
        if cause == "timed_out":
            raise Ending("step_timed_out", f"'{step.name}' ran out of time in its last attempt", error)
        if event.exhausted:
            raise Ending("max_attempts", f"'{step.name}' failed in its last attempt", error)
        raise Ending("failed", f"'{step.name}' failed", error)


def take_back(walk: Walk, event: events.TakenBack) -> None:
    for step in walk.steps(event.attempts):
        walk.put(step.changed(attempts=event.attempts[step.key]))
