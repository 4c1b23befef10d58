"""The schemas that an effect's worker is sent, so that it knows which defaults the definition showed."""

from collections.abc import Iterable
from typing import Any

from foureyes.codec.payloads import as_text
from foureyes.workflow.definition import ActionNode, Applier
from foureyes.workflow.graph import Graph

_UNDONE = "x-undone"


def schemas_for(graph: Graph, effect: Applier) -> list[str]:
    """That of its plan. For an undo, those of the plan and of the result that it takes back."""
    if effect.part is not None:
        undone = graph.definition.input_schema.get(_UNDONE, [])
        return undone[effect.part] if 0 <= effect.part < len(undone) else []
    if first := graph.undos.get(effect.name):
        return _with_result(graph, first)
    return [as_text(schema_of_plan(graph, effect))]


def _with_result(graph: Graph, effect: Applier) -> list[str]:
    return [*schemas_for(graph, effect), as_text(effect.output_schema)]


def schema_of_plan(graph: Graph, effect: Applier) -> dict[str, Any]:
    if isinstance(effect, ActionNode):
        return effect.input_schema
    return graph.output_schema_of(graph.traits[effect.name].sources[0])


def rollback_schema(effects: Iterable[tuple[Graph, Applier]]) -> dict[str, Any]:
    """The `input_schema` of a rollback. It holds the others as text, since each has its own `$defs`."""
    return {_UNDONE: [_with_result(*it) for it in effects]}
