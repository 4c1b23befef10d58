"""Which runs a halt holds back."""

from collections.abc import Sequence
from contextlib import suppress

from foureyes_host.core import Core
from foureyes_host.store.ledger import Unreadable
from foureyes_host.store.run_rows import progress_of
from foureyes_protos import runs_pb2


async def mark_halted(core: Core, runs: Sequence[runs_pb2.Run]) -> None:
    """They are of one tenant. A halt changes no run, so this is worked out as they are read."""
    if not (running := {it.run_id: it for it in runs if it.state == "running"}):
        return
    db = core.database
    tenant, _ = await core.tenant(db, runs[0].tenant)
    for row in await db.fetch("nodes_to_start", list(running)) if tenant.halts else ():
        with suppress(Unreadable):
            run = running[row["id"]]
            graph = await core.catalog.graph(db, run.version)
            skills = [graph.work_of(node).skill for node in row["nodes"]]
            run.is_halted = tenant.holds_back((run.workflow, *progress_of(row).within), skills)
