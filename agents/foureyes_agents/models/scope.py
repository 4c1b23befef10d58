"""Holds the tool calls that an agent runs by itself to the tools that its step lists."""

from collections.abc import AsyncGenerator, Collection, Sequence
from typing import Any

from autogen_core import FunctionCall
from autogen_core.models import ChatCompletionClient, CreateResult, LLMMessage, ModelInfo, RequestUsage

from foureyes.errors import StepFailed
from foureyes.skills.context import StepContext
from foureyes_agents.models.tool_calls import CALLS_A_REPLY, refuse


async def check_calls(ctx: StepContext, calls: Sequence[FunctionCall], offered: Collection[str] = ()) -> None:
    """Only a name that was `offered` is quoted, since any other is just something that a model wrote."""
    unlisted = [call for call in calls if call.name not in ctx.tool_names]
    if not unlisted:
        return
    known = list(dict.fromkeys(call.name for call in unlisted if call.name in offered))
    ctx._refusal = ctx._refusal or StepFailed(
        f"An agent called {', '.join(map(repr, known))}, which this step does not list. To allow that, give "
        f"the skill tools={[*ctx.tool_names, *known]}, publish the workflow and submit again."
        if known
        else "An agent called a tool that this step does not list, and whose name is in the step's "
        "tool.refused record. If the agent has such a tool, add it to the skill's `tools`, publish the "
        "workflow and submit again. If a model made it up, redrive the step."
    )
    for name in known:
        await refuse(ctx, "not_listed", [call for call in unlisted if call.name == name], name)
    if others := [call for call in unlisted if call.name not in known]:
        await refuse(ctx, "not_listed", others[:CALLS_A_REPLY])
    raise ctx._refusal


class ScopedClient(ChatCompletionClient):
    """Never returns a reply that calls an unlisted tool. A team's stream would tell of one too late."""

    def __init__(self, client: ChatCompletionClient, ctx: StepContext) -> None:
        self._client = client
        self._ctx = ctx

    async def create(self, messages: Sequence[LLMMessage], **arguments: Any) -> CreateResult:
        return await self._checked(await self._client.create(messages, **arguments), arguments)

    async def create_stream(
        self, messages: Sequence[LLMMessage], **arguments: Any
    ) -> AsyncGenerator[str | CreateResult, None]:
        async for part in self._client.create_stream(messages, **arguments):
            yield part if isinstance(part, str) else await self._checked(part, arguments)

    async def _checked(self, reply: CreateResult, arguments: dict[str, Any]) -> CreateResult:
        if self._ctx._refusal:  # an agent that is another's tool has its errors turned into text
            raise self._ctx._refusal
        if not isinstance(reply.content, str):
            offered = [getattr(tool, "schema", tool)["name"] for tool in arguments.get("tools", ())]
            await check_calls(self._ctx, reply.content, offered)
        return reply

    async def close(self) -> None:
        await self._client.close()

    def actual_usage(self) -> RequestUsage:
        return self._client.actual_usage()

    def total_usage(self) -> RequestUsage:
        return self._client.total_usage()

    def count_tokens(self, messages: Sequence[LLMMessage], **arguments: Any) -> int:
        return self._client.count_tokens(messages, **arguments)

    def remaining_tokens(self, messages: Sequence[LLMMessage], **arguments: Any) -> int:
        return self._client.remaining_tokens(messages, **arguments)

    @property
    def capabilities(self) -> Any:
        return self._client.model_info

    @property
    def model_info(self) -> ModelInfo:
        return self._client.model_info
