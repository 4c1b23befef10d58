"""An open gate, as one reader sees it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from foureyes import limits
from foureyes.coalescing import Coalesced
from foureyes.codec import payloads
from foureyes.engine.eligibility import Panel, amounts_in, lets_amend
from foureyes.engine.repeats import earlier_at
from foureyes.engine.state import Progress, Voter
from foureyes.ids import is_id, node_name
from foureyes.records import CHANGE, MALFORMED, is_business
from foureyes.signing.statements import FOUNDING, terms_of
from foureyes.telemetry import logs
from foureyes.workflow.definition import GateNode
from foureyes.workflow.graph import Graph
from foureyes_host.access import Caller
from foureyes_host.api.services.earlier_effects import read_steps, show_earlier
from foureyes_host.api.services.inbox_places import NEVER, Place
from foureyes_host.api.services.proposal_checks import check_proposals
from foureyes_host.api.services.records import as_page
from foureyes_host.audit.conversations import Excerpts
from foureyes_host.core import Core
from foureyes_host.runs import signatures
from foureyes_host.runs.deployed import Deployed
from foureyes_host.store.integrity import ALTERED, intact
from foureyes_host.store.ledger import Ledger, Unreadable, timestamp
from foureyes_host.store.people import as_voter, load_people, voter_at
from foureyes_host.store.queries import Row
from foureyes_host.store.run_rows import progress_of
from foureyes_host.store.steps import gate_from_json
from foureyes_host.store.tenants import Tenant
from foureyes_protos import runs_pb2

_log = logs.get_logger()


class _Setting(NamedTuple):
    """What all of a tenant's gates are judged against."""

    tenant: Tenant
    voters: list[Voter]
    deployed: Deployed


