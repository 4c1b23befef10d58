"""A definition, checked and compiled into the form that the engine walks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic_core import to_json

from foureyes.errors import InvalidInput
from foureyes.privacy.masking import marked_names
from foureyes.records import GATES, WORKFLOW
from foureyes.workflow import soundness
from foureyes.workflow.conditions import Condition
from foureyes.workflow.definition import (
    REQUEST,
    SUBJECT,
    Definition,
    EffectNode,
    GateNode,
    Node,
    ReviewNode,
    StaticNode,
    StaticWork,
    WorkNode,
    is_decision,
    version_of,
)
from foureyes.workflow.problems import InvalidDefinition, Problem
from foureyes.workflow.schemas import Schema, schema_room
from foureyes.workflow.shape import Cycle, Shape


class Needs(NamedTuple):
    """What an event at a node usually reads, so that it can be loaded ahead, for many runs at once."""

    steps: frozenset[str]
    outputs: frozenset[str]
    """The steps, or `REQUEST`, whose output's value is read and not only its digest."""


class Graph:
    """Raises `InvalidDefinition`, with every problem that can be told, unless the definition is sound."""

    def __init__(self, definition: Definition, version: str | None = None) -> None:
        self.definition = definition
        self.name = definition.name
        self.bounds = definition.bounds
        self.nodes: dict[str, Node] = {node.name: node for node in definition.nodes}
        self.static = {name: node for name, node in self.nodes.items() if isinstance(node, StaticNode)}
        self.work = {name: node for name, node in self.nodes.items() if isinstance(node, WorkNode)}
        self.conditions: dict[str, Condition] = {}
        """By their text."""
        self.thresholds: dict[str, Condition] = {}
        """The conditions of gates' quotas, by their text."""
        self.schemas: dict[str, Schema] = {}
        self._needs: dict[str, Needs] = {}
        self._problems: list[Problem] = []
        self._room = schema_room()
        self._compiled: dict[bytes, Schema] = {}
        try:
            soundness.check_counts(definition.nodes)
        except InvalidInput as error:
            raise InvalidDefinition(f"'{self.name}'", [Problem(None, ("nodes",), str(error))]) from None
        self.version = version or version_of(definition.canonical())
        self.shape = self._shape()
        with self._at(None):
            self.schemas[REQUEST] = self._schema(definition.input_schema)
        for node in definition.nodes:
            with self._at(node):
                soundness.check_node(node, self.nodes, self.shape)
            with self._at(node):
                self._compile(node)
        for name, path in definition.references.items():
            if (source := path.partition(".")[0]) != REQUEST and not isinstance(
                self.nodes.get(source), WorkNode
            ):
                text = f"the reference '{name}' reads '{source}', which is neither a step nor the request"
                self._problems.append(Problem(None, ("references",), text))
        self._raise_problems()
        self.currency = self._currency()
        """Of its bounds on cost, if it has any."""
        self.is_metered = bool(self.currency or self.bounds.tokens)
        self.entries = [name for name, node in self.static.items() if not node.after]
        self.roles = sorted({node.role for node in definition.nodes if isinstance(node, WorkNode)})
        outputs = (it.output_schema for it in definition.nodes if isinstance(it, WorkNode))
        self.sensitive = frozenset(
            [*definition.sensitive, *marked_names([definition.input_schema, *outputs])]
        )
        """The names of the fields that are masked in its runs."""
        self.duties = self._duties()
        """Who is responsible for each class of decision."""
        first = self.static[self.entries[0]]
        self.topic = first.role if isinstance(first, WorkNode) else "approve"
        """Where its requests are published."""
        self.subjects = {it.subject for it in self.static.values() if isinstance(it, ReviewNode | GateNode)}

    def node_of(self, step_name: str) -> Node | None:
        """A spawned step is named for its node, with a hyphen and a number."""
        return self.nodes.get(step_name) or self.nodes.get(step_name.partition("-")[0])

    def work_of(self, step_name: str) -> WorkNode:
        return self.work.get(step_name) or self.work[step_name.partition("-")[0]]

    def reviews_before(self, gate: GateNode) -> list[ReviewNode]:
        earlier = (node for name, node in self.static.items() if name in self.shape.ancestors[gate.name])
        return [it for it in earlier if isinstance(it, ReviewNode) and it.subject == gate.subject]

    def _duties(self) -> dict[str, str]:
        has_gate = any(isinstance(node, GateNode) for node in self.static.values())
        classes, named = [WORKFLOW, *self.roles, *[GATES] * has_gate], self.definition.responsible
        if unknown := named.keys() - {*classes[1:]}:
            text = f"'{min(unknown)}' is not one of its classes of decision: {', '.join(classes[1:])}"
            raise InvalidDefinition(f"'{self.name}'", [Problem(None, ("responsible",), text)])
        return {name: named.get(name, self.definition.owner) for name in classes}

    def _currency(self) -> str | None:
        costs = [self.bounds.cost, *(it.max_cost for it in self.nodes.values() if isinstance(it, WorkNode))]
        currencies = {cost.currency for cost in costs if cost}
        if len(currencies) > 1 or any(cost and cost.amount < 0 for cost in costs):
            problem = Problem(None, ("bounds",), "its bounds on cost must be zero or more, in one currency")
            raise InvalidDefinition(f"'{self.name}'", [problem])
        return next(iter(currencies), None)

    def _shape(self) -> Shape:
        taken = {REQUEST}
        for node in self.definition.nodes:
            with self._at(node):
                soundness.check_names(node, self.nodes, taken)
            taken.add(node.name)
        if not self.static:
            self._problems.append(Problem(None, ("nodes",), "it has no step to start with"))
        self._raise_problems()
        try:
            return Shape(self.static)
        except Cycle as cycle:
            with self._at(self.nodes[cycle.names[0]]):
                raise InvalidInput(
                    f"the cycle {' -> '.join(cycle.names)} has no bound, "
                    "so make its way back a loop with `max_rounds`"
                ) from None
        raise InvalidDefinition(f"'{self.name}'", self._problems)

    @contextmanager
    def _at(self, node: Node | None) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            places = (("nodes", at) for at, it in enumerate(self.definition.nodes) if it is node)
            self._problems.append(
                Problem(node.name if node else None, next(places, ("input_schema",)), str(error))
            )

    def _raise_problems(self) -> None:
        if self._problems:
            raise InvalidDefinition(f"'{self.name}'", self._problems)

    def _compile(self, node: Node) -> None:
        if isinstance(node, WorkNode):
            self.schemas[node.name] = self._schema(node.output_schema)
        if isinstance(node, StaticNode):
            self._condition(node.when, self.shape.ancestors[node.name])
            for edge in node.edges:
                self._condition(edge.when, {edge.step, *self.shape.ancestors[edge.step]})
        if isinstance(node, GateNode):
            self.thresholds.update((it.when, Condition(it.when, [SUBJECT])) for it in node.also if it.when)
        if isinstance(node, StaticWork):
            for text in (*(it.when for it in node.loops), *(it.when for it in node.stops)):
                self._condition(text, {node.name, *self.shape.ancestors[node.name]})

    def _schema(self, schema: dict[str, Any]) -> Schema:
        if (text := to_json(schema)) not in self._compiled:
            self._compiled[text] = Schema(schema, self._room)
        return self._compiled[text]

    def _condition(self, text: str | None, scope: set[str]) -> None:
        if text is not None:
            names = [REQUEST, *(name for name in scope if isinstance(self.nodes[name], WorkNode))]
            condition = self.conditions[text] = Condition(text, names)
            for name in condition.reads:
                node = self.nodes.get(name)
                condition.check_fields(
                    name, node.output_schema if isinstance(node, WorkNode) else self.definition.input_schema
                )

    def needs(self, name: str) -> Needs:
        if name not in self._needs:
            steps, outputs = {name}, set[str]()
            if isinstance(node := self.nodes.get(name), ReviewNode | GateNode):
                (outputs if isinstance(node, GateNode) else steps).add(node.subject)
            if isinstance(node, StaticWork) and is_decision(node):
                outputs.update(it for it in node.sees if isinstance(it, str))
            if isinstance(node, EffectNode):
                steps.update([node.gate, *(it for it in node.sees if isinstance(it, str))])
            entered = list(self.shape.successors.get(name, ()))
            for each in map(self.static.__getitem__, entered):
                if isinstance(each, GateNode):  # it may pass at once
                    entered.extend(it for it in self.shape.successors[each.name] if it not in entered)
                    (outputs if each.amount_field or each.also else steps).add(each.subject)
                    steps.update(it.name for it in self.reviews_before(each))
                for text in filter(None, (each.when, *(edge.when for edge in each.edges))):
                    outputs.update(self.conditions[text].reads)
                if isinstance(each, StaticWork):
                    steps.update(it for it in each.sees if isinstance(it, str))
                if isinstance(each, EffectNode):
                    steps.add(each.gate)
            self._needs[name] = Needs(frozenset((steps | outputs) - {REQUEST}), frozenset(outputs))
        return self._needs[name]
