"""Open gates, and votes on them."""

from datetime import UTC, datetime
from typing import cast, get_args

from foureyes import limits
from foureyes.codec import payloads
from foureyes.engine.eligibility import Panel, amounts_in
from foureyes.engine.state import Choice, Voter
from foureyes.errors import InvalidInput, NotFound
from foureyes.ids import StepId
from foureyes.records import CHANGE, MALFORMED
from foureyes.telemetry import logs
from foureyes.workflow.definition import GateNode
from foureyes_host.access import Caller
from foureyes_host.api.call import Call
from foureyes_host.api.services.runs import describe_live
from foureyes_host.api.services.search import LAST_ID
from foureyes_host.core import Core
from foureyes_host.runs.deployed import Deployed
from foureyes_host.runs.interventions import check_reason, no_such_run
from foureyes_host.runs.votes import Vote
from foureyes_host.store.integrity import ALTERED, intact
from foureyes_host.store.ledger import Unreadable, timestamp
from foureyes_host.store.people import as_voter, load_people, voter_at
from foureyes_host.store.queries import Queries, Row
from foureyes_host.store.run_rows import progress_of
from foureyes_host.store.steps import gate_from_json
from foureyes_host.store.tenants import Tenant
from foureyes_protos import runs_pb2

_log = logs.get_logger()
_PAGE = 500
_EXAMINED = 50_000
"""How many of a group's gates an inbox looks through for those that are not barred to its reader."""


class Gates:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.database

    async def ListGates(self, request: runs_pb2.ListGatesRequest, call: Call) -> runs_pb2.ListGatesResponse:
        tenant, run_id = call.tenant(request.tenant), request.run_id
        # A gate's id starts with its run's, so one run's gates are a range.
        after, before = (
            (max(request.after, f"{run_id}."), f"{run_id}.{LAST_ID}") if run_id else (request.after, LAST_ID)
        )
        size = min(request.page_size or _PAGE, _PAGE)
        found = await self._db.fetch("existing_runs", tenant, [run_id]) if run_id else []
        if run_id and not any(call.caller.may_see(tenant, workflow) for _, workflow in found):
            raise no_such_run(run_id)
        rows = await self._db.fetch("list_gates", tenant, after, before, _PAGE)
        ids = [id for id, workflow in rows if call.caller.may_see(tenant, workflow)]
        gates, reached = await self._read(self._db, call.caller, tenant, ids[:size])
        last = ids[reached - 1] if reached < len(ids) else rows[-1]["id"] if len(rows) == _PAGE else ""
        return runs_pb2.ListGatesResponse(gates=map(_brief, gates) if request.brief else gates, next=last)

    async def ListInbox(self, request: runs_pb2.ListInboxRequest, call: Call) -> runs_pb2.ListGatesResponse:
        tenant, caller = call.tenant(request.tenant), call.caller
        size, after = min(request.page_size or _PAGE, _PAGE), _place(request.after)
        controls, _ = await self._core.tenant(self._db, tenant)
        groups = as_voter(controls, caller.principal, caller.grant_in(tenant)).groups
        rows = await self._db.fetch("list_inbox", tenant, groups, caller.principal, *after, size, _EXAMINED)
        gates, reached = await self._read(self._db, caller, tenant, [row["gate_id"] for row in rows])
        gates = [_brief(it) if request.brief else it for it in gates if it.may_reject]
        response = runs_pb2.ListGatesResponse(gates=gates)
        if reached < len(rows) or len(rows) == size:
            due_at, opened_at, id = rows[reached - 1]
            response.next = f"{timestamp(due_at)} {timestamp(opened_at)} {id}"
        return response

    async def _read(
        self, db: Queries, caller: Caller, tenant: str, ids: list[str]
    ) -> tuple[list[runs_pb2.Gate], int]:
        """Those that are open and the caller may see, up to a frame, and how many of `ids` that took."""
        rows = await db.fetch("get_gates", ids, limits.FRAME_BYTES) if ids else []
        if not rows:
            return [], len(ids)
        controls, now = await self._core.tenant(db, tenant)
        people = await load_people(db, tenant, now)
        voters = [as_voter(controls, principal, grant) for principal, grant in people.items()]
        gates, deployed = [], Deployed(db, self._core.catalog, tenant)
        for row in rows:
            if not caller.may_see(tenant, row["workflow"]):
                continue
            try:
                graph, progress = await self._core.catalog.graph(db, row["version"]), progress_of(row)
                node = graph.gates[row["name"]]
                gate = _describe(row, node, controls, caller, voters)
            except (Unreadable, *MALFORMED):
                _log.error("gate.unreadable", gate=row["id"])
                continue
            plans = {node.name: payloads.load(gate.subject)} if gate.subject else {}
            gate.warnings.extend(await deployed.warnings(graph, progress, plans))
            gates.append(gate)
        return gates, rows[-1]["place"]

    async def Vote(self, request: runs_pb2.VoteRequest, call: Call) -> runs_pb2.Run:
        tenant, gate = call.tenant(request.tenant), StepId.parse(request.gate_id)
        if gate is None:
            raise NotFound(
                f"There is no gate {request.gate_id[:120]!r}. `foureyes gates list` shows the open ones."
            )
        if request.choice not in get_args(Choice):
            raise InvalidInput(f"A vote is one of: {', '.join(get_args(Choice))}.")
        if not request.digest:
            raise InvalidInput("A vote must name the digest of the plan that it is about.")
        check_reason(request.reason, "A vote")
        vote = Vote(call.caller, tenant, gate, cast(Choice, request.choice), request.digest, request.reason)
        run, is_repeated = await self._core.commits.submit(vote)
        answer = describe_live(run)
        if is_repeated:
            answer.unchanged = "You had cast this vote already, and its first reason stands."
        return answer


