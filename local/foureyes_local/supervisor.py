"""Starts again whatever dies, from a thread of its own."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from foureyes.errors import FoureyesError

_POLL_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5.0


class Service(Protocol):
    name: str

    def start(self) -> None: ...
    def is_running(self) -> bool: ...
    def is_ready(self) -> bool: ...
    def cause_of_death(self) -> str: ...


@dataclass
class _Watch:
    service: Service
    ready: bool = True
    ready_at: float = 0.0
    pause: float = 0.0
    restart_at: float | None = None


class Supervisor:
    """`on_return` is called once a replacement is ready, so whoever learns of it can use it at once."""

    def __init__(
        self, services: Sequence[Service], on_return: Callable[[str], None], report: Callable[[str], None]
    ) -> None:
        self._watches = [_Watch(service) for service in services]
        self._on_return = on_return
        self._report = report
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="foureyes-supervisor", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            for watch in self._watches:
                try:
                    self._tend(watch, time.monotonic())
                except (OSError, FoureyesError) as error:
                    self._report(f"{watch.service.name} could not be brought back: {error}")
                    if not watch.service.is_running():
                        watch.restart_at = time.monotonic() + _LONGEST_PAUSE_SECONDS

    def _tend(self, watch: _Watch, now: float) -> None:
        service = watch.service
        if watch.restart_at is not None:
            if now >= watch.restart_at:
                service.start()
                watch.restart_at = None
        elif not service.is_running():
            steady = watch.ready and now - watch.ready_at > _LONGEST_PAUSE_SECONDS
            watch.pause = 0.0 if steady else min(max(0.1, watch.pause * 2), _LONGEST_PAUSE_SECONDS)
            watch.ready, watch.restart_at = False, now + watch.pause
            self._report(f"{service.name} stopped ({service.cause_of_death()}), and will be started again.")
        elif not watch.ready and service.is_ready():
            watch.ready, watch.ready_at = True, now
            self._on_return(service.name)
            self._report(f"{service.name} is back.")
