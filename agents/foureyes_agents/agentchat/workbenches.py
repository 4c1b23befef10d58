"""An assistant's workbenches in a step: the same tools in every attempt, and no server left running."""

import asyncio
import atexit
import re
import sys
from collections import Counter
from typing import Any

from autogen_agentchat.agents import AssistantAgent
from autogen_core.tools import StaticStreamWorkbench, StaticWorkbench, ToolSchema

from foureyes.codec import payloads
from foureyes.errors import StepFailed
from foureyes.skills.context import StepContext

_users = Counter[int]()
"""How many assistants have each workbench, since `build` may give one to several steps at once."""


class Workbenches:
    def __init__(self, assistant: AssistantAgent, ctx: StepContext) -> None:
        self.all = list(assistant._workbench)
        self._agent = assistant.name
        self._ctx = ctx
        self._first: list[ToolSchema] | None = None
        self._pinned: list[ToolSchema] = []
        _users.update(map(id, self.all))

    async def list_tools(self) -> list[ToolSchema]:
        """The list on record, unless the workbench itself has changed it during this attempt."""
        with self._ctx._recorder.calls.running():
            tools = [tool for it in self.all for tool in await it.list_tools()]
        if all(type(it) in (StaticWorkbench, StaticStreamWorkbench) for it in self.all):
            return tools
        if self._first is None:
            self._first, self._pinned = tools, await self._pin(tools)
        return self._pinned if tools == self._first else tools

    async def _pin(self, tools: list[ToolSchema]) -> list[ToolSchema]:
        async def listed() -> Any:
            return tools

        ctx = self._ctx
        pinned: list[ToolSchema] = await ctx.once(
            re.sub(r"(?a)[^\w.]", "_", f"tools.{self._agent}")[:63], listed
        )
        now = {
            it["name"]: it.get("parameters") for it in payloads.load(payloads.dump(tools, "list of tools"))
        }
        for tool in pinned:
            if (name := tool["name"]) in ctx.tool_names and now.get(name, ...) != tool.get("parameters"):
                change = "takes other arguments now" if name in now else "is gone"
                ctx._refusal = ctx._refusal or StepFailed(
                    f"The step cannot resume, since the tool '{name}' in the workbench of '{self._agent}' "
                    f"{change}. Restore it and redrive the step, or cancel the run."
                )
                raise ctx._refusal
        return pinned

    async def close(self) -> None:
        """A `McpWorkbench` starts its server when it is used, and nothing else would stop that."""
        mcp = sys.modules.get("autogen_ext.tools.mcp")
        sessions: list[asyncio.Task[Any]] = []
        for it in self.all:
            _users[id(it)] -= 1
            if _users[id(it)]:
                continue
            del _users[id(it)]
            if mcp and isinstance(it, mcp.McpWorkbench) and (actor := it._actor):
                # Its own `stop` waits for ever on a server that has hung, and fails a step that starts then.
                it._actor = None
                atexit.unregister(actor._sync_shutdown)
                sessions += filter(None, [actor._actor_task])
        for session in sessions:
            session.cancel()
        if sessions:
            await asyncio.wait(sessions)
