"""A model's client whose every call is a record of one step."""

import asyncio
import json
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from autogen_core.models import ChatCompletionClient, CreateResult, LLMMessage, RequestUsage
from pydantic import BaseModel

from foureyes.context import StepContext
from foureyes.errors import FoureyesError, StepFailed
from foureyes.records import EventType
from foureyes_agents.models.failures import explain
from foureyes_agents.models.recording import fitted, unlogged
from foureyes_agents.models.scope import ScopedClient

_TEMPLATE_TOKENS = 200
"""For what a server's chat template adds to a prompt."""


class Malformed(StepFailed):
    """The server answered, but not in a form that its client can read."""


class RecordedClient(ScopedClient):
    """Closing it leaves the client behind it open, since every step of the worker shares that one."""

    def __init__(
        self,
        client: ChatCompletionClient,
        ctx: StepContext,
        name: str,
        timeout: float | None,
        max_tokens: int,
    ) -> None:
        super().__init__(client, ctx)
        self._name = name
        self._timeout = timeout
        self._max_tokens = max_tokens
        self._holds: dict[int, int | None] = {}
        """By the identity of each call's messages, since an agent may make calls side by side."""
        self._usage = RequestUsage(prompt_tokens=0, completion_tokens=0)
        self.failure: FoureyesError | None = None
        """The last error raised. A team passes on only the text of its agents' errors."""

    async def attempt(self, messages: Sequence[LLMMessage], arguments: Mapping[str, Any]) -> CreateResult:
        """A call that fails is recorded here. The caller must `record` a reply, once it has judged it."""
        self._holds[id(messages)] = await self._reserve(messages, arguments)
        try:
            # The client's own timeout is for each read, which a server that drips bytes never trips.
            async with asyncio.timeout(self._timeout):
                with unlogged():
                    return await self._client.create(list(messages), **arguments)
        except asyncio.CancelledError:
            # The prompt has left the process, so try to say so, without holding up the cancellation.
            with suppress(Exception):
                await asyncio.wait_for(self.record(messages, "cancelled"), timeout=1)
            raise
        except Exception as error:
            failure = explain(error, self._name)
        await self.record(messages, failure.outcome, problem=failure.detail, status=failure.status)
        raise failure.error or Malformed(
            f"The model '{self._name}' gave a reply that cannot be read. See the step's model.called records."
        )

    async def _reserve(self, messages: Sequence[LLMMessage], arguments: Mapping[str, Any]) -> int | None:
        """No tokenizer makes more tokens than the text has bytes."""
        extra = arguments.get("extra_create_args", {})
        tools = [getattr(tool, "schema", tool) for tool in arguments.get("tools", ())]
        output = arguments.get("json_output")
        schema = (
            output.model_json_schema() if isinstance(output, type) and issubclass(output, BaseModel) else None
        )
        prompt = len(json.dumps([[it.model_dump() for it in messages], tools, schema, extra], default=str))
        asked = extra.get("max_completion_tokens") or extra.get("max_tokens") or 0
        return await self._ctx.reserve(self._name, prompt + _TEMPLATE_TOKENS, max(self._max_tokens, asked))

    async def record(
        self,
        messages: Sequence[LLMMessage],
        outcome: str,
        reply: CreateResult | None = None,
        problem: str = "",
        status: int | None = None,
    ) -> None:
        payload, cut = fitted(
            {
                "messages": [message.model_dump(exclude_none=True) for message in messages],
                "reply": reply and reply.model_dump(include={"content", "thought"}, exclude_none=True),
                "problem": problem or None,
            }
        )
        # AutoGen reports missing usage as zeros, and no real prompt has none.
        usage = (
            reply.usage if reply and (reply.usage.prompt_tokens or reply.usage.completion_tokens) else None
        )
        prompt = _count(usage.prompt_tokens) if usage else None
        completion = _count(usage.completion_tokens) if usage else None
        self._usage.prompt_tokens += prompt or 0
        self._usage.completion_tokens += completion or 0
        facts = {
            "model": self._name,
            "outcome": outcome,
            "finish_reason": reply.finish_reason if reply else None,
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "status": status,
            "payload_cut": cut,
        }
        if hold := self._holds.pop(id(messages), None):
            facts["hold"] = hold
        await self._ctx.note(EventType.MODEL_CALLED, facts, payload)

    async def create(self, messages: Sequence[LLMMessage], **arguments: Any) -> CreateResult:
        messages = list(messages)
        try:
            reply = await self.attempt(messages, arguments)
            await self.record(messages, "answered" if isinstance(reply.content, str) else "tool_calls", reply)
            return await self._checked(reply, arguments)
        except FoureyesError as error:
            self.failure = error
            raise

    async def create_stream(
        self, messages: Sequence[LLMMessage], **arguments: Any
    ) -> AsyncGenerator[str | CreateResult, None]:
        """The reply comes whole, because nothing may act on it before it is recorded."""
        yield await self.create(messages, **arguments)

    async def close(self) -> None:
        pass

    def actual_usage(self) -> RequestUsage:
        return self._usage

    def total_usage(self) -> RequestUsage:
        return self._usage


def _count(tokens: object) -> int | None:
    """The client passes on whatever the server put in `usage`, unchecked."""
    return tokens if type(tokens) is int and 0 <= tokens < 2**31 else None
