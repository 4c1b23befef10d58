"""Checks that the effects under one approval ran in order, and were undone only after a known failure."""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from foureyes.evidence.demands import Demands
from foureyes.evidence.findings import require
from foureyes.ids import node_name
from foureyes.records import EventType


@dataclass(slots=True)
class _Use:
    applied: list[str] = field(default_factory=list)
    """The ids of the effects that stand, in order."""
    under_way: str | None = None
    has_failed: bool = False
    """Whether an effect after the first is known not to have been applied, and has been given up on."""
    is_undoing: bool = False


class SharedApprovals:
    """Of one run."""

    def __init__(self, demands: Demands) -> None:
        self._demands = demands
        self._uses = defaultdict[str, _Use](_Use)
        """By the gate's name, for its latest round."""

    def add(self, event_type: str, data: Mapping[str, Any], started: Container[str]) -> None:
        """`started` are the effects that have been let start."""
        if event_type == EventType.GATE_OPENED:
            self._uses.pop(node_name(data["gate"]), None)
        node = self._demands.nodes.get(node_name(step := data.get("step") or ".."), {})
        if node.get("kind") != "effect" or not node["gate"] or "approval" in node:
            return
        use = self._uses[node["gate"]]
        if "undoes" in node:
            self._add_undo(use, event_type, data, node["undoes"])
            return
        match event_type:
            case EventType.EFFECT_STARTED:
                missing = self._demands.effects_before(node) - {*map(node_name, use.applied)}
                is_in_turn = use.under_way in (None, step) and not missing and not use.is_undoing
                require(is_in_turn, "order", "an effect started out of its turn under a shared approval")
                use.under_way, use.has_failed = step, False
            case EventType.STEP_COMPLETED | EventType.STEP_OVERRIDDEN:
                use.applied.append(step)
                use.under_way, use.has_failed = None, False
            case EventType.STEP_STALE:
                use.has_failed = True
            case EventType.STEP_DEAD:
                use.has_failed = step not in started and data["cause"] != "unknown_outcome"
            case EventType.EFFECT_SETTLED:
                use.has_failed = not data["applied"]
            case EventType.STEP_REDRIVEN:
                use.has_failed = False

    def _add_undo(self, use: _Use, event_type: str, data: Mapping[str, Any], effect: str) -> None:
        if event_type == EventType.EFFECT_STARTED:
            require(use.has_failed, "undo", "an effect was undone, and no later one was known to have failed")
            is_last = use.applied[-1:] == [data["undoes"]] and node_name(data["undoes"]) == effect
            require(is_last, "undo", "an undo was not of the last effect that still stood")
            use.is_undoing = True
        elif event_type in (EventType.STEP_COMPLETED, EventType.STEP_OVERRIDDEN):
            del use.applied[-1:]
