"""Whether a model's reply is the typed answer that was asked for, and what it is told if not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

from autogen_core import FunctionCall
from autogen_core.models import AssistantMessage, CreateResult, LLMMessage

from foureyes.errors import StepFailed
from foureyes.skills.context import Output
from foureyes_agents.models.parsing import complaint
from foureyes_agents.models.prompts import from_user
from foureyes_agents.models.recording import clipped, storable

TRIES = 3
"""How often a model is asked for an answer under its schema."""

_ECHO_CHARS = 1_000
"""How much of a bad reply is shown to the model again. A runaway one would fill its context."""


@dataclass(frozen=True)
class Verdict(Generic[Output]):
    outcome: str
    problem: str = ""
    reply: CreateResult | None = None
    answer: Output | None = None

    @property
    def calls(self) -> Sequence[FunctionCall]:
        return self.reply.content if self.reply and isinstance(self.reply.content, list) else ()

    def sent_back(self) -> list[LLMMessage]:
        text = self.reply.content if self.reply and self.outcome != "filtered" else ""
        again = from_user(
            f"That answer cannot be used: {self.problem}\nAnswer again, with the JSON object only."
        )
        if not (isinstance(text, str) and text.strip()):
            return [again]
        return [AssistantMessage(content=storable(clipped(text, _ECHO_CHARS)), source="model"), again]

    def given_up(self, model: str) -> StepFailed:
        is_cut = self.outcome == "truncated"
        way_out = "Raise FOUREYES_MODEL_MAX_TOKENS" if is_cut else "Try a more capable model"
        return StepFailed(
            f"The model '{model}' gave no usable answer in {TRIES} tries (last outcome: {self.outcome}). "
            f"See the step's model.called records. {way_out}, then redrive the step or submit again."
        )


def judge(
    reply: CreateResult, read: Callable[[str], Output], check: Callable[[Output], None] | None
) -> Verdict[Output]:
    if isinstance(reply.content, list) and reply.content:
        return Verdict("tool_calls", reply=reply)
    text = reply.content if isinstance(reply.content, str) else ""
    if reply.finish_reason == "length":
        return Verdict("truncated", "it was cut off. Be brief.", reply)
    if reply.finish_reason == "content_filter":
        return Verdict("filtered", "a content filter stopped it.", reply)
    if not text.strip():  # a refusal arrives as an empty reply that ended normally
        return Verdict("empty", "it was empty, or a refusal.", reply)
    try:
        answer = read(text)
    except ValueError as error:
        return Verdict("invalid", complaint(error), reply)
    try:
        if check:
            check(answer)
    except ValueError as error:
        return Verdict("check_failed", complaint(error), reply)
    return Verdict("answered", reply=reply, answer=answer)
