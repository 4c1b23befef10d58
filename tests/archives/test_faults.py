"""Nothing is lost when a host dies, a disk fills or a bucket fails."""

import asyncio
import shutil
import signal
import sys
from datetime import timedelta

import pytest

from foureyes import Conflict, Unavailable, places
from foureyes_host.store.archives import Archives
from tests.archives.test_erasing import SECRET, erase, is_in_place, pay_for
from tests.copies.test_bucket import IS_EXPECTED, minio, s3
from tests.host.test_database_unwritable import disk, filled
from tests.support.system import until

__all__ = ["disk", "minio"]
pytestmark = pytest.mark.slow


def use_place(vault, place):
    """As a host that has just started with it, and so remembers no archive."""
    Archives.__init__(vault.system.host.core.archives, vault.system.host.core.database, str(place))
    vault.place = place


async def kill_at(vault, stage):
    await vault.sealed()
    database = vault.system.host.core.database
    words = stage, database.url, str(vault.place), str(database.clock_offset.total_seconds())
    host = await asyncio.create_subprocess_exec(sys.executable, "-m", "tests.archives.dying_host", *words)
    assert await host.wait() == -signal.SIGKILL


@pytest.mark.timeout(600)  # it starts eight hosts
async def test_a_host_that_is_killed_at_any_stage_loses_nothing_and_leaves_nothing(vault):
    runs = {}

    async def check_nothing_is_lost():
        for run_id, records in runs.items():
            assert [it async for it in vault.auditor.records(run_id)] == records

    for stage in ("noted", "writing", "written", "removing", "removed"):
        run = await pay_for(vault, stage, stage)
        await vault.sealed()
        runs[run.run_id] = [it async for it in vault.auditor.records(run.run_id)]
        vault.system.host.core.database.clock_offset += timedelta(minutes=3)
        await kill_at(vault, stage)
        assert await vault.live() == (set() if stage == "removed" else {run.run_id})
        await check_nothing_is_lost()
        status = await vault.recovered()
        assert (await vault.live(), vault.files()) == (set(), sorted(it.name for it in status.archives))

    for stage in ("writing", "replacing", "deleting"):
        run = await pay_for(vault, f"erased {stage}")
        await vault.archive()
        await erase(vault, run_id=run.run_id)
        await kill_at(vault, stage)
        assert (await vault.auditor.get_run(run.run_id)).is_erased
        status = await vault.recovered()
        assert vault.files() == sorted(it.name for it in status.archives)
        assert not is_in_place(vault, SECRET)
    await check_nothing_is_lost()
    assert (await vault.history()).archives == 8


async def test_a_full_disk_is_named_and_ridden_out(vault, disk):
    use_place(vault, disk)
    run = await pay_for(vault, "1")
    async with filled(disk):
        status = await vault.turns(minutes=3)
        assert ("No space left" in status.fault, status.archives) == (True, ())
        assert status.failing_since and await vault.live() == {run.run_id}
    status = await vault.recovered()
    assert (await vault.live(), status.failing_since) == (set(), None)
    assert (await vault.history()).is_fully_checked


async def test_a_place_that_gives_back_other_bytes_gets_no_run(vault, monkeypatch):
    run, read = await pay_for(vault, "1"), places._Folder.read
    monkeypatch.setattr(places._Folder, "read", lambda *given: read(*given)[:-1])
    assert "has been altered" in (await vault.turns(minutes=3)).fault
    assert await vault.live() == {run.run_id}


async def test_an_altered_payload_stops_archiving_until_its_run_is_held(vault):
    altered, sound = await pay_for(vault, "1"), await pay_for(vault, "2")
    await vault.sealed()
    await vault.system.sql("UPDATE payloads SET body = '{}' WHERE chain = $1", altered.run_id)
    assert altered.run_id in (await vault.turns(minutes=3)).fault
    assert await vault.live() == {altered.run_id, sound.run_id}
    await vault.auditor.place_hold(run_id=altered.run_id, reason="To be looked into.")
    await vault.recovered()
    assert await vault.live() == {altered.run_id}


async def test_a_damaged_record_is_named_and_not_archived(vault):
    run = await pay_for(vault, "1")
    await vault.sealed()  # or its summary could come last in the log
    later = [await pay_for(vault, it) for it in "2345"]  # so that sealing no longer reads the first
    await vault.sealed()
    await vault.system.sql("UPDATE records SET lines = 'x' WHERE chain = $1", run.run_id)
    assert "has lost the record at position" in (await vault.turns(minutes=3)).fault
    assert (await vault.live(), vault.files()) == ({it.run_id for it in (run, *later)}, [])


async def test_all_but_reading_archives_goes_on_while_their_place_is_gone(vault, tmp_path_factory):
    run, place = await pay_for(vault, "1"), vault.place
    await vault.export()
    [archive] = (await vault.archive()).archives
    use_place(vault, place / "unmounted")
    young = await pay_for(vault, "2")
    assert vault.verify(await vault.export(run_id=young.run_id)).ok
    assert [it.archive for it in await vault.auditor.list_runs(reference="account=1")] == [archive.name]
    with pytest.raises(Unavailable, match="is not a folder"):
        await vault.auditor.get_run(run.run_id)

    use_place(vault, other := shutil.copytree(place, tmp_path_factory.mktemp("other") / "it"))
    (other / archive.name).chmod(0o600)
    (other / archive.name).write_bytes((place / archive.name).read_bytes() + b" ")
    with pytest.raises(Conflict, match="altered or replaced"):
        await vault.auditor.get_run(run.run_id)


@pytest.mark.skipif(not IS_EXPECTED, reason="needs minio")
async def test_a_bucket_that_fails_loses_nothing_and_one_with_versions_is_named(minio, vault):
    use_place(vault, "s3://later/bank")
    run = await pay_for(vault, "1")
    assert "s3://later/bank cannot be used" in (await vault.turns(minutes=3)).fault
    assert await vault.live() == {run.run_id}
    assert "200 OK" in s3("PUT", "later")
    await vault.recovered()
    await erase(vault, run_id=run.run_id)
    status = await vault.turns()
    there = [it.name for it in places.open_place(vault.place).files("archives-1/acme")]
    assert (await vault.live(), there, status.old_versions) == (set(), [status.archives[0].name], ())

    versioned = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
    assert "200 OK" in s3("PUT", "later?versioning=", "--data-binary", versioned)
    run = await pay_for(vault, "2")
    old = (await vault.archive()).archives[0]
    await erase(vault, run_id=run.run_id)
    assert (await vault.turns()).old_versions == (old.name,)
    assert (await vault.history()).archives == 2

    run = await pay_for(vault, "3")
    minio.kill()
    await until(lambda: minio.poll() is not None)
    assert "cannot be used" in (await vault.turns(minutes=3)).fault
    assert (await vault.auditor.get_run(run.run_id)).input["note"] == SECRET
