"""Measures the four-step benchmark on a dev stack, through the same client that users have."""

import asyncio
import time
from dataclasses import dataclass

from foureyes import Client, FoureyesError
from foureyes.records import EventType
from foureyes_examples.benchmark import PAYLOAD, flow

APP = "foureyes_examples.benchmark"
_WARM_UP_RUNS = 200
_SUMMARY_SECONDS = 60


@dataclass(frozen=True)
class Figures:
    runs: int
    concurrency: int
    runs_per_s: float
    p50_ms: float
    p99_ms: float
    audit_lag_s: float
    """From the last result to the audit agent's summary of it."""


async def measure(maker: Client, auditor: Client, runs: int, concurrency: int, latency_runs: int) -> Figures:
    """Latency is taken one run at a time, and throughput with `concurrency` runs in flight."""
    await _summarized(auditor, await _closed_loop(maker, _WARM_UP_RUNS, 10))
    latencies = []
    for _ in range(latency_runs):
        started = time.perf_counter()
        await _one(maker)
        latencies.append((time.perf_counter() - started) * 1000)
    latencies.sort()
    started = time.perf_counter()
    last = await _closed_loop(maker, runs, concurrency)
    ended = time.perf_counter()
    await _summarized(auditor, last)
    return Figures(
        runs=runs,
        concurrency=concurrency,
        runs_per_s=round(runs / (ended - started), 1),
        p50_ms=round(latencies[len(latencies) // 2], 2),
        p99_ms=round(latencies[-1 - len(latencies) // 100], 2),
        audit_lag_s=round(time.perf_counter() - ended, 2),
    )


async def _one(client: Client) -> str:
    run = await (await client.submit(flow.name, PAYLOAD)).result()
    if (run.stop_reason, run.output) != ("completed", PAYLOAD):
        raise FoureyesError(
            f"The benchmark's run {run.run_id} ended '{run.stop_reason}' with the wrong output."
        )
    return run.run_id


async def _closed_loop(client: Client, runs: int, concurrency: int) -> str:
    """Gives the id of the last run to finish."""
    remaining = iter(range(runs))
    last = ""

    async def lane() -> None:
        nonlocal last
        for _ in remaining:
            last = await _one(client)

    await asyncio.gather(*(lane() for _ in range(concurrency)))
    return last


async def _summarized(auditor: Client, run_id: str) -> None:
    deadline = time.monotonic() + _SUMMARY_SECONDS
    while EventType.RUN_SUMMARIZED not in [
        it.event_type async for it in auditor.records(run_id, payloads=False)
    ]:
        if time.monotonic() > deadline:
            raise FoureyesError(
                f"The audit agent had not summarized the last run after {_SUMMARY_SECONDS} s."
            )
        await asyncio.sleep(0.02)
