"""A tenant's stages, agent types and subscriptions. They change only under its chain of messages."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from foureyes.errors import Refused
from foureyes.records import STAGES
from foureyes_host.access import Caller
from foureyes_host.store.queries import Queries


class Subscription(NamedTuple):
    agent_type: str
    topic_type: str
    is_prefix: bool

    def matches(self, topic_type: str) -> bool:
        return topic_type.startswith(self.topic_type) if self.is_prefix else topic_type == self.topic_type


@dataclass(slots=True)
class AgentType:
    principal: str
    stateful: bool
    backlog: int = 0
    dead: int = 0


@dataclass(slots=True)
class Directory:
    stages: set[str] = field(default_factory=lambda: set(STAGES))
    types: dict[str, AgentType] = field(default_factory=dict)
    subscriptions: dict[Subscription, str] = field(default_factory=dict)
    """With the id of each."""

    def subscribers(self, topic_type: str) -> list[str]:
        """A stage's agents get steps and nothing else, so that no message can pass for a step."""
        matching = (each.agent_type for each in self.subscriptions if each.matches(topic_type))
        return sorted(set(matching) - self.stages)

    def require_owner(self, caller: Caller, agent_type: str, *, or_unowned: bool = False) -> None:
        if agent_type in self.stages or agent_type in caller.stages:
            caller.require_stage(agent_type)
            return
        known = self.types.get(agent_type)
        if (known.principal != caller.principal) if known else not or_unowned:
            raise Refused(f"The agent type '{agent_type}' is not registered to {caller.principal}.")


async def load_directories(db: Queries, tenants: Collection[str]) -> dict[str, Directory]:
    directories = {tenant: Directory() for tenant in tenants}
    if names := list(tenants):
        for row in await db.fetch("stages_of", names):
            directories[row["tenant"]].stages.add(row["name"])
        for row in await db.fetch("agent_types_of", names):
            agent_type = AgentType(row["principal"], row["stateful"], row["backlog"], row["dead"])
            directories[row["tenant"]].types[row["name"]] = agent_type
        for row in await db.fetch("subscriptions_of", names):
            subscription = Subscription(row["agent_type"], row["topic_type"], row["is_prefix"])
            directories[row["tenant"]].subscriptions[subscription] = row["id"]
    return directories
