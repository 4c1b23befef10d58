"""Checks that each of a run's effects had its approvals. It shares no logic with the engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from foureyes.codec import payloads
from foureyes.evidence import demands
from foureyes.evidence.actions import Actions
from foureyes.evidence.authority import Authority
from foureyes.evidence.demands import Demands, Node, duration
from foureyes.evidence.findings import RunRow, require
from foureyes.ids import node_name
from foureyes.records import HOST_ROLES, HOST_WORKFLOWS, EventType

Fields = Mapping[str, Any]
_INTERVENED = "had asked for changes or overridden a step"


class Hidden(Exception):
    """All else holds, and a hidden plan keeps the rest from being checked."""


@dataclass(slots=True)
class _Gate:
    opened: Fields
    changed_by: str | None
    """What had happened by then, so that it needs a person."""
    votes: list[Fields] = field(default_factory=list)
    closed: Fields | None = None
    used_by: dict[int | None, str] = field(default_factory=dict)
    plan: tuple[str, bytes] | None = None
    """For an action's gate, the digest and the body of what the step asked for."""


def _time(record: Fields) -> datetime:
    return datetime.fromisoformat(record["ts"])


class RunCheck:
    """Takes a run's records in order, from its first to its ending."""

    __slots__ = (
        "_actions",
        "_authority",
        "_authors",
        "_changed_by",
        "_demands",
        "_gates",
        "_outputs",
        "_reviews",
        "_started",
        "_stopped",
        "edition",
        "row",
    )

    def __init__(self, first: Fields, definition: Demands, authority: Authority) -> None:
        data = first["data"]
        origin = data["workflow"], data["version"], first["principal"], first["responsible"], first["ts"]
        self.row = RunRow(first["run_id"], *origin)
        self.edition = 1
        """The latest that the run itself has named."""
        self._demands, self._authority = definition, authority
        self._authors = {first["principal"]: 0, **dict.fromkeys(data.get("authors", ()), 0)}
        """With the `seq` from which each is one."""
        self._outputs: dict[str, tuple[str, bytes]] = {}
        """The digest and the body of what gates decide on. A body that is hidden is empty."""
        self._reviews: dict[str, Fields] = {}
        self._gates: dict[str, _Gate] = {}
        self._changed_by: str | None = None
        self._started: dict[str, set[int]] = {}
        """For each effect, the attempts that were let start it and did not give that back."""
        self._stopped: str | None = None
        self._actions = Actions(definition)

    def add(self, record: Fields, body: bytes, edition: int) -> None:
        """`edition` is that of the rules which this record is held to."""
        data = record["data"]
        match record["event_type"]:
            case EventType.STEP_COMPLETED | EventType.STEP_OVERRIDDEN:
                self._take_result(record, body)
            case EventType.STEP_SCHEDULED | EventType.STEP_CLAIMED:
                pass
            case EventType.RUN_SUBMITTED:
                self._keep("request", record, body)
                is_known = self.row.workflow in HOST_WORKFLOWS or self._authority.was_published(
                    self.row.version, _time(record)
                )
                require(is_known, "unpublished", "the run's definition had not been published")
            case EventType.GATE_OPENED:
                require(data["gate"] not in self._gates, "reused", "a gate was opened twice")
                plan, repeat = self._actions.open(data)
                self._gates[data["gate"]] = _Gate(
                    record, repeat or (self._changed_by if edition >= 2 else None), plan=plan
                )
            case EventType.ACTION_REQUESTED:
                self._actions.request(record, body)
                self._authors.setdefault(record["principal"], record["seq"])
            case EventType.ACTION_ANSWERED:
                self._actions.answer(record)
            case EventType.EFFECT_REFUSED:
                self._changed_by = "an approval had lapsed"
            case EventType.VOTE_CAST:
                self._gate(data).votes.append(record)
                if data["choice"] == "request_changes":
                    self._authors.setdefault(record["principal"], record["seq"])
                    self._changed_by = f"{record['principal']} {_INTERVENED}"
            case EventType.GATE_CLOSED:
                self._gate(data).closed = record
                if data["outcome"] in ("rejected", "expired"):
                    self._changed_by = f"an action had been {data['outcome']}"
            case EventType.RUN_PAUSED | EventType.RUN_STOPPING | EventType.RUN_CANCELLED:
                self._stopped = record["event_type"]
            case EventType.RUN_RESUMED if self._stopped == EventType.RUN_PAUSED:
                self._stopped = None
            case EventType.EFFECT_STARTED:
                self._check_effect(record)
            case EventType.EFFECT_RETURNED:
                self._take_back(data)
            case EventType.RUN_FINISHED:
                self.row.finished_at, self.row.stop_reason = record["ts"], data["stop_reason"]

    def _gate(self, data: Fields) -> _Gate:
        gate = self._gates.get(data["gate"])
        require(gate and not gate.closed, "no_approval", "its gate was not open")
        assert gate is not None
        return gate

    def _keep(self, name: str, record: Fields, body: bytes) -> None:
        if name in self._demands.subjects:
            self._outputs[name] = record["payload_digest"], body

    def _take_result(self, record: Fields, body: bytes) -> None:
        data, who = record["data"], record["principal"]
        node, is_override = (
            self._demands.node_of(data["step"]),
            record["event_type"] == EventType.STEP_OVERRIDDEN,
        )
        self._keep(node["name"], record, body)
        if is_override:
            require(node["kind"] not in ("gate", "review"), "override", "an approval was overridden")
            require(set(data["seconded_by"]) - {who}, "four_eyes", f"{who} overrode a step alone")
            self._changed_by = f"{who} {_INTERVENED}"
        if node["kind"] == "effect":
            require(
                data["step"] in self._started,
                "no_approval",
                "an effect has a result, and was never let start",
            )
            self._actions.complete(record)
        elif node["kind"] == "review":
            require(who not in self._authors, "self_approval", f"{who} reviewed a plan that it had a hand in")
            self._reviews[node["name"]] = data
        if is_override or node["kind"] not in ("effect", "review"):
            for author in (who, *data.get("seconded_by", ())):
                self._authors.setdefault(author, record["seq"])

    def _take_back(self, data: Fields) -> None:
        attempts = self._started.get(data["step"], set())
        require(data["attempt"] in attempts, "no_approval", "a start was given back that was never made")
        attempts.remove(data["attempt"])
        if not attempts:
            del self._started[data["step"]]
            self.row.effects.remove(self._demands.node_of(data["step"])["skill"])

    def _check_effect(self, record: Fields) -> None:
        data, who, at = record["data"], record["principal"], _time(record)
        effect, gate = self._demands.node_of(data["step"]), self._gates.get(data["gate"])
        if data["step"] not in self._started:
            self.row.effects.append(effect["skill"])
        self._started.setdefault(data["step"], set()).add(data["attempt"])
        is_own = effect["kind"] == "effect" and node_name(data["gate"]) == effect["gate"]
        is_approved = gate and gate.closed and gate.closed["data"]["outcome"] == "approved"
        require(is_own and is_approved, "no_approval", "the effect's gate had not been passed")
        assert gate and gate.closed
        node = self._demands.nodes[effect["gate"]]
        digest, body = gate.plan or self._outputs.get(node.get("subject", ""), ("", b""))
        self._actions.start(data)
        digests = {data["digest"], gate.opened["data"]["digest"], gate.closed["data"]["digest"]}
        require(
            digests == {digest},
            "changed_plan",
            "the effect's plan is not the one that its gate was opened on",
        )
        user = gate.used_by.setdefault(effect["part"], data["step"])
        require(user == data["step"], "reused", f"{user} had used that approval already")
        is_fresh = not node["expires"] or at < _time(gate.closed) + duration(node["expires"])
        require(is_fresh, "expired", "the approval had lapsed")
        require(not self._stopped, "stopped", f"the effect started after {self._stopped}")
        require(who not in self._authors, "self_approval", f"{who} applied a plan that it had a hand in")
        if effect["role"] not in HOST_ROLES:
            self._authority.check_not_halted(self.row.workflow, effect["skill"], data["halt_epoch"], at)
        for name in self._demands.reviews_before(effect, node.get("subject", "")):
            review = self._reviews.get(name, {})
            is_reviewed = (review.get("choice"), review.get("digest")) == ("approve", digest)
            require(is_reviewed, "no_review", f"'{name}' had not approved that plan")
        self._check_votes(node, gate, digest, body)

    def _check_votes(self, node: Node, gate: _Gate, digest: str, body: bytes) -> None:
        is_hidden = not body and demands.reads_plan(node)
        plan = payloads.load(body) if body else None
        amounts = [] if is_hidden else demands.amounts_at(plan, demands.amount_field(node))
        needed = dict(gate.opened["data"]["seats"]) if is_hidden else demands.places(node, plan)
        reviews = (it for it in self._reviews.values() if it["digest"] == digest)
        if not all(demands.is_allowed(amounts, it.get("limit")) for it in reviews):
            needed[node["group"]] += 1
        if gate.changed_by and not any(needed.values()):
            require(gate.votes, "four_eyes", f"{gate.changed_by}, and nobody else approved")
            needed[node["group"]] = 1
        people = {
            vote["principal"]: self._places_of(vote, node, gate, needed, amounts) for vote in gate.votes
        }
        self.row.approvers += [it for it in people if it not in self.row.approvers]
        lack = demands.shortfall(needed, people.values())
        require(not lack, "quorum", f"too few eligible people approved: {lack}")
        is_seen = people or self.row.workflow not in HOST_WORKFLOWS
        require(is_seen, "quorum", "no person approved an effect of an unpublished definition")
        if is_hidden:
            raise Hidden

    def _places_of(
        self, vote: Fields, node: Node, gate: _Gate, needed: Mapping[str, int], amounts: list[demands.Amount]
    ) -> set[str]:
        data, who, at = vote["data"], vote["principal"], _time(vote)
        age = at - _time(gate.opened)
        require(data["choice"] == "approve", "no_approval", f"{who} had voted against it")
        is_bound = (data["digest"], data["version"]) == (gate.opened["data"]["digest"], self.row.version)
        require(is_bound, "changed_plan", f"{who} approved another plan, or another version")
        is_author = self._authors.get(who, vote["seq"]) < vote["seq"]
        require(not is_author, "self_approval", f"{who} approved a plan that they requested or had a hand in")
        require(not node["expires"] or age < duration(node["expires"]), "expired", f"{who} voted too late")
        groups = {
            group
            for group in self._authority.groups_of(who, at)
            for limits in self._authority.limits_at(at)
            if group.startswith("role-")
            or all(
                demands.is_allowed(amounts, it)
                for it in (limits["people"].get(who), limits["groups"].get(group))
            )
        }
        escalation = node["escalate"]
        return (
            set(needed)
            if escalation and escalation["to"] in groups and age >= duration(escalation["after"])
            else groups
        )
