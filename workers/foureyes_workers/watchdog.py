"""A thread that keeps a runtime's leases while a handler blocks its event loop, until that counts as hung."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable

import grpc

from foureyes import limits
from foureyes.client.connection import Connection
from foureyes.errors import Unavailable
from foureyes.net import wire
from foureyes.telemetry import logs
from foureyes_protos import workers_pb2, workers_pb2_grpc
from foureyes_workers.handling import Handling
from foureyes_workers.inbox import Inbox

_log = logs.get_logger()


class Watchdog:
    """It needs the GIL, so it cannot help against native code that holds that for a whole lease."""

    def __init__(self, inbox: Inbox, connection: Connection, worker: str) -> None:
        self._inbox = inbox
        self._connection = connection
        self._worker = worker
        self._stopped = threading.Event()
        self._untold = 0.0
        """Seconds of blocking that the host has yet to hear of."""
        self.on_hung: Callable[[], None] = lambda: None
        """Called in the watchdog's thread."""

    def start(self) -> None:
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.get_ident()
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, args=[self._stopped], name="watchdog", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    @property
    def _period(self) -> float:
        return min(self._inbox.link.lease_seconds / 10, 1)

    def _watch(self, stopped: threading.Event) -> None:
        while True:
            turned = threading.Event()
            try:
                self._loop.call_soon_threadsafe(turned.set)
            except RuntimeError:  # the loop has closed
                return
            if stopped.wait(self._period):
                return
            if not turned.is_set() and self._loop.is_running():
                self._stand_in(turned)

    def _stand_in(self, turned: threading.Event) -> None:
        """Until the loop turns again. Many handlers may block it one after another before it does."""
        task = asyncio.current_task(self._loop)
        since = time.monotonic()
        last = since - self._period
        _log.warning("loop.blocked", at=self._where(), advice="A plain `def` would run in a thread.")
        while True:
            now = time.monotonic()
            if (current := asyncio.current_task(self._loop)) is not task:
                task, since = current, now
            blocker = self._inbox.handled_by(task)
            if now - since > self._patience(blocker):
                _log.error("worker.hung", at=self._where(), delivery=blocker and blocker.id)
                self.on_hung()
                turned.wait()
                return
            for each in self._inbox.handlings:
                if each is not blocker:
                    each.ends_at += now - last
            self._untold, last = self._untold + now - last, now
            self._renew(blocker)
            if turned.wait(self._period):
                return

    def _patience(self, blocker: Handling | None) -> float:
        """A task that some handler has started cannot be traced to it, so the most patient of all counts."""
        handlings = self._inbox.handlings
        timeouts = [each.timeout or limits.BLOCKED_SECONDS for each in ([blocker] if blocker else handlings)]
        grace = max((each.grace for each in handlings), default=limits.STOP_GRACE_SECONDS)
        return max(timeouts, default=limits.BLOCKED_SECONDS) + grace

    def _renew(self, blocker: Handling | None) -> None:
        address = self._connection.address
        stall = workers_pb2.Stall(ms=int(self._untold * 1000))
        if blocker:
            stall.blocker, stall.blocker_attempt = blocker.id, blocker.delivery.lease.attempt
        headers = *self._connection.metadata, (wire.WORKER_HEADER, self._worker)
        try:
            with wire.open_blocking_channel(address) as channel:
                stub = workers_pb2_grpc.WorkersStub(channel)
                stub.RenewLeases(stall, metadata=headers, timeout=self._inbox.link.lease_seconds / 3)
        except grpc.RpcError:
            self._connection.failed_at(address, Unavailable())
        else:
            self._untold = 0

    def _where(self) -> str | None:
        frame = sys._current_frames().get(self._loop_thread)
        return frame and f"{frame.f_code.co_filename}:{frame.f_lineno} {frame.f_code.co_name}"
