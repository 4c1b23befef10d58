"""How long the console's pages take. It starts a dev stack of its own, and prints JSON.

    python benchmarks/console_pages.py [--runs 100000]

The runs are made through the host, and a tenth of them are left waiting at a gate. Each figure is the median
and the worst of seven requests, in milliseconds, until the whole page has arrived.
"""

import argparse
import asyncio
import json
import os
import sys
import time
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import httpx
from growth import app, leaf

from foureyes import Client

if TYPE_CHECKING:
    from foureyes_local.dev_stack import DevStack

_ABOUT: dict[str, Any] = {"title": "Account {request}", "references": {"account": "request"}}
app.workflow("plain", owner="platform", input=int, **_ABOUT).step(leaf)
gated = app.workflow("gated", owner="platform", input=int, **_ABOUT)
gated.gate("check", subject=gated.step(leaf), group="risk", expires="24h")


async def fill(maker: Client, runs: int) -> None:
    for thousand in range(runs // 1_000):
        accounts = range(thousand * 1_000, (thousand + 1) * 1_000)
        started = await maker.submit_many("plain" if thousand % 10 else "gated", accounts)
        await asyncio.gather(*(it.wait() for it in started))


async def timed(stack: "DevStack", person: str, path: str) -> dict[str, int]:
    url = stack.console_url or ""
    async with httpx.AsyncClient(base_url=url, headers={"Origin": url}, timeout=60, trust_env=False) as http:
        await http.post("/sign-in", data={"sample": f"acme/{person}"})
        times = []
        for _ in range(7):
            started = time.perf_counter()
            (await http.get(f"/t/acme/{path}")).raise_for_status()
            times.append(round((time.perf_counter() - started) * 1000))
    return {"median": median(times), "worst": max(times)}


async def measure(stack: "DevStack", runs: int) -> dict[str, Any]:
    maker, auditor = (Client(stack.address, stack.tokens[f"acme/{it}"]) for it in ("maker", "auditor"))
    async with maker, auditor:
        await fill(maker, runs)
        large = (await (await maker.submit("grow", 5_000)).result()).run_id
        while (log := await auditor.get_log()).sealed < log.size:
            await asyncio.sleep(0.5)
    pages = [
        ("checker1", "inbox"),
        ("checker1", "inbox?q=999"),
        ("checker1", "inbox?q=nothing"),
        ("maker", "inbox"),
        ("maker", "gates"),
        ("maker", "runs"),
        ("maker", "runs?state=waiting"),
        ("maker", "runs?state=running"),
        ("maker", "runs?workflow=plain&stop_reason=completed"),
        ("maker", "runs?search=999"),
        ("maker", "runs?search=maker"),
        ("maker", "runs?search=nothing"),
        ("operator", "operations"),
        ("auditor", "audit"),
        ("auditor", "audit?event_type=gate.opened"),
        ("auditor", f"runs/{large}"),
        ("auditor", f"runs/{large}/replay"),
        ("auditor", f"steps/{large}.count.1"),
    ]
    return {f"{path} as {person}": await timed(stack, person, path) for person, path in pages}


if __name__ == "__main__":
    from foureyes_local.dev_stack import DevStack

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    count = parser.parse_args().runs
    os.chdir(Path(__file__).parent)  # where the workers find this app
    sys.modules["console_pages"] = sys.modules[__name__]  # or its workflows would be added twice
    with DevStack(None, "console_pages", console=True) as running:
        print(json.dumps(asyncio.run(measure(running, count)), indent=2))
