"""What this host last committed of the runs that are under way, so that their next commit need not read it.

None of it is trusted. Every change to a run adds a record, so what is kept holds for exactly as long as the
run's row has the same head, and a commit checks that under the row's lock.
"""

import time
from collections import OrderedDict
from datetime import datetime, timedelta
from typing import NamedTuple

from foureyes import limits
from foureyes.workflow.graph import Graph
from foureyes_host.store.deliveries import Delivery
from foureyes_host.store.live_run import LiveRun

MOST_STEPS = 64
"""A larger run is read each time, which its many steps in one batch then share."""
BODY_BYTES = 16_384

_ROOM = 48 * limits.MIB
_RUN_BYTES, _STEP_BYTES, _LEASE_BYTES = 2_500, 500, 1_500


class Kept(NamedTuple):
    run: LiveRun
    leased: list[Delivery]
    """Their `lease_expires_at` may be behind, as a heartbeat makes no record."""
    bodies: dict[str, bytes]
    size: int


class Recent:
    def __init__(self) -> None:
        self.runs: OrderedDict[str, Kept] = OrderedDict()
        self.workflows: dict[tuple[str, str], Graph] = {}
        self._size = 0
        self._clock: tuple[datetime, float] | None = None

    def take(self, run_id: str) -> Kept | None:
        """A batch changes what it takes, so only a commit puts it back."""
        if kept := self.runs.pop(run_id, None):
            self._size -= kept.size
        return kept

    def keep(self, run: LiveRun, leased: list[Delivery], bodies: dict[str, bytes]) -> None:
        self.take(run.state.id)
        size = (
            _RUN_BYTES
            + _STEP_BYTES * len(run.steps)
            + _LEASE_BYTES * len(leased)
            + sum(map(len, bodies.values()))
        )
        self.runs[run.state.id] = Kept(run, leased, bodies, size)
        self._size += size
        while self._size > _ROOM:
            self._size -= self.runs.popitem(last=False)[1].size

    def set_clock(self, now: datetime) -> None:
        self._clock = now, time.monotonic()

    def now(self) -> datetime | None:
        """The database's time, and a little behind it."""
        return self._clock and self._clock[0] + timedelta(seconds=time.monotonic() - self._clock[1])
