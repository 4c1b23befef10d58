"""What waiting runs cost, and how soon timers that are due together fire. It needs Linux.

    python benchmarks/long_cases.py [--waiting 100000] [--timers 10000]

It brings runs to a wait for an event, and reads the processor time of the idle host and of Postgres. Beside
those runs, it then starts others that each wait until one instant, and then run a step.
"""

import argparse
import asyncio
import json
import time
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import uvloop
from stacks import client, cpu_seconds, peak_mb, postgres_pids

from foureyes import Client
from foureyes_host.store.database import connect
from foureyes_local.bench import throughput, until_sealed
from foureyes_local.dev_stack import DevStack

_IDLE_SECONDS = 60
_LEFT = """
SELECT (SELECT count(*) FROM timers WHERE due_at <= $1) AS timers,
    (SELECT count(*) FROM deliveries WHERE run_id IS NOT NULL) AS steps
"""


async def _start(maker: Client, workflow: str, numbers: range, due_at: datetime) -> None:
    await throughput(
        (partial(maker.submit, workflow, {"number": it, "due_at": due_at}) for it in numbers), 256
    )


async def _idle(stack: DevStack) -> dict[str, float]:
    async def used() -> dict[str, float]:
        return {
            "host": cpu_seconds([stack.pids["host"]]),
            "postgres": cpu_seconds(await postgres_pids(stack)),
        }

    before = await used()
    await asyncio.sleep(_IDLE_SECONDS)
    return {name: round((it - before[name]) / _IDLE_SECONDS, 4) for name, it in (await used()).items()}


async def _fire(stack: DevStack, due_at: datetime, count: int) -> dict[str, float]:
    """Seconds from the instant until no timer is left, and until every run has had its step."""
    figures: dict[str, float] = {}
    async with connect(stack.database_url) as connection:
        left = await connection.fetchrow(_LEFT, due_at)
        if left["timers"] != count or datetime.now(UTC) >= due_at:
            raise SystemExit("The runs were not all waiting before their time. Try again on a quiet machine.")
        await asyncio.sleep((due_at - datetime.now(UTC)).total_seconds())
        while left["timers"] or left["steps"]:
            await asyncio.sleep(0.2)
            left, seconds = (
                await connection.fetchrow(_LEFT, due_at),
                (datetime.now(UTC) - due_at).total_seconds(),
            )
            if not left["timers"]:
                figures.setdefault("fired_seconds", round(seconds, 1))
        finished = await connection.fetchval(
            "SELECT count(*) FROM runs WHERE workflow = 'by-timer' AND stop_reason = 'completed'"
        )
    if finished != count:
        raise SystemExit(f"Of {count:,} runs whose timers fired, {finished:,} completed.")
    return figures | {"finished_seconds": round(seconds, 1)}


async def main(waiting: int, timers: int) -> dict[str, object]:
    with chdir(Path(__file__).parent), DevStack(None, "long_cases_app", planner=False) as stack:
        async with client(stack, "acme/maker") as maker, client(stack, "acme/auditor") as auditor:
            started = time.perf_counter()
            await _start(maker, "by-event", range(waiting), datetime.now(UTC))
            seconds_each = (time.perf_counter() - started) / waiting
            await until_sealed(auditor, 600)
            await asyncio.sleep(10)
            idle = await _idle(stack)

            due_at = datetime.now(UTC) + timedelta(seconds=10 + 1.5 * seconds_each * timers)
            await _start(maker, "by-timer", range(waiting, waiting + timers), due_at)
            fired = await _fire(stack, due_at, timers)

            receipt = await maker.send("document", "Here it is.", reference="case=0")
            if (await maker.result(receipt.run_id or "")).output != 0:
                raise SystemExit("The run that had waited longest did not go on.")
        host_mb = round(peak_mb(stack.pids["host"]))
    starts = {"starts_per_s": round(1 / seconds_each)}
    return {"waiting": waiting, **starts, "idle_share": idle, "timers": timers, **fired, "host_mb": host_mb}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiting", type=int, default=100_000)
    parser.add_argument("--timers", type=int, default=10_000)
    print(json.dumps({"cases": uvloop.run(main(**vars(parser.parse_args())))}))
