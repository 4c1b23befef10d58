"""The `Model` that skills ask, over any AutoGen chat client."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from autogen_core.models import ChatCompletionClient
from pydantic import BaseModel

from foureyes.errors import StepFailed
from foureyes.outputs import Decision
from foureyes.skills.citable import Citable
from foureyes.skills.context import Output, StepContext
from foureyes_agents.models.parsing import parse, parse_decision
from foureyes_agents.models.prompts import citation_rule, opening
from foureyes_agents.models.recorded import RecordedClient
from foureyes_agents.models.recording import keep_out_of_logs
from foureyes_agents.models.schemas import citing, output_arguments, schema_of, tool_schema
from foureyes_agents.models.tool_calls import run_tools
from foureyes_agents.models.verdicts import TRIES

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_TOOL_ROUNDS = 4


class ChatModel:
    """Keeps nothing of any question, so one instance serves every step of a worker at once."""

    def __init__(
        self,
        client: ChatCompletionClient,
        *,
        name: str,
        timeout: float | None = None,
        max_tokens: int | None = None,
    ) -> None:
        self.name = name
        self._client = client
        self._timeout = timeout
        self._max_tokens = max_tokens
        keep_out_of_logs()

    async def close(self) -> None:
        await self._client.close()

    def client_for(self, ctx: StepContext) -> RecordedClient:
        return RecordedClient(self._client, ctx, self.name, self._timeout, self._max_tokens)

    def openai_client_for(self, ctx: StepContext) -> "AsyncOpenAI":
        from foureyes_agents.models.openai_client import openai_client  # the SDK is slow to import

        return openai_client(ctx, self.name)

    async def ask(
        self,
        ctx: StepContext,
        output: type[Output],
        inputs: Mapping[str, object],
        check: Callable[[Output], None] | None,
    ) -> Output:
        """Offer the tools until the model stops calling them, then hold it to the output's schema.

        No call carries both: given both, llama.cpp enforces the schema and no tool can ever be called.
        """
        if not (isinstance(output, type) and issubclass(output, BaseModel)):
            raise StepFailed(f"`ctx.ask` takes a pydantic model. Make {output!r} the type of a field of one.")
        shape, rule = schema_of(output), ""
        read: Callable[[str], Output] = partial(parse, output)
        if (citable := ctx._citable) and issubclass(output, Decision):
            clauses, names = citable.clauses, citable.names(inputs)
            shape, rule = citing(shape, clauses=clauses, inputs=names), citation_rule(clauses, names)
            read, check = partial(parse_decision, output), partial(_check_decision, citable, check)
        client, messages = self.client_for(ctx), opening(ctx, shape, inputs, rule)
        tools = {"tools": [tool_schema(tool) for tool in ctx._offered]}
        schema = output_arguments(self._client, output, shape)
        tool_rounds, tries = _TOOL_ROUNDS if ctx._offered else 0, TRIES
        while True:
            with_tools = tool_rounds > 0
            verdict = await client.judged(messages, tools if with_tools else schema, read, check)
            if verdict.answer is not None:
                return verdict.answer
            if verdict.calls:
                messages += await run_tools(ctx, verdict.calls, allowed=with_tools)
            else:
                messages += verdict.sent_back()
            if with_tools:
                tool_rounds = tool_rounds - 1 if verdict.calls else 0
            elif (tries := tries - 1) == 0:
                raise verdict.given_up(self.name)


def _check_decision(citable: Citable, check: Callable[[Any], None] | None, answer: Any) -> None:
    if check:
        check(answer)
    citable.check(answer.citations)
