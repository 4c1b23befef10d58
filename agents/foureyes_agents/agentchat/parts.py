"""The agents within an agent or a team, and their tools."""

from collections.abc import Iterator, Sequence
from typing import Any

from autogen_agentchat.agents import AssistantAgent, MessageFilterAgent, SocietyOfMindAgent
from autogen_agentchat.base import ChatAgent, Team
from autogen_agentchat.teams import BaseGroupChat
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core.tools import BaseTool, StaticWorkbench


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
        within = [
            it._task_runner for it in own_tools(runner).values() if isinstance(it, AgentTool | TeamTool)
        ]
    for each in within:
        yield from parts(each)


def assistants(runner: ChatAgent | Team) -> list[AssistantAgent]:
    return list({id(it): it for it in parts(runner) if isinstance(it, AssistantAgent)}.values())


def own_tools(assistant: AssistantAgent) -> dict[str, BaseTool[Any, Any]]:
    """By name. Any workbench but a static one must be running to list its tools."""
    tools: dict[str, BaseTool[Any, Any]] = {}
    for workbench in (it for it in assistant._workbench if isinstance(it, StaticWorkbench)):
        renamed = {old: new for new, old in workbench._override_name_to_original.items()}
        tools |= {renamed.get(it.name, it.name): it for it in workbench._tools}
    return tools


def tool_names(runner: ChatAgent | Team) -> list[str]:
    """With its hand-offs, and without those of a workbench."""
    return [tool.name for it in assistants(runner) for tool in (*it._tools, *it._handoff_tools)]
