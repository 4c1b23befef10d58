"""What a run lacks if an earlier release started it."""

from foureyes.codec import payloads
from foureyes.engine.events import Upgraded
from foureyes.records import EDITION, EventType
from foureyes.workflow.graph import Graph
from foureyes.workflow.pinned_schemas import rollback_schema
from foureyes_host.store.blocks import event_type_in, find_lines
from foureyes_host.store.catalog import Catalog
from foureyes_host.store.ledger import Ledger
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.queries import Queries

_MARKS = (b'"choice":"request_changes"', b'"event_type":"step.overridden"')


async def upgrade_of(db: Queries, run_id: str) -> Upgraded:
    marked = find_lines(db, run_id, lambda line: any(mark in line for mark in _MARKS))
    kinds = {event_type_in(line) async for _, _, line in marked}
    return Upgraded(EDITION, EventType.VOTE_CAST in kinds or EventType.STEP_OVERRIDDEN in kinds)


async def with_undone_schemas(db: Queries, catalog: Catalog, rollback: LiveRun) -> Graph:
    """The first release pinned no schemas in a rollback, so they are read from the run that it undoes."""
    graph, request, ledger = rollback.graph, rollback.state.request, Ledger(db)
    await ledger.load([(rollback.state.id, request)])
    if request not in ledger.bodies:
        return graph
    asked = payloads.load(ledger.bodies[request])
    [row] = await db.fetch("run_to_read", rollback.tenant, asked["rolls_back"])
    undone = await catalog.graph(db, row["version"])
    effects = [(undone, undone.effects[it["step"].split(".")[1]]) for it in asked["undo"]]
    pinned = {"input_schema": rollback_schema(effects)}
    return Graph(graph.definition.model_copy(update=pinned), graph.version)
