"""What runs are waiting for, and until when."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from foureyes import limits
from foureyes.engine.kinds.form import person_of
from foureyes.engine.state import StepState
from foureyes.workflow.graph import Graph
from foureyes.workflow.wait_nodes import EventNode, FormNode, RunNode
from foureyes_host.core import Core
from foureyes_host.store.ledger import Unreadable, timestamp
from foureyes_host.store.steps import step_from_row
from foureyes_protos import runs_pb2


def timestamp_of(moment: str | None) -> str:
    return timestamp(datetime.fromisoformat(moment) if moment else None)


async def add_waits(core: Core, runs: Sequence[runs_pb2.Run]) -> None:
    if not (unfinished := {it.run_id: it for it in runs if it.state != "finished"}):
        return
    for row in await core.database.fetch("waiting_steps", list(unfinished), limits.LISTED_WAITS):
        with suppress(Unreadable):
            run = unfinished[row["run_id"]]
            graph = await core.catalog.graph(core.database, run.version)
            run.waits.append(_describe(run, graph, step_from_row(row)))


def _describe(run: runs_pb2.Run, graph: Graph, step: StepState) -> runs_pb2.RunWait:
    wait = runs_pb2.RunWait(
        step_id=f"{run.run_id}.{step.key}", until=timestamp_of(step.until), child_run_id=step.child or ""
    )
    if step.gate:
        wait.kind, wait.awaited, wait.until = (
            "gate",
            ", ".join(step.gate.seats),
            timestamp(step.gate.expires_at),
        )
        return wait
    wait.kind = graph.traits[step.name.partition("-")[0]].kind
    match node := graph.wait_of(step.name):
        case EventNode():
            wait.awaited = node.event_name
        case FormNode():
            wait.awaited = node.group or person_of(node, run.requester) or ""
        case RunNode():
            wait.awaited = node.workflow
    return wait
