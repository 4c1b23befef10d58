"""The stack under particular loads. Each starts a stack of its own, and gives its figures.

python benchmarks/load.py in_flight | tenants | fairness | memory | idle
"""

import argparse
import asyncio
import json
import time
from collections import Counter
from datetime import timedelta
from typing import Any

import uvloop
from load_app import MODEL_SECONDS, app, slow
from stacks import IN_FLIGHT, client, cpu_seconds, peak_mb, postgres_pids, stack_for

from foureyes import Client
from foureyes_examples.benchmark import PAYLOAD, flow
from foureyes_host.database import SQL, connect
from foureyes_local.bench import milliseconds, percentile, throughput, until_sealed
from foureyes_local.dev_stack import DevStack
from foureyes_local.publishing import publish_all

Figures = dict[str, float]


async def in_flight(steps: int = 5_000, warm_up: float = 10, seconds: float = 16) -> Figures:
    """A closed loop of runs whose steps each sleep. It is measured once the lanes have spread out."""
    finished = 0

    async def lane(maker: Client, delay: float) -> None:
        nonlocal finished
        await asyncio.sleep(delay)
        while True:
            await milliseconds(maker, slow.name)
            finished += 1

    with stack_for(steps) as stack:
        async with client(stack, "acme/maker") as maker:
            spread = 4 * MODEL_SECONDS / steps
            lanes = asyncio.gather(*(lane(maker, number * spread) for number in range(steps)))
            await asyncio.sleep(warm_up)
            before, started = finished, time.perf_counter()
            await asyncio.sleep(seconds)
            rate = 4 * (finished - before) / (time.perf_counter() - started)
            if lanes.done():
                lanes.result()
            lanes.cancel()
            await asyncio.gather(lanes, return_exceptions=True)
    return {"steps_per_s": rate, "share_of_best": rate * MODEL_SECONDS / steps}


