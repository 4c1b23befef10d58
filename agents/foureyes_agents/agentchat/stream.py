"""A run as the stream that `autogen_agentchat.ui.Console` prints."""

import re
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from autogen_agentchat.base import TaskResult
from autogen_agentchat.messages import BaseAgentEvent, BaseChatMessage, MessageFactory, TextMessage

from foureyes.client.client import RunHandle
from foureyes.ids import StepId
from foureyes.records import HOST, EventType, Record
from foureyes.workflow.parts import REQUEST
from foureyes_agents.agentchat.graphflow.turn import GraphFlowTurn
from foureyes_agents.agentchat.skill import as_message

_Message = BaseAgentEvent | BaseChatMessage
_TOLD = frozenset(
    [
        EventType.RUN_SUBMITTED,
        EventType.AGENT_MESSAGE,
        EventType.STEP_COMPLETED,
        EventType.STEP_OVERRIDDEN,
        EventType.ACTION_REQUESTED,
        EventType.ACTION_ANSWERED,
        EventType.GATE_OPENED,
        EventType.GATE_AMENDED,
        EventType.VOTE_CAST,
        EventType.WAIT_OPENED,
        EventType.WAIT_CLOSED,
    ]
)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


async def stream_run(run: RunHandle) -> AsyncGenerator[_Message | TaskResult, None]:
    """The run from its start, as it happens, then a `TaskResult` with its stop reason.

    `Console` prints what it is given, so a message with control characters has them spelt out.
    """
    messages: list[_Message] = []
    has_spoken: set[str] = set()
    async for record in run.client.story(run.run_id):
        if record.event_type == EventType.RUN_FINISHED:
            yield TaskResult(messages=messages, stop_reason=record.data["stop_reason"])
        elif _is_told(record, has_spoken):
            if record.event_type == EventType.AGENT_MESSAGE:
                has_spoken.add(record.data["step"])
            messages.append(_inert(_message(record)))
            yield messages[-1]


def _is_told(record: Record, has_spoken: set[str]) -> bool:
    match record.event_type:
        case EventType.STEP_COMPLETED:
            return not _is_repeat(record, has_spoken)
        case EventType.EFFECT_STARTED:
            return "undoes" in record.data
    return record.event_type in _TOLD


def _is_repeat(completed: Record, has_spoken: set[str]) -> bool:
    """Whether a step's output only holds a message that the stream has had."""
    return completed.data["step"] in has_spoken or completed.data.get("type") == GraphFlowTurn.__name__


def _message(record: Record) -> _Message:
    data, body = record.data, record.body or b'"(not available)"'
    match record.event_type:
        case EventType.RUN_SUBMITTED:
            return as_message(REQUEST, body)
        case EventType.GATE_OPENED:
            seats = [f"{count} of the group '{group}'" for group, count in data["seats"].items() if count]
            needs = " and ".join(seats) or "no person"
            return TextMessage(source=_node(data["gate"]), content=f"This gate needs {needs}.")
        case EventType.GATE_AMENDED:
            how = "lowered" if data["is_lowered"] else "edited"
            return TextMessage(source=record.principal, content=f"The plan is {how}, to {body.decode()}")
        case EventType.WAIT_OPENED:
            until = f", until {data['until']}" if data["until"] else ""
            return TextMessage(source=_node(data["step"]), content=f"It waits for {_awaited(data)}{until}.")
        case EventType.WAIT_CLOSED if not record.fields["payload_digest"]:
            how = {"done": "is over", "expired": "has expired"}.get(data["outcome"], "is withdrawn")
            return TextMessage(source=_node(data["step"]), content=f"The wait {how}.")
        case EventType.EFFECT_STARTED:
            undoes = f"A later effect failed for good, so '{_node(data['undoes'])}' is being undone."
            return TextMessage(source=HOST, content=undoes)
        case EventType.ACTION_REQUESTED:
            asks = f"It asks for the action '{data['action']}', with {body.decode()}"
            return TextMessage(source=_node(data["step"]), content=asks)
        case EventType.ACTION_ANSWERED:
            how = "was applied" if data["outcome"] == "applied" else f"was not done: {data['detail']}"
            return TextMessage(source=HOST, content=f"The action '{data['action']}' {how}.")
        case EventType.VOTE_CAST:
            reason = vote.get("reason", "") if isinstance(vote := record.payload or {}, dict) else vote
            return TextMessage(source=record.principal, content=f"{data['choice']}: {reason}")
        case EventType.AGENT_MESSAGE if isinstance(said := record.payload, dict):
            try:
                return MessageFactory().create(said["message"])
            except ValueError:  # a type of the user's own
                return TextMessage(source=data["agent"] or _node(data["step"]), content=said["text"])
    return as_message(_node(data["step"]), body)


def _awaited(opened: Mapping[str, Any]) -> str:
    match opened["kind"]:
        case "event":
            return f"the event '{opened['event']}'"
        case "form":
            return f"a form from {opened['person'] or opened['group']}"
        case "run":
            return f"a run of '{opened['workflow']}'"
    return "a timer"


def _node(step_id: str) -> str:
    step = StepId.parse(step_id)
    return step.name if step else step_id


def _inert(message: _Message) -> _Message:
    source, text = message.source, message.to_text()
    if not _CONTROLS.search(source + text):
        return message
    source, text = (_CONTROLS.sub(lambda it: ascii(it[0])[1:-1], each) for each in (source, text))
    return TextMessage(source=source, content=text)
