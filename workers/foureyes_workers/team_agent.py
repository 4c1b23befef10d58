"""The one agent type by which the host knows all the AgentChat teams of a runtime.

A team names its agent types and its ten or so subscriptions after a random id. The host would keep them for
ever, and read them for each message of the tenant. So they stay in the process, and this type sends for them.
"""

import asyncio
from collections.abc import Collection

from autogen_core import AgentId, TopicId

from foureyes.client.connection import Connection
from foureyes.client.link import Link
from foureyes.ids import new_id
from foureyes_protos import workers_pb2
from foureyes_workers import sending
from foureyes_workers.codec import Codec
from foureyes_workers.sending import Envelope


class TeamAgent:
    """It has a stream of its own, so that handlers which are waiting for teams cannot take all its room."""

    room = 64
    leases: Collection[workers_pb2.Lease] = ()

    def __init__(self, connection: Connection, worker: str, patience: float, codec: Codec) -> None:
        self._type = f"teams-{new_id()}"
        self._link = Link(connection, worker, self, patience)
        self._codec = codec
        self._is_offered = False

    def id_for(self, member: AgentId | TopicId) -> AgentId:
        return AgentId(
            self._type, f"{member.key if isinstance(member, AgentId) else member.source}/{member.type}"
        )

    async def publish(self, envelope: Envelope, topic: TopicId, sender: AgentId | None) -> None:
        """Commits it, for the records and for any subscriber outside the team."""
        send = sending.to_send(self._codec, envelope, topic, sender)
        await self._offer()
        await self._link.perform(workers_pb2.Operation(publish=send))

    async def call(self, envelope: Envelope, to: AgentId | TopicId, sender: AgentId | None) -> None:
        """Commits it, and returns once the host has delivered it, which it does not during a halt."""
        send = sending.to_send(self._codec, envelope, self.id_for(to), sender)
        await self._offer()
        await sending.call(self._link, send, envelope.context)

    async def _offer(self) -> None:
        if not self._is_offered:
            await self._link.perform(workers_pb2.Operation(offer=workers_pb2.Offer(agent_types=[self._type])))
            self._is_offered = True

    def receive(self, delivery: workers_pb2.Delivery) -> None:
        result = workers_pb2.Operation(result=workers_pb2.Result(lease=delivery.lease))
        self._link.request(result).add_done_callback(asyncio.Future.exception)

    def lose(self, lease: workers_pb2.Lease) -> None:
        """It holds none for long enough."""

    async def close(self) -> None:
        self._is_offered = False
        await self._link.close()
