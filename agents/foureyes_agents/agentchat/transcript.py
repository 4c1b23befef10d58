"""What an agent or a team says and does, as records of its step."""

import re

from autogen_agentchat.messages import (
    BaseAgentEvent,
    BaseChatMessage,
    HandoffMessage,
    ModelClientStreamingChunkEvent,
    SelectSpeakerEvent,
    ToolCallExecutionEvent,
    ToolCallRequestEvent,
)
from autogen_core import FunctionCall

from foureyes.records import EventType
from foureyes.skills.context import StepContext
from foureyes.skills.step import Facts
from foureyes_agents.models.recording import fitted
from foureyes_agents.models.scope import check_calls


class Transcript:
    def __init__(self, ctx: StepContext) -> None:
        self.recorded_elsewhere: set[str] = set()
        """The ids of the events about an assistant's tool calls, which its toolbox records."""
        self._ctx = ctx
        self._speaker: str | None = None
        self._tools: dict[str, str] = {}
        """By the id of each call."""

    async def add(self, item: BaseAgentEvent | BaseChatMessage) -> None:
        if isinstance(item, ModelClientStreamingChunkEvent | SelectSpeakerEvent):
            return  # the whole message, and the speaker's first word, follow
        agent = as_name(item.source)
        if item.source != self._speaker:
            before = self._speaker and as_name(self._speaker)
            self._speaker = item.source
            await self._note(EventType.AGENT_SPEAKER, {"agent": agent, "after": before}, {})
        if item.id in self.recorded_elsewhere:
            return
        if isinstance(item, ToolCallRequestEvent):
            await check_calls(self._ctx, item.content)
            for call in item.content:
                self._tools[call.id] = call.name
                asked = {"id": call.id, "name": call.name, "arguments": call.arguments}
                await self._note(EventType.TOOL_STARTED, {"agent": agent, "tool": call.name}, asked)
        elif isinstance(item, ToolCallExecutionEvent):
            for result in item.content:
                tool = result.name or self._tools.get(result.call_id, "")
                await check_calls(self._ctx, [FunctionCall(result.call_id, "", tool)])
                facts: Facts = {"agent": agent, "tool": tool, "failed": bool(result.is_error)}
                await self._note(EventType.TOOL_FINISHED, facts, result.model_dump())
        else:
            said = {"message": item.dump(), "text": item.to_text()}
            facts = {"agent": agent, "type": as_name(type(item).__name__.partition("[")[0])}
            await self._note(EventType.AGENT_MESSAGE, facts, said)
            if isinstance(item, HandoffMessage):
                await self._note(EventType.AGENT_HANDOFF, {"agent": agent, "to": as_name(item.target)}, {})

    async def _note(self, event_type: EventType, facts: Facts, payload: object) -> None:
        if any(it.name == facts.get("tool") for it in self._ctx._offered):
            return  # one of `ctx.callables`, which record themselves
        await self._ctx.note(event_type, facts, fitted(payload)[0])


def as_name(text: str) -> str | None:
    """A record's facts hold names, and no free text."""
    return text if re.fullmatch(r"[A-Za-z_][\w-]{0,99}", text) else None
