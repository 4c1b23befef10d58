"""Checks that each action's gate is on what a step asked for, and that the step was told the truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from foureyes.evidence.demands import Demands
from foureyes.evidence.findings import require
from foureyes.ids import node_name

Fields = Mapping[str, Any]


@dataclass(slots=True)
class _Request:
    step: str
    action: str
    plan: tuple[str, bytes]
    has_gate: bool = False
    has_started: bool = False
    is_answered: bool = False
    result: str | None = None
    """The digest of its effect's."""


class Actions:
    """Of one run."""

    __slots__ = ("_applied_for", "_by_step", "_demands", "_requests")

    def __init__(self, demands: Demands) -> None:
        self._demands = demands
        self._requests: dict[tuple[str, int], _Request] = {}
        """By the step that asked and its call."""
        self._by_step: dict[str, _Request] = {}
        """By the id of its gate, and of its effect."""
        self._applied_for: dict[str, str] = {}
        """For each effect's skill, the first step for which it was applied."""

    def request(self, record: Fields, body: bytes) -> None:
        data = record["data"]
        step, action = data["step"], data["action"]
        is_listed = action in self._demands.node_of(step).get("actions", ())
        require(is_listed, "no_approval", "a step asked for an action that its definition does not list")
        require((step, data["call"]) not in self._requests, "reused", "a step made one request twice")
        self._requests[step, data["call"]] = _Request(step, action, (record["payload_digest"], body))

    def open(self, data: Fields) -> tuple[tuple[str, bytes] | None, str | None]:
        """For an action's gate, its plan, and why it needs a person if it repeats an earlier round's."""
        if not (action := self._demands.nodes.get(node_name(data["gate"]), {}).get("action")):
            return None, None
        request = self._requests.get((data.get("asked_by", ""), data.get("call", 0)))
        require(request and request.action == action, "no_approval", "no step had asked for that action")
        assert request is not None
        require(not request.has_gate, "reused", "one request was given a second gate")
        request.has_gate, self._by_step[data["gate"]] = True, request
        first = self._applied_for.get(self._demands.nodes[action]["skill"], request.step)
        is_repeat = first != request.step and not request.step.endswith(".1")
        return request.plan, "an earlier round had applied that effect" if is_repeat else None

    def start(self, data: Fields) -> None:
        if request := self._by_step.get(data["gate"]):
            is_own = self._by_step.setdefault(data["step"], request) is request
            require(is_own, "reused", "one effect was started for two requests")
            require(not request.is_answered, "no_approval", "an action started after its step had its answer")
            request.has_started = True

    def complete(self, record: Fields) -> None:
        if request := self._by_step.get(record["data"]["step"]):
            request.result = record["payload_digest"]
            self._applied_for.setdefault(self._demands.nodes[request.action]["skill"], request.step)

    def answer(self, record: Fields) -> None:
        data = record["data"]
        request, outcome = self._requests.get((data["step"], data["call"])), data["outcome"]
        is_awaited = request and not request.is_answered
        require(is_awaited, "no_approval", "a step was answered for an action that it was not waiting for")
        assert request is not None
        told = record["payload_digest"] if outcome == "applied" else None
        is_true = told == request.result and (told is not None) == (outcome == "applied")
        is_true &= not request.has_started or outcome in ("applied", "stale", "expired")
        require(is_true, "changed_plan", "a step was not told what its action had done")
        request.is_answered, request.plan = True, (request.plan[0], b"")
