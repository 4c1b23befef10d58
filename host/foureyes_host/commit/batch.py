"""One transaction of the write path: lock and load what its commands want, change it in memory, write it."""

import time
from abc import abstractmethod
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from foureyes.engine.state import Assignment
from foureyes.ids import StepId
from foureyes.records import HOST, WORKFLOW
from foureyes.workflow.graph import Graph
from foureyes_host.settings import HostSettings
from foureyes_host.store.agents import Agents
from foureyes_host.store.catalog import Catalog
from foureyes_host.store.database import Transaction
from foureyes_host.store.deliveries import Deliveries
from foureyes_host.store.directory import Directory, load_directories
from foureyes_host.store.integrity import intact
from foureyes_host.store.ledger import ChainKind, Ledger, chain_id, timestamp
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.queries import columns
from foureyes_host.store.runs import Runs
from foureyes_host.store.sends import Sends
from foureyes_host.store.tenants import Tenants
from foureyes_host.store.writes import Writes

_Result = TypeVar("_Result")


@dataclass(slots=True)
class Wants:
    runs: set[str] = field(default_factory=set)
    steps: set[StepId] = field(default_factory=set)
    chains: set[str] = field(default_factory=set)
    deliveries: set[str] = field(default_factory=set)
    directories: set[str] = field(default_factory=set)
    sends: set[str] = field(default_factory=set)
    workflows: set[tuple[str, str]] = field(default_factory=set)
    keys: set[tuple[str, str]] = field(default_factory=set)
    """Idempotency keys, with their tenants."""
    tenants: set[str] = field(default_factory=set)
    """Beyond those of the runs and chains."""
    is_alone: bool = False
    """Whether no other batch, on any host, may overlap this one."""
    afresh: bool = False
    """Whether nothing that the host remembers of a run will do."""

    def step(self, step: StepId) -> None:
        self.runs.add(step.run_id)
        self.steps.add(step)

    def chain(self, kind: ChainKind, tenant: str) -> None:
        self.chains.add(chain_id(kind, tenant))

    def directory(self, tenant: str) -> None:
        self.chain("messages", tenant)
        self.directories.add(tenant)


class Command(Generic[_Result]):
    """A change to the database. It may be applied again in a later batch, if its first is rolled back."""

    __slots__ = ()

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


class Batch:
    now: datetime

    def __init__(
        self, db: Transaction, catalog: Catalog, settings: HostSettings, clock_offset: timedelta
    ) -> None:
        self.began_ns = time.time_ns()
        self.db = db
        self.settings = settings
        self.clock_offset = clock_offset
        self.catalog = catalog
        self.tenants = Tenants(db, catalog.tenants, clock_offset)
        self.ledger = Ledger(db)
        self.deliveries = Deliveries(db)
        self.runs = Runs(db, catalog, self.ledger, self.deliveries, catalog.recent)
        self.agents = Agents(db, self.deliveries)
        self.sends = Sends(db)
        self.directories: dict[str, Directory] = {}
        self.workflows: dict[tuple[str, str], Graph] = {}
        self.own_steps: list[tuple[LiveRun, Assignment]] = []
        """Those that the host must run itself, before this transaction ends."""
        self.failed: list[LiveRun] = []
        """Runs that have just failed, and whose definitions ask for a rollback."""
        self.keyed: dict[tuple[str, str], tuple[LiveRun, bytes | None]] = {}
        """The run that holds each idempotency key, and its input. These runs are not locked."""

    async def load(self, wants: Wants) -> None:
        """It may be called again for more, and keeps what it has."""
        await self.runs.lock(wants.runs, afresh=wants.afresh)
        await self.ledger.lock(wants.chains)
        await self.deliveries.lock(wants.deliveries)
        chains = self.ledger.chains.values()
        tenants = {
            *wants.tenants,
            *(it.tenant for it in chains),
            *(it.tenant for it in self.runs.live.values()),
        }
        # Read after the locks, so that time never runs backwards along a chain.
        self.set_time(await self.tenants.load(tenants))
        self.catalog.recent.set_clock(self.now - self.clock_offset)
        for chain in chains:
            chain.responsible = {WORKFLOW: self.tenants[chain.tenant].person(HOST)}
        await self.runs.load_around(wants.steps)
        await self.sends.load(wants.sends)
        self.directories |= await load_directories(self.db, wants.directories - self.directories.keys())
        if wants.workflows:
            for tenant, name, version in await self.db.fetch("current_versions", *columns(wants.workflows)):
                self.workflows[tenant, name] = await self.catalog.graph(self.db, version)
        if wants.keys:
            for row in await self.db.fetch("runs_by_key", *columns(wants.keys)):
                request = intact(row["request"], row["salt"], row["input"])
                self.keyed[row["tenant"], row["key"]] = await self.runs.from_row(row), request

    def set_time(self, now: datetime) -> None:
        self.now, self.ledger.ts = now, timestamp(now)

    async def write(self) -> None:
        await self.writes().execute(self.db)

    def remember(self) -> None:
        """After the commit."""
        self.runs.remember()
        self.catalog.recent.workflows.update(self.workflows)

    def writes(self) -> Writes:
        writes = Writes()
        self.runs.write(writes, self.now)
        self.deliveries.write(writes)
        self.agents.write(writes)
        self.sends.write(writes, self.now)
        self.ledger.write(writes)
        return writes
