"""A host under many of the largest payloads at once: its peak memory, and how long a halt takes meanwhile.

    python benchmarks/flood.py submits | uploads | results | reads | inbox [--count 200]

`results` has a worker return them. `inbox` lists gates whose requests are costly to mask. It needs Linux.
"""

import argparse
import asyncio
import json
import os
import time
from contextlib import AsyncExitStack, chdir
from pathlib import Path
from tempfile import NamedTemporaryFile

import uvloop
from stacks import client, peak_mb

from foureyes import App, Client, StepContext, limits
from foureyes_local.dev_stack import DevStack

_SIZE = limits.PAYLOAD_BYTES - 100

app = App()


@app.skill(role="triage")
async def weigh(ctx: StepContext, text: str) -> int:
    return len(text)


@app.skill(role="triage")
async def grow(ctx: StepContext, unit: str) -> str:
    return unit * (_SIZE // len(unit))


app.workflow("weigh", owner="platform", input=str).step(weigh)
(grown := app.workflow("grow", owner="platform", input=str)).step(weigh, after=grown.step(grow))
(gated := app.workflow("gated", owner="platform", input=str)).gate(
    "check", subject=gated.request, group="risk"
)


async def submits(stack: DevStack, makers: list[Client]) -> None:
    text = os.urandom(_SIZE // 2).hex()
    for run in await asyncio.gather(*(it.submit("weigh", text) for it in makers)):
        assert (await run.result()).output == len(text)


async def uploads(stack: DevStack, makers: list[Client]) -> None:
    with NamedTemporaryFile() as file:
        Path(file.name).write_bytes(os.urandom(_SIZE))
        await asyncio.gather(*(it.upload(file.name) for it in makers))


async def results(stack: DevStack, makers: list[Client]) -> None:
    for run in await makers[0].submit_many("grow", "x" * len(makers)):
        assert (await run.result()).output == _SIZE


async def reads(stack: DevStack, makers: list[Client]) -> None:
    async def read(maker: Client) -> None:
        assert len((await maker.get_run(run.run_id)).input) == _SIZE

    run = await makers[0].submit("weigh", "x" * _SIZE)
    await asyncio.gather(*map(read, makers))


async def inbox(stack: DevStack, makers: list[Client]) -> None:
    for maker, unit in zip(makers, ("4444 ", "5555 "), strict=False):
        await (await maker.submit("gated", unit * (_SIZE // len(unit)))).wait()
    async with client(stack, "acme/checker1") as checker:
        assert await checker.inbox()


FLOODS = {it.__name__: it for it in (submits, uploads, results, reads, inbox)}


async def measure(stack: DevStack, flood: str, count: int) -> dict[str, float]:
    """Each caller has a connection of its own. The halts are another tenant's, so the flood goes on."""
    async with AsyncExitStack() as clients:
        operator = await clients.enter_async_context(client(stack, "globex/operator"))
        makers = [await clients.enter_async_context(client(stack, "acme/maker")) for _ in range(count)]
        for it in (operator, *makers):
            await it.whoami()
        before, started, halts = peak_mb(stack.pids["host"]), time.perf_counter(), []
        flooding = asyncio.create_task(FLOODS[flood](stack, makers))
        while not (await asyncio.wait([flooding], timeout=0.5))[0]:
            asked = time.perf_counter()
            await operator.halt(reason="To see that it gets through.")
            halts.append(time.perf_counter() - asked)
        flooding.result()
    return {
        "seconds": round(time.perf_counter() - started, 1),
        "host_mb_before": round(before),
        "host_mb": round(peak_mb(stack.pids["host"])),
        "median_halt_s": round(sorted(halts or [0])[len(halts) // 2], 2),
        "slowest_halt_s": round(max(halts, default=0), 2),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flood", choices=FLOODS)
    parser.add_argument("--count", type=int, default=200, help="callers at once")
    options = parser.parse_args()
    with chdir(Path(__file__).parent), DevStack(None, "flood") as stack:
        print(json.dumps({options.flood: uvloop.run(measure(stack, options.flood, options.count))}))
