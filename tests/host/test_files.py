"""Files travel by reference, and only to those who may see them."""

import hashlib
from dataclasses import asdict, replace
from random import Random

import pytest
from pydantic import BaseModel

from foureyes import App, Conflict, File, InvalidInput, NotFound, Refused, StepContext, limits
from tests.support.payments import QUICK


class Papers(BaseModel):
    paper: File


def reverser():
    app = App()

    @app.skill(role="triage")
    async def reverse(ctx: StepContext, papers: Papers) -> Papers:
        return Papers(paper=await ctx.save("reversed.bin", (await ctx.read(papers.paper))[::-1]))

    app.workflow("job", owner="tests", input=Papers).step(reverse, retry=QUICK)
    return app


@pytest.fixture
def upload(system, tmp_path):
    async def upload(content, name="paper.bin", by="acme/maker"):
        (tmp_path / name).write_bytes(content)
        return await (await system.client(by)).upload(tmp_path / name)

    return upload


async def start(system, file, by="acme/maker"):
    return await (await system.client(by)).submit("job", {"paper": file})


@pytest.mark.long
@pytest.mark.parametrize("size", [0, 1, limits.MIB, limits.MIB + 1, 15_000_000])
async def test_a_file_goes_through_a_run_whole(system, upload, tmp_path, size):
    """A14."""
    await system.deploy(reverser())
    content = Random(size).randbytes(size)
    file = await upload(content)
    assert file == File(hashlib.sha256(content).hexdigest(), "paper.bin", size)

    run = await start(system, file)
    await run.client.download((await run.result()).output["paper"], tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == content[::-1]
    assert not any(file.file_sha256.encode() in it.line for it in await system.log())


async def test_a_file_is_stored_once_in_a_tenant_and_no_other_can_name_it(system, upload, tmp_path):
    await system.publish(reverser())
    file = await upload(b"same")
    assert (await upload(b"same", "copy.bin")).file_sha256 == file.file_sha256
    await start(system, file)
    assert len(await system.sql("SELECT FROM file_parts")) == 1

    with pytest.raises(InvalidInput, match="has not been uploaded"):
        await start(system, file, "globex/maker")
    with pytest.raises(NotFound):
        await (await system.client("globex/maker")).download(file, tmp_path / "out")
    with pytest.raises(InvalidInput, match="with that hash and size"):
        await start(system, replace(file, size=1))


async def test_a_file_that_no_run_uses_is_deleted_after_a_day(system, upload):
    await system.publish(reverser())
    await upload(b"unused")
    await start(system, await upload(b"used"))
    await system.host.skip(hours=25)
    await system.host.core.forget()
    assert [row["data"] for row in await system.sql("SELECT data FROM file_parts")] == [b"used"]


async def test_a_file_over_the_limit_is_refused_by_the_host_too(system, monkeypatch):
    async def flood(ctx: StepContext) -> File:
        return await ctx.save("big", [b"x" * limits.MIB] * 3)

    monkeypatch.setattr(limits, "FILE_BYTES", 2 * limits.MIB)
    app = App()
    app.workflow("job", owner="tests").step(app.skill(role="triage")(flood), retry=QUICK)
    await system.deploy(app)
    await (await (await system.client("acme/maker")).submit("job", "text")).wait()
    [dead] = await (await system.client("acme/operator")).list_dead_letters()
    assert "at most 2 MiB" in dead.error


async def test_an_altered_file_is_neither_downloaded_nor_worked_on(system, upload, tmp_path):
    app = reverser()
    await system.publish(app)
    run = await start(system, file := await upload(b"true"))
    await system.sql("UPDATE file_parts SET data = 'fake'")

    with pytest.raises(Conflict, match="altered"):
        await run.client.download(file, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    await system.add_worker(app, "triage")
    assert (await run.wait()).state == "blocked"


@pytest.mark.parametrize(
    ("trick", "cause"), [("read", "was not shown that file"), ("pass on", "not one of this run's")]
)
async def test_a_step_cannot_reach_a_file_that_it_was_not_shown(system, upload, tmp_path, trick, cause):
    own, foreign = await upload(b"own"), await upload(b"foreign")
    app = App()

    @app.skill(role="triage")
    async def pry(ctx: StepContext) -> File:
        if trick == "read":
            await ctx.read(own)
        return foreign

    app.workflow("job", owner="tests", input=Papers).step(pry, retry=QUICK)
    await system.deploy(app)
    assert (await (await start(system, own)).wait()).state == "blocked"
    [dead] = await (await system.client("acme/operator")).list_dead_letters()
    assert cause in dead.error
    with pytest.raises(Refused):
        await (await system.client("worker/triage", tenant="acme")).download(asdict(own), tmp_path / "out")
