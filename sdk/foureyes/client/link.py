"""A runtime's stream to a host: operations, acknowledgements, credit, heartbeats and reconnection."""

import asyncio
import itertools
import random
import time
from collections import deque
from collections.abc import Callable, Collection
from typing import Protocol

import grpc

from foureyes.client.connection import Connection, pause_after
from foureyes.errors import FoureyesError, Overloaded, Unavailable
from foureyes.net import wire
from foureyes.telemetry import logs
from foureyes_protos import workers_pb2, workers_pb2_grpc

_log = logs.get_logger()

_HEARTBEAT_SECONDS = 0.5
"""Its answer is also how a handler learns that it has been cancelled."""
_RETELL_SECONDS = 10
_LEASES_AT_FULL_RATE = 250
"""A runtime that holds more beats less often, since the host looks up every one."""

_Stream = grpc.aio.StreamStreamCall  # generic for the type checker alone


class Receiver(Protocol):
    """The side of a runtime that takes deliveries."""

    @property
    def room(self) -> int:
        """How many more deliveries it would take now."""

    @property
    def leases(self) -> Collection[workers_pb2.Lease]: ...

    def receive(self, delivery: workers_pb2.Delivery) -> None: ...

    def lose(self, lease: workers_pb2.Lease) -> None: ...


