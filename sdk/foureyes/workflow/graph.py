"""A definition, checked and compiled into the form that the engine walks."""

from collections.abc import Iterator
from typing import NamedTuple

from foureyes.errors import InvalidInput
from foureyes.workflow.conditions import Condition
from foureyes.workflow.definition import (
    REQUEST,
    Definition,
    EffectNode,
    GateNode,
    Node,
    ReviewNode,
    TierTable,
    WorkNode,
)
from foureyes.workflow.rules import check_node
from foureyes.workflow.schemas import Schema


class Needs(NamedTuple):
    """The part of a run's state that a transition may read."""

    steps: frozenset[str]
    outputs: frozenset[str]
    """The steps, or `REQUEST`, whose output's value is read and not only its digest."""


class Graph:
    """Raises `InvalidInput`, naming the node, unless the definition is sound."""

    def __init__(self, definition: Definition, version: str) -> None:
        self.definition = definition
        self.version = version
        self.name = definition.name
        self.nodes: dict[str, Node] = {}
        self.successors: dict[str, list[Node]] = {}
        self.conditions: dict[str, Condition] = {}
        self.schemas: dict[str, Schema] = {}
        self._needs: dict[str, Needs] = {}
        place = "its input"
        try:
            self.schemas[REQUEST] = Schema(definition.input_schema)
            for node in definition.nodes:
                place = f"'{node.name}'"
                self._add(node)
        except InvalidInput as error:
            raise InvalidInput(f"The workflow '{self.name}' is not valid at {place}: {error}.") from None
        first = definition.nodes[0]
        assert isinstance(first, WorkNode)
        self.first = first
        self.roles = sorted({node.role for node in definition.nodes if isinstance(node, WorkNode)})

    def _add(self, node: Node) -> None:
        if node.name in self.nodes or node.name == REQUEST:
            raise InvalidInput("that name is taken, so give it another with `name=`")
        if node.after is not None and node.after not in self.nodes:
            raise InvalidInput(f"it follows '{node.after}', which is not an earlier node")
        path = list(self.ancestors(node))
        check_node(node, path, self.successors.get(node.after or "", []), is_first=not self.nodes)
        if node.when is not None:
            names = [REQUEST, *(earlier.name for earlier in path if isinstance(earlier, WorkNode))]
            self.conditions[node.name] = Condition(node.when, names)
        if isinstance(node, WorkNode):
            self.schemas[node.name] = Schema(node.output_schema)
        if node.after is not None:
            self.successors[node.after].append(node)
        self.nodes[node.name] = node
        self.successors[node.name] = []

    def ancestors(self, node: Node) -> Iterator[Node]:
        """Nearest first."""
        while node.after is not None:
            node = self.nodes[node.after]
            yield node

    def last_output(self, node: Node) -> str:
        """The nearest node, this one included, whose output can stand for the run's."""
        return next(each.name for each in (node, *self.ancestors(node)) if isinstance(each, WorkNode))

    def needs(self, name: str) -> Needs:
        """What must be loaded before an event at this node, so that the rest of the run need not be."""
        if name not in self._needs:
            steps: set[str] = set()
            outputs: set[str] = set()
            node = self.nodes[name]
            entered = list(self.successors[name])
            if isinstance(node, ReviewNode | GateNode):
                entered.append(self.nodes[node.redo])
            for each in entered:
                if isinstance(each, GateNode):  # a gate may pass at once
                    entered.extend(self.successors[each.name])
                    if isinstance(each.quorum, TierTable):
                        outputs.add(each.subject)
                if each.name in self.conditions:
                    outputs.update(self.conditions[each.name].reads)
            for each in (node, *entered):
                steps.update((each.name, self.last_output(each)))
                steps.update(each.sees if isinstance(each, WorkNode) else ())
                steps.update([each.subject] if isinstance(each, GateNode) else ())
                steps.update([each.gate] if isinstance(each, EffectNode) else ())
            self._needs[name] = Needs(frozenset((steps | outputs) - {REQUEST}), frozenset(outputs))
        return self._needs[name]
