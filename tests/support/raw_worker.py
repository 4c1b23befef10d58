"""A worker's stream with no runtime behind it, so that a test can send what no runtime would."""

import asyncio
import itertools
from contextlib import asynccontextmanager

import grpc

from foureyes.net import wire
from foureyes_protos import workers_pb2 as pb
from foureyes_protos import workers_pb2_grpc


class RawWorker:
    """It sends no heartbeat and grants no credit unless told to. An operation gives its error's code."""

    def __init__(self, stream):
        self._stream = stream
        self._ids = itertools.count(1)
        self._acks = {}
        self.deliveries = []
        self.lost = []

    async def read(self):
        try:
            frame = await asyncio.wait_for(self._stream.read(), 30)
        except grpc.aio.AioRpcError as failure:
            raise wire.error_of(failure, "the test's host") from None
        self.deliveries.extend(frame.deliveries)
        self.lost.extend(frame.lost)
        self._acks.update((ack.id, ack) for ack in frame.acks)

    async def perform(self, *operations):
        """In one frame, and so in one batch."""
        for operation in operations:
            operation.id = next(self._ids)
        await self._stream.write(pb.WorkerFrame(operations=operations))
        while any(operation.id not in self._acks for operation in operations):
            await self.read()
        return [self._acks[operation.id].error.code or "ok" for operation in operations]

    async def do(self, **operation):
        return (await self.perform(pb.Operation(**operation)))[0]

    async def subscribe(self, role, topic=None, is_prefix=False):
        topic = role if topic is None else topic
        return await self.do(
            subscribe=pb.Subscription(
                id=f"{role}:{topic}", agent_type=role, topic_type=topic, is_prefix=is_prefix
            )
        )

    async def offer(self, role, skill="work", version=1):
        skills = [pb.Skill(role=role, name=skill, version=version)]
        return await self.do(offer=pb.Offer(agent_types=[role], skills=skills))

    async def grant(self, credit):
        await self._stream.write(pb.WorkerFrame(credit=credit))

    async def take(self, credit=1):
        """The lease of the next delivery."""
        await self.grant(credit)
        while not self.deliveries:
            await self.read()
        return self.deliveries.pop(0).lease

    async def heartbeat(self, lease):
        """Whether the lease is still held."""
        never_held = pb.Lease(tenant=lease.tenant, delivery_id="none", attempt=next(self._ids))
        await self._stream.write(pb.WorkerFrame(heartbeat=[lease, never_held]))
        while never_held not in self.lost:
            await self.read()
        await self.do(is_idle=pb.Offer())  # by then, a late heartbeat is on record
        return lease not in self.lost

    async def succeed(self, lease, body=b'"done"'):
        return await self.do(result=result(lease, body))

    async def fail(self, lease, kind=pb.Failure.KIND_RETRYABLE):
        return await self.do(failure=pb.Failure(lease=lease, kind=kind, error_type="Oops", message="oops"))

    async def note(self, lease, event_type="agent.message", facts=b"{}", position=1):
        note = pb.Note(lease=lease, position=position, event_type=event_type, facts=facts, payload=b"{}")
        return await self.do(note=note)


def result(lease, body=b'"done"'):
    return pb.Result(lease=lease, reply=pb.Message(body=body))


@asynccontextmanager
async def connected(address, token, name):
    async with wire.open_channel(address) as channel:
        metadata = (("authorization", f"Bearer {token}"), (wire.WORKER_HEADER, name))
        stream = workers_pb2_grpc.WorkersStub(channel).Connect(metadata=metadata)
        try:
            worker = RawWorker(stream)
            await worker.read()
            yield worker
        finally:
            stream.cancel()
