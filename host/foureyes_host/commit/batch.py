"""One commit of the write path: load what its commands want, change it in memory, and write it.

A locked batch opens a transaction and locks what it loads, which takes six round trips or more. A cached
batch is made from the cache, and commits in one: its statement takes the same locks, and fails unless all
that it assumed is still so.
"""

import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable
from datetime import datetime
from enum import IntEnum
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from foureyes.engine.state import Assignment
from foureyes.records import HOST, WORKFLOW, Entry
from foureyes.workflow.graph import Graph
from foureyes_host.commit.cache import Cache
from foureyes_host.commit.wants import Wants
from foureyes_host.settings import HostSettings
from foureyes_host.store import oversight
from foureyes_host.store.agents import Agents
from foureyes_host.store.catalog import Catalog
from foureyes_host.store.database import Transaction
from foureyes_host.store.deliveries import Deliveries
from foureyes_host.store.directory import Directory, load_directories
from foureyes_host.store.ledger import Ledger, timestamp
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.queries import columns
from foureyes_host.store.runs import Runs
from foureyes_host.store.sends import Sends
from foureyes_host.store.tenants import Tenants
from foureyes_host.store.writes import Writes

_Result = TypeVar("_Result")


class Priority(IntEnum):
    """The order of one tenant's commands."""

    STOP = 0
    """A halt, a cancel, a pause or a revocation. It is never refused for load."""
    CALL = 1
    """Whatever else a person or a runtime asks for now and then."""
    WORK = 2
    """What comes in floods: requests, messages, workers' reports and timers."""


class Command(Generic[_Result]):
    """A change to the database. It may be applied again in a later batch, if its first is rolled back."""

    __slots__ = ()
    priority: ClassVar[Priority] = Priority.CALL

    if TYPE_CHECKING:  # at run time, a dataclass would take the property for its field's default

        @property
        @abstractmethod
        def tenant(self) -> str:
            """In whose line it waits."""

    @property
    def size(self) -> int:
        """The bytes of business data that it carries."""
        return 0

    @abstractmethod
    def want(self, wants: Wants) -> None:
        """Name what must be locked and loaded first."""

    @abstractmethod
    async def apply(self, batch: "Batch") -> _Result:
        """A `FoureyesError` undoes nothing, so raise one before any change but a record of the refusal."""


class HostStep(NamedTuple):
    """A step of the role `host` or `host-apply`."""

    run: LiveRun
    assignment: Assignment


class FailedRun(NamedTuple):
    """A run that has just failed, and whose definition asks for a rollback."""

    run: LiveRun


class Referred(NamedTuple):
    """A run that takes events has gained these references, to which some may have been sent already."""

    run: LiveRun
    tags: set[str]


class KinNews(NamedTuple):
    """A run has a new record that concerns its parent, or a child."""

    run: LiveRun
    entry: Entry


FollowUp = HostStep | FailedRun | Referred | KinNews
"""What a transition leaves for the host to do, before the batch is written."""


