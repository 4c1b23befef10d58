"""A worker's resident memory as the number of agent keys that it has served grows. Linux only.

    python benchmarks/agent_memory.py [--keys 10000 100000] [--max-agents 10000]

It starts a Postgres, a host and a worker process of its own, sends one event to each key, and prints JSON.
"""

import argparse
import asyncio
import json
import os
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autogen_core import MessageContext, RoutedAgent, TopicId, TypeSubscription, message_handler

from foureyes_workers import DurableRuntime

KINDS = ("plain", "stateful")
BURST = 1_000


@dataclass
class Visit:
    note: str


@dataclass
class Report:
    """Asks how many visits the worker has handled."""

    visits: int = 0


class Customer(RoutedAgent):
    """Remembers a note of 1 kB, so that keeping every agent would show."""

    visits = 0

    def __init__(self) -> None:
        super().__init__("A customer.")
        self._note = ""

    @message_handler
    async def on_visit(self, message: Visit, ctx: MessageContext) -> None:
        self._note = message.note
        Customer.visits += 1

    @message_handler
    async def on_report(self, message: Report, ctx: MessageContext) -> Report:
        return Report(Customer.visits)

    async def save_state(self) -> Mapping[str, Any]:
        return {"note": self._note}

    async def load_state(self, state: Mapping[str, Any]) -> None:
        self._note = state["note"]


async def work(kind: str, max_agents: int) -> None:
    runtime = DurableRuntime(stateful=["stateful"], max_agents=max_agents, concurrency=256)
    await Customer.register(runtime, kind, Customer)
    await runtime.add_subscription(TypeSubscription(kind, kind))
    await runtime.start()
    print("ready", flush=True)
    await runtime.stop_when_signal()


def resident_mib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1)


async def measure(kind: str, address: str, token: str, sizes: list[int], max_agents: int) -> dict[str, Any]:
    worker = await asyncio.create_subprocess_exec(
        *(sys.executable, __file__, "--worker", kind, "--max-agents", str(max_agents)),
        env=os.environ | {"FOUREYES_ADDRESS": address, "FOUREYES_TOKEN": token},
        stdout=asyncio.subprocess.PIPE,
    )
    client = DurableRuntime(address, token)
    try:
        assert worker.stdout is not None
        await worker.stdout.readuntil(b"ready\n")
        memory, started, sent = {0: resident_mib(worker.pid)}, time.monotonic(), 0
        reporter = await client.get(kind, key="report")
        for size in sorted(sizes):
            while sent < size:
                keys = range(sent, min(sent + BURST, size))
                await asyncio.gather(
                    *(client.publish_message(Visit(f"{key:01000}"), TopicId(kind, str(key))) for key in keys)
                )
                sent = keys.stop
                while (await client.send_message(Report(), reporter)).visits < sent:
                    await asyncio.sleep(0.02)
            memory[size] = resident_mib(worker.pid)
        return {"resident_mib_by_keys": memory, "seconds": round(time.monotonic() - started, 1)}
    finally:
        await client.close()
        worker.kill()
        await worker.wait()


async def compare(sizes: list[int], max_agents: int) -> dict[str, Any]:
    # Imported here, so that the worker's memory holds none of the host.
    from foureyes_host.api.server import listening
    from foureyes_host.controls.change import Impose
    from foureyes_host.controls.keys import NewKey, Scope
    from foureyes_host.core import Core
    from foureyes_host.settings import HostSettings
    from foureyes_host.store.migrate import migrate
    from foureyes_local.postgres import PrivatePostgres

    with PrivatePostgres() as postgres:
        await migrate(postgres.url)
        settings = HostSettings(database_url=postgres.url, listen="127.0.0.1:0")
        async with Core(settings) as core, listening(core) as address:
            key, token = NewKey.make(Scope("bench", ["acme"], ["runtime"], confined=True))
            await core.commits.submit(Impose("benchmark", key))
            results = {kind: await measure(kind, address, token, sizes, max_agents) for kind in KINDS}
    return {"max_agents": max_agents, **results}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--max-agents", type=int, default=10_000)
    parser.add_argument("--worker", choices=KINDS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        asyncio.run(work(options.worker, options.max_agents))
    else:
        print(json.dumps(asyncio.run(compare(options.keys, options.max_agents)), indent=2))
