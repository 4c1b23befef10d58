"""Waits for any number of runs on one stream, and picks the waits up again on a new one."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator

import grpc

from foureyes.client.connection import Connection
from foureyes.errors import FoureyesError, Unavailable
from foureyes.net import wire
from foureyes_protos import runs_pb2


class Waiter:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._ids = itertools.count(1)
        self._open: dict[int, tuple[runs_pb2.Wait, asyncio.Future[runs_pb2.Run]]] = {}
        self._unsent: deque[runs_pb2.Wait] = deque()
        self._abandoned: list[int] = []
        self._wake = asyncio.Event()
        self._listener: asyncio.Task[None] | None = None

    async def wait(self, wait: runs_pb2.Wait) -> runs_pb2.Run:
        wait.id = next(self._ids)
        answer: asyncio.Future[runs_pb2.Run] = asyncio.get_running_loop().create_future()
        self._open[wait.id] = wait, answer
        self._unsent.append(wait)
        self._wake.set()
        if self._listener is None or self._listener.done():
            self._listener = asyncio.create_task(self._listen())
        try:
            return await answer
        finally:
            if self._open.pop(wait.id, None):
                self._abandoned.append(wait.id)
                self._wake.set()

    async def _requests(
        self, wake: asyncio.Event, pulse: wire.Pulse
    ) -> AsyncIterator[runs_pb2.WaitRunsRequest]:
        while wake is self._wake:
            wake.clear()
            if self._unsent:
                yield runs_pb2.WaitRunsRequest(waits=wire.take_frame(self._unsent))
            elif self._abandoned or pulse.take():
                abandoned, self._abandoned = self._abandoned, []
                yield runs_pb2.WaitRunsRequest(abandoned=abandoned)
            else:
                await wake.wait()

    async def _listen(self) -> None:
        down_since: float | None = None
        while self._open:
            self._unsent = deque(wait for wait, _ in self._open.values())
            address, pulse = self._connection.address, wire.Pulse(self._wake)
            stream = self._connection.runs.WaitRuns(
                self._requests(self._wake, pulse), metadata=self._connection.metadata
            )
            pulsing = asyncio.create_task(pulse.run())
            moving = asyncio.create_task(self._end_when_moved(address))
            error: FoureyesError = Unavailable("The host ended the wait.")
            try:
                async for response in stream:
                    down_since = None
                    self._connection.answered()
                    self._take(response)
            except grpc.aio.AioRpcError as failure:
                error = wire.error_of(failure, address)
            finally:
                stream.cancel()
                pulsing.cancel()
                has_moved = not moving.cancel()
                self._end_requests()
            if has_moved:
                continue
            down_since = down_since or time.monotonic()
            try:
                await self._connection.bear_with(self._connection.failed_at(address, error), down_since)
            except FoureyesError:
                self._fail_all(error)

    async def _end_when_moved(self, address: str) -> None:
        """The host then ends the stream, and the open waits go to the next."""
        await self._connection.until_moved(address)
        self._end_requests()

    def _end_requests(self) -> None:
        self._wake.set()
        self._wake = asyncio.Event()

    def _take(self, response: runs_pb2.WaitRunsResponse) -> None:
        for item in response.answers:
            _, answer = self._open.pop(item.id, (None, None))
            if answer is None or answer.done():
                continue
            if item.result.HasField("error"):
                answer.set_exception(wire.from_error(item.result.error))
            else:
                answer.set_result(item.result.run)

    def _fail_all(self, error: FoureyesError) -> None:
        while self._open:
            _, (_, answer) = self._open.popitem()
            if not answer.done():
                answer.set_exception(error)

    def close(self) -> None:
        if self._listener is not None:
            self._listener.cancel()
        self._fail_all(Unavailable("The client was closed during the wait."))