def _brief(gate: runs_pb2.Gate) -> runs_pb2.Gate:
    """A payload is left out whole, since masking could miss what a cut had split. No change is masked."""
    for field in ("subject", "request"):
        if gate.workflow != CHANGE and len(getattr(gate, field)) > limits.BRIEF_BYTES:
            setattr(gate, field, b"")
    return gate


def _place(after: str) -> tuple[datetime, datetime, str]:
    """Where an inbox goes on from."""
    if not after:
        return (start := datetime.fromtimestamp(0, UTC)), start, ""
    try:
        due_at, opened_at, id = after.split(" ")
        return (
            datetime.fromisoformat(due_at).astimezone(UTC),
            datetime.fromisoformat(opened_at).astimezone(UTC),
            id,
        )
    except (ValueError, OverflowError):
        raise InvalidInput("`after` must be the `next` of an earlier page.") from None


def _describe(row: Row, node: GateNode, tenant: Tenant, caller: Caller, people: list[Voter]) -> runs_pb2.Gate:
    gate = gate_from_json(row["gate"])
    subject = intact(gate.digest, row["subject_salt"], row["subject"])
    request = intact(row["request_digest"], row["request_salt"], row["request"])
    value = payloads.load(subject) if subject else None
    authors = progress_of(row).authors
    panel = Panel(node, gate, row["requester"], authors, amounts_in(value, node.amount_field) or [])
    voter = voter_at(caller, tenant, row["workflow"], value)
    objection = panel.objection(voter, "approve")
    return runs_pb2.Gate(
        gate_id=row["id"],
        run_id=row["run_id"],
        tenant=row["tenant"],
        workflow=row["workflow"],
        version=row["version"],
        requester=row["requester"],
        digest=gate.digest,
        subject=subject or b"",
        request=request or b"",
        is_altered=subject is None or request is None,
        group=node.group,
        quorum=gate.quorum,
        seats=gate.seats,
        approvers=gate.approvers,
        expires_at=timestamp(gate.expires_at),
        escalates_at=timestamp(gate.escalates_at),
        escalated_to=node.escalate.to if node.escalate and gate.is_escalated else "",
        objection=(str(objection.error) if objection else "") if subject else f"The plan {ALTERED}.",
        may_reject=not panel.objection(voter, "reject"),
        opened_at=timestamp(row["opened_at"]),
        obstacle="" if panel.can_pass(people) else _obstacle(panel),
    )


def _obstacle(panel: Panel) -> str:
    needed = " and ".join(f"{count} of '{group}'" for group, count in panel.gate.seats.items())
    escalation = panel.node.escalate if not panel.gate.is_escalated else None
    return (
        f"Nobody can pass this gate yet. It needs {needed}, and too few of the people who have a key or have "
        "signed in are eligible, leaving out the requester, the plan's authors and those whose limit is too "
        "low."
    ) + (f" It will escalate to '{escalation.to}'." if escalation else "")
