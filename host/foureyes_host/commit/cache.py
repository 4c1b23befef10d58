"""What this host last committed of the runs that are under way, so that their next commit need not read it.

None of it is trusted. Every change to a run adds a record, so an entry is right for exactly as long as the
run's row has the same head, and a commit checks that under the row's lock.
"""

import time
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from foureyes import limits
from foureyes.workflow.graph import Graph
from foureyes.workflow.parts import REQUEST
from foureyes_host.commit.wants import Wants
from foureyes_host.store.conversations import Conversations
from foureyes_host.store.deliveries import Deliveries, Delivery
from foureyes_host.store.ledger import Ledger
from foureyes_host.store.live_run import LiveRun

_MOST_STEPS = 64
"""A larger run is read each time, which its many steps in one batch then share."""
BODY_BYTES = 16_384

_ROOM = 48 * limits.MIB
_RUN_BYTES, _STEP_BYTES, _LEASE_BYTES = 2_500, 500, 1_500
_BYPASS_SECONDS = 1


class Cached(NamedTuple):
    run: LiveRun
    leased: list[Delivery]
    """Their `lease_expires_at` may be behind, as a heartbeat makes no record."""
    waiting: list[Delivery]
    """Those of the steps that wait for their actions and waits."""
    bodies: dict[str, bytes]
    size: int


class Cache:
    def __init__(self, tenants: Collection[str]) -> None:
        """`tenants` are those whose rules the host has read."""
        self.runs: OrderedDict[str, Cached] = OrderedDict()
        self.workflows: dict[tuple[str, str], Graph] = {}
        self.conversations = Conversations()
        self._tenants = tenants
        self._size = 0
        self._clock = datetime.now(UTC), time.monotonic()
        self._bypassed: dict[str, float] = {}

    def covers(self, wants: Wants) -> bool:
        """Whether a cached batch is likely to do for these."""
        if (
            wants.chains
            or wants.is_alone
            or wants.is_uncached
            or not wants.workflows <= self.workflows.keys()
        ):
            return False
        tenants, leased = set(wants.tenants), set[str]()
        for id in wants.runs:
            # A run whose step waits for a worker is probably taken up by another host.
            if (it := self.runs.get(id)) is None or (not it.leased and it.run.state.state == "running"):
                return False
            tenants.add(it.run.tenant)
            leased.update([delivery.id for delivery in it.leased])
        now = time.monotonic()
        usable = (it in self._tenants and self._bypassed.get(it, 0) <= now for it in tenants)
        return bool(tenants) and all(usable) and wants.deliveries <= leased

    def bypass(self, tenants: Iterable[str]) -> None:
        """These tenants have spoilt a cached batch, or would have. For a moment they get locked ones."""
        self._bypassed.update(dict.fromkeys(tenants, time.monotonic() + _BYPASS_SECONDS))

    def lend(
        self, ledger: Ledger, deliveries: Deliveries, run_id: str, head: str | None = None
    ) -> LiveRun | None:
        """To the batch that has these. It changes what it is lent, so only its commit puts that back."""
        cached = self._take(run_id)
        if cached is None or head not in (None, cached.run.chain.head):
            return None
        ledger.bodies.update(cached.bodies)
        for delivery in (*cached.leased, *cached.waiting):
            delivery.stored_state = delivery.state
            deliveries.live.setdefault(delivery.id, delivery)
        return cached.run.copy()

    def _take(self, run_id: str) -> Cached | None:
        if cached := self.runs.pop(run_id, None):
            self._size -= cached.size
        return cached

    def drop(self, run_ids: Iterable[str]) -> None:
        for id in run_ids:
            self._take(id)

    def keep(
        self, runs: Iterable[LiveRun], deliveries: Iterable[Delivery], known: Mapping[str, bytes]
    ) -> None:
        by_state = defaultdict[tuple[str | None, str], list[Delivery]](list)
        for delivery in deliveries:
            by_state[delivery.run_id, delivery.state].append(delivery)
        for run in runs:
            state, run.values, bodies = run.state, {}, {}
            if run.summarized or (state.step_count > _MOST_STEPS and not run.finished_at):
                continue
            if run.finished_at:
                run.steps = {}
            elif not (run.graph.subjects and _has_plan(run)):  # the stored plan is what gets checked
                for digest in (state.request, *[it.output for it in run.steps.values()]):
                    if digest and (body := known.get(digest)) and len(body) <= BODY_BYTES:
                        bodies[digest] = body
            own, waiting = by_state[state.id, "leased"], by_state[state.id, "held"]
            size = _RUN_BYTES + _STEP_BYTES * len(run.steps) + _LEASE_BYTES * (len(own) + len(waiting))
            size += sum(map(len, bodies.values()))
            self._take(state.id)
            self.runs[state.id] = Cached(run, own, waiting, bodies, size)
            self._size += size
        while self._size > _ROOM:
            self._size -= self.runs.popitem(last=False)[1].size

    def set_clock(self, now: datetime) -> None:
        self._clock = now, time.monotonic()

    def now(self) -> datetime:
        """The database's time, and a little behind it."""
        return self._clock[0] + timedelta(seconds=time.monotonic() - self._clock[1])


def _has_plan(run: LiveRun) -> bool:
    marks = run.state.progress.marks
    return any(it == REQUEST or isinstance(marks.get(it), list) for it in run.graph.subjects)
