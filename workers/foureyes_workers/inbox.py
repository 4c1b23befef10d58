"""Runs the handlers of a runtime's deliveries, no more at a time than it has room for."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from foureyes import logs
from foureyes.client.link import Link
from foureyes.errors import FoureyesError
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
        self._tasks: set[asyncio.Task[None]] = set()
        """Those that are running a handler, and those whose report is not yet acknowledged."""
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
        return not self._tasks

    def receive(self, delivery: workers_pb2.Delivery) -> None:
        handling = self._running[_key(delivery.lease)] = Handling(delivery)
        # A context of its own: the link's task has that of whichever caller happened to open it.
        task = asyncio.create_task(self._run(handling), context=self._context.copy())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def running(self, lease: workers_pb2.Lease) -> Handling | None:
        return self._running.get(_key(lease))

    def lose(self, lease: workers_pb2.Lease) -> None:
        if handling := self.running(lease):
            _log.warning("lease.lost", delivery=lease.delivery_id, attempt=lease.attempt)
            handling.is_lost = True
            handling.stop()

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
        delivery = handling.delivery
        _current.set((self, handling))
        handling.task = asyncio.current_task()
        limit = asyncio.timeout(delivery.timeout_ms / 1000 if delivery.timeout_ms else None)
        try:
            async with limit:
                if handling.token.is_cancelled():
                    raise asyncio.CancelledError
                report = workers_pb2.Operation(result=await self._handle(handling))
        except (Exception, asyncio.CancelledError) as error:
            handling.token.cancel()
            report = workers_pb2.Operation(failure=handling.failure(error, timed_out=limit.expired()))
            (_log.debug if handling.is_stopped else _log.warning)(
                "attempt.failed",
                delivery=delivery.lease.delivery_id,
                attempt=delivery.lease.attempt,
                exc_info=error,
            )
        finally:
            handling.outbox = None
            del self._running[_key(delivery.lease)]
            self.link.nudge()
        if not handling.is_lost:
            with suppress(FoureyesError):  # the lease runs out, and the delivery is made again
                await self.link.request(report)

    async def drain(self, seconds: float) -> None:
        """Let the handlers finish. Stop those that do not, and hand their deliveries back."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)
        for handling in self._running.values():
            handling.stop()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=2)


def _key(lease: workers_pb2.Lease) -> tuple[str, int]:
    return lease.delivery_id, lease.attempt
