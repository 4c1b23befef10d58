"""Runs an agent or a team for one step."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import orjson
from autogen_agentchat.base import ChatAgent, Team
from autogen_agentchat.messages import BaseChatMessage, StructuredMessage, TextMessage
from autogen_core import CancellationToken

from foureyes.codec import payloads
from foureyes.errors import StepFailed
from foureyes.skills.citable import Citable
from foureyes.skills.context import StepContext
from foureyes.skills.functions import AgentSkill
from foureyes.skills.step import Step
from foureyes.workflow.parts import REQUEST
from foureyes_agents.agentchat.conversation import Conversation, Stream
from foureyes_agents.models.parsing import complaint, parse
from foureyes_agents.models.prompts import citation_rule, policy_block

USER = "user"
_REPAIRS = 2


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
    try:
        async with Conversation(runner, ctx) as conversation:
            return await _answer(skill, runner, task, conversation, citable)
    finally:
        if isinstance(runner, ChatAgent):
            await runner.close()


async def _answer(
    skill: AgentSkill,
    runner: ChatAgent | Team,
    task: Sequence[BaseChatMessage],
    conversation: Conversation,
    citable: Citable | None,
) -> Any:
    for _ in range(1 + _REPAIRS):
        last = await conversation.follow(partial(_run, runner, task))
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
    raise StepFailed(
        f"'{skill.name}' gave no output of its type in {1 + _REPAIRS} tries. See its agent.message records."
    )


def _run(runner: ChatAgent | Team, task: Sequence[BaseChatMessage], token: CancellationToken) -> Stream:
    return runner.run_stream(task=list(task) or None, cancellation_token=token, output_task_messages=False)


def _output(skill: AgentSkill, message: BaseChatMessage) -> Any:
    if skill.output_type is str:
        return message.to_text()
    if isinstance(message, StructuredMessage):
        return parse(skill.gives, payloads.dump(message.content, "answer").decode())
    text = message.to_text()
    return parse(skill.gives, text)
