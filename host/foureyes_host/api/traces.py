"""The host's part of a run's trace: a span for each commit, with an event for each record, and the root."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from foureyes.records import Entry, EventType
from foureyes.telemetry.enabling import run_tracer
from foureyes_host.commit.batch import Batch
from foureyes_host.core import Core

if TYPE_CHECKING:
    from foureyes.telemetry.tracing import RunTracer

_FACTS = (
    "step",
    "gate",
    "attempt",
    "cause",
    "choice",
    "outcome",
    "stop_reason",
    "model",
    "tool",
    "action",
    "call",
    "asked_by",
    "prompt_tokens",
    "completion_tokens",
)


@asynccontextmanager
async def tracing_runs(core: Core) -> AsyncIterator[None]:
    with run_tracer("foureyes-host") as tracer:
        if tracer:
            core.observers.append(partial(_trace, tracer))
        yield


def _trace(tracer: "RunTracer", batch: Batch) -> None:
    by_run = defaultdict[str, list[Entry]](list)
    for chain, entry in batch.ledger.entries:
        if chain.run_id:
            by_run[chain.run_id].append(entry)
    now = time.time_ns()
    for run_id, entries in by_run.items():
        run = batch.runs.live[run_id]
        about = {
            "foureyes.tenant": run.tenant,
            "foureyes.workflow": run.graph.name,
            "foureyes.run_id": run_id,
        }
        span = tracer.start_in(
            run_id, entries[0].event_type.value, start_time=batch.began_ns, attributes=about
        )
        for entry in entries:
            facts = {
                f"foureyes.{name}": it if isinstance(it, int) else str(it)
                for name in _FACTS
                if (it := entry.data.get(name))
            }
            span.add_event(entry.event_type.value, facts, now)
        span.end(now)
        if any(entry.event_type == EventType.RUN_FINISHED for entry in entries):
            about["foureyes.stop_reason"] = run.state.stop_reason or ""
            began = int(run.created_at.timestamp() * 1e9)
            tracer.start_root(run_id, f"run {run.graph.name}", start_time=began, attributes=about).end(now)
