"""The agents of one runtime: made on demand by their factories, and evicted when there are too many."""

import asyncio
import inspect
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from autogen_core import Agent, AgentId, AgentInstantiationContext, AgentRuntime

from foureyes.telemetry import logs

_log = logs.get_logger()

Factory = Callable[[], Agent | Awaitable[Agent]]


@dataclass(slots=True)
class Slot:
    making: "asyncio.Future[Agent]"
    users: int = 0


class Instances:
    def __init__(self, runtime: AgentRuntime, most: int) -> None:
        self._runtime = runtime
        self._most = most
        self._factories: dict[str, tuple[Factory, type | None]] = {}
        self._given: dict[AgentId, Agent] = {}
        self._made: OrderedDict[AgentId, Slot] = OrderedDict()
        """Least recently used first."""

    @property
    def types(self) -> list[str]:
        return list(dict.fromkeys([*self._factories, *(id.type for id in self._given)]))

    @property
    def ids(self) -> list[AgentId]:
        return [*self._given, *self._made]

    def has_factory(self, agent_type: str) -> bool:
        return agent_type in self._factories

    def add_factory(self, agent_type: str, factory: Factory, expected_class: type | None) -> None:
        if agent_type in self.types:
            raise ValueError(f"Agent with type {agent_type} already exists.")
        self._factories[agent_type] = factory, expected_class

    async def add_instance(self, id: AgentId, agent: Agent) -> None:
        if id in self._given:
            raise ValueError(f"Agent with id {id} already exists.")
        if id.type in self._factories:
            raise ValueError("Agent factories and agent instances cannot be registered to the same type.")
        if any(other.type == id.type and type(it) is not type(agent) for other, it in self._given.items()):
            raise ValueError("Agent instances must be the same object type.")
        await agent.bind_id_and_runtime(id=id, runtime=self._runtime)
        self._given[id] = agent

    def forget_type(self, agent_type: str) -> None:
        self._factories.pop(agent_type, None)
        self._given = {id: agent for id, agent in self._given.items() if id.type != agent_type}

    @asynccontextmanager
    async def use(self, id: AgentId) -> AsyncIterator[Agent]:
        """The agent is not evicted while it is in use."""
        if id in self._given:
            yield self._given[id]
            return
        slot = self._made.get(id)
        if slot is None:
            slot = self._made[id] = Slot(asyncio.ensure_future(self._make(id)))
        self._made.move_to_end(id)
        slot.users += 1
        try:
            yield slot.making.result() if slot.making.done() else await asyncio.shield(slot.making)
        finally:
            slot.users -= 1

    async def _make(self, id: AgentId) -> Agent:
        try:
            await self._evict()
            return await self.make(id)
        except BaseException:
            self._made.pop(id, None)
            raise

    async def make(self, id: AgentId) -> Agent:
        """A new agent, which is not kept."""
        if id.type not in self._factories:
            raise LookupError(f"Agent with name {id} not found.")
        factory, expected_class = self._factories[id.type]
        with AgentInstantiationContext.populate_context((self._runtime, id)):
            made = factory()
            agent = await made if inspect.isawaitable(made) else made
        if expected_class is not None and not isinstance(agent, expected_class):
            raise ValueError(
                f"Factory registered using the wrong type: expected {expected_class.__name__}, "
                f"got {type(agent).__name__}"
            )
        return agent

    async def _evict(self) -> None:
        while len(self._made) > self._most:
            idle = next(
                (id for id, slot in self._made.items() if not slot.users and slot.making.done()), None
            )
            if idle is None:
                return
            await close_agent(self._made.pop(idle).making.result())

    async def close(self) -> None:
        made = [slot.making.result() for slot in self._made.values() if slot.making.done()]
        self._made.clear()
        for agent in [*self._given.values(), *made]:
            await close_agent(agent)


async def close_agent(agent: Agent) -> None:
    try:
        await agent.close()
    except Exception as error:
        _log.warning("agent.close_failed", agent_type=agent.id.type, exc_info=error)
