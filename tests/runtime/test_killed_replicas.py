import asyncio
import os
import random
import sys
from contextlib import suppress
from subprocess import PIPE

import pytest
from autogen_core import AgentId, TopicId

from tests.runtime import counter
from tests.runtime.agents import logged
from tests.runtime.counter import Counter, Tick
from tests.support.system import until


@pytest.fixture
def host_settings():
    return {"lease_seconds": 1}


@pytest.mark.long
@pytest.mark.parametrize(
    ("total", "kills"),
    [(200, 3), pytest.param(10_000, 40, marks=[pytest.mark.slow, pytest.mark.timeout(900)])],
)
async def test_a_counter_whose_two_replicas_are_killed_at_random_counts_every_message_once(
    system, total, kills
):
    settings = {"FOUREYES_ADDRESS": system.host.address, "FOUREYES_TOKEN": await system.token("acme/runtime")}
    processes, chance = [], random.Random(3)

    async def start():
        command = [sys.executable, counter.__file__]
        process = await asyncio.create_subprocess_exec(*command, env=os.environ | settings, stdout=PIPE)
        processes.append(process)
        return process

    async def has_counted(count):
        [row] = await system.host.core.database.fetch("agent_types_of", ["acme"])
        return total - row["backlog"] >= count

    observer = await system.runtime(stateful=["counter"])
    await Counter.register(observer, "counter", Counter)
    topic = TopicId("ticks", "default")
    await asyncio.gather(*(observer.publish_message(Tick(n), topic) for n in range(1, total + 1)))

    try:
        replicas = [await start(), await start()]
        for mark in sorted(chance.sample(range(1, total * 9 // 10), kills)):
            await until(lambda mark=mark: has_counted(mark), 120)
            victim = chance.randrange(2)
            assert await replicas[victim].stdout.readuntil(b"ready\n")  # so that no kill is wasted
            replicas[victim].kill()
            await replicas[victim].wait()
            replicas[victim] = await start()
        await until(lambda: has_counted(total), 300)
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    assert await observer.agent_save_state(AgentId("counter", "default")) == {
        "count": total,
        "out_of_order": 0,
    }
    published = await logged(system, "message.published")
    counts = [it.payload["number"] for it in published if it.data["sender"]]
    assert counts == list(range(1, total + 1))
    retried = [it for it in await system.log() if it.event_type == "message.retried"]
    print(f"{kills} kills, {len(retried)} messages taken over")
    assert retried or total < 10_000, "no kill caught a replica with a message"
