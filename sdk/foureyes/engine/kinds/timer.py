"""A wait for a duration, or until a time."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from pydantic import TypeAdapter

from foureyes.engine.eligibility import field_of
from foureyes.engine.kinds.wait import WaitKind, close, go_on
from foureyes.engine.state import StepState
from foureyes.engine.walk import Walk
from foureyes.workflow.parts import LONGEST
from foureyes.workflow.wait_nodes import TimerNode

_DURATION = TypeAdapter(timedelta)


class TimerKind(WaitKind[TimerNode]):
    def times(self, walk: Walk, node: TimerNode, given: str | None) -> dict[str, str | None]:
        value = field_of(walk.value(given), node.until or "")
        moment = walk.now + node.duration if node.duration and value is None else _moment(value, walk.now)
        if moment is None or moment > walk.now + LONGEST:
            what = f"`{node.until}`" if node.until else f"what '{node.name}' was given"
            raise walk.ending(
                "failed", f"{what} is not a time with its offset, a date or a duration, within ten years"
            )
        return {"until": max(moment, walk.now).isoformat()}

    def expire(self, walk: Walk, step: StepState) -> None:
        go_on(walk, close(walk, step, "done"), "had its time")


def _moment(value: Any, now: datetime) -> datetime | None:
    """A date is its start in UTC. A time with no offset could be any of many, so it is none."""
    with suppress(ValueError, OverflowError, TypeError):
        if re.match("-?P", value):
            return now + _DURATION.validate_python(value)
        if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
            return datetime.combine(date.fromisoformat(value), time(), UTC)
        if (moment := datetime.fromisoformat(value)).tzinfo:
            return moment.astimezone(UTC)
    return None
