"""Queuing a step, with the inputs that its definition names and no others."""

from operator import attrgetter
from typing import Any

from foureyes import limits
from foureyes.engine.state import Assignment, Progress, Shown, StepState
from foureyes.engine.walk import Walk
from foureyes.ids import StepId
from foureyes.records import Entry, EventType
from foureyes.workflow.definition import StaticWork
from foureyes.workflow.parts import REQUEST, View


class Inputs:
    __slots__ = ("_progress", "origins", "shown", "size", "unresolved")

    def __init__(self, progress: Progress | None = None) -> None:
        """With `progress`, a plan is shown as approvers have changed it."""
        self._progress = progress
        self.shown: list[Shown] = []
        self.origins: dict[str, str | None] = {}
        """The digest of each, by the key of the step that it is from."""
        self.size = 0
        self.unresolved: dict[str, tuple[str | None, ...]] = {}
        """The children that a join went on without, by name."""

    def add(self, source: str, steps: list[StepState], is_list: bool = False) -> None:
        digests, orders = [], []
        for step in steps:
            digest = step.output or ""
            digests.append(digest := self._progress.current(digest) if self._progress else digest)
            orders.append(step.order)
            self.origins[step.key if step.round else REQUEST] = digest
            self.size += step.size
        self.shown.append(Shown(source, digests, orders, is_list))

    def check_size(self, walk: Walk, name: str) -> None:
        if self.size > limits.INPUT_BYTES:
            raise walk.ending(
                "failed", f"'{name}' would see more than {limits.INPUT_BYTES // limits.MIB} MiB"
            )


def inputs_of(walk: Walk, node: StaticWork, seen: int) -> Inputs:
    """`seen` is how many outputs the run had when the node's last round began."""
    inputs = Inputs(walk.progress if walk.progress.amended else None)
    for source in node.sees:
        if isinstance(source, str):
            step = _request(walk) if source == REQUEST else walk.finished(source)
            inputs.add(source, [step] if step and step.output else [])
        else:
            steps = _candidates(walk, source)
            lost = (it for it in steps if it.state == "unresolved")
            inputs.unresolved |= {it.name: (it.name, it.cause, it.input, it.error) for it in lost}
            inputs.add(source.step, _filtered(steps, source, seen), is_list=True)
    inputs.check_size(walk, node.name)
    return inputs


def start_child(walk: Walk, step: StepState, facts: dict[str, Any], payload: str | None = None) -> None:
    """It sees what its parent gave it, then the siblings that its parent named."""
    assert step.parent is not None
    name, _, round = step.parent.partition(".")
    inputs = Inputs()
    inputs.add(name, [StepState(name, int(round), 0, "done", 0, step.input)])
    if step.sees:
        for sibling in walk.steps(map(walk.key_of, step.sees)):
            inputs.add(sibling.name, [sibling])
        inputs.check_size(walk, step.name)
    id = StepId(walk.run.id, step.name, step.round)
    assign(walk, Assignment(id, walk.graph.work_of(step.name), inputs.shown), inputs, facts, payload)


def assign(
    walk: Walk, it: Assignment, inputs: Inputs, facts: dict[str, Any], payload: str | None = None
) -> None:
    node, key = it.node, f"{it.id.name}.{it.id.round}"
    walk.assignments[key] = it
    data = {
        "step": f"{it.id.run_id}.{key}",
        "skill": node.skill,
        "version": node.version,
        "inputs": inputs.origins,
        **facts,
    }
    walk.entries.append(Entry(EventType.STEP_SCHEDULED, data, stage=node.role, payload=payload))


def _request(walk: Walk) -> StepState:
    return StepState(REQUEST, 0, 0, "done", 0, walk.run.request)


def _candidates(walk: Walk, view: View) -> list[StepState]:
    if view.step == REQUEST:
        return [_request(walk)]
    if view.spawned:
        parent = walk.finished(view.step)
        return sorted(walk.descendants(parent.key), key=attrgetter("position")) if parent else []
    rounds = walk.progress.rounds.get(view.step, 0)
    return walk.steps(f"{view.step}.{round}" for round in range(1, rounds + 1))


def _filtered(steps: list[StepState], view: View, seen: int) -> list[StepState]:
    since = seen if view.unseen else 0
    shown = [it for it in steps if it.output and it.order >= since and view.type in (None, it.type_name)]
    shown.sort(key=attrgetter("order"))
    return shown[-view.last :] if view.last else shown[: view.first]
