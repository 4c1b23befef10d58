"""Fills one database by running the benchmark without a pause, then compares it with an empty one.

    python benchmarks/endurance.py [--runs 1000000] [--gates 100000]

Each minute it prints the rate, the queue table's size and the sealing lag. A million runs need 25 GB of disk.
"""

import argparse
import asyncio
import json
import sys
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import repeat
from multiprocessing import get_context
from statistics import median
from typing import Any, NamedTuple, TypeVar

import uvloop
from load_app import gated
from stacks import IN_FLIGHT, peak_mb, stack_for

from foureyes import Client
from foureyes_local.bench import Workload, table_bytes, throughput, until_sealed
from foureyes_local.dev_stack import DevStack

_Result = TypeVar("_Result")
_Load = Callable[..., Coroutine[Any, Any, _Result]]

_WORK = Workload()
_MEASURED_RUNS = 10_000
_ROUNDS = 9  # On a shared machine, one round's rate may be a fifth off the next one's.


class _Target(NamedTuple):
    address: str
    database_url: str
    tokens: dict[str, str]
    host_pid: int

    def client(self, name: str) -> Client:
        return Client(self.address, self.tokens[f"acme/{name}"])


async def _minutes(target: _Target, maker: Client, auditor: Client, runs: int) -> list[dict[str, float]]:
    remaining, finished = iter(range(runs)), 0

    async def lane() -> None:
        nonlocal finished
        for _ in remaining:
            await _WORK.run(maker)
            finished += 1

    lanes, minutes = asyncio.gather(*(lane() for _ in range(IN_FLIGHT))), list[dict[str, float]]()
    before, since = 0, time.perf_counter()
    while not (await asyncio.wait([lanes], timeout=since + 60 - time.perf_counter()))[0]:
        rate = (finished - before) / (time.perf_counter() - since)
        before, since = finished, time.perf_counter()
        minutes.append(
            {
                "runs_per_s": round(rate),
                "queue_mb": round((await table_bytes(target.database_url))["deliveries"] / 1e6, 1),
                "sealing_lag_s": round(await until_sealed(auditor, 600), 1),
                "host_mb": round(peak_mb(target.host_pid)),
            }
        )
        print(f"minute {len(minutes)}: {json.dumps(minutes[-1])}", file=sys.stderr, flush=True)
    lanes.result()
    return minutes


async def _fill(target: _Target, runs: int, gates: int) -> dict[str, Any]:
    async with target.client("maker") as maker, target.client("auditor") as auditor:
        minutes = await _minutes(target, maker, auditor, runs)
        await until_sealed(auditor, 600)
        sizes = await table_bytes(target.database_url)
        for start in range(0, gates, 1_000):
            opening = await maker.submit_many(gated.name, range(start, min(start + 1_000, gates)))
            if {it.state for it in await asyncio.gather(*(it.wait() for it in opening))} != {"waiting"}:
                raise SystemExit("A run did not reach its gate.")
        await until_sealed(auditor, 600)
    return {
        "minutes": minutes,
        "bytes_per_run": round(sizes.total() / runs),
        "bytes_per_run_by_table": {
            name: round(size / runs) for name, size in sizes.most_common() if size > runs
        },
    }


async def _rate(target: _Target) -> float:
    async with target.client("maker") as maker, target.client("auditor") as auditor:
        run = partial(_WORK.run, maker)
        await throughput(repeat(run, 500), IN_FLIGHT)
        rate = await throughput(repeat(run, _MEASURED_RUNS), IN_FLIGHT)
        await until_sealed(auditor)
    return rate


def _run(load: _Load[_Result], *arguments: object) -> _Result:
    return uvloop.run(load(*arguments))


def _apart(load: _Load[_Result], stack: DevStack, *arguments: int) -> _Result:
    """In a new process. Starting a stack uses gRPC on its own loop, and two such loops slow each other."""
    target = _Target(stack.address, stack.database_url, stack.tokens, stack.pids["host"])
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_run, load, target, *arguments).result()


def endurance(runs: int, gates: int) -> dict[str, Any]:
    full, empty = [], []
    with stack_for() as stack:
        filled = _apart(_fill, stack, runs, gates)
        print(f"bytes for a run: {json.dumps(filled['bytes_per_run_by_table'])}", file=sys.stderr, flush=True)
        for _ in range(_ROUNDS):
            full.append(_apart(_rate, stack))
            with stack_for() as fresh:
                empty.append(_apart(_rate, fresh))
            print(f"runs/s: {full[-1]:.0f} full, {empty[-1]:.0f} empty", file=sys.stderr, flush=True)
    return filled | {"full": median(full), "empty": median(empty), "share": median(full) / median(empty)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--gates", type=int, default=100_000)
    print(json.dumps({"endurance": endurance(**vars(parser.parse_args()))}))
