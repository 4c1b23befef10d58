"""Checks that signed votes fill an effect's gate. The verifier and the apply worker both run this."""

import hashlib
from collections import ChainMap, defaultdict
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from foureyes.codec import exact_json, payloads
from foureyes.evidence import demands
from foureyes.evidence.amendments import check_lowered
from foureyes.evidence.demands import Amount, Demands, Node, duration
from foureyes.evidence.findings import Breach, Hidden, require
from foureyes.evidence.trust import Fields, Trust
from foureyes.ids import UNDO, node_name
from foureyes.records import CHANGE, HOST_ROLES, PLAN, PLANNED, ROLLBACK, EventType
from foureyes.signing.statements import AMEND, FOUNDING, Ballot

_MAY_BE_PLANS = frozenset(
    [
        *(EventType.RUN_SUBMITTED, EventType.ACTION_REQUESTED, EventType.GATE_AMENDED, EventType.VOTE_CAST),
        *(EventType.STEP_OVERRIDDEN, EventType.WAIT_CLOSED, EventType.GATE_CLOSED),
    ]
)
_OUTPUTS = (EventType.STEP_COMPLETED, EventType.STEP_KEPT)


@dataclass(slots=True)
class _Run:
    first: Fields
    demands: Demands
    bodies: ChainMap[str, bytes]
    gates: dict[str, Fields] = field(default_factory=dict)
    """The record that opened each."""
    seats: dict[str, Mapping[str, int]] = field(default_factory=dict)
    votes: defaultdict[str, list[Fields]] = field(default_factory=lambda: defaultdict(list))
    """Only those whose signatures are right."""


class _Need(NamedTuple):
    """Whom an effect needs."""

    places: Mapping[str, int]
    amounts: list[Amount]
    escalation: Node | None = None


class _Applied(NamedTuple):
    skill: str
    plan: bytes | None
    """Its hash, unless it is hidden."""
    need: _Need


def _time(record: Fields) -> datetime:
    return datetime.fromisoformat(record["ts"])


def _hash(plan: Any) -> bytes:
    return hashlib.sha256(exact_json.dumps(plan, sort_keys=True)).digest()


