"""A batch made from memory alone, which commits in one round trip where a locked one takes six or more.

Its one statement first takes the usual locks, and fails unless all that was recalled is still so. If it
fails, or a command turns out to need the database, the same commands go through a locked batch.
"""

from foureyes_host.commit.batch import Batch, Wants
from foureyes_host.settings import HostSettings
from foureyes_host.store.catalog import Catalog
from foureyes_host.store.database import Database, Transaction


def can_recall(catalog: Catalog, wants: Wants) -> bool:
    recent = catalog.recent
    if wants.chains or wants.sends or wants.is_alone or wants.afresh or recent.now() is None:
        return False
    if not (wants.runs <= recent.runs.keys() and wants.workflows <= recent.workflows.keys()):
        return False
    kept = [recent.runs[id] for id in wants.runs]
    tenants = {*wants.tenants, *(it.run.tenant for it in kept)}
    leased = {delivery.id for it in kept for delivery in it.leased}
    return bool(tenants) and tenants <= catalog.tenants.keys() and wants.deliveries <= leased


class RecalledBatch(Batch):
    def __init__(self, database: Database, catalog: Catalog, settings: HostSettings) -> None:
        super().__init__(Transaction(database), catalog, settings, database.clock_offset)
        self._database = database

    async def recall(self, wants: Wants) -> None:
        """Idempotency keys are taken to be new. One that is not breaks a constraint."""
        recent, runs = self.catalog.recent, sorted(wants.runs)
        for kept in filter(None, map(recent.take, runs)):
            self.runs.adopt(kept)
        tenants = self.tenants.recall(
            sorted({*wants.tenants, *(it.tenant for it in self.runs.live.values())})
        )
        self.workflows = {key: recent.workflows[key] for key in wants.workflows}
        now = recent.now()
        assert now is not None
        self.set_time(now + self.clock_offset)
        self._premises = (
            now,
            runs,
            [self.runs.live[id].chain.head for id in runs],
            [it.name for it in tenants],
            [it.revision for it in tenants],
            [tenant for tenant, _ in self.workflows],
            [name for _, name in self.workflows],
            [it.version for it in self.workflows.values()],
        )
        await self.runs.load_around(wants.steps)

    async def write(self) -> None:
        writes = self.writes()
        now = await writes.execute_with(self._database, "assume", *self._premises)
        self.catalog.recent.set_clock(now)
