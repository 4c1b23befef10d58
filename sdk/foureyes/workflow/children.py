"""A workflow as it is published, with the version of each workflow that it runs as a child."""

from collections.abc import Mapping

from foureyes.workflow.graph import Graph
from foureyes.workflow.wait_nodes import RunNode


def children_to_pin(graph: Graph) -> list[RunNode]:
    """A workflow that calls itself keeps its own version."""
    return [it for it in graph.child_runs.values() if it.version or it.workflow != graph.name]


def with_children(graph: Graph, children: Mapping[str, Graph]) -> Graph:
    """`children` are by their nodes' names. It also masks what they do, since it is given their outputs."""
    nodes = tuple(
        it.model_copy(update={"version": children[it.name].version}) if it.name in children else it
        for it in graph.definition.nodes
    )
    sensitive = {name for it in children.values() for name in it.sensitive} - graph.sensitive
    update = {"nodes": nodes, "sensitive": (*graph.definition.sensitive, *sorted(sensitive))}
    definition = graph.definition.model_copy(update=update)
    return graph if definition == graph.definition else Graph(definition)
