"""The runs that a transaction has locked, with as much of their state as its commands need."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from datetime import datetime

from foureyes.codec import payloads
from foureyes.engine.state import Missing, StepState
from foureyes.errors import Conflict
from foureyes.ids import StepId
from foureyes.records import ROLLBACK
from foureyes.telemetry import logs
from foureyes.workflow.parts import REQUEST
from foureyes_host.store.catalog import Catalog
from foureyes_host.store.database import Transaction
from foureyes_host.store.integrity import intact
from foureyes_host.store.ledger import Ledger, Unreadable
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.queries import Row, columns
from foureyes_host.store.run_rows import run_from_row, write_runs, write_steps, write_timers
from foureyes_host.store.steps import step_from_row
from foureyes_host.store.upgrades import with_undone_schemas
from foureyes_host.store.writes import Writes

_log = logs.get_logger()


class Runs:
    def __init__(
        self, db: Transaction, catalog: Catalog, ledger: Ledger, cached: Callable[[str, str], LiveRun | None]
    ) -> None:
        """`cached` gives a run by its id, if the cache has it at this head."""
        self._db = db
        self._catalog = catalog
        self._ledger = ledger
        self._cached = cached
        self.live: dict[str, LiveRun] = {}
        self.unreadable: dict[str, tuple[str, Unreadable]] = {}
        """Those whose rows are locked and cannot be used, each with its tenant."""
        self._changed: dict[tuple[str, str], StepState] = {}

    def get(self, tenant: str, run_id: str) -> LiveRun | None:
        run = self.live.get(run_id)
        if run is None:
            self.check_readable(tenant, [run_id])
        return run if run and run.tenant == tenant else None

    def check_readable(self, tenant: str, ids: Iterable[str]) -> None:
        for owner, error in filter(None, map(self.unreadable.get, ids)):
            if owner == tenant:
                raise error

    async def lock(self, ids: Collection[str], *, wait: bool = True) -> None:
        if missing := [id for id in ids if id not in self.live]:
            for row in await self._db.fetch("lock_runs" if wait else "lock_free_runs", missing):
                try:
                    self.live[row["id"]] = self._cached(row["id"], row["head"]) or await self._from_row(row)
                except Unreadable as error:
                    _log.error("run.unreadable", run_id=row["id"], cause=str(error))
                    self.unreadable[row["id"]] = row["tenant"], error

    async def by_key(
        self, keys: Collection[tuple[str, str]]
    ) -> dict[tuple[str, str], tuple[LiveRun, bytes | None]]:
        """The run that holds each tenant's idempotency key, and its input."""
        return {
            (it["tenant"], it["key"]): (
                await self._from_row(it),
                intact(it["request"], it["salt"], it["input"]),
            )
            for it in await self._db.fetch("runs_by_key", *columns(keys))
        }

    async def latest_with(self, tenant: str, tag: str) -> LiveRun | None:
        """The newest run that has this tag, which may be of this transaction. It is not locked."""
        if new := next((it for it in self.live.values() if tag in it.tags and it.tenant == tenant), None):
            return new
        row = await self._db.row("latest_tagged_run", tenant, tag)
        return None if row is None else await self._from_row(row)

    async def _from_row(self, row: Row) -> LiveRun:
        run = run_from_row(row, await self._catalog.graph(self._db, row["version"]))
        if run.graph.name == ROLLBACK and not (run.graph.definition.input_schema or run.finished_at):
            run.graph = await with_undone_schemas(self._db, self._catalog, run)
        return run

    async def load_around(self, ids: Collection[StepId]) -> None:
        """Load ahead, for many runs at once, what events at these steps are likely to read."""
        steps: set[tuple[str, str, int]] = set()
        outputs: set[tuple[str, str]] = set()
        for run_id, name, round in ids:
            if (run := self.live.get(run_id)) and run.graph.node_of(name):
                wanted = [(name, round)]
                if name in run.graph.static:
                    needs, rounds = run.graph.needs(name), run.state.progress.rounds
                    wanted += [(it, rounds[it]) for it in needs.steps if it in rounds]
                    for source in needs.outputs:
                        outputs.add((run_id, source))
                for it, round in wanted:
                    if f"{it}.{round}" not in run.steps:
                        steps.add((run_id, it, round))
        while steps:
            loaded = self._keep(await self._db.unlocked.fetch("get_steps", *columns(steps)))
            parents = {(run.state.id, key) for run, it in loaded if (key := it.parent or it.caller)}
            steps = {_id(run_id, key) for run_id, key in parents if key not in self.live[run_id].steps}
        digests = [(run_id, digest) for run_id, name in outputs if (digest := self._output(run_id, name))]
        await self._ledger.load(digests)
        for run_id, digest in digests:
            with suppress(Unreadable):  # it fails only the transition that reads it
                self.live[run_id].values[digest] = payloads.load(self._ledger.body(digest))

    def _output(self, run_id: str, name: str) -> str | None:
        run = self.live[run_id]
        if name == REQUEST:
            return run.state.request
        step = run.steps.get(run.state.key_of(name))
        return step.output if step else None

    async def load(self, run: LiveRun, missing: Missing) -> None:
        run_id = run.state.id
        if missing.steps:
            ids = columns(_id(run_id, key) for key in missing.steps)
            self._keep(await self._db.unlocked.fetch("get_steps", *ids))
            if lost := set(missing.steps) - run.steps.keys():
                raise Unreadable(f"The stored step {run_id}.{min(lost)} is missing.")
        if missing.family:
            self._keep(await self._db.unlocked.fetch("descendants", run_id, missing.family))
            run.families.add(missing.family)
        if missing.values and run.state.progress.is_erased:
            raise Conflict(f"That needs the business data of the run {run_id}, which has been erased.")
        await self._ledger.load((run_id, digest) for digest in missing.values)
        run.values.update((digest, payloads.load(self._ledger.body(digest))) for digest in missing.values)

    async def effects(self, run: LiveRun) -> list[StepState]:
        """Its own. One that a fork has kept is the earlier run's."""
        return [it for it in await self.steps_of(run, run.graph.effects) if not it.kept_from]

    async def steps_of(self, run: LiveRun, nodes: Collection[str]) -> list[StepState]:
        """Every step of these nodes, in the order in which they were made."""
        rounds = run.state.progress.rounds
        names = (name for name in rounds if name in nodes)
        keys = [f"{name}.{round}" for name in names for round in range(1, rounds[name] + 1)]
        await self.load(run, Missing(steps=keys))
        if asked := [it for it in nodes if it not in run.graph.static and it not in run.graph.undos]:
            self._keep(await self._db.unlocked.fetch("steps_of_nodes", run.state.id, asked))
            keys += [key for key, it in run.steps.items() if it.caller and it.name.partition("-")[0] in nodes]
        return sorted((run.steps[key] for key in keys), key=lambda it: it.position)

    async def open_children(self, run: LiveRun) -> list[str]:
        """The next few that a stopping run has to cancel."""
        query, run_id = "open_children", run.state.id
        rows = await self._db.fetch(query, run_id, run.state.progress.swept)
        return [step.name for _, step in self._keep(rows or await self._db.fetch(query, run_id, ""))]

    def _keep(self, rows: Iterable[Row]) -> list[tuple[LiveRun, StepState]]:
        """What this transaction has already is newer than its row."""
        loaded = [(self.live[row["run_id"]], step_from_row(row)) for row in rows]
        for run, step in loaded:
            run.steps.setdefault(step.key, step)
        return loaded

    def put_steps(self, run: LiveRun, steps: Mapping[str, StepState]) -> None:
        run.steps.update(steps)
        for key, step in steps.items():
            self._changed[run.state.id, key] = step

    def write(self, writes: Writes, now: datetime) -> None:
        """Every change to a run has a record, so the runs to write are those with new records."""
        runs = [run for id, run in self.live.items() if id in self._ledger.appended]
        write_runs(writes, runs, now)
        write_timers(writes, runs, self._changed)
        write_steps(writes, self._changed, self.live, now)


def _id(run_id: str, key: str) -> tuple[str, str, int]:
    name, _, round = key.partition(".")
    return run_id, name, int(round)
