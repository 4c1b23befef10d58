"""A release's own SDK, command, workers and audit agent, as processes, work with the present host.

Its code is kept in releases/, so that the test needs no git history. To add a release:

    git archive COMMIT agents api cli console host local protos sdk workers ':!*.pyi' | xz -9e > COMMIT.tar.xz
"""

import asyncio
import json
import os
import shutil
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import pytest

from foureyes import verify
from foureyes.net import wire
from tests.support.scripted_model import ScriptedModel, calls, says
from tests.upgrade.desk import app

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
PEOPLE = ("maker", "checker1", "checker2", "operator", "admin", "auditor", "runtime")
COMMAND = ("-m", "foureyes_cli")


class Release:
    def __init__(self, system, folder, exits):
        self.system, self.folder, self._exits = system, folder, exits

    async def _start(self, who, *arguments, stdout=None, **env):
        path = os.pathsep.join(map(str, [*(self.folder / "code").iterdir(), HERE]))
        env |= {"PYTHONPATH": path, "FOUREYES_ADDRESS": self.system.host.address}
        env["FOUREYES_TOKEN"] = await self.system.token(who)
        process = await asyncio.create_subprocess_exec(
            sys.executable, *arguments, cwd=self.folder, env=os.environ | env, stdout=stdout
        )
        self._exits.push_async_callback(_end, process)
        return process

    async def add_worker(self, role, *options, **env):
        await self._start(f"worker/{role}", *COMMAND, "worker", "--role", role, *options, **env)

    async def python(self, who, *arguments):
        process = await self._start(f"acme/{who}", *arguments, stdout=asyncio.subprocess.PIPE)
        printed, _ = await process.communicate()
        assert process.returncode == 0, printed
        return json.loads(printed)

    async def command(self, who, *arguments):
        return await self.python(who, *COMMAND, *arguments, "--json")


async def _end(process):
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


@pytest.fixture
def host_settings():
    return {"lease_seconds": 30}  # a worker that is still importing its model's client sends no heartbeat


@pytest.fixture(params=sorted((HERE / "releases").glob("*.tar.xz")), ids=lambda it: it.name.split(".")[0])
async def release(request, system, tmp_path, monkeypatch):
    monkeypatch.setattr(wire, "QUIET_SECONDS", 0.5)  # so that they meet the empty frames of an idle stream
    shutil.unpack_archive(request.param, tmp_path / "code")
    await system.publish(app)
    async with AsyncExitStack() as exits:
        model = exits.enter_context(ScriptedModel(calls("balance", account="1"), says({"text": "Rent"})))
        release = Release(system, tmp_path, exits)
        for role in app.roles:
            await release.add_worker(role, "--app", "desk", **model.environment("execute"))
        await release.add_worker("audit", "--witness-dir", "witness")
        yield release


async def test_released_programs_commands_and_workers_work_with_the_present_host(release, system, tmp_path):
    tokens = {who: await system.token(f"acme/{who}") for who in PEOPLE}
    seen = await release.python("maker", HERE / "released_program.py", json.dumps(tokens), tmp_path)
    assert Path(seen.pop("code")).is_relative_to(tmp_path)
    tool = ["tool.started", "tool.finished"]
    assert seen == {
        "changed workflows": [],
        "paid": ["Paid 5,000.00 USD", "Undid: Paid 5,000.00 USD"],
        "notes": [*tool, "model.called", *tool, "model.called", "effect.started"],
        "sent back": "Paid 50.00 USD",
        "report": "Ada: clear\nGrace: clear\nunlisted: clear",
        "visited": ["a", "b"],
        "failures": [],
        "explained": [True] * 4,
    }

    run = await release.command("maker", "submit", "notify", "hello", "--wait")
    [gate] = await release.command("checker1", "gates", "list")
    vote = gate["gate_id"], "--digest", gate["digest"], "--reason", "I have read it."
    await release.command("checker1", "gates", "approve", *vote)
    assert (await release.command("maker", "runs", "watch", run["run_id"]))["output"] == "Did notify: hello"
    await release.command("auditor", "audit", "export", "-o", "all.zip")
    await release.command("auditor", "verify", "all.zip", "--key", "witness/witness.pub")

    assert verify(tmp_path / "all.zip", (tmp_path / "witness" / "witness.pub").read_text()).failures == []
    auditor = await system.client("acme/auditor")
    assert [(await auditor.replay(it.run_id)).identical for it in await auditor.list_runs()] == [True] * 5
    assert {it.data["fault"] async for it in auditor.search(event_type="run.summarized")} == {None}
