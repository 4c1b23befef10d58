"""Which agents can be made afresh for each turn, and still behave as they would in one process."""

from collections.abc import Iterator, Sequence

from autogen_agentchat.agents import (
    AssistantAgent,
    BaseChatAgent,
    MessageFilterAgent,
    SocietyOfMindAgent,
    UserProxyAgent,
)
from autogen_agentchat.base import ChatAgent

from foureyes.errors import InvalidInput
from foureyes_agents.agentchat.graphflow.routes import Routes
from foureyes_agents.agentchat.parts import parts


def unwrapped(agent: ChatAgent) -> ChatAgent:
    """A `MessageFilterAgent` neither saves nor closes the agent within it."""
    return unwrapped(agent._wrapped_agent) if isinstance(agent, MessageFilterAgent) else agent


def check_agent(agent: ChatAgent, routes: Routes) -> None:
    name, speaker = agent.name, unwrapped(agent).name
    for part in parts(agent):
        if isinstance(part, UserProxyAgent):
            raise InvalidInput(
                f"'{part.name}' is a UserProxyAgent, and a worker has no user to ask. People decide at a gate"
            )
    if is_misrouted(name, speaker, routes):
        raise InvalidInput(
            f"'{name}' wraps '{speaker}', and GraphFlow picks edges by the name on the message. "
            "Give both the same name"
        )
    if routes.repeats(name) and (loss := _unsaved(unwrapped(agent))):
        raise InvalidInput(f"'{name}' is on a cycle, and would forget its earlier turns: {loss}")


def is_misrouted(name: str, speaker: str, routes: Routes) -> bool:
    """Whether GraphFlow would ignore the node's edges, or take another's, after a message from `speaker`."""
    return speaker != name and bool(routes.out_of[name] or routes.out_of.get(speaker))


def check_apart(agents: Sequence[ChatAgent], again: Sequence[ChatAgent]) -> None:
    """`again` are those of a second call of `build`."""
    owners: dict[int, str] = {}
    for agent in agents:
        for part in _stateful(agent):
            if (owner := owners.setdefault(id(part), agent.name)) != agent.name:
                raise InvalidInput(
                    f"'{owner}' and '{agent.name}' share one {type(part).__name__}, but each step has its own"
                )
    for agent in again:
        for part in _stateful(agent):
            if id(part) in owners:
                raise InvalidInput(
                    f"`build` gives '{agent.name}' the same {type(part).__name__} each time, so one run "
                    "would see another's messages. Make it inside `build`"
                )


def _stateful(agent: ChatAgent) -> Iterator[object]:
    for part in parts(agent):
        yield part
        if isinstance(part, AssistantAgent | SocietyOfMindAgent):
            yield part.model_context


def _unsaved(agent: ChatAgent) -> str | None:
    if type(agent).save_state is BaseChatAgent.save_state:
        return f"{type(agent).__name__} has no `save_state` of its own. Define it, even if it keeps nothing"
    if isinstance(agent, SocietyOfMindAgent):
        return "a SocietyOfMindAgent does not save its model context"
    if isinstance(agent, AssistantAgent) and (tools := list(parts(agent))[1:]):
        return f"it does not save the state of its tool '{tools[0].name}'"
    return None
