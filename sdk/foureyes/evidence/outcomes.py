"""Checks how effects of unknown outcome were settled, which may be long after their runs have ended."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from foureyes.evidence.authority import Authority
from foureyes.evidence.findings import require
from foureyes.records import EventType

_NO_LONGER_DEAD = (
    EventType.STEP_REDRIVEN,
    EventType.STEP_OVERRIDDEN,
    EventType.STEP_CANCELLED,
    EventType.EFFECT_SETTLED,
)


class OutcomeCheck:
    def __init__(self, authority: Authority) -> None:
        self._authority = authority
        self._unsettled: dict[str, str] = {}
        """The role of each such step."""
        self._dead: set[str] = set()
        """Two operators may say of one of these that it was not applied."""

    def add(self, record: Mapping[str, Any]) -> None:
        event_type, data = record["event_type"], record["data"]
        was_dead = data.get("step") in self._dead
        if was_dead and event_type in _NO_LONGER_DEAD:
            self._dead.remove(data["step"])
        if event_type == EventType.STEP_CANCELLED and data["effect_started"]:
            self._unsettled[data["step"]] = record["topic"].partition("/")[0]
        elif event_type == EventType.STEP_DEAD:
            self._dead.add(data["step"])
        elif event_type == EventType.EFFECT_SETTLED:
            role, who = self._unsettled.pop(data["step"], None), record["principal"]
            is_blocking = was_dead and data.get("seconded_by") and not data["applied"]
            require(role or is_blocking, "settled", "an effect was settled, and its outcome was not unknown")
            at, people = datetime.fromisoformat(record["ts"]), {who, *data.get("seconded_by", ())}
            operators = [it for it in people if "role-operator" in self._authority.groups_of(it, at)]
            require(
                len(operators) > 1 or self._authority.has_had(who, f"worker:{role}"),
                "four_eyes",
                f"{who} settled an outcome, and is neither its worker nor one of two operators",
            )
