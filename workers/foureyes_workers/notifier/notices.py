"""Which records are worth telling somebody, and what is said. Fields are picked by name, never passed on."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import quote

import orjson

from foureyes.ids import node_name
from foureyes.records import EventType, Record, line_hash


class NoticeType(StrEnum):
    GATE_OPENED = "gate.opened"
    GATE_ESCALATED = "gate.escalated"
    GATE_EXPIRED = "gate.expired"
    RUN_BLOCKED = "run.blocked"
    RUN_FINISHED = "run.finished"


@dataclass(frozen=True)
class Notice:
    id: str
    body: bytes


DeadSteps = dict[str, set[str]]
"""By run, the dead letters that wait for an operator."""

_GIVEN_UP = (EventType.STEP_UNRESOLVED, EventType.STEP_CANCELLED)
_MENDED = (EventType.STEP_REDRIVEN, EventType.STEP_OVERRIDDEN)


def classify(records: Sequence[Record], at: int, dead: DeadSteps) -> NoticeType | None:
    """What `records[at]` means. The rest of its commit must follow it. It brings `dead` up to date."""
    record = records[at]
    run = record.run_id or ""
    match record.event_type:
        case EventType.GATE_OPENED if record.data["seats"]:
            return NoticeType.GATE_OPENED
        case EventType.GATE_ESCALATED:
            return NoticeType.GATE_ESCALATED
        case EventType.GATE_CLOSED if record.data["outcome"] == "expired":
            return NoticeType.GATE_EXPIRED
        case EventType.RUN_FINISHED:
            dead.pop(run, None)
            return NoticeType.RUN_FINISHED
        case EventType.STEP_DEAD if not _is_given_up(record, records[at + 1 :]):
            steps = dead.setdefault(run, set())
            steps.add(record.data["step"])
            return NoticeType.RUN_BLOCKED if len(steps) == 1 else None
        case kind if kind in _GIVEN_UP + _MENDED and run in dead:
            dead[run].discard(record.data["step"])
    return None


def _is_given_up(death: Record, later: Sequence[Record]) -> bool:
    """A join that goes on without a step, or a run that stops for it, says so in the same commit."""
    return any(
        it.event_type in _GIVEN_UP and it.ts == death.ts and it.data["step"] == death.data["step"]
        for it in later
    )


def notice_of(type: NoticeType, record: Record, console_url: str) -> Notice:
    tenant, facts = record.fields["tenant"], record.data
    data = {"tenant": tenant, "run_id": record.run_id}
    match type:
        case NoticeType.GATE_OPENED:
            data |= {"gate_id": facts["gate"], "groups": sorted(facts["seats"])}
        case NoticeType.GATE_ESCALATED:
            data |= {"gate_id": facts["gate"], "groups": [facts["to"]]}
        case NoticeType.GATE_EXPIRED:
            data["gate_id"] = facts["gate"]
        case NoticeType.RUN_BLOCKED:
            data["step_id"] = facts["step"]
        case NoticeType.RUN_FINISHED:
            data["stop_reason"] = facts["stop_reason"]
    if "gate_id" in data and "-" in facts["gate"]:  # only an action's gate has a number
        data["action"] = node_name(facts["gate"]).removesuffix("_gate")
    page = f"gates/{data['gate_id']}" if "gate_id" in data else f"runs/{record.run_id}"
    data["link"] = f"{console_url.rstrip('/')}/t/{tenant}/{quote(page)}"
    body = orjson.dumps({"type": type, "timestamp": record.ts, "data": data})
    return Notice(f"msg_{line_hash(record.line)[:32]}", body)
