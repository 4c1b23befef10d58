"""A host's peak memory as files of growing size go in and come out again. Linux only.

    python benchmarks/file_memory.py [--mib 10 100 500]

It starts a dev stack of its own, and prints JSON.
"""

import argparse
import asyncio
import filecmp
import json
import os
import re
import tempfile
import time
from pathlib import Path
from typing import Any

from foureyes import App, Client, File, StepContext
from foureyes_local.dev_stack import DevStack

app = App()


@app.skill(role="triage")
async def weigh(ctx: StepContext, file: File) -> int:
    return sum([len(part) async for part in ctx.stream(file)])


app.workflow("weigh", owner="platform", input=File).step(weigh)


def peak_mib(pid: int) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) // 1024


async def measure(stack: DevStack, folder: Path, sizes: list[int]) -> dict[int, Any]:
    figures: dict[int, Any] = {0: {"host_peak_mib": peak_mib(stack.pids["host"])}}
    async with Client(stack.address, stack.tokens["acme/maker"]) as maker:
        for mib in sorted(sizes):
            with (folder / "in").open("wb") as source:
                source.writelines(os.urandom(2**20) for _ in range(mib))
            started = time.perf_counter()
            file = await maker.upload(folder / "in")
            run = await (await maker.submit("weigh", file)).result()
            await maker.download(file, folder / "out")
            seconds = round(time.perf_counter() - started, 1)
            if run.output != mib * 2**20 or not filecmp.cmp(folder / "in", folder / "out", shallow=False):
                raise SystemExit(f"The file of {mib} MiB did not come through whole.")
            figures[mib] = {"host_peak_mib": peak_mib(stack.pids["host"]), "seconds": seconds}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, nargs="+", default=[10, 100, 500])
    sizes = parser.parse_args().mib
    os.chdir(Path(__file__).parent)  # where the workers find this app
    with tempfile.TemporaryDirectory() as folder, DevStack(None, "file_memory") as stack:
        print(json.dumps(asyncio.run(measure(stack, Path(folder), sizes)), indent=2))