class SignedRuns:
    """Of one tenant. A rollback or a planned run must come after the run that it is from.

    `is_whole` says that no such run can be missing. `bodies` are payloads that match their digests.
    """

    def __init__(
        self, trust: Trust, definition: Callable[[str], Demands], bodies: dict[str, bytes], *, is_whole: bool
    ) -> None:
        self._trust, self._definition, self._bodies, self._is_whole = trust, definition, bodies, is_whole
        self._runs: dict[str, _Run] = {}
        self._plans: dict[str, str | None] = {}
        """The version that each approved plan starts, unless it is hidden, by the step that starts it."""
        self._applied: dict[str, _Applied] = {}
        """The effects that could be rolled back."""
        self.signed = self.unsigned = 0
        self.refused: list[str] = []
        """The effects that became dead letters for want of signatures."""

    def add(self, record: Fields, body: bytes = b"") -> None:
        kind, data, run_id = record["event_type"], record["data"], record["run_id"]
        if kind == EventType.RUN_SUBMITTED:
            self._runs[run_id] = _Run(record, self._definition(data["version"]), ChainMap({}, self._bodies))
        if (run := self._runs.get(run_id)) is None:
            return
        is_output = kind in _OUTPUTS and node_name(data["step"]) in run.demands.subjects
        if body and (is_output or kind in _MAY_BE_PLANS):
            run.bodies[record["payload_digest"]] = body
        match kind:
            case EventType.GATE_CLOSED if data["outcome"] == "approved" and self._is_all_signed(run):
                if self._holds(run, record):
                    self._check_closing(run, data["gate"], data["digest"])
            case EventType.STEP_DEAD if data["cause"] == "unproven":
                self.refused.append(data["step"])
            case EventType.GATE_OPENED | EventType.GATE_AMENDED:
                run.gates.setdefault(data["gate"], record)
                run.seats[data["gate"]] = data["seats"]
            case EventType.VOTE_CAST:
                self._take_vote(run, record)
            case EventType.EFFECT_STARTED:
                self._take_start(run, record)
            case EventType.STEP_OVERRIDDEN | EventType.EFFECT_SETTLED:
                if "seconded_by" in data and self._holds(run, record):
                    self._trust.check_agreed(record)
            case EventType.RUN_FINISHED:
                del self._runs[run_id]

    def definition_of(self, run_id: str) -> Demands:
        return self._runs[run_id].demands

    def _holds(self, run: _Run, record: Fields) -> bool:
        return self._trust.holds(_time(record), _time(run.first))

    def _is_all_signed(self, run: _Run) -> bool:
        """Whether it began under the rule. An honest host lets an older run go as far as its effect."""
        return self._holds(run, run.first)

    def _check_closing(self, run: _Run, gate: str, digest: str) -> None:
        """So that an attempt shows even where the apply worker refused it."""
        if run.first["data"]["version"] in self._trust.versions:
            node = run.demands.node_of(gate)
            need = self._need(run, node, gate, run.bodies.get(digest, b""))
            self._check_filled(run, gate, votes := self._approvals(run, gate, digest, node), [need])
            self._check_amendments(run, votes, node)

    def _take_vote(self, run: _Run, record: Fields) -> None:
        data, who = record["data"], record["principal"]
        if not (signature := data.get("signature")):
            self.unsigned += 1
            is_founding = (run.demands.name, node_name(data["gate"])) == (CHANGE, FOUNDING)
            require(
                is_founding or not self._holds(run, record), "unsigned", f"the vote of {who} has no signature"
            )
            return
        require(data["gate"].startswith(f"{record['run_id']}."), "signature", "the vote is of another run")
        digest, choice = (
            (signature["replaces"], AMEND) if "replaces" in signature else (data["digest"], data["choice"])
        )
        about = self._trust.tenant, data["gate"], digest, run.demands.name, run.first["data"]["version"]
        ballot = Ballot(*about, choice, record["payload_digest"], signature.get("terms", ""))
        self._trust.check_signature(who, ballot.statement, signature, _time(record))
        run.votes[data["gate"]].append(record)
        self.signed += 1

    def _take_start(self, run: _Run, record: Fields) -> None:
        data, is_held = record["data"], self._holds(run, record)
        effect, body = run.demands.node_of(data["step"]), run.bodies.get(data["digest"], b"")
        if effect["role"] in HOST_ROLES:  # a change is checked in the chain of controls
            if run.demands.name == PLAN:
                self._take_plan(run, record, body)
            return
        is_known = (
            run.first["data"]["version"] in self._trust.versions
            or run.first["data"].get("parent") in self._plans
        )
        if effect["undo"] and is_known:
            need = (
                self._need(run, run.demands.nodes.get(effect["gate"]), data["gate"], body)
                if body
                else _Need({}, [])
            )
            self._applied[data["step"]] = _Applied(
                effect["skill"], _hash(payloads.load(body)) if body else None, need
            )
        if is_held:
            self.check_effect(record["run_id"], data["step"], data["gate"], data["digest"], body)

    def _take_plan(self, run: _Run, record: Fields, body: bytes) -> None:
        data = record["data"]
        with nullcontext() if self._holds(run, record) else suppress(Breach):
            votes = self._approvals(run, data["gate"], data["digest"], {})
            asked = self._trust.rules_at("planning", _time(run.first))
            needs = [_Need({it["approval"]["group"]: it["approval"]["quorum"]}, []) for it in asked]
            self._check_filled(run, data["gate"], votes, needs)
            self._plans[data["step"]] = payloads.load(body)["version"] if body else None

    def check_effect(self, run_id: str, step: str, gate: str | None, digest: str, body: bytes) -> bool:
        """Gives whether anyone signed. `body` is the plan that would run, and is empty where it is hidden."""
        run = self._runs[run_id]
        effect, first = run.demands.node_of(step), run.first["data"]
        require(effect["kind"] == "effect", "no_approval", "its step is not an effect")
        is_own = not gate or (gate.startswith(f"{run_id}.") and node_name(gate) == effect["gate"])
        require(is_own, "no_approval", "the approval is of another gate")
        node = run.demands.nodes.get(effect["gate"], {})
        votes = self._approvals(run, gate, digest, node) if gate else []
        is_voted_on = not votes or body == run.bodies.get(digest, b"")
        require(is_voted_on, "changed_plan", "its plan is not the one that was voted on")
        needs = [self._need(run, node, gate, body)]
        if run.demands.name == ROLLBACK:
            require(votes, "quorum", "nobody signed an approval of the rollback")
            needs = [self._need_of_undo(effect, body)]
        elif run.demands.name == PLANNED:
            needs = self._needs_of_planned(run, effect, needs[0])
        else:
            is_signed = first["version"] in self._trust.versions
            require(is_signed, "unpublished", "its definition was not published under signatures")
            is_new = not node or effect["skill"] not in first.get("applied", ())
            require(
                is_new or votes, "repeat", "an earlier run has applied it, and nobody signed for a repeat"
            )
        self._check_filled(run, gate or "", votes, needs)
        if run.demands.name == PLANNED and not self._plans.get(first.get("parent")):
            raise Hidden("the plan that it was started from is hidden, or is not in this bundle")
        if not body and node and demands.reads_plan(node):
            raise Hidden
        if not self._check_amendments(run, votes, node):
            raise Hidden("an amendment is hidden, so it is taken on trust that the plan is as it was signed")
        return bool(votes)

    def _need(self, run: _Run, node: Node | None, gate: str | None, body: bytes) -> _Need:
        if not node:
            return _Need({}, [])
        opened = run.gates.get(gate or "")
        if not body and demands.reads_plan(node):
            seats = run.seats.get(gate or "", {node["group"]: 1})
            return _Need(_with_spot_check(seats, node, opened), [], node["escalate"])
        plan = payloads.load(body) if body else None
        amounts = demands.amounts_at(plan, demands.amount_field(node), node.get("currency"))
        return _Need(_with_spot_check(demands.places(node, plan), node, opened), amounts, node["escalate"])

    def _need_of_undo(self, effect: Node, body: bytes) -> _Need:
        """The people whom the effect needed, and at least one. The rollback's own gate is the host's word."""
        if not body:
            raise Hidden("the rollback's request is hidden, so what it undoes cannot be checked")
        undo = payloads.load(body)["undo"][effect["part"]]
        applied = self._applied.get(undo["step"])
        if (applied is None and not self._is_whole) or (applied and applied.plan is None):
            raise Hidden("the effect that it undoes is hidden, or is not in this bundle")
        require(applied, "undo", "it undoes no effect of a definition that was published under signatures")
        assert applied
        is_same = (applied.skill + UNDO, applied.plan) == (effect["skill"], _hash(undo["plan"]))
        require(is_same and effect["part"] >= 0, "undo", "it undoes another plan than its effect's")
        places = {group: count for group, count in applied.need.places.items() if count}
        return _Need(places or dict.fromkeys(list(applied.need.places)[:1], 1), applied.need.amounts)

    def _needs_of_planned(self, run: _Run, effect: Node, own: _Need) -> list[_Need]:
        """Its own gate's people, and always those that the signed rules ask for."""
        first = run.first["data"]
        parent = first.get("parent")
        is_approved = (
            self._plans[parent] in (None, first["version"]) if parent in self._plans else not self._is_whole
        )
        require(is_approved, "unpublished", "people did not sign an approval of its planned definition")
        gated = [
            it["gated"].get(effect["skill"]) for it in self._trust.rules_at("planning", _time(run.first))
        ]
        require(any(gated), "unpublished", "the signed rules let no plan use that effect")
        return [
            own._replace(
                places={**own.places, it["group"]: max(own.places.get(it["group"], 0), it["quorum"])}
            )
            for it in filter(None, gated)
        ]

    def _approvals(self, run: _Run, gate: str, digest: str, node: Node) -> list[Fields]:
        votes = [
            it for it in run.votes[gate] if it["data"]["digest"] == digest and it["data"]["choice"] != "edit"
        ]
        for it in votes:
            who = it["principal"]
            require(it["data"]["choice"] == "approve", "no_approval", f"{who} signed a vote against it")
            require(who != run.first["principal"], "self_approval", f"{who} approved their own request")
            is_author = who in run.first["data"].get("authors", ())
            require(not is_author, "self_approval", f"{who} approved a run that they had a hand in starting")
            is_allowed = node.get("may_lower") or it["data"]["signature"].get("replaces", digest) == digest
            require(is_allowed, "changed_plan", f"{who} signed a change to the plan, and no approval")
        return votes

    def _check_filled(self, run: _Run, gate: str, votes: list[Fields], needs: list[_Need]) -> None:
        """One of `needs` will do. There are several only just after the rules have changed."""
        lacks = []
        for need in needs:
            people = {it["principal"]: self._places_of(it, run.gates.get(gate, it), need) for it in votes}
            lacks.append(demands.shortfall(need.places, people.values()))
        lack = lacks[0] if gate else "it came with no approval that is signed by all who gave it"
        require(not all(lacks), "quorum", f"too few people signed an approval of this plan: {lack}")

    def _places_of(self, vote: Fields, opened: Fields, need: _Need) -> set[str]:
        who, at = vote["principal"], _time(vote)
        groups = {
            group
            for group in self._trust.groups_of(who, at)
            for limits in self._trust.rules_at("limits", at)
            if all(
                demands.is_allowed(need.amounts, it)
                for it in (limits["people"].get(who), limits["groups"].get(group))
            )
        }
        rule = need.escalation
        stands_in = rule and rule["to"] in groups and at - _time(opened) >= duration(rule["after"])
        return set(need.places) if stands_in else groups

    def _check_amendments(self, run: _Run, votes: list[Fields], node: Node) -> bool:
        """The plan must be the signed one, with only the signed lowering. False if that is hidden."""
        for vote in (it for it in votes if "replaces" in it["data"]["signature"]):
            digests = vote["data"]["signature"]["replaces"], vote["payload_digest"], vote["data"]["digest"]
            if not all(it in run.bodies for it in digests):
                return False
            old, said, new = (payloads.load(run.bodies[it]) for it in digests)
            is_as_said = _is_amended(old, said["amend"], new)
            require(is_as_said, "changed_plan", f"{vote['principal']} signed another change to the plan")
            check_lowered(node.get("may_lower", []), old, new)
        return True


def _with_spot_check(places: Mapping[str, int], node: Node, opened: Fields | None) -> Mapping[str, int]:
    is_drawn = not any(places.values()) and demands.is_spot_checked(node, opened["data"] if opened else {})
    return {node["group"]: 1} if is_drawn else places


def _is_amended(old: Any, fields: Any, new: Any) -> bool:
    """Whether `new` is `old` with these fields replaced. An amount's decimal places may differ."""
    if not all(isinstance(it, dict) for it in (old, fields, new)):
        return _hash(new) == _hash(fields)
    if new.keys() == {"amount", "currency"} and isinstance(new["amount"], str):
        meant = old | fields
        if meant["amount"] != new["amount"]:
            return meant["currency"] == new["currency"] and Decimal(meant["amount"]) == Decimal(new["amount"])
    return new.keys() == old.keys() >= fields.keys() and all(
        _is_amended(old[key], fields[key], it) if key in fields else _hash(it) == _hash(old[key])
        for key, it in new.items()
    )