class Link:
    def __init__(self, connection: Connection, worker: str, receiver: Receiver, patience: float) -> None:
        self._connection = connection
        self._worker = worker
        self._receiver = receiver
        self._patience = patience
        self._ids = itertools.count(1)
        self._unanswered: dict[int, tuple[workers_pb2.Operation, asyncio.Future[workers_pb2.Ack]]] = {}
        self._unsent: deque[workers_pb2.Operation] = deque()
        self._put_off_since: dict[int, float] = {}
        self._offer: workers_pb2.Offer | None = None
        self._granted = 0
        self._heartbeat_is_due = False
        self._is_moving = False
        self._wake = asyncio.Event()
        self._pulse = wire.Pulse(self._wake)
        self._has_received = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._fatal: FoureyesError | None = None
        self.is_connected = False
        self.lease_seconds = 1.0
        """The host's, once it has said."""
        self.on_change: Callable[[], None] = lambda: None
        """Called when `is_connected` changes."""

    def request(self, operation: workers_pb2.Operation) -> asyncio.Future[workers_pb2.Ack]:
        """Sent again on each new stream until it is acknowledged. The acknowledgement may hold an error."""
        answer: asyncio.Future[workers_pb2.Ack] = asyncio.get_running_loop().create_future()
        if self._fatal:
            answer.set_exception(self._fatal)
            return answer
        operation.id = next(self._ids)
        self._unanswered[operation.id] = operation, answer
        self._unsent.append(operation)
        self.open()
        return answer

    async def perform(self, operation: workers_pb2.Operation) -> workers_pb2.Ack:
        ack = await self.request(operation)
        if ack.HasField("error"):
            raise wire.from_error(ack.error)
        return ack

    def open(self) -> asyncio.Task[None]:
        """Connect, and send whatever is due. The task ends only with an error that no retry can mend."""
        if self._task is None:
            self._task = asyncio.create_task(self._stay_connected())
            self._task.add_done_callback(lambda task: task.cancelled() or task.exception())
        self._wake.set()
        return self._task

    def nudge(self) -> None:
        """The receiver may have more room."""
        self._wake.set()

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._task = self._offer = self._fatal = None
        self._give_up(Unavailable("The runtime was stopped before the host answered."))

    async def _stay_connected(self) -> None:
        down_since: float | None = None
        told, told_at = "", 0.0
        while True:
            address = self._connection.address
            try:
                if await self._converse(address):
                    down_since = None
                    continue
                error: FoureyesError = Unavailable("The host ended the stream.")
            except grpc.aio.AioRpcError as failure:
                error = wire.error_of(failure, address)
            except FoureyesError as unusable:  # such as a setting that names no file of certificates
                error = unusable
            finally:
                was_connected, self.is_connected = self.is_connected, False
                self.on_change()
            if not isinstance(self._connection.failed_at(address, error), Unavailable):
                self._fatal = error
                self._give_up(error)
                raise error
            if was_connected or down_since is None:
                down_since = time.monotonic()
                # A host whose database is full takes each stream, and ends it at the first write.
                if str(error) != told or down_since - told_at > _RETELL_SECONDS:
                    told, told_at = str(error), down_since
                    _log.warning("host.unavailable", address=address, worker=self._worker, cause=told)
            down_for = time.monotonic() - down_since
            if down_for > self._patience:
                self._give_up(error)
            await asyncio.sleep(min(0.1 + down_for / 4, 0.5) * random.uniform(0.5, 1))

    async def _converse(self, address: str) -> bool:
        """Gives whether the stream ended because this link is moving to another host."""
        stub: workers_pb2_grpc.WorkersAsyncStub = workers_pb2_grpc.WorkersStub(self._connection.channel)
        stream = stub.Connect(metadata=(*self._connection.metadata, (wire.WORKER_HEADER, self._worker)))
        helpers: list[asyncio.Task[None]] = []
        self._is_moving = False
        try:
            async for frame in stream:
                if frame.lease_ms:
                    self.lease_seconds = frame.lease_ms / 1000
                    self._resume()
                    beside = self._write(stream), self._beat(), self._pulse.run(), self._move(address)
                    helpers = [asyncio.create_task(it) for it in beside]
                self._read(frame)
        finally:
            stream.cancel()
            for helper in helpers:
                helper.cancel()
        return self._is_moving

    async def _move(self, address: str) -> None:
        """The writer closes its half of the stream, and the reader goes on until the host ends the other.

        The host first sends each delivery that it has leased, and answers what it has been sent.
        """
        await self._connection.until_moved(address)
        _log.info("host.returned", address=self._connection.address, worker=self._worker)
        self._is_moving = True
        self._wake.set()

    def _resume(self) -> None:
        self._unanswered = {id: each for id, each in self._unanswered.items() if not each[1].done()}
        self._unsent = deque(operation for operation, _ in self._unanswered.values())
        self._put_off_since = {id: at for id, at in self._put_off_since.items() if id in self._unanswered}
        if self._offer is not None:
            self._unsent.appendleft(workers_pb2.Operation(offer=self._offer))
        self._granted = 0
        self._heartbeat_is_due = self.is_connected = True
        self._connection.answered()
        self.on_change()

    def _read(self, frame: workers_pb2.HostFrame) -> None:
        self._granted -= len(frame.deliveries)
        for delivery in frame.deliveries:
            self._receiver.receive(delivery)
            self._has_received.set()
        for ack in frame.acks:
            if ack.id not in self._unanswered:
                if ack.id == 0 and ack.HasField("error"):
                    _log.error("offer.refused", worker=self._worker, code=ack.error.code)
                continue
            if ack.error.code == Overloaded.code and self._put_off(ack.id):
                continue
            self._put_off_since.pop(ack.id, None)
            operation, answer = self._unanswered.pop(ack.id)
            if operation.HasField("offer") and not ack.HasField("error"):
                self._offer = operation.offer
            if not answer.done():
                answer.set_result(ack)
        for lease in frame.lost:
            self._receiver.lose(lease)

    def _put_off(self, id: int) -> bool:
        """Have an operation sent again after a pause, unless the patience for it has run out."""
        operation, answer = self._unanswered[id]
        waited = time.monotonic() - self._put_off_since.setdefault(id, time.monotonic())
        if answer.done() or waited >= self._patience:
            return False
        unsent = self._unsent  # a new stream has another, and sends it again anyway

        def again() -> None:
            if answer.done():  # a call that was cancelled meanwhile must not be made after all
                self._unanswered.pop(id, None)
                self._put_off_since.pop(id, None)
            else:
                unsent.append(operation)
                self._wake.set()

        asyncio.get_running_loop().call_later(pause_after(waited), again)
        return True

    async def _write(self, stream: "_Stream[workers_pb2.WorkerFrame, workers_pb2.HostFrame]") -> None:
        while not self._is_moving:
            self._wake.clear()
            credit = max(self._receiver.room - self._granted, 0)
            heartbeat = list(self._receiver.leases) if self._heartbeat_is_due else []
            self._heartbeat_is_due = False
            if not (credit or heartbeat or self._unsent or self._pulse.take()):
                await self._wake.wait()
                continue
            self._granted += credit
            frame = workers_pb2.WorkerFrame(
                operations=wire.take_frame(self._unsent), credit=credit, heartbeat=heartbeat
            )
            try:
                await stream.write(frame)
            except (grpc.aio.AioRpcError, asyncio.InvalidStateError):
                return  # the reader gets the stream's status
        await stream.done_writing()

    async def _beat(self) -> None:
        while True:
            if not self._receiver.leases:
                self._has_received.clear()
                await self._has_received.wait()
            crowd = max(1, len(self._receiver.leases) / _LEASES_AT_FULL_RATE)
            await asyncio.sleep(min(self.lease_seconds / 3, _HEARTBEAT_SECONDS * crowd))
            self._heartbeat_is_due = True
            self._wake.set()

    def _give_up(self, error: FoureyesError) -> None:
        self._unsent = deque()
        self._put_off_since.clear()
        while self._unanswered:
            _, (_, answer) = self._unanswered.popitem()
            if not answer.done():
                answer.set_exception(error)
