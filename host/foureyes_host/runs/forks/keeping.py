"""Which of a run's outputs a fork keeps. Whatever follows a step that is done again is done again too."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from foureyes import limits
from foureyes.engine.events import KeptStep
from foureyes.engine.state import Mark, Missing, StepState
from foureyes.errors import Conflict
from foureyes.workflow.graph import Graph
from foureyes.workflow.parts import View
from foureyes.workflow.traits import Traits
from foureyes_host.commit.batch import Batch
from foureyes_host.store.live_run import LiveRun

_SKIPPED = ("skipped", "barred")


def asked_by(graph: Graph, names: Collection[str]) -> list[str]:
    """These nodes, and all that they may add to a run: spawned steps, actions and waits."""
    found = list(names)
    for each in found:
        found += [it for it in graph.traits[each].asks if it not in found]
    return found


class Keeping:
    """`graph` is the fork's definition, which may not be the run's."""

    def __init__(self, run: LiveRun, graph: Graph, undone: Collection[str]) -> None:
        self._run, self._graph, self._undone = run, graph, undone
        self._viewed = {it.step for node in graph.static.values() for it in node.sees if isinstance(it, View)}
        self._steps: dict[str, list[StepState]] = {}
        """For each node that is kept: its rounds, then what the last of them spawned."""
        self._skipped: set[str] = set()
        """The nodes that the run skipped, and that the fork is expected to."""

    async def load(self, batch: Batch, from_step: str) -> None:
        run, marks = self._run, self._run.state.progress.marks
        await batch.runs.steps_of(run, run.graph.static)
        for name, node in self._graph.static.items():
            if marks.get(name) in _SKIPPED:
                self._skipped.add(name)
            elif name in marks and self._is_keepable(node, step := run.steps[run.state.key_of(name)]):
                first = 1 if name in self._viewed else step.round
                rounds = (run.steps[f"{name}.{round}"] for round in range(first, step.round))
                self._steps[name] = [*(it for it in rounds if it.output), step]
        self.redo([from_step])
        for name in [it for it in self._steps if run.graph.static[it].spawns]:
            await batch.runs.load(run, Missing(family=(root := self._steps[name][-1].key)))
            spawned = sorted((it for it in run.steps.values() if it.root == root), key=lambda it: it.position)
            self._steps[name] += spawned
            if not all(it.state == "done" and self._is_alike(it) for it in spawned):
                del self._steps[name]
        self.redo([])

    def _is_alike(self, step: StepState) -> bool:
        old, new = self._run.graph.traits_of(step.name), self._graph.traits_of(step.name)
        return bool(old and new and (old.kind, old.skill) == (new.kind, new.skill))

    def _is_keepable(self, node: Traits, step: StepState) -> bool:
        if step.state != "done" or not self._is_alike(step):
            return False
        if node.applies:  # even if the run was stopping by the time that it was applied
            return self._origin(step) not in self._undone
        asked = map(self._run.graph.traits.__getitem__, asked_by(self._run.graph, [node.name]))
        if self._undone and any(it.applies or it.kind == "run" for it in asked):
            return False  # its output may tell of an effect that no longer stands
        has_gone_on = isinstance(self._run.state.progress.marks[node.name], list)
        lacks_result = node.name in self._graph.seen_gates and not step.output
        return has_gone_on and not lacks_result and step.outcome in (None, *node.outcomes[:1])

    def redo(self, names: Collection[str]) -> None:
        """Keep none of these, and nothing that would have to be done again with them."""
        while True:
            for name in names:
                self._steps.pop(name, None)
                self._skipped.discard(name)
            if not (names := (self._steps.keys() | self._skipped) & {*self._unsound()}):
                return

    def _unsound(self) -> Iterator[str]:
        graph, shape, kept = self._graph, self._graph.shape, self._steps.keys()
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

    def missed(self, marks: Mapping[str, Mark], kept: Collection[str]) -> set[str]:
        """The nodes that a trial of the fork did not keep or skip as expected, as its conditions differ."""
        return (self._steps.keys() - {*kept}) | {it for it in self._skipped if marks.get(it) not in _SKIPPED}

    def steps(self) -> Sequence[KeptStep]:
        every = [(name, it) for name, steps in self._steps.items() for it in steps]
        if len(every) > limits.KEPT_STEPS or sum(it.size for _, it in every) > limits.KEPT_BYTES:
            raise Conflict(
                f"A fork may keep at most {limits.KEPT_STEPS:,} steps and {limits.KEPT_BYTES // limits.MIB} "
                "MiB. Fork it from an earlier step."
            )
        orders = {order: at for at, order in enumerate(sorted({0, *(it.order for _, it in every)}))}
        progress, steps = self._run.state.progress, self._run.steps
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
        return step.kept_from or f"{self._run.state.id}.{step.key}"
