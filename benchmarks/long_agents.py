"""What agents cost when they go on for long. Each part starts a stack of its own, with a scripted model.

    python benchmarks/long_agents.py turns [--count 1000]

`turns` gives the bytes stored for an agent of 10 turns and for one of 100, over `count` turns of each.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from itertools import repeat
from pathlib import Path

import uvloop
from stacks import client

from foureyes_local.bench import table_bytes, throughput, until_summarized
from foureyes_local.dev_stack import DevStack

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.scripted_model import Reply, Request, ScriptedModel, calls, says

Figures = dict[str, float]


def _respond(request: Request) -> Reply:
    wanted = int(re.findall(r"\d+", request.messages[1]["content"])[0])
    done = sum(it["role"] == "tool" for it in request.messages)
    return calls("read_page", number=done + 1) if done + 1 < wanted else says("I have read them all.")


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
                async def run() -> None:
                    ended = await (await maker.submit("read", f"Read for {length} turns.")).wait()
                    if ended.stop_reason != "completed":
                        raise SystemExit(f"An agent of {length} turns is {ended.state}, and not completed.")

                before = await table_bytes(stack.database_url)
                model.requests.clear()
                await throughput(repeat(run, runs), 4)
                if len(model.requests) != runs * length:
                    raise SystemExit(f"{runs} agents of {length} turns made {len(model.requests)} calls.")
                await until_summarized(auditor, 300)
                return (await table_bytes(stack.database_url) - before).total() // runs

            await bytes_for_each(8, 10)  # so that no table's first pages are counted
            short, long = [await bytes_for_each(max(count // it, 1), it) for it in (10, 100)]
    return {"bytes_for_10_turns": short, "bytes_for_100_turns": long, "ratio": round(long / short, 2)}


PARTS = {it.__name__: it for it in (turns,)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--count", type=int)
    options = parser.parse_args()
    print(json.dumps({options.part: uvloop.run(PARTS[options.part](*filter(None, [options.count])))}))
