"""A run of another workflow. The host starts it, stops it with its parent, and tells how it ended."""

from typing import Any

from foureyes.engine.events import ChildEnded, ChildStarted
from foureyes.engine.kinds.wait import WaitKind, close, go_on
from foureyes.engine.walk import Ending, Walk
from foureyes.errors import Conflict
from foureyes.records import Entry, EventType
from foureyes.workflow.soundness import FAILURES
from foureyes.workflow.wait_nodes import RunNode


class ChildRunKind(WaitKind[RunNode]):
    def facts(self, walk: Walk, node: RunNode) -> dict[str, Any]:
        return {"workflow": node.workflow, "version": node.version or walk.graph.version}


def started(walk: Walk, event: ChildStarted) -> None:
    if (step := walk.wait_in(event.name, RunNode)).child:
        raise Conflict(f"'{step.name}' has started its run already.")
    walk.put(step.changed(child=event.run_id))
    walk.entries.append(Entry(EventType.CHILD_STARTED, {"step": walk.id_of(step), "run": event.run_id}))


def ended(walk: Walk, event: ChildEnded) -> None:
    step, stop_reason = walk.wait_in(event.name, RunNode), event.stop_reason
    if walk.is_over:
        walk.withdraw(step)
        return
    has_failed = stop_reason in FAILURES
    needs_person = event.needs_person or stop_reason in ("rejected", "expired")
    walk.progress.needs_person |= needs_person
    outcome = "failed" if has_failed else "done"
    step = close(walk, step, outcome, event.result, stop_reason=stop_reason, needs_person=needs_person)
    how = f"ended as {stop_reason}" if step.child else "could not be started"
    go_on(walk, step, Ending("failed", f"'{step.name}' {how}", step.output) if has_failed else how)
