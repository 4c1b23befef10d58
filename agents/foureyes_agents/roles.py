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

from foureyes.errors import StepFailed
from foureyes.skills.context import Model, StepContext
from foureyes.skills.functions import AgentSkill, Effect, Skill
from foureyes.skills.step import Journal, Step
from foureyes_agents.applying import apply
from foureyes_agents.attempts import attempt, conclude, run_skill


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
        work = attempt(skill, message, context, self._run)
        # A runtime that hands a step over by a call stops it only through its token.
        result = await (
            ctx.cancellation_token.link_future(asyncio.ensure_future(work)) if ctx.is_rpc else work
        )
        return await conclude(skill, message, context, result)

    async def _run(self, skill: Skill, step: Step, context: StepContext) -> Any:
        return await run_skill(skill, step, context)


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
