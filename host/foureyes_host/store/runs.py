"""The runs that a transaction has locked, with as much of their state as its commands need."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from operator import attrgetter

import orjson

from foureyes.codec import payloads
from foureyes.engine.state import Missing, Progress, RunState, StepState
from foureyes.errors import Conflict
from foureyes.ids import StepId
from foureyes.workflow.definition import REQUEST, EffectNode
from foureyes_host.commit.cache import BODY_BYTES, MOST_STEPS, Kept, Recent
from foureyes_host.store.catalog import Catalog
from foureyes_host.store.deliveries import Deliveries, Delivery
from foureyes_host.store.ledger import Chain, Ledger, Unreadable
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.queries import Queries, Row, columns
from foureyes_host.store.run_rows import write_runs, write_steps
from foureyes_host.store.steps import step_from_row
from foureyes_host.store.writes import Writes

_OUTPUT = attrgetter("output")


class Runs:
    def __init__(
        self, db: Queries, catalog: Catalog, ledger: Ledger, deliveries: Deliveries, recent: Recent
    ) -> None:
        self._deliveries = deliveries
        self._recent = recent
        self._db = db
        self._catalog = catalog
        self._ledger = ledger
        self.live: dict[str, LiveRun] = {}
        self._changed: dict[tuple[str, str], StepState] = {}

    def get(self, tenant: str, run_id: str) -> LiveRun | None:
        run = self.live.get(run_id)
        return run if run and run.tenant == tenant else None

    async def lock(self, ids: Collection[str], *, wait: bool = True, afresh: bool = False) -> None:
        if missing := [id for id in ids if id not in self.live]:
            for row in await self._db.fetch("lock_runs" if wait else "lock_free_runs", missing):
                kept = self._recent.take(row["id"])
                if kept and kept.run.chain.head == row["head"] and not afresh:
                    self.adopt(kept)
                else:
                    self.live[row["id"]] = await self.from_row(row)

    def adopt(self, kept: Kept) -> None:
        """As a copy, since whoever was answered with the kept run must not see what is not committed."""
        it = kept.run
        state, chain = it.state, it.chain
        self.live[state.id] = LiveRun(
            state,
            it.graph,
            Chain(
                chain.id, chain.tenant, chain.id, chain.seq, chain.head, chain.on_behalf_of, chain.responsible
            ),
            it.key,
            it.created_at,
            it.finished_at,
            it.summarized,
            state.progress.alarm,
            state.state,
            steps=it.steps.copy(),
        )
        self._ledger.bodies.update(kept.bodies)
        for delivery in kept.leased:
            delivery.stored_state = "leased"
            self._deliveries.live.setdefault(delivery.id, delivery)

    def remember(self) -> None:
        """After the commit. A run with a plan to decide on is left, so that the stored plan is checked."""
        leased = defaultdict[str | None, list[Delivery]](list)
        for delivery in self._deliveries.live.values():
            if delivery.state == "leased":
                leased[delivery.run_id].append(delivery)
        known = self._ledger.bodies
        for id, run in self.live.items():
            state, run.values = run.state, {}
            if (
                state.state == "running"
                and state.step_count <= MOST_STEPS
                and not (run.graph.subjects and _has_plan(run))
            ):
                bodies = {}
                for digest in (state.request, *map(_OUTPUT, run.steps.values())):
                    if (body := known.get(digest)) and len(body) <= BODY_BYTES:
                        bodies[digest] = body
                self._recent.keep(run, leased[id], bodies)
            elif state.state == "finished" and not run.summarized:
                run.steps = {}
                self._recent.keep(run, [], {})

    async def from_row(self, row: Row) -> LiveRun:
        progress = Progress(**orjson.loads(row["progress"]))
        state = RunState(
            row["id"],
            row["requester"],
            row["request"],
            progress,
            row["state"],
            row["step_count"],
            row["stop_reason"],
            row["detail"],
            row["output"],
        )
        chain = Chain(
            row["id"],
            row["tenant"],
            row["id"],
            row["seq"],
            row["head"],
            row["requester"],
            orjson.loads(row["responsible"]),
        )
        graph = await self._catalog.graph(self._db, row["version"])
        times = row["created_at"], row["finished_at"]
        return LiveRun(
            state, graph, chain, row["key"], *times, row["summarized"], progress.alarm, state.state
        )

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
            loaded = self._keep(await self._db.fetch("get_steps", *columns(steps)))
            parents = {(run.state.id, it.parent) for run, it in loaded if it.parent}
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
            self._keep(await self._db.fetch("get_steps", *ids))
            if lost := set(missing.steps) - run.steps.keys():
                raise Unreadable(f"The stored step {run_id}.{min(lost)} is missing.")
        if missing.family:
            self._keep(await self._db.fetch("descendants", run_id, missing.family))
            run.families.add(missing.family)
        if missing.values and run.state.progress.is_erased:
            raise Conflict(f"That needs the business data of the run {run_id}, which has been erased.")
        await self._ledger.load((run_id, digest) for digest in missing.values)
        run.values.update((digest, payloads.load(self._ledger.body(digest))) for digest in missing.values)

    async def effects(self, run: LiveRun) -> list[StepState]:
        """Every round of each of its effects, in the order in which they were made."""
        rounds, nodes = run.state.progress.rounds, run.graph.nodes
        names = (name for name in rounds if isinstance(nodes[name], EffectNode))
        keys = [f"{name}.{round}" for name in names for round in range(1, rounds[name] + 1)]
        await self.load(run, Missing(steps=keys))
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
        write_runs(writes, [run for id, run in self.live.items() if id in self._ledger.appended], now)
        write_steps(writes, self._changed, self.live, now)


def _has_plan(run: LiveRun) -> bool:
    marks = run.state.progress.marks
    return any(it == REQUEST or isinstance(marks.get(it), list) for it in run.graph.subjects)


def _id(run_id: str, key: str) -> tuple[str, str, int]:
    name, _, round = key.partition(".")
    return run_id, name, int(round)