async def _used(stack: DevStack) -> Counter[str]:
    """So far: the milliseconds of processor time of each part, and the kilobytes of WAL."""
    parts = {name: [pid] for name, pid in stack.pids.items() if name != "postgres"}
    parts["postgres"] = await postgres_pids(stack)
    used = {f"{name}_ms": round(1000 * cpu_seconds(pids)) for name, pids in parts.items()}
    async with connect(stack.database_url) as connection:
        wal = await connection.fetchval("SELECT pg_current_wal_lsn() - '0/0'")
    return Counter(used, client_ms=round(1000 * time.process_time()), wal_kb=int(wal) // 1000)


async def _costed(stack: DevStack, makers: list[Client], runs: int) -> tuple[float, Figures]:
    """Runs a second, and what one run used."""
    before = await _used(stack)
    rate = await throughput(makers, runs, IN_FLIGHT)
    return rate, {name: used / runs for name, used in (await _used(stack) - before).items()}


async def tenants(count: int = 1_000, runs: int = 10_000) -> dict[str, Any]:
    """One tenant, then many, then one again. The many are measured once their sealing lag is steady."""
    names = [f"tenant{number}" for number in range(count)]
    with stack_for(more_tenants=names) as stack:
        admin, second = (Client(stack.address, token) for token in stack.founder_tokens)
        async with admin, second:
            key = await admin.create_key("every/maker", ["maker"], tenants=names)
            benchmark = [it for it in app.definitions() if it.name == flow.name]
            for start in range(0, count, 100):
                pairs = ((admin.for_tenant(it), second.for_tenant(it)) for it in names[start : start + 100])
                await asyncio.gather(*(publish_all(*pair, benchmark) for pair in pairs))
        async with Client(stack.address, key.token) as maker:
            makers = [maker.for_tenant(name) for name in names]
            await throughput(makers, count, IN_FLIGHT)
            await _all_sealed(stack)
            before, cost_of_one = await _costed(stack, makers[:1], runs)
            await _all_sealed(stack)
            await throughput(makers, 3 * runs // 2, IN_FLIGHT)
            many, cost_of_many = await _costed(stack, makers, runs)
            lag = await _sealing_lag(stack)
            await _all_sealed(stack)
            one = (before + await throughput(makers[:1], runs, IN_FLIGHT)) / 2
    return {
        "one_tenant": one,
        "many_tenants": many,
        "share": many / one,
        "sealing_lag_s": lag,
        "a_run_of_one": cost_of_one,
        "a_run_of_many": cost_of_many,
    }


async def _sealing_lag(stack: DevStack) -> float:
    async with connect(stack.database_url) as connection:
        rows = await connection.fetch(SQL["tenant_metrics"], timedelta())
    return max(float(row["sealing_lag_seconds"]) for row in rows)


async def _all_sealed(stack: DevStack) -> None:
    behind = (
        "SELECT EXISTS (SELECT FROM unsequenced)"
        " OR EXISTS (SELECT FROM logs LEFT JOIN seals USING (tenant) WHERE coalesce(sealed, 0) < size)"
    )
    async with connect(stack.database_url) as connection, asyncio.timeout(300):
        while await connection.fetchval(behind):
            await asyncio.sleep(0.1)


async def _queue_at_once(stack: DevStack, runs: int) -> None:
    """For acme, under a halt, or the workers would finish them nearly as fast as they are submitted."""
    async with (
        client(stack, "acme/maker") as maker,
        client(stack, "acme/operator") as operator,
        client(stack, "acme/operator2") as other,
    ):
        await operator.halt(reason="So that every run is queued at once.")
        await maker.submit_many(flow.name, [PAYLOAD] * runs)
        if change := await operator.unhalt(reason="They are queued."):
            await other.second(change, reason="They are queued.")


async def fairness(queued: int = 10_000, samples: int = 400) -> Figures:
    """globex runs one at a time while the workers go through acme's backlog, which starts at thrice this."""
    with stack_for(None) as stack:
        async with client(stack, "globex/maker") as quiet, client(stack, "acme/operator") as operator:
            await milliseconds(quiet)
            await _queue_at_once(stack, 3 * queued)
            latencies = sorted([await milliseconds(quiet) for _ in range(samples)])
            left = sum(it.ready for it in await operator.list_backlogs())
    if left < queued:
        raise SystemExit(f"Only {left:,} of the busy tenant's steps were still queued at the end.")
    return {"p50_ms": percentile(latencies, 50), "p99_ms": percentile(latencies, 99), "queued_at_end": left}


async def memory(queued: int = 100_000, seconds: float = 15) -> Figures:
    """The peaks, from the start until the workers have worked on the whole backlog for a while."""
    with stack_for(None) as stack:
        await _queue_at_once(stack, queued)
        async with client(stack, "acme/operator") as operator:
            await asyncio.sleep(seconds)
            if sum(it.steps for it in await operator.get_activity(hours=2)) < 1_000:
                raise SystemExit("The workers did not start on the backlog.")
        peaks = {name: peak_mb(pid) for name, pid in stack.pids.items()}
    return {"host_mb": peaks.pop("host"), "worker_mb": max(peaks.values())}


async def idle(seconds: float = 30) -> Figures:
    """The host, five workers and Postgres, after some work."""
    with stack_for(None) as stack:
        async with client(stack, "acme/maker") as maker, client(stack, "acme/auditor") as auditor:
            await throughput([maker], 100, 10)
            await until_sealed(auditor)
        await asyncio.sleep(5)
        pids = [*stack.pids.values(), *await postgres_pids(stack)]
        before = cpu_seconds(pids)
        await asyncio.sleep(seconds)
        return {"share_of_a_core": (cpu_seconds(pids) - before) / seconds}


LOADS = {it.__name__: it for it in (in_flight, tenants, fairness, memory, idle)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("load", choices=LOADS)
    name = parser.parse_args().load
    print(json.dumps({name: uvloop.run(LOADS[name]())}))
