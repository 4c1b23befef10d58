"""What agents cost when they go on for long. Each part starts a stack of its own, with a scripted model.

    python benchmarks/long_agents.py turns [--count 1000]
    python benchmarks/long_agents.py waiting [--count 10000]

`turns` gives the bytes stored for an agent of 10 turns and for one of 100, over `count` turns of each.
`waiting` brings `count` agents to an action's gate, and shows what they hold there. It needs Linux.
"""

import argparse
import json
import re
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import partial
from itertools import repeat
from pathlib import Path

import uvloop
from stacks import client, peak_mb

from foureyes import Client
from foureyes_host.store.database import connect
from foureyes_local.bench import milliseconds, percentile, table_bytes, throughput, until_summarized
from foureyes_local.dev_stack import DevStack

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.scripted_model import Reply, Request, ScriptedModel, calls, says

Figures = dict[str, float]
_WAITING = """
SELECT count(*) FILTER (WHERE state = 'held') AS waiting_steps,
    count(*) FILTER (WHERE state = 'leased') AS leased_steps,
    (SELECT count(*) FROM open_gates) AS open_gates
FROM deliveries WHERE run_id IS NOT NULL
"""


def _respond(request: Request) -> Reply:
    task = request.messages[1]["content"]
    number = int(re.findall(r"\d+", task)[0])
    done = sum(it["role"] == "tool" for it in request.messages)
    if task.startswith("Pay"):
        return says("It is paid.") if done else calls("pay", invoice=number)
    return calls("read_page", number=done + 1) if done + 1 < number else says("I have read them all.")


async def _read(maker: Client, length: int) -> None:
    run = await (await maker.submit("read", f"Read for {length} turns.")).wait()
    if run.stop_reason != "completed":
        raise SystemExit(f"An agent of {length} turns is {run.state}, and not completed.")


@contextmanager
def _stack() -> Iterator[tuple[DevStack, ScriptedModel]]:
    with (
        chdir(Path(__file__).parent),
        ScriptedModel(respond=_respond) as model,
        DevStack(None, "long_agents_app", env=model.environment(), planner=False) as stack,
    ):
        yield stack, model


async def turns(count: int = 1_000) -> Figures:
    """The growth of every table on disk, as in cost.py."""
    with _stack() as (stack, model):
        async with client(stack, "acme/maker") as maker, client(stack, "acme/auditor") as auditor:

            async def bytes_for_each(runs: int, length: int) -> int:
                before = await table_bytes(stack.database_url)
                model.requests.clear()
                await throughput(repeat(partial(_read, maker, length), runs), 4)
                if len(model.requests) != runs * length:
                    raise SystemExit(f"{runs} agents of {length} turns made {len(model.requests)} calls.")
                await until_summarized(auditor, 300)
                return (await table_bytes(stack.database_url) - before).total() // runs

            await bytes_for_each(8, 10)  # so that no table's first pages are counted
            short, long = [await bytes_for_each(max(count // it, 1), it) for it in (10, 100)]
    return {"bytes_for_10_turns": short, "bytes_for_100_turns": long, "ratio": round(long / short, 2)}


async def waiting(count: int = 10_000) -> Figures:
    """Memory is the peak so far: after the first hundred agents, and after all of them."""
    with _stack() as (stack, model):
        async with (
            client(stack, "acme/maker") as maker,
            client(stack, "acme/checker1") as checker,
            client(stack, "acme/auditor") as auditor,
        ):
            run_ids: list[str] = []

            async def to_its_gate(invoice: int) -> None:
                run = await (await maker.submit("pay", f"Pay invoice {invoice}.")).wait()
                if run.state != "waiting":
                    raise SystemExit(f"The run {run.run_id} is {run.state}, and not at its gate.")
                run_ids.append(run.run_id)

            figures, started = Figures(), time.perf_counter()
            for when, invoices in (("_at_first", range(count)[:100]), ("", range(count)[100:])):
                await throughput((partial(to_its_gate, it) for it in invoices), 32)
                figures[f"host_mb{when}"] = round(peak_mb(stack.pids["host"]))
                figures[f"worker_mb{when}"] = round(peak_mb(stack.pids["execute"]))
            figures["seconds"] = round(time.perf_counter() - started, 1)
            await until_summarized(auditor, 300)
            async with connect(stack.database_url) as connection:
                figures |= dict(await connection.fetchrow(_WAITING))

            latencies = sorted([await milliseconds(partial(_read, maker, 2)) for _ in range(20)])
            figures["new_run_p50_ms"] = round(percentile(latencies, 50))

            model.requests.clear()
            [gate] = await checker.list_gates(run_ids[0])
            await checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="It is in order.")
            run = await maker.wait(run_ids[0])
            if (run.output, len(model.requests)) != ("It is paid.", 1):
                raise SystemExit("The agent that had waited longest did not go on from where it was.")
    return {"agents": count, **figures}


PARTS = {it.__name__: it for it in (turns, waiting)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--count", type=int)
    options = parser.parse_args()
    print(json.dumps({options.part: uvloop.run(PARTS[options.part](*filter(None, [options.count])))}))
