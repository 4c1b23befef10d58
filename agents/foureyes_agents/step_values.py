"""A step's inputs as its skill's types, and its result as the reply to the host."""

from collections.abc import Sequence
from typing import Any

from autogen_core import (
    JSON_DATA_CONTENT_TYPE,
    UnknownPayload,
)
from pydantic import BaseModel, ValidationError

from foureyes import limits
from foureyes.codec import payloads
from foureyes.codec.approved import check_approved
from foureyes.codec.exact_json import Unfaithful
from foureyes.errors import StepFailed
from foureyes.net import wire
from foureyes.skills.calls import Ask
from foureyes.skills.citable import Citable
from foureyes.skills.context import StepContext
from foureyes.skills.functions import Effect, Skill
from foureyes.skills.step import Step
from foureyes.workflow.problems import explain
from foureyes_protos import workers_pb2


def inputs_of(skill: Skill, step: Step) -> list[Any]:
    if skill.raw:
        return []
    given = [it.json for it in step.inputs]
    if step.part is not None:
        undo = payloads.load(given[0])["undo"][step.part]
        given = [payloads.as_text(undo["plan"]), payloads.as_text(undo["result"])]
    if len(given) != len(skill.inputs):
        raise StepFailed(f"The skill '{skill.name}' takes {len(skill.inputs)} inputs, not {len(given)}.")
    inputs = [_input(skill, name, it) for name, it in zip(skill.inputs, given, strict=True)]
    if isinstance(skill, Effect):
        for at, (name, kind) in enumerate(skill.takes.items()):
            try:
                check_approved(
                    kind, inputs[at], given[at].encode(), step.schemas[at] if step.schemas else "{}"
                )
            except Unfaithful as error:
                raise StepFailed(
                    f"'{skill.name}' was not started, because the type of its `{name}` does not fit what was "
                    f"approved: {error}. Deploy code that fits and redrive the step, or cancel the run."
                ) from None
    return inputs


def _input(skill: Skill, name: str, json: str) -> Any:
    try:
        return skill.takes[name].read(json)
    except ValidationError as error:
        why = (
            "it is None, as its source was skipped or has not finished" if json == "null" else explain(error)
        )
        raise StepFailed(f"The input `{name}` of '{skill.name}' misses its type: {why}.") from None


def _output(skill: Skill, result: Any, citable: Citable | None) -> tuple[str, bytes]:
    """The name of its class, and its JSON."""
    try:
        output = skill.gives.validate(result)
        output = _cited_by_node(output, citable) if citable else output
        return type(output).__name__, skill.gives.write(output, "output")
    except ValidationError as error:
        raise StepFailed(f"The output of '{skill.name}' misses its type: {explain(error)}.") from None
    except ValueError as error:
        raise StepFailed(f"The output of '{skill.name}' cannot be written as JSON: {error}.") from None


def _cited_by_node(output: Any, citable: Citable) -> Any:
    """Citations of the wrong shape are left for the host to refuse."""
    cited = output.get("citations") if isinstance(output, dict) else getattr(output, "citations", None)
    if not (isinstance(cited, list) and all(isinstance(it, str) for it in cited)):
        return output
    update = {"citations": citable.translated(cited)}
    if isinstance(output, BaseModel):
        return output.model_copy(update=update)
    return output | update if isinstance(output, dict) else output


def reply_of(skill: Skill, step: Step, context: StepContext, result: Any) -> UnknownPayload:
    type_name, output = _output(skill, result, context._citable)
    memory = b"{}" if context.memory == {} else payloads.dump(context.memory, "step's memory")
    if memory == step.memory.encode():
        if not context._children:
            return UnknownPayload(type_name, JSON_DATA_CONTENT_TYPE, output)
        memory = b""
    outcome = workers_pb2.Outcome(output=output, memory=memory)
    for child in context._children:
        skill = child.skill
        outcome.spawns.add(
            role=skill.role,
            skill=skill.name,
            version=skill.version,
            input=child.input,
            sees=child.sees,
            after=child.after,
        )
    return UnknownPayload(type_name, wire.OUTCOME, outcome.SerializeToString())


def parked_reply(asks: Sequence[Ask]) -> UnknownPayload:
    """Those that do not fit are asked for by a later attempt."""
    outcome, size = workers_pb2.Outcome(is_parked=True), 0
    for ask in asks[: limits.OPEN_ACTIONS]:
        if (size := size + len(ask.plan)) <= limits.RESULT_BYTES // 2:
            outcome.asks.add(**ask._asdict())
    return UnknownPayload("", wire.OUTCOME, outcome.SerializeToString())
