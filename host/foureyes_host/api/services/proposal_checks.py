"""What an administrator should know of open proposals, so that nobody agrees to one in vain."""

from collections.abc import Iterator, Sequence
from typing import Any

from foureyes.codec import payloads
from foureyes.errors import FoureyesError, Stale
from foureyes.records import MALFORMED
from foureyes.telemetry import logs
from foureyes.text.proposals import OUT_OF_DATE
from foureyes.workflow.graph import Graph
from foureyes.workflow.wait_nodes import FormNode
from foureyes_host.controls.applying import rehearse_change
from foureyes_host.core import Core
from foureyes_host.store.tenants import Tenant
from foureyes_protos import runs_pb2

_log = logs.get_logger()


async def check_proposals(core: Core, tenant: Tenant, gates: Sequence[runs_pb2.Gate]) -> None:
    asked: set[str | None] | None = None
    for gate in gates:
        await _rehearse(core, gate, subject := payloads.load(gate.subject))
        match subject:
            case {"change": "key", "groups": [_, *_] as groups}:
                asked = await _groups_asked(core, tenant) if asked is None else asked
                gate.warnings.extend(  # a misspelt group makes a checker whom nothing asks
                    f"No workflow of {tenant.name} uses the group '{it}'. Check its spelling."
                    for it in groups
                    if it not in asked
                )


async def _rehearse(core: Core, gate: runs_pb2.Gate, subject: Any) -> None:
    """It is checked again as it is applied."""
    try:
        if not await rehearse_change(core.context, gate.tenant, subject, gate.requester, gate.quorum):
            gate.warnings.append("What it proposes is so already, so agreeing would change nothing.")
    except Stale as error:
        gate.obstacle = f"{OUT_OF_DATE} {error}"
        gate.objection = "It is out of date. Its proposer can withdraw it, and others can reject it."
    except FoureyesError as error:
        gate.warnings.append(f"Whether it is out of date could not be checked. {error}")
    except MALFORMED:
        _log.exception("proposal.unreadable", gate=gate.gate_id)


async def _groups_asked(core: Core, tenant: Tenant) -> set[str | None]:
    planning = tenant.rules.planning
    asked: set[str | None] = {it.group for it in (planning.approval, *planning.gated.values())}
    for row in await core.database.fetch("list_workflows", tenant.name, ""):
        asked.update(_groups_of(await core.catalog.graph(core.database, row["version"])))
    return asked


def _groups_of(graph: Graph) -> Iterator[str | None]:
    yield from (it.group for it in graph.waits.values() if isinstance(it, FormNode))
    for node in (*graph.gates.values(), *(it.gate_node() for it in graph.actions.values())):
        yield from (node.group, *(it.group for it in node.also))
        yield node.escalate.to if node.escalate else None
