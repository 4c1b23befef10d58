"""The records of a conversation as its turns, in which each call is joined to what came of it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from foureyes.client.values import Turn
from foureyes.codec import payloads
from foureyes.errors import InvalidInput
from foureyes.records import EventType, Record

_ECHOES = ("ToolCallSummaryMessage",)
"""AgentChat's messages that only repeat the results of calls."""
_WRAPPED: dict[str, str] = {EventType.TOOL_STARTED: "arguments", EventType.TOOL_FINISHED: "content"}
_OF_EFFECTS: dict[str, str] = {
    EventType.STEP_COMPLETED: "applied",
    EventType.STEP_OVERRIDDEN: "applied",
    EventType.STEP_STALE: "stale",
}


def turns_of(records: Iterable[Record]) -> list[Turn]:
    """An outcome is left out if its call is not among the records."""
    conversation = _Conversation()
    for record in records:
        conversation.add(record)
    return conversation.turns


def _payload(record: Record) -> Any:
    """AgentChat wraps a tool's arguments and its result, and has each as text."""
    payload = record.payload
    if "agent" in record.data and isinstance(payload, dict) and record.event_type in _WRAPPED:
        payload = payload.get(_WRAPPED[record.event_type], payload)
        if isinstance(payload, str) and payload.startswith(("{", "[")):
            with suppress(InvalidInput):
                return payloads.parse(payload.encode(), "call")
    return payload


class _Conversation:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._places: dict[object, int] = {}
        """Of each call: by its step, kind and number, and by the ids of its gate and its effect."""
        self._unnumbered: dict[object, list[int]] = {}
        """The calls that an agent makes by itself are answered in order."""
        self._unsigned: dict[tuple[str, str], int] = {}
        """What a model has said in a step, until an agent's message tells whose words those are."""

    def add(self, record: Record) -> None:
        data, payload = record.data, _payload(record)
        step = data.get("step", "")
        kind, number = record.event_type, str(data.get("call"))
        call, tool = (step, kind.partition(".")[0], number), (step, str(data.get("tool")))
        match kind:
            case EventType.MODEL_CALLED | EventType.AGENT_MESSAGE if data.get("type") not in _ECHOES:
                for text in payload if isinstance(payload, list) else [payload]:
                    self._say(record, text)
            case EventType.STEP_REWOUND:
                self._begin(record, "restart", None, None)
            case EventType.TOOL_STARTED if "call" not in data:
                self._unnumbered.setdefault(tool, []).append(self._begin(record, "tool", tool[1], payload))
            case EventType.TOOL_STARTED if call not in self._places:  # one that was cut short starts again
                self._places[call] = self._begin(record, "tool", tool[1], payload)
            case EventType.TOOL_FINISHED:
                waiting = self._unnumbered.get(tool) if "call" not in data else None
                outcome = "failed" if data.get("error") or data.get("failed") else "answered"
                place = waiting.pop(0) if waiting else self._places.get(call)
                self._change(place, record, outcome=outcome, result=payload)
            case EventType.TOOL_REFUSED:
                place = self._begin(record, "tool", data.get("tool") and tool[1], payload)
                self._change(place, record, outcome="refused", detail=data.get("reason"))
            case EventType.ACTION_REQUESTED:
                self._places[call] = self._begin(record, "action", data["action"], payload)
            case EventType.ACTION_ANSWERED:
                ending = {"outcome": data["outcome"], "detail": data["detail"], "result": payload}
                self._change(self._places.get(call), record, **ending)
            case EventType.GATE_OPENED if (call := (data.get("asked_by"), "action", number)) in self._places:
                place = self._places[data["gate"]] = self._places[call]
                self._change(place, record, gate_id=data["gate"], outcome="waiting")
            case EventType.GATE_AMENDED if data["gate"] in self._places:
                place = self._places[data["gate"]]
                by = (*self.turns[place].amended_by, record.principal)
                self._change(place, record, amended=payload, amended_by=by)
            case EventType.GATE_CLOSED:
                closing = {"outcome": data["outcome"], "approvers": tuple(data["approvers"])}
                self._change(self._places.get(data["gate"]), record, **closing)
            case EventType.STEP_SCHEDULED if data.get("gate") in self._places:
                place = self._places[step] = self._places[data["gate"]]
                self._change(place, record, effect_id=step)
            case EventType.STEP_CANCELLED:
                outcome = "unknown" if data["effect_started"] else "withdrawn"
                self._change(self._places.get(step), record, outcome=outcome)
            case EventType.EFFECT_SETTLED:
                outcome = "applied" if data["applied"] else "withdrawn"
                self._change(self._places.get(step), record, outcome=outcome, result=payload)
            case _ if kind in _OF_EFFECTS:
                self._change(self._places.get(step), record, outcome=_OF_EFFECTS[kind], result=payload)

    def _say(self, record: Record, text: Any) -> None:
        said, agent = (record.data["step"], str(text)), record.data.get("agent")
        if record.event_type == EventType.MODEL_CALLED:
            self._unsigned[said] = self._begin(record, "said", None, text)
        elif said in self._unsigned:
            self._change(self._unsigned.pop(said), record, name=agent)
        else:
            self._begin(record, "said", agent, text)

    def _begin(self, record: Record, kind: str, name: str | None, content: Any) -> int:
        self.turns.append(Turn(record.data["step"], record.ts, kind, name, content))
        self._change(place := len(self.turns) - 1, record)
        return place

    def _change(self, place: int | None, record: Record, **changes: Any) -> None:
        if place is not None:
            turn, is_missing = self.turns[place], bool(record.fields["payload_digest"] and not record.body)
            self.turns[place] = replace(
                turn,
                is_masked=turn.is_masked or record.is_masked,
                is_altered=turn.is_altered or record.is_altered,
                is_partial=turn.is_partial or is_missing,
                **changes,
            )
