"""One attempt at a step: running its code, and making a reply of how that ended."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from autogen_core import UnknownPayload

from foureyes.errors import Exited
from foureyes.skills.context import StepContext
from foureyes.skills.functions import AgentSkill, Skill
from foureyes.skills.step import Step
from foureyes_agents.step_values import inputs_of, parked_reply, reply_of


async def run_skill(skill: Skill, step: Step, context: StepContext) -> Any:
    if isinstance(skill, AgentSkill):
        from foureyes_agents.agentchat.skill import run_agent

        return await run_agent(skill, step, context)
    return await skill.function(context, *inputs_of(skill, step))


async def attempt(
    skill: Skill, step: Step, context: StepContext, run: Callable[[Skill, Step, StepContext], Awaitable[Any]]
) -> Any:
    """Once the step has parked, nothing counts that its code gives or raises on its way out."""
    calls = context._recorder.calls
    if step.resumes:
        await calls.resume()
    try:
        with context._bridge, calls:
            return await run(skill, step, context)
    except SystemExit as error:
        raise Exited.of(error) from error
    except (Exception, BaseExceptionGroup, asyncio.CancelledError) as error:
        if calls.is_parked or calls.divergence:
            return None
        if context._cause and isinstance(error, Exception):
            raise context._cause from None
        raise


async def conclude(skill: Skill, step: Step, context: StepContext, result: Any) -> UnknownPayload:
    calls = context._recorder.calls
    if error := context._refusal or calls.divergence:
        raise error
    if calls.is_parked:
        return parked_reply(calls.asks)
    await calls.check_ending()
    return reply_of(skill, step, context, result)
