"""Which records are worth telling somebody, and what is said. Fields are picked by name, never passed on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from urllib.parse import quote

import orjson

from foureyes.ids import node_name
from foureyes.records import EventType, Record, line_hash


class NoticeType(StrEnum):
    GATE_OPENED = "gate.opened"
    GATE_ESCALATED = "gate.escalated"
    GATE_EXPIRED = "gate.expired"
    GATE_AMENDED = "gate.amended"
    FORM_OPENED = "form.opened"
    WAIT_REMINDED = "wait.reminded"
    WAIT_EXPIRED = "wait.expired"
    EVENT_LATE = "event.late"
    EVENT_DROPPED = "event.dropped"
    UNDO_STARTED = "undo.started"
    UNDO_FAILED = "undo.failed"
    RUN_BLOCKED = "run.blocked"
    RUN_FINISHED = "run.finished"


@dataclass(frozen=True)
class Notice:
    id: str
    body: bytes
    to: str = ""
    """The address, once it has been written as a mail."""


DeadSteps = dict[str, set[str]]
"""By run, the dead letters that wait for an operator."""

_GIVEN_UP = (EventType.STEP_UNRESOLVED, EventType.STEP_CANCELLED)
_MENDED = (EventType.STEP_REDRIVEN, EventType.STEP_OVERRIDDEN)
_SETTLED = (EventType.STEP_COMPLETED, EventType.STEP_STALE, EventType.EFFECT_SETTLED)
"""How a lookup or two operators say what a dead effect did."""
_ALWAYS_TOLD = (
    EventType.GATE_ESCALATED,
    EventType.GATE_AMENDED,
    EventType.WAIT_REMINDED,
    EventType.EVENT_LATE,
    EventType.EVENT_DROPPED,
)


def classify(records: Sequence[Record], at: int, dead: DeadSteps) -> NoticeType | None:
    """What `records[at]` means. The rest of its commit must follow it. It brings `dead` up to date."""
    record = records[at]
    run = record.run_id or ""
    match record.event_type:
        case EventType.GATE_OPENED if record.data["seats"]:
            return NoticeType.GATE_OPENED
        case kind if kind in _ALWAYS_TOLD:
            return NoticeType(kind)
        case EventType.WAIT_OPENED if record.data["kind"] == "form":
            return NoticeType.FORM_OPENED
        case EventType.WAIT_CLOSED if record.data["outcome"] == "expired":
            return NoticeType.WAIT_EXPIRED
        case EventType.GATE_CLOSED if record.data["outcome"] == "expired":
            return NoticeType.GATE_EXPIRED
        case EventType.RUN_FINISHED:
            dead.pop(run, None)
            return NoticeType.RUN_FINISHED
        case EventType.STEP_DEAD if record.data.get("in_doubt"):
            return None  # its lookup is being asked, and it dies again if that cannot tell
        case EventType.STEP_DEAD if not _is_given_up(record, records[at + 1 :]):
            steps = dead.setdefault(run, set())
            steps.add(record.data["step"])
            return NoticeType.RUN_BLOCKED if len(steps) == 1 else None
        case kind if kind in _GIVEN_UP + _MENDED + _SETTLED and run in dead:
            dead[run].discard(record.data["step"])
    return None


def classify_undo(records: Sequence[Record], at: int, undoing: set[str]) -> NoticeType | None:
    """As `classify`, and beside it: a failed undo also blocks its run. `undoing` holds runs' ids."""
    record = records[at]
    run = record.run_id or ""
    if _queues_undo(record) and run not in undoing:
        undoing.add(run)
        return NoticeType.UNDO_STARTED
    if record.event_type == EventType.RUN_FINISHED:
        undoing.discard(run)
    # In such a run, any other step that dies is given up.
    is_dead = record.event_type == EventType.STEP_DEAD and run in undoing
    return NoticeType.UNDO_FAILED if is_dead and not _is_given_up(record, records[at + 1 :]) else None


def _queues_undo(record: Record) -> bool:
    return record.event_type == EventType.STEP_SCHEDULED and "undoes" in record.data


def _is_given_up(death: Record, later: Sequence[Record]) -> bool:
    """A join that goes on without a step, or a run that stops or undoes, says so in the same commit."""
    return any(
        (it.event_type in _GIVEN_UP and it.data["step"] == death.data["step"]) or _queues_undo(it)
        for it in later
        if (it.ts, it.run_id) == (death.ts, death.run_id)
    )


def notice_of(type: NoticeType, record: Record, console_url: str) -> Notice:
    tenant, facts = record.fields["tenant"], record.data
    data = {"tenant": tenant, "run_id": record.run_id}
    match type:
        case NoticeType.GATE_OPENED:
            data |= {"gate_id": facts["gate"], "groups": sorted(facts["seats"])}
            if "spot_check" in facts:
                data["spot_check"] = facts["spot_check"]
        case NoticeType.GATE_ESCALATED:
            data |= {"gate_id": facts["gate"], "groups": [facts["to"]]}
        case NoticeType.GATE_EXPIRED:
            data["gate_id"] = facts["gate"]
        case NoticeType.GATE_AMENDED:
            data |= {
                "gate_id": facts["gate"],
                "groups": sorted(facts["seats"]),
                "is_lowered": facts["is_lowered"],
            }
        case NoticeType.FORM_OPENED | NoticeType.WAIT_REMINDED:
            data |= {"step_id": facts["step"], "until": facts["until"], **_awaited(facts)}
        case NoticeType.EVENT_LATE | NoticeType.EVENT_DROPPED:
            data["event"] = facts["event"]
        case NoticeType.RUN_BLOCKED | NoticeType.WAIT_EXPIRED | NoticeType.UNDO_FAILED:
            data["step_id"] = facts["step"]
        case NoticeType.RUN_FINISHED:
            data["stop_reason"] = facts["stop_reason"]
    if "gate_id" in data and "-" in facts["gate"]:  # only an action's gate has a number
        data["action"] = node_name(facts["gate"]).removesuffix("_gate")
    page = f"gates/{data['gate_id']}" if "gate_id" in data else f"runs/{record.run_id or ''}".rstrip("/")
    if facts.get("kind") == "form":
        page = f"forms/{facts['step']}"
    data["link"] = f"{console_url.rstrip('/')}/t/{tenant}/{quote(page)}"
    body = orjson.dumps({"type": type, "timestamp": record.ts, "data": data})
    # Its record is also a `run.blocked`, and a receiver drops an id that it has had.
    suffix = "_undo" if type == NoticeType.UNDO_FAILED else ""
    return Notice(f"msg_{line_hash(record.line)[:32]}{suffix}", body)


def _awaited(facts: Mapping[str, Any]) -> dict[str, Any]:
    if facts["kind"] == "event":
        return {"event": facts["event"]}
    return {"groups": [facts["group"]] if facts["group"] else [], "person": facts["person"]}
