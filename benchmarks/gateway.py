"""The time that the gateway adds to a free call. It starts a dev stack of its own, and prints JSON.

    python benchmarks/gateway.py [--calls 300]

The official Python client reads a small file from the reference filesystem server, in turn directly
over stdio and through the gateway. It needs node and npm.
"""

import argparse
import asyncio
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from foureyes_local.dev_stack import DevStack

_PACKAGES = Path(__file__).parent.parent / "tests/upstream/node"
_SERVER = ["node", "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js", "."]
_WARM_UP, _PAUSE_SECONDS = 20, 0.05


async def measure(stack: DevStack, calls: int) -> dict[str, float]:
    note = Path("note.txt").absolute()
    note.write_text(text := "The quarter closed on time. " * 40)
    headers = {"Authorization": f"Bearer {stack.tokens['acme/maker']}"}
    async with (
        httpx2.AsyncClient(headers=headers) as http,
        mcp.Client(streamable_http_client(str(stack.mcp_url), http_client=http)) as gateway,
        mcp.Client(mcp.StdioServerParameters(command=_SERVER[0], args=_SERVER[1:])) as direct,
    ):
        took: dict[str, list[float]] = {"direct": [], "gateway": []}
        for _ in range(_WARM_UP + calls):
            for name, client in ("direct", direct), ("gateway", gateway):
                await asyncio.sleep(_PAUSE_SECONDS)
                began = time.perf_counter()
                result = await client.call_tool("read_text_file", {"path": str(note)})
                took[name].append((time.perf_counter() - began) * 1000)
                assert [it.text for it in result.content] == [text], result
    figures = {
        f"{name}_p{at}_ms": round(statistics.quantiles(times[_WARM_UP:], n=100)[at - 1], 1)
        for name, times in took.items()
        for at in (50, 99)
    }
    return figures | {"added_p50_ms": round(figures["gateway_p50_ms"] - figures["direct_p50_ms"], 1)}


def main(calls: int) -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(shutil.copytree(_PACKAGES, Path(folder, "gateway"))):
        install = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
        server = {"command": _SERVER, "tools": {"read_text_file": "free"}}
        Path("gateway.yaml").write_text(json.dumps({"owner": "platform", "servers": {"files": server}}))
        with DevStack(None, "gateway.yaml", api=True) as stack:
            print(json.dumps({"gateway": asyncio.run(measure(stack, calls))}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=300)
    main(**vars(parser.parse_args()))
