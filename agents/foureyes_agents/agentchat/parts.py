"""The agents within an agent or a team, and their tools."""

from collections.abc import Iterator, Sequence

from autogen_agentchat.agents import AssistantAgent, MessageFilterAgent, SocietyOfMindAgent
from autogen_agentchat.base import ChatAgent, Team
from autogen_agentchat.teams import BaseGroupChat
from autogen_agentchat.tools import AgentTool, TeamTool

from foureyes.errors import StepFailed
from foureyes.skills.context import StepContext
from foureyes_agents.models.scope import ScopedClient


def parts(runner: ChatAgent | Team) -> Iterator[ChatAgent | Team]:
    """It, and every agent and team within it."""
    yield runner
    within: Sequence[ChatAgent | Team] = ()
    if isinstance(runner, MessageFilterAgent):
        within = [runner._wrapped_agent]
    elif isinstance(runner, SocietyOfMindAgent):
        within = [runner._team]
    elif isinstance(runner, BaseGroupChat):
        within = runner._participants
    elif isinstance(runner, AssistantAgent):
        within = [it._task_runner for it in runner._tools if isinstance(it, AgentTool | TeamTool)]
    for each in within:
        yield from parts(each)


def _assistants(runner: ChatAgent | Team) -> list[AssistantAgent]:
    return [it for it in parts(runner) if isinstance(it, AssistantAgent)]


def tool_names(runner: ChatAgent | Team) -> list[str]:
    """With its hand-offs, and without those of a workbench, which only a running one can list."""
    return [tool.name for it in _assistants(runner) for tool in (*it._tools, *it._handoff_tools)]


def confine(runner: ChatAgent | Team, ctx: StepContext) -> None:
    """Hold the assistants that have a model client of their own to this step's tools too."""
    for assistant in _assistants(runner):
        client = assistant._model_client
        if not isinstance(client, ScopedClient):
            assistant._model_client = ScopedClient(client, ctx)
        elif client._ctx is not ctx:
            raise StepFailed(f"'{assistant.name}' has served another step. Make it inside `build`.")
