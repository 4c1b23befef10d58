"""The agents that serve a stage: each a `RoutedAgent`, bound to its topic by a `TypeSubscription`."""

import asyncio
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from autogen_core import (
    AgentRuntime,
    MessageContext,
    RoutedAgent,
    TypeSubscription,
    UnknownPayload,
    message_handler,
)

from foureyes.errors import Exited, StepFailed
from foureyes.skills.context import Model, StepContext
from foureyes.skills.functions import AgentSkill, Effect, Skill
from foureyes.skills.step import Journal, Step
from foureyes_agents.applying import apply
from foureyes_agents.step_values import inputs_of, parked_reply, reply_of


class RoleAgent(RoutedAgent):
    """Runs the skills of a role, such as triage, execute or approve. It keeps nothing of any run."""

    def __init__(self, skills: Sequence[Skill], journal: Journal, model: Callable[[], Model | None]) -> None:
        super().__init__(f"Serves the stage '{skills[0].role}'.")
        self._skills = {(skill.name, skill.version): skill for skill in skills}
        self._journal = journal
        self._model = model

    @message_handler
    async def on_step(self, message: Step, ctx: MessageContext) -> UnknownPayload:
        skill = self._skills[message.skill, message.version]
        if isinstance(skill, Effect) != message.effect:
            raise StepFailed(f"The workflow and this worker disagree on whether '{skill.name}' is an effect.")
        context = StepContext(
            message, skill.tools, self._journal, self._model(), list(skill.inputs), skill.actions
        )
        work = self._attempt(skill, message, context)
        # A runtime that hands a step over by a call stops it only through its token.
        result = await (
            ctx.cancellation_token.link_future(asyncio.ensure_future(work)) if ctx.is_rpc else work
        )
        calls = context._recorder.calls
        if error := context._refusal or calls.divergence:
            raise error
        if calls.is_parked:
            return parked_reply(calls.asks)
        await calls.check_ending()
        return reply_of(skill, message, context, result)

    async def _attempt(self, skill: Skill, step: Step, context: StepContext) -> Any:
        """Once the step has parked, nothing counts that its code gives or raises on its way out."""
        calls = context._recorder.calls
        if step.resumes:
            await calls.resume()
        try:
            with context._bridge, calls:
                return await self._run(skill, step, context)
        except SystemExit as error:
            raise Exited.of(error) from error
        except (Exception, BaseExceptionGroup, asyncio.CancelledError) as error:
            if calls.is_parked or calls.divergence:
                return None
            if context._cause and isinstance(error, Exception):
                raise context._cause from None
            raise

    async def _run(self, skill: Skill, step: Step, context: StepContext) -> Any:
        if isinstance(skill, AgentSkill):
            from foureyes_agents.agentchat.skill import run_agent

            return await run_agent(skill, step, context)
        return await skill.function(context, *inputs_of(skill, step))


class ApplierAgent(RoleAgent):
    """Runs approved plans against the outside system. It has no model."""

    def __init__(self, skills: Sequence[Skill], journal: Journal) -> None:
        super().__init__(skills, journal, lambda: None)

    async def _run(self, skill: Skill, step: Step, context: StepContext) -> Any:
        assert isinstance(skill, Effect)
        return await apply(skill, step, context, self._journal)


def applies(skills: Sequence[Skill]) -> bool:
    return isinstance(skills[0], Effect)


async def close_upstreams(skills: Sequence[Skill]) -> None:
    for skill in skills:
        for upstream in skill._upstreams:
            await upstream.close()


async def register_role(
    runtime: AgentRuntime, skills: Sequence[Skill], journal: Journal, model: Callable[[], Model | None]
) -> None:
    """`skills` are those of one role, which names both the agent type and its topic."""
    role = skills[0].role
    if any(isinstance(skill, AgentSkill) for skill in skills):
        import_module("foureyes_agents.agentchat.skill")  # now, and not while a step's lease runs
    await RoleAgent.register(
        runtime,
        role,
        lambda: ApplierAgent(skills, journal) if applies(skills) else RoleAgent(skills, journal, model),
        skip_direct_message_subscription=True,
    )
    await runtime.add_subscription(TypeSubscription(role, role))
