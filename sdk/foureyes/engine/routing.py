"""Moves a run along its static graph.

Every edge comes to be live or dead. A node starts when a group of its edges is resolved and one is live, and
is skipped when all are dead, so a branch that is not taken holds up no join. But a source that ran, and whose
condition is false, bars its whole group. Edges out of a loop stay unresolved until nothing in it can run
again.
"""

from collections.abc import Iterable, Mapping

from foureyes.engine import ending
from foureyes.engine.state import StepState
from foureyes.engine.walk import Ending, Walk
from foureyes.workflow.parts import REQUEST, Edge
from foureyes.workflow.traits import Traits


def begin(walk: Walk) -> None:
    _go_on(walk, REQUEST, "the request was submitted")


def leave(walk: Walk, step: StepState, how: str) -> None:
    """Go on from a static step that is done."""
    node, cause = walk.graph.static[step.name], f"'{step.name}' {how}"
    walk.progress.marks[node.name] = []
    for stop in node.stops:
        if _is_true(walk, stop.when):
            raise Ending(stop.stop_reason, _because(cause, stop.when), step.output)
    for loop in node.loops:
        if _is_true(walk, loop.when):
            if step.round >= loop.max_rounds:
                raise Ending("max_rounds", f"'{node.name}' would loop after its last round", step.output)
            return _go_back(walk, loop.to, _because(cause, loop.when), None)
    return _go_on(walk, node.name, cause)


def branch(walk: Walk, step: StepState, why: Ending) -> None:
    """From a gate or a wait that has not ended well. Unless an edge names its outcome, the run ends."""
    if walk.is_over or step.outcome not in walk.graph.shape.branches.get(step.name, ()):
        raise why
    wave = _Wave(walk, why.detail)
    wave.spread(wave.pass_on(step.name))


def restart_after(walk: Walk, name: str, redone: Iterable[str], how: str) -> None:
    """Do again all that follows a node, or the request, whose output has been changed."""
    _forget(walk, list(redone))
    if name == REQUEST:
        _go_on(walk, REQUEST, f"the request {how}")
    else:
        leave(walk, walk.latest(name), how)


def _forget(walk: Walk, names: list[str]) -> None:
    for step in ending.active(walk, names):
        walk.withdraw(step)
    for name in names:
        walk.progress.marks.pop(name, None)
    if walk.to_keep:  # they would no longer follow from what is kept
        walk.to_keep = {*walk.to_keep} - {*names}
        walk.keeping = [it for it in walk.keeping if it not in names]


def _go_on(walk: Walk, name: str, cause: str) -> None:
    shape, marks = walk.graph.shape, walk.progress.marks
    while (successor := shape.straight_on.get(name)) and successor not in marks:
        if name != REQUEST:
            marks[name] = [successor]  # as a wave would, for less
        if (how := walk.start(successor, cause)) is None:
            return
        name, cause = successor, f"'{successor}' {how}"
    wave = _Wave(walk, cause)
    wave.spread(shape.entries if name == REQUEST else wave.pass_on(name))


def send_back(walk: Walk, name: str, feedback: str) -> None:
    node = walk.graph.static[name]
    if node.redo is None or walk.progress.rounds[name] >= node.max_rounds:
        raise Ending("max_rounds", f"'{name}' wants changes after its last round", feedback)
    _go_back(walk, node.redo, f"'{name}' requested changes", feedback)


def _go_back(walk: Walk, target: str, reason: str, feedback: str | None) -> None:
    # Starting a step that has not run would get round its own conditions and gates.
    if walk.progress.marks.get(target) in (None, "skipped", "barred"):
        raise walk.ending(
            "no_route", f"{reason}, but '{target}' has not run, so there is no going back to it"
        )
    _forget(walk, walk.graph.shape.redone_with(target))
    if how := walk.start(target, reason, feedback):
        _go_on(walk, target, f"'{target}' {how}")


def _is_true(walk: Walk, text: str | None) -> bool:
    if text is None:
        return True
    condition = walk.graph.conditions[text]
    return walk.is_true(condition, {name: walk.value(walk.digest(name)) for name in condition.reads})


def _because(what: str, *conditions: str | None) -> str:
    for text in conditions:
        if text:
            what += f" and `{text}` holds"
    return what


