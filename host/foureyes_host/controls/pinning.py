"""Publishing a workflow fixes the version of each workflow that it runs as a child."""

from collections.abc import Mapping

from pydantic_core import to_json

from foureyes.errors import Conflict, InvalidInput
from foureyes.privacy.masking import EVERYTHING
from foureyes.workflow import fit
from foureyes.workflow.children import children_to_pin, with_children
from foureyes.workflow.graph import Graph
from foureyes.workflow.wait_nodes import RunNode
from foureyes_host.commit.batch import Batch


async def pinned(batch: Batch, tenant: str, graph: Graph, current: Mapping[str, Graph]) -> Graph:
    children = {}
    for node in children_to_pin(graph):
        children[node.name] = child = await _published(batch, tenant, node, current)
        _check_fit(graph, node, child)
    return with_children(graph, children)


async def _published(batch: Batch, tenant: str, node: RunNode, current: Mapping[str, Graph]) -> Graph:
    if node.workflow not in current:
        raise Conflict(f"'{node.name}' runs the workflow '{node.workflow}', which must be published first.")
    if node.version is None:
        return current[node.workflow]
    if not await batch.db.value("was_published", tenant, node.workflow, node.version):
        raise Conflict(f"'{node.name}' runs a version of '{node.workflow}' that has not been published.")
    return await batch.catalog.graph(batch.db, node.version)


def _check_fit(graph: Graph, node: RunNode, child: Graph) -> None:
    given, taken = graph.output_schema_of(node.input or ""), child.definition.input_schema
    if lacking := fit.lacking(taken, given):
        raise InvalidInput(
            f"'{child.name}' needs the field `{lacking[0]}`, which '{node.input}' does not give it."
        )
    schemas = to_json([given, taken])
    bared = [
        it for it in graph.sensitive - child.sensitive if it == EVERYTHING or to_json(it) + b":" in schemas
    ]
    if bared and EVERYTHING not in child.sensitive:
        raise InvalidInput(
            f"'{graph.name}' masks `{min(bared)}`, and '{child.name}' would show it. "
            "Mark it as sensitive there too."
        )