class OpenGates:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.database
        self._runs = Coalesced(self._read_runs)
        self._gates = Coalesced(self._read_gates)
        self._settings: dict[str, Coalesced[_Setting]] = {}

    async def of_run(self, tenant: str, run_id: str) -> tuple[str | None, list[str]]:
        """Its workflow, if there is such a run, and the ids of its open gates."""
        row = await self._runs.get(run_id) if is_id(run_id) else None
        return (row["workflow"], row["gates"]) if row and row["tenant"] == tenant else (None, [])

    async def describe(
        self, caller: Caller, tenant: str, ids: list[str], *, brief: bool
    ) -> tuple[list[runs_pb2.Gate], int]:
        """Those that are open and the caller may see, up to a frame, and how many of `ids` that took."""
        if len(ids) > 1:
            rows = await self._db.fetch("get_gates", ids, limits.FRAME_BYTES)
        else:
            rows = [row for id in ids if (row := await self._gates.get(id))]
        if not rows:
            return [], len(ids)
        if tenant not in self._settings:
            self._settings[tenant] = Coalesced(self._read_setting)
        setting = await self._settings[tenant].get(tenant)
        assert setting is not None
        described = [await self._gate(it, setting, caller) for it in rows if may_read(caller, tenant, it)]
        gates, last = [it for it in described if it is not None], rows[-1]["id"]
        proposals = [it for it in gates if it.workflow in signatures.PROPOSALS and it.subject]
        await check_proposals(self._core, setting.tenant, proposals[: limits.REHEARSED_PROPOSALS])
        if not brief and (count := await self._add_context(gates)) < len(gates):
            gates, last = gates[:count], gates[count - 1].gate_id
        return gates, ids.index(last) + 1

    async def _add_context(self, gates: list[runs_pb2.Gate]) -> int:
        """Conversations and earlier effects, to as many as fill a frame, which it counts."""
        if not (asked := [it for it in gates if it.action or it.earlier]):
            return len(gates)
        firsts = await self._firsts({it.repeats for it in asked})
        steps = {*(it.asked_by for it in asked), *(step for step, _ in firsts.values())}
        runs, size = dict[str, Excerpts](), 0
        for count, gate in enumerate(gates):
            if size >= limits.FRAME_BYTES:
                return count
            if gate.earlier:
                size += await show_earlier(self._db, gate.earlier)
            if not gate.action:
                continue
            if gate.run_id not in runs:
                graph = await self._core.catalog.graph(self._db, gate.version)
                runs[gate.run_id] = Excerpts(self._db, graph, gate.run_id, steps)
            records, gate.is_conversation_cut = await runs[gate.run_id].latest(gate.asked_by)
            gate.conversation.extend(as_page(records).records)
            if first := firsts.get(gate.repeats):
                gate.repeated.extend(as_page((await runs[gate.run_id].action(*first)).records).records)
            size += gate.ByteSize()
        return len(gates)

    async def _firsts(self, effects: set[str]) -> dict[str, tuple[str, int]]:
        """The step and the call that asked for each."""
        steps = await read_steps(self._db, effects)
        return {id: (f"{id.partition('.')[0]}.{it.caller}", it.call) for id, it in steps.items()}

    async def _gate(self, row: Row, setting: _Setting, caller: Caller) -> runs_pb2.Gate | None:
        try:
            graph, progress = await self._core.catalog.graph(self._db, row["version"]), progress_of(row)
            node = graph.gate_of(row["name"])
            gate, panel, plan = _describe(row, node, progress.authors, setting, caller)
            _name_action(gate, row, graph)
            await self._add_signing(gate, row, plan, setting.tenant, caller.principal)
            _name_effects(gate, node, graph)
            _say_what_follows(gate, row, graph, progress, setting.tenant)
            if (gate.action or row["round"] < gate.last_round) and not (gate.objection or gate.obstacle):
                gate.needs_caller = _needs(panel, setting.voters, caller.principal)
            gate.forked_from = progress.forked_from or ""
            for id, skill in earlier_at(graph, progress, node.name).items():
                gate.earlier.add(tenant=gate.tenant, run_id=id.partition(".")[0], step_id=id, skill=skill)
            step = orjson.loads(row["more"])
            gate.spot_check = node.spot_check if step.get("is_spot_check") else 0
            if amendment := step.get("amended") or progress.amendment(gate.digest):
                first, gate.amended_by = amendment
                await (ledger := Ledger(self._db)).load([(gate.run_id, first)])
                gate.original = ledger.bodies.get(first, b"")
        except (Unreadable, *MALFORMED):
            _log.error("gate.unreadable", gate=row["id"])
            return None
        gate.warnings.extend(await setting.deployed.warnings(graph, progress, {node.name: plan}))
        return gate

    async def _add_signing(self, gate: runs_pb2.Gate, row: Row, plan: Any, tenant: Tenant, who: str) -> None:
        is_proposal = gate.workflow in signatures.PROPOSALS and plan is not None
        gate.needs_signature = signatures.needs_signature(tenant, gate.workflow, row["name"], plan)
        if row["name"] != FOUNDING or not is_proposal:
            gate.signing_keys.extend(tenant.signing.of(who).live.values())
        if not (gate.needs_signature or gate.signing_keys):
            return
        if tenant.rules.signed and not (is_proposal or gate_from_json(row["gate"]).is_signed):
            gate.warnings.append(signatures.DOOMED)
        gate.salt = row["subject_salt"] or b""
        if is_proposal:
            gate.terms = orjson.dumps(terms_of(plan))
            if gate.quorum == 1 and not await signatures.is_proposal_signed(self._db, gate.run_id):
                gate.may_propose = who == gate.requester and bool(gate.signing_keys)
                gate.objection = gate.objection or signatures.UNSIGNED_PROPOSAL * gate.needs_signature
        if gate.needs_signature and not (gate.objection or gate.signing_keys):
            gate.objection, gate.may_amend = signatures.flaw_in(tenant, who, "", None), False

    async def _read_runs(self, ids: list[str]) -> Mapping[str, Row]:
        return {it["id"]: it for it in await self._db.fetch("gates_of_runs", ids)}

    async def _read_gates(self, ids: list[str]) -> Mapping[str, Row]:
        found: dict[str, Row] = {}
        while ids and (rows := await self._db.fetch("get_gates", ids, limits.FRAME_BYTES)):
            found.update((it["id"], it) for it in rows)
            ids = ids[rows[-1]["place"] :]
        return found

    async def _read_setting(self, names: list[str]) -> Mapping[str, _Setting]:
        [name] = names
        tenant, now = await self._core.tenant(self._db, name)
        people = await load_people(self._db, name, now)
        voters = [as_voter(tenant, principal, grant) for principal, grant in people.items()]
        return {name: _Setting(tenant, voters, Deployed(self._db, self._core.catalog, name))}


