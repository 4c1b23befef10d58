"""A node that a worker runs. Reviews and effects are such nodes too, and change parts of this."""

from typing import Any, TypeVar

from foureyes.engine import budget, growth, scheduling
from foureyes.engine.events import Completed
from foureyes.engine.state import Assignment, StepState
from foureyes.engine.walk import NodeKind, Walk
from foureyes.ids import StepId
from foureyes.records import Entry, EventType
from foureyes.workflow.definition import StaticWork

_Node = TypeVar("_Node", bound=StaticWork)


class WorkKind(NodeKind[_Node]):
    """A spawned step is started by its parent, and is otherwise the same."""

    def start(self, walk: Walk, node: _Node, reason: str, feedback: str | None) -> None:
        name, progress = node.name, walk.progress
        last = walk.latest(name) if name in progress.rounds else None
        inputs = scheduling.inputs_of(walk, node, last.seen if last else 0)
        walk.make_room(1)
        facts: dict[str, Any] = {"reason": reason, "feedback": feedback}
        if approval := self.use_approval(walk, node):
            facts["gate"] = f"{walk.run.id}.{approval}"
        if inputs.unresolved:
            facts["unresolved"] = list(inputs.unresolved)
        memory = last.memory if last else None
        step = walk.add_round(name, "queued", seen=progress.messages, memory=memory, approval=approval)
        previous = last.output if last and feedback else None
        id, unresolved = StepId(walk.run.id, name, step.round), [*inputs.unresolved.values()]
        assignment = Assignment(id, node, inputs.shown, feedback, previous, memory, unresolved)
        scheduling.assign(walk, assignment, inputs, facts)

    def use_approval(self, walk: Walk, node: _Node) -> str | None:
        """Gives the key of the gate that lets it start, if it needs one."""
        return None

    def accept(self, walk: Walk, node: _Node, event: Completed, facts: dict[str, Any]) -> None:
        """Take a result, or refuse it. What is added to `facts` goes into its record."""
        walk.add_author(event.attempt.principal)

    def follow(self, walk: Walk, node: _Node, step: StepState, how: str) -> None:
        """Go on from a step whose result spawned nothing."""
        growth.settle(walk, step, how)

    def check_overridable(self, step: StepState) -> None:
        """Raises `Conflict` if operators may not give this dead letter its result."""

    def withdraw(self, walk: Walk, step: StepState) -> None:
        for it in walk.steps(step.awaited.values()):
            if not it.is_applying:
                walk.withdraw(it)
        if step.state in ("queued", "waiting", "dead") and not walk.assignments.pop(step.key, None):
            walk.withdrawn.append(walk.id_of(step))
        walk.put(budget.lapse(walk, step).changed(state="failed" if step.state == "dead" else "cancelled"))
        data = {"step": walk.id_of(step), "was": step.state, "effect_started": step.started}
        walk.entries.append(Entry(EventType.STEP_CANCELLED, data, stage=walk.graph.work_of(step.name).role))
