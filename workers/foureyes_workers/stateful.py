"""Stateful agents. Their state lives in the database, and one in memory is only a copy of a version."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from typing import Any

from autogen_core import Agent, AgentId

from foureyes.client.link import Link
from foureyes.codec import payloads
from foureyes.ids import new_id
from foureyes_protos import workers_pb2
from foureyes_workers.instances import Instances, close_agent


class StatefulAgents:
    def __init__(self, types: Collection[str], instances: Instances, link: Link, most: int) -> None:
        self.types = frozenset(types)
        self._instances = instances
        self._link = link
        self._most = most
        self._idle: OrderedDict[AgentId, tuple[str, Agent]] = OrderedDict()
        """With the version that each holds. Least recently used first."""

    @property
    def ids(self) -> list[AgentId]:
        return list(self._idle)

    @asynccontextmanager
    async def use(
        self, id: AgentId, state: workers_pb2.State, saved: workers_pb2.State
    ) -> AsyncIterator[Agent]:
        """An agent that holds `state` and that nothing else is using. If the block succeeds, `saved` is set.

        An agent whose handler fails may be half changed, so it is not kept. One whose result is refused is
        kept under a version that no delivery will ever name.
        """
        version, agent = self._idle.pop(id, ("", None))
        if agent is not None and version != state.version:
            await close_agent(agent)
            agent = None
        agent = agent or await self._load(id, state)
        try:
            yield agent
            after = await agent.save_state()
            saved.CopyFrom(_new_version(after))
        except BaseException:
            await close_agent(agent)
            raise
        if payloads.load(saved.body) == after:
            await self._keep(id, saved.version, agent)
        else:  # JSON has changed it, and the next message must see that now, not first after a restart
            await close_agent(agent)

    async def copy_of(self, id: AgentId) -> Agent:
        ack = await self._link.perform(workers_pb2.Operation(get_state=_address(id)))
        return await self._load(id, ack.state)

    async def replace(self, id: AgentId, state: Mapping[str, Any]) -> None:
        """The state goes through an agent, so that one which it cannot load is never stored."""
        agent = await self._instances.make(id)
        await agent.load_state(state)
        saved = _new_version(await agent.save_state())
        await self._link.perform(
            workers_pb2.Operation(put_state=workers_pb2.PutState(agent=_address(id), state=saved))
        )
        await self._keep(id, saved.version, agent)

    async def _load(self, id: AgentId, state: workers_pb2.State) -> Agent:
        agent = await self._instances.make(id)
        if state.version:
            await agent.load_state(payloads.load(state.body))
        return agent

    async def _keep(self, id: AgentId, version: str, agent: Agent) -> None:
        _, replaced = self._idle.pop(id, ("", None))
        self._idle[id] = version, agent
        if replaced is not None:
            await close_agent(replaced)
        while len(self._idle) > self._most:
            await close_agent(self._idle.popitem(last=False)[1][1])

    async def close(self) -> None:
        while self._idle:
            await close_agent(self._idle.popitem()[1][1])


def _new_version(state: Mapping[str, Any]) -> workers_pb2.State:
    return workers_pb2.State(version=new_id(), body=payloads.dump(dict(state), "agent's state"))


def _address(id: AgentId) -> workers_pb2.Address:
    return workers_pb2.Address(type=id.type, key=id.key)
