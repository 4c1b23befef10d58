"""Coalesces concurrent submits: whatever gathers during one call goes out in the next."""

import asyncio
import time
from collections import deque

from foureyes.client.connection import Connection
from foureyes.errors import FoureyesError, Unavailable
from foureyes.net import wire
from foureyes_protos import runs_pb2


class Submitter:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._submissions: deque[runs_pb2.Submission] = deque()
        self._answers: deque[asyncio.Future[runs_pb2.Run]] = deque()
        self._stuck_since: dict[str, float] = {}
        """For each tenant whose submissions are put off, when one was last taken."""
        self._sender: asyncio.Task[None] | None = None

    def submit(self, submission: runs_pb2.Submission) -> asyncio.Future[runs_pb2.Run]:
        """It is safe to repeat, because every submission has a key."""
        answer: asyncio.Future[runs_pb2.Run] = asyncio.get_running_loop().create_future()
        self._submissions.append(submission)
        self._answers.append(answer)
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send())
        return answer

    async def _send(self) -> None:
        while frame := wire.take_frame(self._submissions):
            request = runs_pb2.SubmitRequest(submissions=frame)
            try:
                response = await self._connection.call(self._connection.runs.Submit, request)
            except FoureyesError as error:
                self._fail_all(error)
                break
            for tenant, cause in self._take(frame, response).items():
                await self._bear_with(tenant, cause)
        self._stuck_since.clear()

    def _take(
        self, frame: list[runs_pb2.Submission], response: runs_pb2.SubmitResponse
    ) -> dict[str, FoureyesError]:
        """What may be tried again goes to the back, so as to hold up no other tenant. Gives the causes."""
        put_off: dict[str, FoureyesError] = {}
        for submission, result in zip(frame, response.results, strict=True):
            if (answer := self._answers.popleft()).done():
                continue
            if not result.HasField("error"):
                self._stuck_since.pop(submission.tenant, None)
                answer.set_result(result.run)
            elif (error := wire.from_error(result.error)).retryable:
                put_off[submission.tenant] = error
                self._submissions.append(submission)
                self._answers.append(answer)
            else:
                answer.set_exception(error)
        return put_off

    async def _bear_with(self, tenant: str, error: FoureyesError) -> None:
        """Patience runs from the tenant's last progress, so a batch of any size gets through a rate limit."""
        since = self._stuck_since.setdefault(tenant, time.monotonic())
        try:
            await self._connection.bear_with(
                self._connection.failed_at(self._connection.address, error), since
            )
        except FoureyesError:
            del self._stuck_since[tenant]
            for _ in range(len(self._answers)):
                submission, answer = self._submissions.popleft(), self._answers.popleft()
                if submission.tenant != tenant:
                    self._submissions.append(submission)
                    self._answers.append(answer)
                elif not answer.done():
                    answer.set_exception(error)

    def _fail_all(self, error: FoureyesError) -> None:
        self._submissions.clear()
        while self._answers:
            if not (answer := self._answers.popleft()).done():
                answer.set_exception(error)

    def close(self) -> None:
        if self._sender is not None:
            self._sender.cancel()
        self._fail_all(Unavailable("The client was closed before the host answered."))
