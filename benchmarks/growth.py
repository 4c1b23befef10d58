"""How long one run takes as it grows. It starts a dev stack of its own, and prints JSON.

    python benchmarks/growth.py [--steps 5000 50000]

The first step spawns one forker for each 5,000 steps. Each forker adds 5,000 leaves with one result, and a
join sees every leaf's output.
"""

import argparse
import asyncio
import json
import os
import time
from pathlib import Path
from statistics import median
from typing import Any

from foureyes import App, Client, StepContext

AT_ONCE = 5_000

app = App()


@app.skill(role="execute")
async def leaf(ctx: StepContext, number: int) -> int:
    return number


@app.skill(role="triage", spawns=[leaf])
async def fork(ctx: StepContext, count: int) -> None:
    for number in range(count):
        ctx.spawn(leaf, number)


@app.skill(role="triage", spawns=[fork])
async def root(ctx: StepContext, steps: int) -> None:
    for start in range(0, steps, AT_ONCE):
        ctx.spawn(fork, min(AT_ONCE, steps - start))


@app.skill(role="triage")
async def count(ctx: StepContext, numbers: list[int]) -> int:
    return len(numbers)


flow = app.workflow("grow", owner="platform", input=int)
flow.step(count, sees=[flow.step(root).spawned(type=int)])

alone = app.workflow("fork", owner="platform", input=int)
alone.step(fork)


async def grow(maker: Client, steps: int) -> float:
    started = time.perf_counter()
    run = await (await maker.submit("grow", steps)).result()
    if (run.stop_reason, run.output) != ("completed", steps):
        raise SystemExit(f"The run ended {run.stop_reason} with {run.output} leaves: {run.detail}")
    seconds = round(time.perf_counter() - started, 2)
    while (await maker.list_runs(workflow="grow", limit=1))[0].seq == run.seq:
        await asyncio.sleep(0.1)  # until the audit agent has summarized it, lest that slow the next run
    return seconds


async def add_at_once(maker: Client) -> float:
    """From the submit until the client hears that the step's 5,000 children are committed."""
    started = time.perf_counter()
    run = await maker.submit("fork", AT_ONCE)
    while (await maker.list_runs(workflow="fork", limit=1))[0].seq < AT_ONCE:
        await asyncio.sleep(0.005)
    seconds = round(time.perf_counter() - started, 2)
    await run.result()
    return seconds


async def measure(address: str, token: str, sizes: list[int]) -> dict[str, Any]:
    async with Client(address, token) as maker:
        await grow(maker, 100)
        adding = [await add_at_once(maker) for _ in range(3)]
        rounds = [{size: await grow(maker, size) for size in sizes} for _ in range(3)]
    seconds = {size: [each[size] for each in rounds] for size in sizes}
    ratio = round(median(seconds[max(sizes)]) / median(seconds[min(sizes)]), 1)
    return {"seconds_to_add_5000": adding, "seconds_by_steps": seconds, "ratio": ratio}


if __name__ == "__main__":
    from foureyes_local.dev_stack import DevStack

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="+", default=[5_000, 50_000])
    sizes = parser.parse_args().steps
    os.chdir(Path(__file__).parent)  # where the workers find this app
    with DevStack(None, "growth") as stack:
        print(json.dumps(asyncio.run(measure(stack.address, stack.tokens["acme/maker"], sizes)), indent=2))
