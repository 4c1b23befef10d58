"""Writes a model's reply as a chat completion, whole or as a stream. Both are the same on every attempt."""

import hashlib
import json
from collections.abc import Iterator, Sequence

from autogen_core import FunctionCall
from autogen_core.models import AssistantMessage, CreateResult, LLMMessage

from foureyes_agents.models.responses import Json


def completion(reply: CreateResult, asked: Sequence[LLMMessage], model: str) -> Json:
    said = [it.model_dump() for it in asked], reply.model_dump(include={"content"})
    digest = hashlib.sha256(json.dumps(said).encode()).hexdigest()[:24]
    message: Json = {"role": "assistant", "content": reply.content or ""}
    reason: str = reply.finish_reason if reply.finish_reason in ("length", "content_filter") else "stop"
    if reply.content and not isinstance(reply.content, str):
        message |= {"content": reply.thought, "tool_calls": list(_calls(reply.content, asked, digest))}
        reason = "tool_calls" if reason == "stop" else reason
    # A server may put anything in its usage.
    counts = reply.usage.prompt_tokens, reply.usage.completion_tokens
    prompt, output = (it if type(it) is int else 0 for it in counts)
    return {
        "id": f"chatcmpl-{digest}",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output},
    }


def _calls(calls: Sequence[FunctionCall], asked: Sequence[LLMMessage], digest: str) -> Iterator[Json]:
    """Some models repeat an id, or give none. A framework would skip such a call, or make up a random id."""
    turns = [it.content for it in asked if isinstance(it, AssistantMessage)]
    taken = {"", *(call.id for turn in turns if not isinstance(turn, str) for call in turn)}
    for position, call in enumerate(calls):
        taken.add(id := f"call_{digest}_{position}" if call.id in taken else call.id)
        yield {"id": id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def events(whole: Json, *, with_usage: bool) -> str:
    """The reply comes in one piece, because nothing may act on it before it is recorded."""
    head = {name: whole[name] for name in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    [choice] = whole["choices"]
    delta = dict(choice["message"])
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [{"index": at, **it} for at, it in enumerate(calls)]
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
    ]
    if with_usage:
        chunks.append({"choices": [], "usage": whole["usage"]})
    return "".join(f"data: {it}\n\n" for it in [*(json.dumps(head | it) for it in chunks), "[DONE]"])
