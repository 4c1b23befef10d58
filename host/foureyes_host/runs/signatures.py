"""Which decisions must be signed, and whether they are. An honest host refuses all that a verifier would."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from foureyes.engine.state import StepState
from foureyes.errors import FoureyesError, Unproven
from foureyes.records import CHANGE, HOST_WORKFLOWS, OVERRIDE, EventType, Record
from foureyes.signing.keys import Signature, public_key
from foureyes.signing.statements import FOUNDING
from foureyes.workflow.graph import Graph
from foureyes_host.store.blocks import event_type_in, find_lines
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.queries import Queries
from foureyes_host.store.tenants import Tenant

PROPOSALS = (CHANGE, OVERRIDE)
"""The workflows whose request is a change, and whose votes also sign its terms."""
UNSIGNED_PROPOSAL = (
    "Its proposer has yet to sign this proposal. They can do that where they would vote on it."
)
DOOMED = "It has an unsigned vote, and so can no longer be applied. Reject it, and have it asked for again."
UNSIGNED_APPROVAL = (
    "The tenant now requires signatures, and this was approved without. Cancel it, and ask again."
)


def needs_signature(tenant: Tenant, workflow: str, gate: str, subject: Any) -> bool:
    """Some changes always do, since all later trust rests on them."""
    if workflow != CHANGE or not subject:
        return tenant.rules.signed
    is_basis = subject.get("change") == "signer" or bool(subject.get("rules", {}).get("signed"))
    return gate != FOUNDING and (tenant.rules.signed or is_basis)


def flaw_in(tenant: Tenant, principal: str, statement: str, signature: Signature | None) -> str:
    """Why it is not this person's signature of that statement. It is empty if it is."""
    keys = tenant.signing.of(principal).live
    if not keys:
        return f"This must be signed, and {principal} has no signing key in {tenant.name}. Enrol one first."
    if signature is None:
        return f"This must be signed with a key of {principal}. A token alone cannot decide."
    if signature.key not in keys:
        return f"It is signed with a key that is not enrolled for {principal}, or has been revoked."
    if not public_key(keys[signature.key]).has_signed(statement, signature):
        return "The signature is not of this decision. Nothing was decided, so sign it again."
    return ""


async def signatures_in(db: Queries, run_id: str) -> list[Mapping[str, Any]]:
    """The stored records of a change's run that have a signature."""
    kinds = EventType.PROPOSAL_SIGNED, EventType.VOTE_CAST
    found = [
        Record(it[2]).fields async for it in find_lines(db, run_id, lambda it: event_type_in(it) in kinds)
    ]
    return [it for it in found if "signature" in it["data"]]


async def is_proposal_signed(db: Queries, run_id: str) -> bool:
    return any(it["event_type"] == EventType.PROPOSAL_SIGNED for it in await signatures_in(db, run_id))


def is_vouched_for(tenant: Tenant, graph: Graph, began: datetime) -> bool:
    """Whether people signed for a run's definition. The host's own are checked as their runs start."""
    if graph.name in HOST_WORKFLOWS:
        return tenant.signing.since is not None and began >= tenant.signing.since
    return graph.version in tenant.signing.versions


def check_vouched_for(tenant: Tenant, graph: Graph, began: datetime, error: type[FoureyesError]) -> None:
    if tenant.rules.signed and graph.effects and not is_vouched_for(tenant, graph, began):
        raise error(
            f"The tenant requires signatures, and this {graph.name} run began before it did."
            if graph.name in HOST_WORKFLOWS
            else f"The tenant requires signatures, and this version of '{graph.name}' was not published "
            "under them. Two administrators must publish it again, with their signing keys."
        )


def check_signed(tenant: Tenant, run: LiveRun, step: StepState) -> None:
    """Before an effect starts in a tenant that requires signatures."""
    check_vouched_for(tenant, run.graph, run.created_at, Unproven)
    is_in_question = step.approval and step.approval not in run.state.progress.signed_gates
    if is_in_question and ((gate := run.steps[step.approval or ""].gate) is None or gate.votes):
        raise Unproven(UNSIGNED_APPROVAL)
