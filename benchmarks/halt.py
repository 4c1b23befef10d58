"""How soon running handlers are told of a halt. It starts a dev stack of its own, and prints JSON.

    python benchmarks/halt.py [--runs 1000]

Every run is inside a handler that would never return. The clock starts before `halt` is called.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from foureyes import App, Client, StepContext
from foureyes_local.dev_stack import DevStack

app = App()


def note(name: str) -> None:
    with open(Path(os.environ["HALT_FOLDER"], name), "a") as file:
        print(time.time(), file=file)


@app.skill(role="execute")
async def busy(ctx: StepContext) -> None:
    note("started")
    try:
        await asyncio.Future()
    finally:
        note("stopped")


app.workflow("busy", owner="platform").step(busy)


async def times(path: Path, count: int) -> list[float]:
    async with asyncio.timeout(60):
        while len(lines := path.read_text().split()) < count:
            await asyncio.sleep(0.05)
    path.write_text("")
    return sorted(map(float, lines))


async def measure(stack: DevStack, folder: Path, runs: int) -> list[dict[str, Any]]:
    rounds = []
    maker, operator = (Client(stack.address, stack.tokens[f"acme/{it}"]) for it in ("maker", "operator"))
    async with maker, operator:
        await maker.submit_many("busy", ["text"] * runs)
        for _ in range(3):
            await operator.unhalt(reason="To be measured.")
            await times(folder / "started", runs)
            await asyncio.sleep(1)
            began = time.time()
            receipt = await operator.halt(reason="Measuring.")
            returned = time.time()
            stopped = await times(folder / "stopped", runs)
            seconds = {"returned": returned, "median_told": stopped[runs // 2], "last_told": stopped[-1]}
            rounds.append(
                {"stopped": receipt.stopped, **{name: round(it - began, 2) for name, it in seconds.items()}}
            )
    return rounds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    runs = parser.parse_args().runs
    os.chdir(Path(__file__).parent)  # where the workers find this app
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HALT_FOLDER"] = folder
        for name in ("started", "stopped"):
            Path(folder, name).touch()
        with DevStack(None, "halt") as stack:
            command = ["worker", "--app", "halt", "--role", "execute", "--concurrency", str(runs)]
            key = {"FOUREYES_ADDRESS": stack.address, "FOUREYES_TOKEN": stack.worker_tokens["execute"]}
            worker = subprocess.Popen(
                [sys.executable, "-m", "foureyes_cli", *command],
                env=os.environ | key,
                stderr=subprocess.DEVNULL,
            )
            try:
                print(json.dumps(asyncio.run(measure(stack, Path(folder), runs)), indent=2))
            finally:
                worker.kill()
                worker.wait()