def may_read(caller: Caller, tenant: str, gate: Row) -> bool:
    """Whoever proposed a change, such as their own signing key, may read it too."""
    is_own = gate["workflow"] == CHANGE and gate["requester"] == caller.principal
    return is_own or caller.may_see(tenant, gate["workflow"])


def _describe(
    row: Row, node: GateNode, authors: Sequence[str], setting: _Setting, caller: Caller
) -> tuple[runs_pb2.Gate, Panel, Any]:
    """With its panel and its plan."""
    gate = gate_from_json(row["gate"])
    subject = intact(gate.digest, row["subject_salt"], row["subject"])
    request = intact(row["request_digest"], row["request_salt"], row["request"])
    value = payloads.load(subject) if subject else None
    panel = Panel(node, gate, row["requester"], authors, amounts_in(value, node) or [])
    voter = voter_at(caller, setting.tenant, row["workflow"], value)
    objection = panel.objection(voter, "approve")
    described = runs_pb2.Gate(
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
        may_amend=bool(subject) and is_business(row["workflow"]) and lets_amend(objection),
        may_reject=not panel.objection(voter, "reject"),
        opened_at=timestamp(row["opened_at"]),
        place=str(Place(gate.due_at or NEVER, row["opened_at"], row["id"])),
        obstacle="" if panel.can_pass(setting.voters) else _obstacle(panel),
    )
    return described, panel, value


def _needs(panel: Panel, voters: Sequence[Voter], principal: str) -> bool:
    """Whether the others would be too few, were the voting to begin again."""
    afresh = panel._replace(gate=panel.gate._replace(votes=()))
    return not afresh.can_pass(it for it in voters if it.principal != principal)


def _name_action(gate: runs_pb2.Gate, row: Row, graph: Graph) -> None:
    name = node_name(gate.gate_id)
    if action := next((it for it in graph.actions.values() if it.gate == name), None):
        step = orjson.loads(row["more"])
        gate.action, gate.asked_by = action.name, f"{gate.run_id}.{step['caller']}"
        gate.repeats = f"{gate.run_id}.{step['repeats']}" if "repeats" in step else ""


def _name_effects(gate: runs_pb2.Gate, node: GateNode, graph: Graph) -> None:
    gate.effects.extend(it.skill for it in graph.effects_after(node))
    gate.may_lower.extend(it.partition(".")[2] for it in node.may_lower)
    gate.undo_on_failure = node.undo_on_failure


def _say_what_follows(
    gate: runs_pb2.Gate, row: Row, graph: Graph, progress: Progress, tenant: Tenant
) -> None:
    """What a rejection and a request for changes would do, and whether an approval could take effect."""
    node = graph.gate_of(row["name"])
    has_way_back = progress.marks.get(node.redo or "") not in (None, "skipped", "barred")
    gate.last_round = max(row["round"], node.max_rounds if has_way_back else 1)
    gate.ends_on_reject = not gate.action and "rejected" not in graph.shape.branches[node.name]
    gate.is_paused = progress.is_paused
    if gate.workflow not in signatures.PROPOSALS:  # the host applies those itself
        gate.is_halted = tenant.holds_back((gate.workflow, *progress.within), ("", *gate.effects))


def _obstacle(panel: Panel) -> str:
    needed = " and ".join(f"{count} of '{group}'" for group, count in panel.gate.seats.items())
    escalation = panel.node.escalate if not panel.gate.is_escalated else None
    return (
        f"Nobody can pass this gate yet. It needs {needed}, and too few of the people who have a key or have "
        "signed in are eligible, leaving out the requester, the plan's authors and those whose limit is too "
        "low."
    ) + (f" It will escalate to '{escalation.to}'." if escalation else "")
