import asyncio
import json
import os
import subprocess
import sys

import pytest
from autogen_core import TopicId

from foureyes import InvalidInput, Refused, Request
from tests.support.payments import gate_of, gated, one_step, vote

SCRIPT = """
import json, sys
from foureyes import BlockingClient, NotFound

with BlockingClient() as client:
    ids = [client.submit("job", "a", key="k"), *client.submit_many("job", ["b", "c"])]
    outputs = [client.result(id).output for id in ids]
    try:
        client.get_run("nothing")
    except NotFound:
        outputs.append("not found")
    print(json.dumps({
        "outputs": outputs,
        "by_key": client.get_run(key="k").run_id == ids[0],
        "watched": [run.state for run in client.watch(ids[0])],
        "heavy": sorted({"autogen_core", "pydantic"} & set(sys.modules)),
    }))
"""

LEAVES_CALLS_OPEN = """
import asyncio, gc
from foureyes import Client

async def main():
    async with Client() as client:
        await client.whoami()
        calls = [asyncio.create_task(client.whoami()) for _ in range(1000)]
        await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)

asyncio.run(main())
gc.collect()
print("ended")
"""


async def printed_by(system, code):
    settings = {"FOUREYES_ADDRESS": system.host.address, "FOUREYES_TOKEN": await system.token("acme/maker")}
    options = {"env": os.environ | settings, "timeout": 30, "text": True}
    return await asyncio.to_thread(subprocess.check_output, [sys.executable, "-c", code], **options)


@pytest.mark.long
async def test_a_program_ends_though_it_closed_its_client_with_many_calls_open(system):
    assert await printed_by(system, LEAVES_CALLS_OPEN) == "ended\n"


async def test_a_script_uses_the_blocking_client_without_a_loop_or_heavy_imports(system):
    await system.deploy(one_step(), without=["audit"])
    assert json.loads(await printed_by(system, SCRIPT)) == {
        "outputs": ["a", "b", "c", "not found"],
        "by_key": True,
        "watched": ["finished"],
        "heavy": [],
    }


async def test_publishing_a_request_on_the_first_topic_is_submitting_it(system):
    await system.deploy(one_step(), without=["audit"])
    maker, request = await system.client("acme/maker"), Request("job", "text", "k")
    run = await maker.publish(request, TopicId("triage", "acme"))
    assert run == await maker.submit("job", "text", key="k")
    assert (await run.result()).output == "text"
    with pytest.raises(InvalidInput, match="published on triage/acme"):
        await maker.publish(request, TopicId("apply", "acme"))
    with pytest.raises(Refused):
        await maker.publish(request, TopicId("triage", "globex"))

    confined = await (await system.client("globex/runtime")).publish(request, TopicId("triage", "default"))
    assert (await confined.result()).tenant == "globex"


async def test_watching_follows_a_run_to_its_end(system):
    await system.publish(gated())
    maker = await system.client("acme/maker")
    states = []
    async for run in maker.watch((await maker.submit("job", "text")).run_id):
        if not states:
            await system.add_worker(gated(), "triage")
        if run.state == "waiting":
            await vote(system, "acme/checker", await gate_of(system, run))
        states.append(run.state)
    assert list(dict.fromkeys(states)) == ["running", "waiting", "finished"]
