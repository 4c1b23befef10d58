"""Which of a run's outputs a fork keeps. Whatever follows a step that is done again is done again too."""

from collections.abc import Collection, Iterator

from foureyes import limits
from foureyes.engine.events import KeptStep
from foureyes.engine.state import Known, Missing, RunState, StepState, Transition
from foureyes.errors import Conflict
from foureyes.workflow.graph import Graph
from foureyes.workflow.parts import View
from foureyes.workflow.traits import Traits

SKIPPED = ("skipped", "barred")


def asked_by(graph: Graph, names: Collection[str]) -> list[str]:
    """These nodes, and all that they may add to a run: spawned steps, actions and waits."""
    found = list(names)
    for each in found:
        found += [it for it in graph.traits[each].asks if it not in found]
    return found


class Selection:
    """`old` is the run's definition, and `new` the fork's. It reads nothing itself, and raises `Missing`."""

    def __init__(
        self, run: RunState, known: Known, old: Graph, new: Graph, from_step: str, undone: Collection[str]
    ) -> None:
        """`known` has every round of the run's static steps."""
        self._run, self._known, self._old, self._new, self._undone = run, known, old, new, undone
        marks = run.progress.marks
        self._skipped = {it for it in new.static if marks.get(it) in SKIPPED}
        """The nodes that the run skipped, and that the fork is expected to."""
        viewed = {it.step for node in new.static.values() for it in node.sees if isinstance(it, View)}
        self._steps: dict[str, list[StepState]] = {}
        """For each node that is kept: its rounds, then what the last of them spawned."""
        for name, node in new.static.items():
            if name in marks.keys() - self._skipped and self._is_keepable(
                node, last := known.steps[run.key_of(name)]
            ):
                rounds = (known.steps[f"{name}.{it}"] for it in range(1, last.round) if name in viewed)
                self._steps[name] = [*(it for it in rounds if it.output), last]
        self._redo([from_step])
        self._redo([it for it in self._steps if old.static[it].spawns and not self._add_spawned(it)])

    def _add_spawned(self, name: str) -> bool:
        """Gives whether they can all be kept."""
        if (root := self._steps[name][-1].key) not in self._known.families:
            raise Missing(family=root)
        spawned = [it for it in self._known.steps.values() if it.root == root]
        self._steps[name] += sorted(spawned, key=lambda it: it.position)
        return all(it.state == "done" and self._is_alike(it) for it in spawned)

    def _is_alike(self, step: StepState) -> bool:
        old, new = self._old.traits_of(step.name), self._new.traits_of(step.name)
        return bool(old and new and (old.kind, old.skill) == (new.kind, new.skill))

    def _is_keepable(self, node: Traits, step: StepState) -> bool:
        if step.state != "done" or not self._is_alike(step):
            return False
        if node.applies:  # even if the run was stopping by the time that it was applied
            return self._origin(step) not in self._undone
        asked = map(self._old.traits.__getitem__, asked_by(self._old, [node.name]))
        if self._undone and any(it.applies or it.kind == "run" for it in asked):
            return False  # its output may tell of an effect that no longer stands
        has_gone_on = isinstance(self._run.progress.marks[node.name], list)
        lacks_result = node.name in self._new.seen_gates and not step.output
        return has_gone_on and not lacks_result and step.outcome in (None, *node.outcomes[:1])

    def _redo(self, names: Collection[str]) -> None:
        """Keep none of these, and nothing that would have to be done again with them."""
        while True:
            for name in names:
                self._steps.pop(name, None)
                self._skipped.discard(name)
            if not (names := (self._steps.keys() | self._skipped) & {*self._unsound()}):
                return

    def _unsound(self) -> Iterator[str]:
        graph, shape, kept = self._new, self._new.shape, self._steps.keys()
        redone = graph.static.keys() - kept - self._skipped
        spent = {it for name in kept if graph.static[name].gate for it in shape.ancestors[name]}
        for name, node in graph.static.items():
            may_run = not redone.isdisjoint(shape.rings.get(name, [name]))
            if not redone.isdisjoint(shape.ancestors[name]):
                yield name
            # An approval is passed over only for the sake of an effect that has used it.
            if node.subject and name in kept and (may_run or name not in spent):
                yield name
            if may_run and node.gate:
                yield node.gate
            if may_run and name in graph.gates:
                yield from (it.name for it in graph.reviews_before(graph.gates[name]))

    def revise(self, trial: Transition) -> bool:
        """Do again what the fork's first transition does not keep or skip. Gives whether there was any."""
        progress, key_of = trial.run.progress, trial.run.key_of
        kept = {it for it in progress.rounds if it in progress.marks and trial.steps[key_of(it)].kept_from}
        missed = self._steps.keys() - kept | {
            it for it in self._skipped if progress.marks.get(it) not in SKIPPED
        }
        self._redo(missed)
        return bool(missed)

    def steps(self) -> list[KeptStep]:
        every = [(name, it) for name, steps in self._steps.items() for it in steps]
        if len(every) > limits.KEPT_STEPS or sum(it.size for _, it in every) > limits.KEPT_BYTES:
            raise Conflict(
                f"A fork may keep at most {limits.KEPT_STEPS:,} steps and {limits.KEPT_BYTES // limits.MIB} "
                "MiB. Fork it from an earlier step."
            )
        orders = {order: at for at, order in enumerate(sorted({0, *(it.order for _, it in every)}))}
        progress, steps = self._run.progress, self._known.steps
        return [
            KeptStep(
                name,
                self._origin(it),
                it.output and progress.current(it.output),
                orders[it.order],
                it.size,
                it.type_name,
                it.memory,
                it.parent and self._origin(steps[it.parent]),
                it.parent and it.name.partition("-")[0],
            )
            for name, it in every
        ]

    def _origin(self, step: StepState) -> str:
        return step.kept_from or f"{self._run.id}.{step.key}"
