"""A program written against the release. Its arguments are tokens by name, as JSON, and a folder."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from autogen_core import AgentId, TopicId
from desk import NAMES, Guestbook, Visit, Visited, app, approve

import foureyes
from foureyes import Client, File, Refused, verify
from foureyes_workers import DurableRuntime


async def pay(people):
    maker, order = people["maker"], {"account": "1", "amount": "5000", "note": "ask"}
    run = await maker.submit("pay", order, key="rent")
    assert (await run.wait()).state == "waiting"
    assert (await maker.submit("pay", order, key="rent")).run_id == run.run_id
    try:
        await approve(maker, run.run_id)
    except Refused:
        await approve(people["checker1"], run.run_id)
    paid = await approve(people["checker2"], run.run_id)
    rollback = await people["operator"].roll_back(run.run_id, reason="A mistake.")
    await approve(people["checker1"], rollback.run_id)
    undone = await approve(people["checker2"], rollback.run_id)
    notes = [it.event_type async for it in people["auditor"].records(run.run_id)]
    return {
        "paid": [paid.output, undone.output],
        "notes": [it for it in notes if it.startswith(("model.", "tool.", "effect."))],
    }


async def send_back(people):
    """To an amount that needed nobody in the release, and now needs a second person."""
    run = await (await people["maker"].submit("pay", {"account": "2", "amount": "500"})).wait()
    await approve(people["checker1"], run.run_id, "request_changes", "50")
    return {"sent back": (await approve(people["checker2"], run.run_id)).output}


async def screen(maker, folder):
    (path := folder / "names.txt").write_bytes(NAMES)
    run = await (await maker.submit("screen", {"names": await maker.upload(path)})).result()
    await maker.download(File(**run.output), folder / "report.txt")
    return {"report": (folder / "report.txt").read_text()}


async def visit(token):
    runtime = DurableRuntime(token=token, stateful=["guestbook"])
    await Guestbook.register(runtime, "guestbook", Guestbook)
    await runtime.start()
    for page in "ab":
        await runtime.publish_message(Visit(page), TopicId("visits", "default"))
    visited = await runtime.send_message(Visited([]), AgentId("guestbook", "default"))
    await runtime.close()
    return {"visited": visited.pages}


async def audit(auditor, folder):
    await auditor.export(folder / "sdk.zip")
    verdict = verify(folder / "sdk.zip", (folder / "witness" / "witness.pub").read_text())
    runs = await auditor.list_runs()
    return {
        "failures": [it.text for it in verdict.failures],
        "explained": [bool(await auditor.explain(it.run_id)) for it in runs],
    }


async def main(tokens, folder):
    async with AsyncExitStack() as exits:
        people = {who: await exits.enter_async_context(Client(token=it)) for who, it in tokens.items()}
        changed = [it.name for it in app.definitions() if await people["admin"].publish_workflow(it)]
        seen = {"code": foureyes.__file__, "changed workflows": changed}
        seen |= await pay(people) | await send_back(people) | await screen(people["maker"], folder)
        seen |= await visit(tokens["runtime"]) | await audit(people["auditor"], folder)
    print(json.dumps(seen))


if __name__ == "__main__":
    asyncio.run(main(json.loads(sys.argv[1]), Path(sys.argv[2])))
