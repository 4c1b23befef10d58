"""What runs are waiting for, and until when."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from foureyes import limits
from foureyes.engine.inputs import objection
from foureyes.engine.kinds.form import person_of
from foureyes.engine.state import StepState
from foureyes.ids import node_name
from foureyes.workflow.graph import Graph
from foureyes.workflow.wait_nodes import EventNode, FormNode, RunNode
from foureyes_host.access import RULES
from foureyes_host.core import Core
from foureyes_host.store.ledger import Unreadable, timestamp
from foureyes_host.store.people import as_voter, load_people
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


async def warn_of_waits(core: Core, run: runs_pb2.Run, graph: Graph) -> None:
    """Of those that will not end well unless somebody steps in."""
    db = core.database
    if children := [it.child_run_id for it in run.waits if it.child_run_id]:
        blocked = await db.fetch("blocked_runs", children)
        run.warnings.extend(f"Its child run {id} is blocked by a dead letter." for (id,) in blocked)
    nodes = (graph.wait_of(node_name(it.step_id)) for it in run.waits)
    if forms := {it.name: it for it in nodes if isinstance(it, FormNode)}:
        tenant, now = await core.tenant(db, run.tenant)
        people = (await load_people(db, run.tenant, now)).items()
        able = [as_voter(tenant, who, it) for who, it in people if it.roles & RULES["FillForm"]]
        for name, node in forms.items():
            if all(objection(node, run.requester, it.principal, it.groups) for it in able):
                whom = f"the group '{node.group}'" if node.group else person_of(node, run.requester)
                run.warnings.append(
                    f"Nobody can fill in the form '{name}' yet. It is for {whom}, and no such maker, "
                    "checker or operator has a key or has signed in."
                )
