"""Runs the handlers of a runtime's deliveries, no more at a time than it has room for."""

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from foureyes import limits
from foureyes.client.link import Link
from foureyes.errors import Exited, UnknownOutcome
from foureyes.skills import threads
from foureyes.telemetry import logs
from foureyes_protos import workers_pb2
from foureyes_workers.handling import Handling

_log = logs.get_logger()
_current: contextvars.ContextVar[tuple["Inbox", Handling] | None] = contextvars.ContextVar(
    "handling", default=None
)


class Inbox:
    link: Link

    def __init__(self, handle: Callable[[Handling], Awaitable[workers_pb2.Result]], concurrency: int) -> None:
        self._handle = handle
        self._concurrency = concurrency
        self._running: dict[tuple[str, int], Handling] = {}
        self._waiting = 0
        self._unfinished: set[asyncio.Future[Any]] = set()
        """The tasks that are running a handler, and the reports that are not yet acknowledged."""
        self._abandoned: set[Handling] = set()
        self.worn_out = asyncio.Event()
        """Set once so many handlers could not be stopped that the process should be replaced."""
        self._context = contextvars.copy_context()
        self.is_open = False

    @property
    def room(self) -> int:
        return self._concurrency - len(self._running) + self._waiting if self.is_open else 0

    @property
    def leases(self) -> Collection[workers_pb2.Lease]:
        return [each.delivery.lease for each in self._running.values() if not each.is_lost]

    @property
    def current(self) -> Handling | None:
        """The delivery whose handler is the caller, unless that is another runtime's."""
        inbox, handling = _current.get() or (None, None)
        return handling if inbox is self else None

    @property
    def is_empty(self) -> bool:
        return not self._unfinished

    def receive(self, delivery: workers_pb2.Delivery) -> None:
        handling = self._running[_key(delivery.lease)] = Handling(delivery)
        # A context of its own: the link's task has that of whichever caller happened to open it.
        self._track(asyncio.create_task(self._run(handling), context=self._context.copy()))
        if handling.timeout:
            handling.ends_at = time.monotonic() + handling.timeout
            self._time(handling)

    @property
    def handlings(self) -> list[Handling]:
        """A copy, which another thread may read."""
        return list(self._running.values())

    def handled_by(self, task: asyncio.Task[Any] | None) -> Handling | None:
        return next((it for it in [*self.handlings, *self._abandoned] if task and it.task is task), None)

    def running(self, lease: workers_pb2.Lease) -> Handling | None:
        return self._running.get(_key(lease))

    def lose(self, lease: workers_pb2.Lease) -> None:
        if handling := self.running(lease):
            _log.warning("lease.lost", delivery=lease.delivery_id, attempt=lease.attempt)
            handling.is_lost = True
            self._stop(handling)

    @contextmanager
    def awaiting_reply(self) -> Iterator[None]:
        """A handler lends out its place while it waits on a call, or nested calls could deadlock."""
        handling = self.current
        if handling is None:
            yield
            return
        self._waiting += handling.calls == 0
        handling.calls += 1
        self.link.nudge()
        try:
            yield
        finally:
            handling.calls -= 1
            self._waiting -= handling.calls == 0

    async def _run(self, handling: Handling) -> None:
        _current.set((self, handling))
        handling.task = asyncio.current_task()
        try:
            if handling.token.is_cancelled():
                raise asyncio.CancelledError
            report = workers_pb2.Operation(result=await self._handle(handling))
            if handling.unconfirmed:
                await asyncio.wait(handling.unconfirmed)
                handling.check_confirmed()
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # such as AutoGen's `ToolException`, which is no `Exception`
            handling.token.cancel()
            failure = handling.failure(Exited.of(error) if isinstance(error, SystemExit) else error)
            report = workers_pb2.Operation(failure=failure)
            (_log.debug if handling.is_stopped and not handling.is_timed_out else _log.warning)(
                "attempt.failed",
                delivery=handling.id,
                attempt=handling.delivery.lease.attempt,
                exc_info=error,
            )
        if handling in self._abandoned:
            self._abandoned.remove(handling)
        else:
            handling.outbox = None
            self._release(handling, report)

    def _release(self, handling: Handling, report: workers_pb2.Operation) -> None:
        """Free its place, and report. If that fails, the lease runs out and the delivery is made again."""
        del self._running[_key(handling.delivery.lease)]
        if handling.timer:
            handling.timer.cancel()
        self.link.nudge()
        if not handling.is_lost:
            self._track(self.link.request(report))
        if len(self._abandoned) + len(threads.left_behind) >= limits.UNSTOPPABLE_HANDLERS:
            self.worn_out.set()

    def _track(self, future: asyncio.Future[Any]) -> None:
        self._unfinished.add(future)
        future.add_done_callback(self._finished)

    def _finished(self, future: asyncio.Future[Any]) -> None:
        self._unfinished.discard(future)
        if not future.cancelled():
            future.exception()

    def _time(self, handling: Handling) -> None:
        if (left := handling.ends_at - time.monotonic()) > 0:
            handling.timer = asyncio.get_running_loop().call_later(left, self._time, handling)
        elif handling.is_stopped:
            self._abandon(handling)
        else:
            handling.is_timed_out = True
            self._stop(handling)

    def _stop(self, handling: Handling) -> None:
        if not handling.is_stopped:
            handling.is_stopped = True
            if handling.timer:
                handling.timer.cancel()
            handling.ends_at = time.monotonic() + handling.grace
            self._time(handling)
        handling.token.cancel()
        if handling.task is not None:
            handling.task.cancel()

    def _abandon(self, handling: Handling) -> None:
        """Python cannot end a task that ignores cancellation. It loses its place, and is not heard."""
        _log.error("handler.abandoned", delivery=handling.id, attempt=handling.delivery.lease.attempt)
        self._abandoned.add(handling)
        self._unfinished.discard(handling.task)
        why = f"It was told to stop, and was still running {handling.grace:g} s later."
        error = UnknownOutcome(f"{why} It may yet be applied.") if handling.is_applying else TimeoutError(why)
        self._release(handling, workers_pb2.Operation(failure=handling.failure(error)))

    async def drain(self, seconds: float) -> None:
        """Let the handlers finish. Stop those that do not, and hand their deliveries back."""
        await self._until_empty(seconds)
        for handling in self.handlings:
            self._stop(handling)
        await self._until_empty(2)

    async def _until_empty(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self._unfinished and (left := until - time.monotonic()) > 0:
            await asyncio.wait(self._unfinished, timeout=min(left, 0.5))


def _key(lease: workers_pb2.Lease) -> tuple[str, int]:
    return lease.delivery_id, lease.attempt