class Batch:
    now: datetime

    def __init__(
        self,
        db: Transaction,
        catalog: Catalog,
        cache: Cache,
        settings: HostSettings,
        draw: Callable[[], float],
    ) -> None:
        self.began_ns = time.time_ns()
        self.db = db
        self.settings = settings
        self.catalog = catalog
        self.draw = draw
        self._cache = cache
        self.conversations = cache.conversations
        self._clock_offset = db.database.clock_offset
        self._assumed: tuple[Any, ...] = ()
        self.tenants = Tenants(db, catalog.tenants, self._clock_offset)
        self.ledger = Ledger(db.unlocked)
        self.deliveries = Deliveries(db)
        self._from_cache = partial(cache.lend, self.ledger, self.deliveries)
        self.runs = Runs(db, catalog, self.ledger, self._from_cache)
        self.agents = Agents(db, self.deliveries)
        self.sends = Sends(db)
        self.directories: dict[str, Directory] = {}
        self.workflows: dict[tuple[str, str], Graph] = {}
        self.follow_ups = deque[FollowUp]()
        self.launches: list[KinNews] = []
        """Child runs to start once no follow-up is left, the latest first. So a workflow that calls itself
        without end has failed before it can spread."""
        self.keyed: dict[tuple[str, str], tuple[LiveRun, bytes | None]] = {}
        """The run that holds each idempotency key, and its input. These runs are not locked."""
        self.archived_keys: dict[tuple[str, str], str] = {}
        """The id of the archived run that holds each."""

    async def load(self, wants: Wants) -> None:
        """It may be called again for more, and keeps what it has."""
        self.db.require()
        if wants.is_uncached:
            self._cache.drop(wants.runs)
        await self.runs.lock(wants.runs)
        await self.ledger.lock(wants.chains)
        await self.deliveries.lock(wants.deliveries)
        chains = self.ledger.chains.values()
        tenants = {
            *wants.tenants,
            *(it.tenant for it in chains),
            *(it.tenant for it in self.runs.live.values()),
        }
        # Read after the locks, so that time never runs backwards along a chain.
        self._set_time(await self.tenants.load(tenants))
        self._cache.set_clock(self.now - self._clock_offset)
        for chain in chains:
            chain.responsible = {WORKFLOW: self.tenants[chain.tenant].person(HOST)}
        await self.runs.load_around(wants.steps)
        await self.sends.load(wants.sends)
        self.directories |= await load_directories(self.db, wants.directories - self.directories.keys())
        if wants.workflows:
            for tenant, name, version in await self.db.fetch("current_versions", *columns(wants.workflows)):
                self.workflows[tenant, name] = await self.catalog.graph(self.db, version)
            for retired in wants.workflows - self.workflows.keys():
                self._cache.workflows.pop(retired, None)
        if wants.keys:
            self.keyed |= (repeated := await self.runs.by_key(wants.keys))
            for it in await self.db.fetch("archived_by_key", *columns(wants.keys)):
                self.archived_keys[it["tenant"], it["key"]] = it["id"]
            self._cache.bypass({tenant for tenant, _ in (*repeated, *self.archived_keys)})

    async def lock_run(self, tenant: str, run_id: str) -> LiveRun | None:
        """One that no command could name ahead. `None` if there is none, or it cannot be read."""
        if run_id not in self.runs.live:
            await self.load(Wants(runs={run_id}))
        run = self.runs.live.get(run_id)
        return run if run and run.tenant == tenant else None

    async def assume(self, wants: Wants) -> None:
        """As `load`, from the cache. Idempotency keys are taken to be new: an old one breaks a constraint."""
        runs = [run for id in sorted(wants.runs) if (run := self._from_cache(id))]
        self.runs.live = {it.state.id: it for it in runs}
        tenants = self.tenants.cached(sorted({*wants.tenants, *(it.tenant for it in runs)}))
        self.workflows = {key: self._cache.workflows[key] for key in wants.workflows}
        now = self._cache.now()
        self._set_time(now + self._clock_offset)
        self._assumed = (
            now,
            list(self.runs.live),
            [it.chain.head for it in runs],
            [it.name for it in tenants],
            [it.revision for it in tenants],
            [tenant for tenant, _ in self.workflows],
            [name for _, name in self.workflows],
            [it.version for it in self.workflows.values()],
        )
        await self.runs.load_around(wants.steps)

    def _set_time(self, now: datetime) -> None:
        self.now, self.ledger.ts = now, timestamp(now)

    async def write(self, lock_wait: str) -> None:
        writes = Writes()
        self.runs.write(writes, self.now)
        self.deliveries.write(writes)
        self.agents.write(writes)
        self.sends.write(writes, self.now)
        self.ledger.write(writes, oversight.of_commit(self.ledger.entries, self.runs.live, self.now))
        if self.db.is_open:
            await writes.execute(self.db)
        else:
            now, *rest = self._assumed
            [(now,)] = await writes.execute_with(self.db.database, "assume", now, lock_wait, *rest)
            self._cache.set_clock(now)

    def fill_cache(self) -> None:
        """After the commit."""
        self._cache.keep(self.runs.live.values(), self.deliveries.live.values(), self.ledger.bodies)
        self._cache.workflows.update(self.workflows)
        for delivery in self.deliveries.released():
            self.conversations.forget(delivery.id)
