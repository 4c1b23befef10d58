"""Runs an agent or a team for one step."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any

import orjson
from autogen_agentchat.base import ChatAgent, TaskResult, Team
from autogen_agentchat.messages import BaseAgentEvent, BaseChatMessage, StructuredMessage, TextMessage
from autogen_core import CancellationToken

from foureyes.codec import payloads
from foureyes.errors import FoureyesError, StepFailed
from foureyes.skills.context import StepContext
from foureyes.skills.functions import AgentSkill
from foureyes.skills.step import Step
from foureyes.workflow.definition import REQUEST
from foureyes_agents.agentchat.parts import confine
from foureyes_agents.agentchat.transcript import Transcript
from foureyes_agents.models.parsing import complaint, parse
from foureyes_agents.models.prompts import citation_rule, policy_block
from foureyes_agents.models.recording import keep_out_of_logs, unlogged

USER = "user"
_REPAIRS = 2
_Stream = AsyncGenerator[BaseAgentEvent | BaseChatMessage | TaskResult, None]


def as_message(source: str, json: str | bytes) -> TextMessage:
    """Text stays as it is, and any other value is its JSON."""
    value = payloads.load(json)
    content = value if isinstance(value, str) else payloads.as_text(value)
    return TextMessage(source=USER if source == REQUEST else source, content=content)


async def run_agent(skill: AgentSkill, step: Step, ctx: StepContext) -> Any:
    runner = await skill.function(ctx)
    if not isinstance(runner, ChatAgent | Team):
        raise StepFailed(
            f"The `build` of '{skill.name}' gave a {type(runner).__name__}, not an AgentChat agent or team."
        )
    task: list[BaseChatMessage] = [as_message(it.source, it.json) for it in step.inputs]
    if step.previous and step.feedback:
        task += [as_message("previous", step.previous), as_message("feedback", step.feedback)]
    citable = ctx._citable if skill.decides else None
    if citable:
        rule = f"{policy_block(ctx)}\n\n{citation_rule(citable.clauses, citable.names())}"
        task.append(TextMessage(source=USER, content=rule.strip()))
    confine(runner, ctx)
    transcript = Transcript(ctx)
    try:
        for _ in range(1 + _REPAIRS):
            last = await converse(partial(_run, runner, task), transcript, ctx)
            try:
                output = _output(skill, last)
                if citable:
                    citable.check(output.citations)
                return output
            except ValueError as error:
                again = (
                    f"That answer cannot be used: {complaint(error)}\n"
                    "Answer with one JSON value of this schema only:\n"
                    f"{orjson.dumps(skill.output.json_schema()).decode()}"
                )
                task = [TextMessage(source=USER, content=again)]
    finally:
        if isinstance(runner, ChatAgent):
            await runner.close()
    raise StepFailed(
        f"'{skill.name}' gave no output of its type in {1 + _REPAIRS} tries. See its agent.message records."
    )


def _run(runner: ChatAgent | Team, task: Sequence[BaseChatMessage], token: CancellationToken) -> _Stream:
    return runner.run_stream(task=list(task) or None, cancellation_token=token, output_task_messages=False)


async def converse(
    start: Callable[[CancellationToken], _Stream], transcript: Transcript, ctx: StepContext
) -> BaseChatMessage:
    """Give the last message, once all that led to it is on record."""
    keep_out_of_logs()
    token, last = CancellationToken(), None
    stream = start(token)
    try:
        with unlogged():
            async with aclosing(stream):
                try:
                    async for item in stream:
                        if not isinstance(item, TaskResult):
                            await transcript.add(item)
                            last = item if isinstance(item, BaseChatMessage) else last
                except BaseException:
                    token.cancel()  # or closing a team's stream would wait for the team to finish
                    raise
    except RuntimeError as error:
        failure: FoureyesError | None = getattr(vars(ctx).get("model_client"), "failure", None)
        raise ctx._refusal or failure or error from None
    if last is None:
        raise StepFailed("The agent or team ended without a message.")
    return last


def _output(skill: AgentSkill, message: BaseChatMessage) -> Any:
    if skill.output_type is str:
        return message.to_text()
    if isinstance(message, StructuredMessage):
        return parse(skill.gives, payloads.dump(message.content, "answer").decode())
    text = message.to_text()
    return parse(skill.gives, text)
