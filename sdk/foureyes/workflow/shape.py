"""The shape of a graph: what precedes what, and which nodes loop together."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from foureyes.workflow.parts import REQUEST, Edge
from foureyes.workflow.traits import Traits


class Cycle(Exception):
    def __init__(self, names: list[str]) -> None:
        self.names = names


class Shape:
    """Every edge must name a node. Raises `Cycle` if the edges make one."""

    def __init__(self, nodes: Mapping[str, Traits]) -> None:
        self.groups = {name: _groups(node) for name, node in nodes.items()}
        """Each node's edges. It starts when one group is complete."""
        self.sources = {name: [edge.step for edge in node.edges] for name, node in nodes.items()}
        self.edges_from: dict[str, dict[str, Edge]] = {name: {} for name in nodes}
        for name, node in nodes.items():
            for edge in node.edges:
                self.edges_from[edge.step][name] = edge
        self.successors = {name: list(edges) for name, edges in self.edges_from.items()}
        self.branches = {
            name: {it for edge in edges.values() for it in edge.on} for name, edges in self.edges_from.items()
        }
        """The outcomes that each node's edges name."""
        order = _in_order(self.sources)
        self.ancestors: dict[str, set[str]] = {}
        self.before: dict[str, set[str]] = {}
        """The ancestors that have finished, or been skipped, whenever a node starts."""
        self.dominators: dict[str, set[str]] = {}
        """The ancestors that have run whenever a node starts."""
        for name in order:
            sources = self.sources[name]
            self.ancestors[name] = set(sources).union(*(self.ancestors[it] for it in sources))
            self.dominators[name] = _common([{it, *self.dominators[it]} for it in sources])
            self.before[name] = _common(
                [
                    {each for edge in group for each in (edge.step, *self.before[edge.step])}
                    for group in self.groups[name]
                ]
            )

        self.rings: dict[str, frozenset[str]] = {}
        """For each node on a loop, all that can lead both to it and from it."""
        for name, node in nodes.items():
            for target in node.ways_back:
                if target == name or target in self.ancestors[name]:
                    self._join_ring(self.between(target, name))
        self._check_rings()
        self.entries = [name for name, node in nodes.items() if not node.after]
        only_way = {
            source: targets[0]
            for source, targets in {REQUEST: self.entries, **self.successors}.items()
            if len(targets) == 1 and _starts_at_once(nodes[targets[0]])
        }
        # An edge out of a loop waits until the loop is over. If that is a plain chain, its last node ends it.
        rings = set(self.rings.values())
        chains = {ring for ring in rings if sum(only_way.get(it) not in ring for it in ring) == 1}
        self.straight_on = {
            source: target
            for source, target in only_way.items()
            if (ring := self.rings.get(source)) is None or target in ring or ring in chains
        }
        """For a node, or the request, that nothing but one node follows, always and at once, that node."""

    def _check_rings(self) -> None:
        """Nothing leaves a loop until it is over, so two loops cannot each feed the other."""
        stand_in = {name: min(self.rings.get(name, [name])) for name in self.sources}
        sources: dict[str, set[str]] = {}
        for name, each in self.sources.items():
            sources.setdefault(stand_in[name], set()).update({stand_in[it] for it in each} - {stand_in[name]})
        _in_order(sources)

    def between(self, first: str, last: str) -> set[str]:
        return {first, last, *(it for it in self.ancestors[last] if first in self.ancestors[it])}

    def _join_ring(self, members: set[str]) -> None:
        if members <= self.rings.get(min(members), set()):
            return
        while True:
            grown = members.union(*{self.rings[it] for it in members if it in self.rings})
            upstream = set[str]().union(*(self.ancestors[it] for it in grown))
            grown.update(it for it in upstream if not grown.isdisjoint(self.ancestors[it]))
            if grown == members:
                break
            members = grown
        self.rings.update(dict.fromkeys(members, frozenset(members)))

    def redone_with(self, target: str) -> list[str]:
        """What a way back to `target` makes the run do again."""
        return sorted(it for it in self.rings[target] if it == target or target in self.ancestors[it])


def _starts_at_once(node: Traits) -> bool:
    """Whether it has one way in at most, with no condition, and does not end the run."""
    conditions = [node.when, *(edge.when for edge in node.edges)]
    is_plain = conditions in ([None], [None, None]) and not any(edge.on for edge in node.edges)
    return is_plain and not node.stop_reason


def _in_order(sources: Mapping[str, Iterable[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(sources).static_order())
    except CycleError as error:
        raise Cycle(error.args[1]) from None


def _groups(node: Traits) -> list[list[Edge]]:
    groups: dict[object, list[Edge]] = {}
    for number, edge in enumerate(node.edges):
        groups.setdefault(edge.group or (number if node.join == "any" else None), []).append(edge)
    return list(groups.values())


def _common(sets: list[set[str]]) -> set[str]:
    return set.intersection(*sets) if sets else set()
