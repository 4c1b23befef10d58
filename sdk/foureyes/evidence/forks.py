"""Checks a fork by its own records: what it kept, who started it, and who approved what it repeats."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from foureyes.evidence.authority import Authority
from foureyes.evidence.demands import Demands, Node
from foureyes.evidence.findings import require
from foureyes.records import HOST_WORKFLOWS, EventType

Fields = Mapping[str, Any]


class ForkCheck:
    """Of one fork, or of one of its child runs."""

    def __init__(self, demands: Demands, authority: Authority, first: Fields) -> None:
        self._demands, self._authority, self._first = demands, authority, first
        self._applied: Mapping[str, list[str]] = first["data"].get("applied", {})
        self._shown: dict[str, list[str]] = {}
        """The earlier effects that each gate named, by its id."""
        self._voters: dict[str, set[str]] = {}
        self._approved: dict[str, str] = {}
        """The id of each gate's latest round, if a person approved it."""

    def add(self, record: Fields) -> None:
        kind, data, own = record["event_type"], record["data"], self._first["data"]
        if record["seq"] == 2 and "forked_from" in own:
            self._check_start(record)
        elif kind == EventType.STEP_KEPT:
            is_first = "forked_from" in own and record["ts"] == self._first["ts"]
            require(is_first, "fork", "a step was kept, and not at the start of a fork")
        elif kind == EventType.GATE_OPENED:
            self._shown[data["gate"]] = data.get("earlier", [])
            self._approved.pop(self._demands.node_of(data["gate"])["name"], None)
        elif kind == EventType.VOTE_CAST and data["choice"] == "approve":
            self._voters.setdefault(data["gate"], set()).add(record["principal"])
        elif kind == EventType.GATE_CLOSED and data["outcome"] == "approved":
            if self._may_approve(self._voters.pop(data["gate"], set()), record):
                self._approved[self._demands.node_of(data["gate"])["name"]] = data["gate"]
        elif kind == EventType.EFFECT_STARTED:
            self._check_repeat(self._demands.node_of(data["step"]), data["gate"])

    def _check_start(self, record: Fields) -> None:
        who, own = record["principal"], self._first["data"]
        is_told = record["event_type"] == EventType.RUN_FORKED and record["data"]["run"] == own["forked_from"]
        require(is_told, "fork", "nobody is on record as having made the fork")
        require(own["workflow"] not in HOST_WORKFLOWS, "fork", "one of the host's own workflows was forked")
        groups = self._authority.groups_of(who, datetime.fromisoformat(record["ts"]))
        require("role-operator" in groups, "fork", f"{who} forked a run, and is not an operator")
        require(who in own.get("authors", ()), "self_approval", f"{who} made the fork, and is not its author")

    def _may_approve(self, voters: set[str], closed: Fields) -> bool:
        """An effect with no gate of its own has no other check of who they are."""
        node, at = self._demands.node_of(closed["data"]["gate"]), datetime.fromisoformat(closed["ts"])
        groups = {node["group"], *(it["group"] for it in node["also"]), (node["escalate"] or {}).get("to")}
        others = voters - {self._first["principal"], *self._first["data"].get("authors", ())}
        return any(not groups.isdisjoint(self._authority.groups_of(it, at)) for it in others)

    def _check_repeat(self, effect: Node, gate: str | None) -> None:
        if not (earlier := {*self._applied.get(effect["skill"], ())}):
            return
        if gate:  # whose votes are checked as those of a gate that needs a person
            gates = [gate]
        else:
            gates = [
                self._approved[it] for it in self._demands.passed(effect["name"]) & self._approved.keys()
            ]
        is_shown = any(earlier <= {*self._shown.get(it, ())} for it in gates)
        require(is_shown, "repeat", f"it repeats {min(earlier)}, and no person approved it knowing that")

    def repeats_at(self, gate: Node) -> bool:
        """Whether one of the gate's own effects has been applied before."""
        effects = (it for it in self._demands.nodes.values() if it["kind"] == "effect")
        return any(it["gate"] == gate["name"] and it["skill"] in self._applied for it in effects)
