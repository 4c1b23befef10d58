"""Measures a peer: warm-up, latency one run at a time, then closed-loop throughput from every driver.

A peer is an async context manager that yields a function which does one run. CPU covers this process
tree and the tree under --server-pid, for the throughput phase only.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from importlib.metadata import version
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Barrier
from typing import NamedTuple

import psutil
import uvloop

Payload = dict[str, object]
Run = Callable[[], Awaitable[None]]
Peer = Callable[[argparse.Namespace, int], AbstractAsyncContextManager[Run]]

STAGES = ("triage", "execute", "approve", "audit")
# 500 bytes as JSON.
PAYLOAD: Payload = {
    "tenant": "acme",
    "case_id": "C-000123",
    "amount": 1234.5,
    "tags": ["kyc", "eu", "priority"],
    "note": "x" * 396,
}
SPAWN = multiprocessing.get_context("spawn")

_PHASE_SECONDS = 240
_WARM_UP_RUNS = 30


class _Clocks(NamedTuple):
    """Seconds: on the wall, and of CPU."""

    wall: float
    app: float
    server: float
    machine: float


def parser(concurrency: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser()
    options.add_argument("target", help="a database URL, or host:port")
    options.add_argument("runs", type=int)
    options.add_argument("--concurrency", type=int, default=concurrency, help="for each driver process")
    options.add_argument("--procs", type=int, default=1, help="driver processes")
    options.add_argument("--latency-runs", type=int, default=200)
    options.add_argument("--server-pid", type=int, help="of Postgres, to count its CPU and memory")
    return options


def measure(name: str, peer: Peer, args: argparse.Namespace, packages: Sequence[str]) -> None:
    """Print one line of JSON. Each wait on the barrier here has its twin in `_drive`."""
    barrier = SPAWN.Barrier(args.procs + 1, timeout=_PHASE_SECONDS)
    latencies: Queue[list[float]] = SPAWN.Queue()
    drivers = [
        SPAWN.Process(target=_driver, args=(peer, args, index, barrier, latencies))
        for index in range(args.procs)
    ]
    for driver in drivers:
        driver.start()
    try:
        for _ in drivers:
            barrier.wait()  # One more has started.
        barrier.wait()  # Warm.
        barrier.wait()  # Latency is measured.
        times = latencies.get()
        before = _clocks(args.server_pid)
        barrier.wait()  # Go.
        barrier.wait()  # Done.
        spent = _Clocks(*(end - start for start, end in zip(before, _clocks(args.server_pid), strict=True)))

        row = {"peer": name} | {k: v for k, v in vars(args).items() if k not in ("target", "server_pid")}
        if runs := args.runs // args.procs * args.procs:
            row |= _throughput(runs, spent)
            row["app_rss_mb"] = sum(_megabytes(driver.pid, "rss") for driver in drivers)
            row["server_pss_mb"] = _megabytes(args.server_pid, "pss")
        if times:
            row["p50_ms"] = round(times[len(times) // 2], 2)
            row["p99_ms"] = round(times[-1 - len(times) // 100], 2)
        row["versions"] = {package: version(package) for package in packages}
        print(json.dumps(row), flush=True)

        barrier.wait()  # Memory is measured, so they may leave.
        for driver in drivers:
            driver.join(15)
    finally:
        for driver in drivers:
            if driver.is_alive():
                with suppress(psutil.NoSuchProcess):
                    for process in reversed(_tree(driver.pid)):
                        process.kill()


def _driver(
    peer: Peer, args: argparse.Namespace, index: int, barrier: Barrier, latencies: "Queue[list[float]]"
) -> None:
    try:
        uvloop.run(_drive(peer, args, index, barrier, latencies))
    except BaseException:
        barrier.abort()  # Or the others would wait out the phase.
        raise


async def _drive(
    peer: Peer, args: argparse.Namespace, index: int, barrier: Barrier, latencies: "Queue[list[float]]"
) -> None:
    async def meet() -> None:
        await asyncio.to_thread(barrier.wait)

    async with AsyncExitStack() as stack:
        # One by one, since a peer's schema set-up may not be safe to run concurrently.
        for turn in range(args.procs):
            if turn == index:
                run = await stack.enter_async_context(peer(args, index))
            await meet()
        await _closed_loop(run, _WARM_UP_RUNS, min(args.concurrency, 10))
        await meet()
        if index == 0:
            latencies.put(sorted([await _milliseconds(run) for _ in range(args.latency_runs)]))
        await meet()
        await meet()
        await _closed_loop(run, args.runs // args.procs, args.concurrency)
        await meet()
        await meet()


async def _closed_loop(run: Run, runs: int, concurrency: int) -> None:
    remaining = iter(range(runs))

    async def lane() -> None:
        for _ in remaining:
            await run()

    await asyncio.gather(*(lane() for _ in range(concurrency)))


async def _milliseconds(run: Run) -> float:
    start = time.perf_counter()
    await run()
    return (time.perf_counter() - start) * 1e3


def _throughput(runs: int, spent: _Clocks) -> dict[str, float]:
    cpu = spent.app + spent.server
    return {
        "runs_per_s": round(runs / spent.wall, 1),
        "wall_s": round(spent.wall, 2),
        "cpu_s": round(cpu, 2),
        "cpu_ms_per_run": round(cpu / runs * 1e3, 3),
        "server_cpu_ms_per_run": round(spent.server / runs * 1e3, 3),
        "other_load_cores": round((spent.machine - cpu) / spent.wall, 2),
    }


def _clocks(server_pid: int | None) -> _Clocks:
    machine = psutil.cpu_times()
    busy = machine.user + machine.nice + machine.system + machine.softirq
    return _Clocks(time.perf_counter(), _cpu_seconds(os.getpid()), _cpu_seconds(server_pid), busy)


def _cpu_seconds(pid: int | None) -> float:
    total = 0.0
    for process in _tree(pid):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # Its own, and its reaped children's.
    return total


def _megabytes(pid: int | None, field: str) -> int:
    total = 0
    for process in _tree(pid):
        with suppress(psutil.NoSuchProcess):
            total += getattr(process.memory_full_info(), field)
    return round(total / 2**20)


def _tree(pid: int | None) -> list[psutil.Process]:
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)] if pid else []
