"""Takes each tool call of an `AssistantAgent` through its step's recorder, and each action to its gate."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from functools import cache, partial
from typing import Any

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import ToolCallExecutionEvent, ToolCallRequestEvent
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import FunctionCall
from autogen_core.models import FunctionExecutionResult
from autogen_core.tools import ToolSchema

from foureyes.codec.payloads import printable
from foureyes.errors import FoureyesError, LeaseLost, StepFailed, Unavailable
from foureyes.records import EventType
from foureyes.skills.context import StepContext
from foureyes.skills.failures import is_passing
from foureyes.skills.functions import Offered, Tool
from foureyes.skills.recorder import as_json
from foureyes_agents.agentchat.parts import own_tools
from foureyes_agents.agentchat.transcript import Transcript, as_name
from foureyes_agents.agentchat.workbenches import Workbenches
from foureyes_agents.models.parsing import complaint, parse
from foureyes_agents.models.recording import fitted
from foureyes_agents.models.schemas import tool_schema
from foureyes_agents.models.tool_calls import run_call

_Run = Callable[[], Awaitable[FunctionExecutionResult]]


class Toolbox:
    """It takes the place of one assistant's workbenches."""

    def __init__(
        self, assistant: AssistantAgent, given: Sequence[Offered], ctx: StepContext, transcript: Transcript
    ) -> None:
        self.workbenches = Workbenches(assistant, ctx)
        self.transcript = transcript
        self._ctx = ctx
        self._agent = as_name(assistant.name)
        self._given = {it.name for it in given}
        self._declared = {it.name: it for it in ctx._offered}
        self._runners = {
            name for name, it in own_tools(assistant).items() if isinstance(it, AgentTool | TeamTool)
        }

    def give_to(self, assistant: AssistantAgent) -> None:
        assistant._workbench = [self]  # type: ignore[list-item]
        assistant.__class__ = _recorded(type(assistant))

    async def list_tools(self) -> list[ToolSchema]:
        """A declared name always means what was declared, so no tool can stand in for an action."""
        own = await self.workbenches.list_tools()
        names = self._given | {it["name"] for it in own}
        declared = [tool_schema(it) for name, it in self._declared.items() if name in names]
        return [*(it for it in own if it["name"] not in self._declared), *declared]

    async def answer(self, call: FunctionCall, run_own: _Run) -> FunctionExecutionResult:
        try:
            return await self._answer(call, run_own)
        except FoureyesError as error:
            self._ctx._fail_with(error)  # a team passes on only the text of an error
            raise

    async def _answer(self, call: FunctionCall, run_own: _Run) -> FunctionExecutionResult:
        run = partial(self._run_own, run_own)
        if declared := self._declared.get(call.name):
            if call.name not in (it["name"] for it in await self.list_tools()):
                return _result(call, f"Error: there is no tool '{call.name}' for this agent.", True)
            if not isinstance(declared, Tool):
                return _result(call, *(await run_call(self._ctx, call, allowed=True))[1:])
            run = partial(self._run_declared, declared, call)

        async def recorded() -> Any:
            return fitted((await run()).model_dump())[0]

        body = await self._ctx._recorder.run_tool(
            {"agent": self._agent, "tool": call.name},
            fitted({"id": call.id, "name": call.name, "arguments": call.arguments})[0],
            recorded,
            describe=lambda result: {"failed": bool(result["is_error"])},
            # An agent remembers its earlier tasks, so it must go through its own records again.
            is_reentered=call.name in self._runners,
        )
        return FunctionExecutionResult.model_validate_json(body)

    async def _run_own(self, run: _Run) -> FunctionExecutionResult:
        """A workbench turns every error into text, even one that is the step's and not the tool's."""
        before = model_failure(self._ctx)
        result = await run()
        failure = model_failure(self._ctx)
        outage = failure if failure and failure is not before and is_passing(failure) else None
        if result.is_error and (error := self._ctx._refusal or self._ctx._cause or outage):
            raise error
        return result

    async def _run_declared(self, tool: Tool, call: FunctionCall) -> FunctionExecutionResult:
        try:
            arguments = parse(tool.arguments, str(call.arguments or "{}"))
        except ValueError as error:
            return _result(call, f"Error: the arguments are not valid: {complaint(error)}", True)
        try:
            result = await tool.function(self._ctx, **dict(arguments))
        except (LeaseLost, Unavailable, StepFailed):
            raise
        except Exception as error:
            return _result(call, f"Error: {printable(str(error)) or type(error).__name__}", True)
        return _result(call, as_json(EventType.TOOL_FINISHED, result, tool.name).decode(), False)


def model_failure(ctx: StepContext) -> FoureyesError | None:
    return getattr(vars(ctx).get("model_client"), "failure", None)


def _result(call: FunctionCall, content: str, is_error: bool) -> FunctionExecutionResult:
    return FunctionExecutionResult(call_id=call.id, name=call.name, content=content, is_error=is_error)


@cache
def _recorded(base: Any) -> Any:
    """The class with its tool calls taken over. It makes them in class methods, which no instance can."""

    class Recorded(base):  # type: ignore[misc]
        @classmethod
        async def _process_model_result(cls, **arguments: Any) -> AsyncGenerator[Any, None]:
            [toolbox] = arguments["workbench"]
            async with aclosing(super()._process_model_result(**arguments)) as stream:
                async for item in stream:
                    is_call = isinstance(item, ToolCallRequestEvent | ToolCallExecutionEvent)
                    if is_call and item.source == arguments["agent_name"]:
                        toolbox.transcript.recorded_elsewhere.add(item.id)
                    yield item

        @classmethod
        async def _execute_tool_call(cls, **arguments: Any) -> tuple[FunctionCall, FunctionExecutionResult]:
            [toolbox], call = arguments["workbench"], arguments["tool_call"]

            async def run_own() -> Any:
                return (await base._execute_tool_call(**arguments | {"workbench": toolbox.workbenches.all}))[
                    1
                ]

            try:
                arguments["cancellation_token"].link_future(asyncio.current_task())
                return call, await toolbox.answer(call, run_own)
            except BaseException:
                arguments["stream"].put_nowait(None)  # or the agent would wait for this call for ever
                raise

    Recorded.__name__, Recorded.__qualname__ = base.__name__, base.__qualname__
    return Recorded
