"""A database that answers, and takes no writes."""

import asyncio
import json
import logging
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest

from foureyes import StepContext, Unavailable
from foureyes_host.store import outages
from foureyes_host.store.database import Database, connect
from foureyes_local.deployment.health import check_host
from foureyes_local.host_role import as_host
from foureyes_local.postgres import PrivatePostgres
from foureyes_local.postgres_user import ServerUser
from tests.cli.doctoring import doctor
from tests.support.payments import one_step
from tests.support.system import System, until

OFTEN = {"poll_seconds": 0.01}


async def execute(url, *statements):
    async with connect(url) as connection:
        for it in statements:
            await connection.execute(it)


@asynccontextmanager
async def read_only(url):
    await execute(url, "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
    try:
        yield
    finally:
        await execute(url, "ALTER SYSTEM RESET default_transaction_read_only", "SELECT pg_reload_conf()")


@asynccontextmanager
async def filled(disk):
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).total))
    try:
        yield
    finally:
        (disk / "filler").unlink()


@pytest.fixture
def disk():
    """A file system of its own, small enough to fill."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=32m,mode=755", "tmpfs", folder]
        if os.geteuid() != 0 or subprocess.run(mount, capture_output=True, check=False).returncode:
            pytest.skip("this user may not mount a tmpfs")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
async def database_on_disk(postgres, disk):
    ServerUser.choose().make_private_folder(disk / "data")
    space = f"CREATE TABLESPACE small LOCATION '{disk}/data'"
    await execute(postgres.url, space, "CREATE DATABASE small TABLESPACE small")
    yield postgres.url_for("small")
    await execute(postgres.url, "DROP DATABASE small WITH (FORCE)", "DROP TABLESPACE small")


async def until_ready(system, wanted):
    async def is_as_wanted():
        try:
            await check_host(system.host.address, "")
        except Unavailable:
            return not wanted
        return wanted

    await until(is_as_wanted)


def logged(caplog):
    """By the host, about its database and its duties."""
    events = (json.loads(it.message) for it in caplog.records if it.name == "foureyes")
    return [
        it for it in events if it["event"].startswith(("database.", "duty.", "watch.", "commit.", "call."))
    ]


async def check_outage(system, fault, caplog, *, said, cause, detail):
    caplog.set_level(logging.INFO, "foureyes")
    await system.deploy(one_step(), without=["audit"])
    maker, hasty = await system.client("acme/maker"), await system.client("acme/maker", patience=0.2)
    earlier = await (await maker.submit("job", "earlier")).result()
    large = secrets.token_hex(500_000)  # even compressed, more than a probe frees as the disk fills

    async with fault:
        await until_ready(system, False)  # though nobody has tried to write
        await check_host(system.host.address, "liveness")
        assert (await hasty.get_run(earlier.run_id)).output == "earlier"
        with pytest.raises(Unavailable, match=said):
            await hasty.submit("job", large)
        patient = asyncio.ensure_future(maker.submit("job", large))
        report = await doctor(address=system.host.address, database_url=system.url)
        report.assert_only("broken", said, "database")
        report.assert_only("broken", said, "host")
        assert not patient.done()

    assert (await (await patient).result()).output == large
    await until_ready(system, True)
    assert len(await maker.list_runs()) == 2
    began, ended = logged(caplog)
    assert (began["event"], began["cause"], detail in began["detail"]) == (
        "database.unavailable",
        cause,
        True,
    )
    assert (ended["event"], ended["cause"]) == ("database.recovered", cause)


@pytest.mark.long
@pytest.mark.parametrize("host_settings", [OFTEN])
async def test_a_read_only_database_is_named_everywhere_and_ridden_out(system, caplog):
    fault = read_only(system.url)
    await check_outage(system, fault, caplog, said="is read-only", cause="read_only", detail="read-only")


@pytest.mark.slow
async def test_a_full_disk_is_named_everywhere_and_ridden_out(database_on_disk, disk, caplog):
    async with System(database_on_disk, await as_host(database_on_disk), **OFTEN) as system:
        await check_outage(system, filled(disk), caplog, said="is full", cause="disk_full", detail="No space")


@pytest.mark.slow
@pytest.mark.parametrize("host_settings", [{**OFTEN, "lease_seconds": 1}])
async def test_a_step_whose_lease_could_not_be_renewed_is_not_run_again(system):
    started, may_end = [], asyncio.Event()

    async def work(ctx: StepContext, text: str) -> str:
        started.append(text)
        await may_end.wait()
        return text

    await system.deploy(one_step(work), without=["audit"])
    run = await (await system.client("acme/maker")).submit("job", "text")
    await until(lambda: started)
    async with read_only(system.url):
        await until(
            lambda: system.sql("SELECT FROM deliveries WHERE lease_expires_at < now() - interval '3s'")
        )
        assert not await system.host.core.timers.sweep()
    await until_ready(system, True)
    may_end.set()
    assert ((await run.result()).output, started) == ("text", ["text"])


@pytest.mark.slow
async def test_an_idle_host_on_a_standby_is_ready_once_that_is_promoted(tmp_path):
    postgres = PrivatePostgres(tmp_path)
    try:
        postgres.start()
        host_url = await as_host(postgres.url)
        postgres.stop()
        (tmp_path / "cluster/data/standby.signal").touch()
        postgres.start()
        async with System(postgres.url, host_url, **OFTEN) as system:
            await until_ready(system, False)
            choosy = f"{host_url}&target_session_attrs=read-write"
            with pytest.raises(Unavailable, match="is read-only"):
                await Database(choosy).probe()
            for url in (host_url, choosy):
                (await doctor(database_url=url, address="")).assert_only("broken", "is read-only", "database")
            await execute(postgres.url, "SELECT pg_promote()")
            await until_ready(system, True)
    finally:
        postgres.discard()


async def test_a_probe_that_passes_does_not_end_an_outage_that_writes_still_meet(system):
    database = system.host.core.database
    with pytest.raises(Unavailable, match="is full"):
        async with database.transaction() as db:
            await db.run("DO $$ BEGIN RAISE disk_full; END $$")
    await database.probe()
    assert outages.Cause.DISK_FULL in database.outages
    assert not system.host.core.is_ready