class _Wave:
    """All that follows at once from one step being done."""

    def __init__(self, walk: Walk, cause: str) -> None:
        self._walk = walk
        self._cause = cause
        self._shape = walk.graph.shape
        self._marks = walk.progress.marks
        self._passed: dict[str, None] = {}
        """Nodes that may have been left with no way on."""

    def pass_on(self, name: str) -> list[str]:
        """Decide the edges out of a node that is done. Gives the nodes that may now be decided."""
        self._marks[name] = []
        ways = self._ways_on(name).items()
        self._marks[name] = [target for target, edge in ways if _is_true(self._walk, edge.when)]
        return self._resolved(name)

    def _ways_on(self, name: str) -> Mapping[str, Edge]:
        """The edges out of a node that is done, without those for other outcomes than its own."""
        edges = self._shape.edges_from[name]
        if not self._shape.branches[name]:
            return edges
        outcome, plain = self._walk.latest(name).outcome, self._walk.graph.static[name].outcomes[:1]
        return {target: edge for target, edge in edges.items() if outcome in (edge.on or plain)}

    def spread(self, names: Iterable[str]) -> None:
        walk, undecided = self._walk, list(names)
        while True:
            ready = self._decide(undecided)
            self._check_endings(ready)
            undecided = []
            for node, reason in ready:
                if how := walk.start(node.name, reason):
                    self._cause = f"'{node.name}' {how}"
                    undecided += self.pass_on(node.name)
            if not undecided and not self._passed:
                break
        if not (walk.progress.open or walk.keeping):
            if any(mark == [] for mark in self._marks.values()):
                raise walk.ending("completed", f"{self._cause}, and nothing follows it")
            raise walk.ending("no_route", f"{self._cause}, and no join has all its conditions")

    def _decide(self, names: list[str]) -> list[tuple[Traits, str]]:
        """Skip what cannot run, and give what can, with the reason."""
        ready: dict[str, tuple[Traits, str]] = {}
        for name in names:  # it grows as nodes are skipped
            if name in self._marks or name in ready or (live := self._live_edges(name)) is None:
                continue
            node = self._walk.graph.static[name]
            if (live or not node.after) and _is_true(self._walk, node.when):
                ready[name] = node, _because(self._cause, *[edge.when for edge in live], node.when)
            else:
                self._marks[name] = "skipped" if live or not node.after else "barred"
                self._passed.update(dict.fromkeys(self._shape.sources[name]))
                names += self._resolved(name)
        return list(ready.values())

    def _live_edges(self, name: str) -> list[Edge] | None:
        """Those of the group that starts the node, none if it is skipped, or `None` if that is not known."""
        is_known = True
        for group in self._shape.groups[name]:
            if not all(self._is_resolved(edge.step, name) for edge in group):
                is_known = False
            elif not any(self._bars(edge, name) for edge in group) and (
                live := [edge for edge in group if self._is_live(edge.step, name)]
            ):
                return live
        return [] if is_known else None

    def _bars(self, edge: Edge, target: str) -> bool:
        mark = self._marks[edge.step]
        return isinstance(mark, list) and target not in mark and not edge.optional

    def _is_resolved(self, source: str, target: str) -> bool:
        ring = self._shape.rings.get(source)
        return self._is_quiet(ring if ring and target not in ring else [source])

    def _is_quiet(self, names: Iterable[str]) -> bool:
        return "active" not in [self._marks.get(name, "active") for name in names]

    def _is_live(self, source: str, target: str) -> bool:
        mark = self._marks[source]
        return isinstance(mark, list) and target in mark

    def _resolved(self, name: str) -> list[str]:
        ring = self._shape.rings.get(name)
        sources = sorted(ring) if ring and self._is_quiet(ring) else [name]
        self._passed.update(dict.fromkeys(sources))
        return [target for source in sources for target in self._shape.successors[source]]

    def _check_endings(self, ready: list[tuple[Traits, str]]) -> None:
        walk = self._walk
        ends = {node.stop_reason: reason for node, reason in ready if node.stop_reason}
        if len(ends) > 1:
            raise walk.ending("failed", f"the endings {' and '.join(map(repr, ends))} were reached together")
        if ends:
            raise walk.ending(*ends.popitem())
        passed, self._passed = self._passed, {}
        for name in passed:
            mark = self._marks.get(name)
            is_stuck = isinstance(mark, list) and all(self._marks.get(it) == "skipped" for it in mark)
            if is_stuck and self._ways_on(name) and self._is_quiet(self._shape.rings.get(name, ())):
                raise walk.ending("no_route", f"no condition after '{name}' holds")
