"""How the database grows under a steady load with archiving on.

    python benchmarks/archiving.py [--minutes 40] [--rate 10] [--warm-up 8]

Each run has four steps, an idempotency key and a reference of its own. The size is `pg_database_size`, so it
has every table and index, and their dead rows. Nothing is vacuumed by hand. During the warm-up the busy
tables reach the size that autovacuum keeps them at. They swing about it by a megabyte, so growth is the slope
of a line through every minute's sample. At the end, the archives and the live log are verified.
"""

import argparse
import asyncio
import itertools
import json
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import linear_regression
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from uuid import uuid4

import uvloop
from stacks import client, peak_mb, stack_for

from foureyes import Client, verify
from foureyes_examples.benchmark import PAYLOAD, flow
from foureyes_host.store.database import connect
from foureyes_local.bench import table_bytes
from foureyes_local.dev_stack import DevStack

_AGE = "30s"


class _Sample(NamedTuple):
    runs: int
    database: int
    tables: Counter[str]


class _Load:
    def __init__(self, maker: Client, rate: float) -> None:
        self._maker, self._rate = maker, rate
        self.finished = 0

    async def go_on(self) -> None:
        """Runs start on time, however long earlier ones take."""
        started = time.monotonic()
        async with asyncio.TaskGroup() as runs:
            for number in itertools.count():
                await asyncio.sleep(started + number / self._rate - time.monotonic())
                runs.create_task(self._run(number))

    async def _run(self, number: int) -> None:
        handle = await self._maker.submit(flow.name, PAYLOAD, key=str(uuid4()), references=[f"case={number}"])
        if (run := await handle.result()).stop_reason != "completed":
            raise SystemExit(f"The run {run.run_id} ended {run.stop_reason}.")
        self.finished += 1


async def _each_minute(stack: DevStack, load: _Load, minutes: int) -> list[_Sample]:
    samples = list[_Sample]()
    for minute in range(1, minutes + 1):
        await asyncio.sleep(60)
        async with connect(stack.database_url) as connection:
            size = await connection.fetchval("SELECT pg_database_size(current_database())")
        samples.append(_Sample(load.finished, size, await table_bytes(stack.database_url)))
        print(f"minute {minute}: {load.finished:,} runs, {size / 1e6:.2f} MB", file=sys.stderr, flush=True)
    return samples


async def _verified_runs(stack: DevStack) -> int:
    with TemporaryDirectory() as folder:
        async with client(stack, "acme/auditor") as auditor:
            await auditor.export(live := Path(folder, "live.zip"), live=True)
        verdict = verify(live, stack.witness_key.read_text(), archives=stack.folder / "archives")
    if verdict.failures:
        raise SystemExit(f"The history does not verify: {verdict.failures[0].text}")
    return verdict.runs


async def archiving(minutes: int, rate: float, warm_up: int) -> dict[str, Any]:
    with stack_for(None) as stack:
        async with client(stack, "acme/admin") as admin, client(stack, "acme/admin2") as other:
            if change := await admin.set_rules({"archive_after": _AGE}):
                await other.second(change, reason="For the benchmark.")
        async with client(stack, "acme/maker") as maker, asyncio.TaskGroup() as tasks:
            loading = tasks.create_task((load := _Load(maker, rate)).go_on())
            samples = (await _each_minute(stack, load, warm_up + minutes))[warm_up - 1 :]
            loading.cancel()
        if (verified := await _verified_runs(stack)) < load.finished:
            raise SystemExit(f"The history has only {verified:,} of {load.finished:,} runs.")
        archived = sum(it.stat().st_size for it in (stack.folder / "archives").rglob("*.zip"))
        host_mb = peak_mb(stack.pids["host"])
    runs = [it.runs for it in samples]

    def growth(sizes: list[int]) -> int:
        return round(linear_regression(runs, sizes).slope)

    by_table = {name: growth([it.tables[name] for it in samples]) for name in samples[-1].tables}
    return {
        "runs": runs[-1] - runs[0],
        "bytes_per_run": growth([it.database for it in samples]),
        "bytes_per_run_by_table": {name: size for name, size in by_table.items() if size},
        "archive_bytes_per_run": round(archived / load.finished),
        "verified_runs": verified,
        "host_mb": round(host_mb),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=40)
    parser.add_argument("--rate", type=float, default=10, help="runs a second")
    parser.add_argument("--warm-up", type=int, default=8, help="minutes")
    print(json.dumps({"archiving": uvloop.run(archiving(**vars(parser.parse_args())))}))
