"""Coalesces concurrent submits: whatever gathers during one call goes out in the next."""

import asyncio
import time
from collections import deque

from foureyes import wire
from foureyes.client.connection import Connection
from foureyes.errors import FoureyesError, Unavailable
from foureyes_protos import runs_pb2


class Submitter:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._submissions: deque[runs_pb2.Submission] = deque()
        self._answers: deque[asyncio.Future[runs_pb2.RunOrError]] = deque()
        self._sender: asyncio.Task[None] | None = None

    async def submit(self, submission: runs_pb2.Submission) -> runs_pb2.Run:
        """Safe to repeat, because every submission has a key."""
        since = time.monotonic()
        while True:
            answer = asyncio.get_running_loop().create_future()
            self._submissions.append(submission)
            self._answers.append(answer)
            if self._sender is None or self._sender.done():
                self._sender = asyncio.create_task(self._send())
            result: runs_pb2.RunOrError = await answer
            if not result.HasField("error"):
                return result.run
            await self._connection.bear_with(wire.from_error(result.error), since)

    async def _send(self) -> None:
        while frame := wire.take_frame(self._submissions):
            request = runs_pb2.SubmitRequest(submissions=frame)
            try:
                response = await self._connection.call(self._connection.runs.Submit, request)
            except FoureyesError as error:
                return self._fail_all(error)
            for result in response.results:
                if not (answer := self._answers.popleft()).done():
                    answer.set_result(result)
        return None

    def _fail_all(self, error: FoureyesError) -> None:
        self._submissions.clear()
        while self._answers:
            if not (answer := self._answers.popleft()).done():
                answer.set_exception(error)

    def close(self) -> None:
        if self._sender is not None:
            self._sender.cancel()
        self._fail_all(Unavailable("The client was closed before the host answered."))
