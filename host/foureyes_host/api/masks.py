"""What is hidden from a reader in each kind of message that carries a payload."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from foureyes.privacy.detectors import MASKED, mask_text
from foureyes.privacy.masking import EVERYTHING, MASKED_JSON, mask
from foureyes.records import MALFORMED, EventType
from foureyes_protos import admin_pb2, records_pb2, runs_pb2, steps_pb2

Carrier = (
    runs_pb2.Run
    | runs_pb2.Pause
    | runs_pb2.Gate
    | runs_pb2.EarlierEffect
    | runs_pb2.OpenForm
    | runs_pb2.DeadLetter
    | runs_pb2.HaltList.Halt
    | admin_pb2.Hold
    | records_pb2.Record
    | steps_pb2.StepInput
)

Names = frozenset[str] | None
"""A run's sensitive fields. `None` for a change to the controls, which its readers must see whole."""

_CONTROLS = frozenset([EventType.WORKFLOW_PUBLISHED, EventType.RULES_SET, EventType.TENANT_BOOTSTRAPPED])
_FREE_TEXT = ("model.", "tool.", "agent.", "value.")
"""In these records a field's value can be anywhere, without its name."""


class Exposure(NamedTuple):
    """A message that holds business data, and whose data that is."""

    message: Carrier
    tenant: str
    run_id: str = ""
    line: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, message: Carrier) -> "Exposure | None":
        if isinstance(message, runs_pb2.HaltList.Halt | admin_pb2.Hold):
            return cls(message, message.tenant)
        if isinstance(message, runs_pb2.Run) and not (message.input or message.output):
            return None
        if not isinstance(message, records_pb2.Record):
            return cls(message, message.tenant, message.run_id)
        if not message.body:
            return None
        try:
            line = orjson.loads(message.line)
            return cls(message, str(line["tenant"]), str(line["run_id"] or ""), line)
        except MALFORMED:
            return cls(message, "")

    def hidden(self, names: Names) -> dict[str, bytes | str]:
        """The fields of the message that masking changes, as they then are."""
        if names is None:
            return {}
        return {field: shown for field, shown in self._masked(names) if shown is not None}

    def _masked(self, names: frozenset[str]) -> Iterator[tuple[str, bytes | str | None]]:
        match it := self.message:
            case runs_pb2.Run():
                yield from (("input", _payload(it.input, names)), ("output", _payload(it.output, names)))
            case runs_pb2.Gate() | runs_pb2.OpenForm():
                if isinstance(it, runs_pb2.Gate):
                    yield "original", _payload(it.original, names)
                yield "subject", (shown_subject := _payload(it.subject, names))
                yield "request", shown_subject if it.request == it.subject else _payload(it.request, names)
            case runs_pb2.EarlierEffect():
                yield from (("plan", _payload(it.plan, names)), ("result", _payload(it.result, names)))
            case steps_pb2.StepInput():
                yield "value", _payload(it.value, names)
            case runs_pb2.DeadLetter() if it.error:
                shown = mask_text(f"{it.error.partition(':')[0]}: {MASKED}" if names else it.error)
                yield "error", None if shown == it.error else shown
            case runs_pb2.Pause():  # as its record's payload is masked
                yield "reason", MASKED if names & {EVERYTHING, "reason"} else _text(it.reason)
            case runs_pb2.HaltList.Halt():
                yield "reason", _text(it.reason)
            case admin_pb2.Hold():
                yield from (("reason", _text(it.reason)), ("reference", _text(it.reference)))
            case records_pb2.Record():
                yield "body", _record(it.body, self.line, names)


def _text(text: str) -> str | None:
    return None if (shown := mask_text(text)) == text else shown


def _payload(body: bytes, names: frozenset[str], spared: frozenset[str] = frozenset()) -> bytes | None:
    if not body:
        return None
    if names and body.startswith(b'{"type":') and _is_error(body):
        names |= {"message"}
    return mask(body, names, spared)


def _is_error(body: bytes) -> bool:
    """A run that fails has its error for an output."""
    try:
        return bool(orjson.loads(body).keys() == {"type", "message"})
    except MALFORMED:
        return True


def _record(body: bytes, line: Mapping[str, Any] | None, names: frozenset[str]) -> bytes | None:
    if line is None:
        return mask(body, [EVERYTHING])
    event_type = str(line.get("event_type"))
    if event_type in _CONTROLS:
        return None
    if names and event_type.startswith(_FREE_TEXT) and body != b"{}":
        return MASKED_JSON
    people = _people(body) if event_type == EventType.RUN_SUMMARIZED else []
    return _payload(body, names, frozenset(map(str, [line.get("principal"), *people])))


def _people(summary: bytes) -> list[str]:
    """Those who acted in the run, whom the lines of its records name anyway."""
    try:
        facts = orjson.loads(summary)
        return [
            *(who for name, who in facts.items() if name.endswith("_by")),
            *(it["by"] for it in facts["votes"]),
            *(who for it in facts["overrides"] for who in (it["by"], *it["seconded_by"])),
        ]
    except MALFORMED:
        return []
