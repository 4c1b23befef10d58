"""When an effect fails for good, the earlier ones under its approval are undone, last first.

The run is stopping from then on, so nothing else starts, and no later reason to stop cuts it short.
"""

from foureyes.engine import ending, scheduling
from foureyes.engine.state import Assignment, StepState
from foureyes.engine.walk import Walk
from foureyes.ids import StepId
from foureyes.workflow.graph import Graph
from foureyes.workflow.soundness import UNDONE


def may_follow(graph: Graph, name: str) -> bool:
    """Whether its definition lets a failure of this node undo others."""
    node = graph.static.get(name)
    return bool(node and node.same_approval and graph.static[node.gate or ""].undo_on_failure)


def is_due(walk: Walk, failed: StepState) -> bool:
    """If it is known not to have been applied."""
    return not walk.is_over and may_follow(walk.graph, failed.name) and bool(_earlier(walk, failed))


def _earlier(walk: Walk, failed: StepState) -> list[str]:
    gate = walk.step(failed.approval or "").gate
    assert gate is not None
    return [walk.key_of(it) for it in reversed(gate.used) if it != failed.name]


def end_doubt(walk: Walk, step: StepState) -> bool:
    """Its attempt has ended. Gives whether that only asked its lookup."""
    was, now = walk.progress.in_doubt, [it for it in walk.progress.in_doubt if it != step.key]
    walk.progress.in_doubt = now
    return len(now) < len(was)


def begin(walk: Walk, failed: StepState, error: str | None) -> None:
    walk.put(failed.changed(started=False))
    walk.progress.undoing = _earlier(walk, failed)
    why = walk.ending(UNDONE, f"'{failed.name}' failed for good, so the effects before it were undone")
    why.output = error or why.output
    ending.stop(walk, why)
    _queue(walk, f"'{failed.name}' failed for good")


def go_on(walk: Walk, undo: StepState) -> None:
    walk.put(undo.changed(state="done"))
    walk.progress.marks[undo.name] = []
    walk.progress.undoing = walk.progress.undoing[1:]
    if walk.progress.undoing:
        _queue(walk, f"'{undo.name}' completed")


def _queue(walk: Walk, reason: str) -> None:
    effect = walk.step(walk.progress.undoing[0])
    approval, inputs = walk.step(effect.approval or ""), scheduling.Inputs()
    assert approval.gate is not None
    inputs.add(approval.name, [approval.changed(output=approval.gate.digest)])
    inputs.add(effect.name, [effect])
    step = walk.add_round(f"{effect.name}_undo", "queued", approval=approval.key, undoes=effect.key)
    assignment = Assignment(
        StepId(walk.run.id, step.name, step.round), walk.graph.work[step.name], inputs.shown
    )
    facts = {"reason": reason, "gate": walk.id_of(approval), "undoes": walk.id_of(effect)}
    scheduling.assign(walk, assignment, inputs, facts)
