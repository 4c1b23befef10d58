"""The runs that a transaction has locked, with as much of their state as its commands need."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import orjson

from foureyes.engine.state import GateState, RunState, StepState, Vote
from foureyes.ids import StepId
from foureyes.workflow.definition import REQUEST
from foureyes.workflow.graph import Graph
from foureyes_host.catalog import Catalog
from foureyes_host.database import SQL, Connection, Row, columns
from foureyes_host.store.ledger import Chain, Ledger, Unreadable
from foureyes_host.store.writes import Writes


class _Values(dict[str, Any]):
    """An altered payload is left out, and so fails only the transition that reads it."""

    def __missing__(self, digest: str) -> Any:
        raise Unreadable(f"The stored payload {digest} is missing or has been altered.")


@dataclass(slots=True)
class LiveRun:
    state: RunState
    graph: Graph
    chain: Chain
    key: str
    created_at: datetime
    finished_at: datetime | None = None
    summarized: bool = False
    is_new: bool = False
    steps: dict[str, StepState] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=_Values)

    @property
    def tenant(self) -> str:
        return self.chain.tenant


def gate_from_json(text: str) -> GateState:
    gate = orjson.loads(text)
    return GateState(
        gate["digest"],
        gate["quorum"],
        gate["expires_at"] and datetime.fromisoformat(gate["expires_at"]),
        tuple(Vote(**vote) for vote in gate["votes"]),
        gate["outcome"],
        gate["used"],
    )


def _gate_to_json(gate: GateState) -> str:
    return orjson.dumps({**gate._asdict(), "votes": [vote._asdict() for vote in gate.votes]}).decode()


class Runs:
    def __init__(self, connection: Connection, catalog: Catalog, ledger: Ledger) -> None:
        self._connection = connection
        self._catalog = catalog
        self._ledger = ledger
        self.live: dict[str, LiveRun] = {}
        self._steps: dict[StepId, StepState] = {}

    def get(self, tenant: str, run_id: str) -> LiveRun | None:
        run = self.live.get(run_id)
        return run if run and run.tenant == tenant else None

    async def lock(self, ids: Collection[str], *, wait: bool = True) -> None:
        if ids:
            for row in await self._connection.fetch(
                SQL["lock_runs" if wait else "lock_free_runs"], list(ids)
            ):
                self.live[row["id"]] = await self.from_row(row)

    async def from_row(self, row: Row) -> LiveRun:
        state = RunState(
            row["id"],
            row["requester"],
            row["request"],
            row["state"],
            row["step_count"],
            row["stop_reason"],
            row["detail"],
            row["output"],
        )
        chain = Chain(row["id"], row["tenant"], row["id"], row["seq"], row["head"])
        graph = await self._catalog.graph(self._connection, row["version"])
        return LiveRun(
            state, graph, chain, row["key"], row["created_at"], row["finished_at"], row["summarized"]
        )

    async def load_around(self, nodes: Mapping[str, Collection[str]]) -> None:
        """Load what an event at any of these nodes, of each of these runs, may read."""
        steps: set[tuple[str, str]] = set()
        outputs: set[tuple[str, str]] = set()
        for run_id, names in nodes.items():
            run = self.live.get(run_id)
            for name in names:
                if run and name in run.graph.nodes:
                    needs = run.graph.needs(name)
                    steps.update((run_id, each) for each in needs.steps)
                    outputs.update((run_id, each) for each in needs.outputs)
        if steps:
            for run_id, *fields, gate in await self._connection.fetch(SQL["latest_steps"], *columns(steps)):
                step = StepState._make((*fields, gate and gate_from_json(gate)))
                self.live[run_id].steps[step.name] = step
        digests = [(run_id, digest) for run_id, name in outputs if (digest := self._output(run_id, name))]
        await self._ledger.load(digests)
        for run_id, digest in digests:
            with suppress(Unreadable):
                self.live[run_id].values[digest] = orjson.loads(self._ledger.body(digest))

    def _output(self, run_id: str, name: str) -> str | None:
        run = self.live[run_id]
        if name == REQUEST:
            return run.state.request
        return run.steps[name].output if name in run.steps else None

    def put_steps(self, run: LiveRun, steps: Iterable[StepState]) -> None:
        for step in steps:
            run.steps[step.name] = self._steps[StepId(run.state.id, step.name, step.round)] = step

    def write(self, writes: Writes, now: datetime) -> None:
        """Every change to a run has a record, so the runs to write are those with new records."""
        new: list[tuple[Any, ...]] = []
        changed: list[tuple[Any, ...]] = []
        for run_id in self._ledger.appended.intersection(self.live):
            run = self.live[run_id]
            it, graph = run.state, run.graph
            row = (run_id, it.state, it.step_count, it.stop_reason, it.detail, it.output, run.finished_at)
            rest = (run.summarized, run.chain.seq, run.chain.head)
            if run.is_new:
                new.append(
                    (*row, *rest, run.tenant, graph.name, graph.version, run.key, it.requester, it.request)
                )
            else:
                changed.append(row + rest)
        writes.add("insert_runs", new, now)
        writes.add("update_runs", changed)
        steps = self._steps.items()
        writes.add(
            "put_steps", [(id.run_id, *it[:-1], it.gate and _gate_to_json(it.gate)) for id, it in steps]
        )
        gates = [(id, step.gate) for id, step in steps if step.gate]
        writes.add(
            "insert_gates",
            [
                (str(id), self.live[id.run_id].tenant, *id, it.expires_at)
                for id, it in gates
                if not it.outcome
            ],
        )
        writes.add("close_gates", [(str(id),) for id, gate in gates if gate.outcome and gate.quorum])
