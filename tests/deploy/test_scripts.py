"""The scripts of the image, run as local processes against a host and a bank with the TLS that they make."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import asyncpg
import pytest

from foureyes_examples.bank.client import Bank
from foureyes_examples.samples import app
from foureyes_host.database import connect

BIN = Path(__file__).parents[2] / "deploy" / "bin"


async def script(name, *arguments):
    command = [sys.executable, BIN / name, *arguments]
    return await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)


@pytest.fixture
async def keys(tmp_path, monkeypatch):
    for folder in (
        "database",
        "host-database",
        "bank",
        "ca",
        "host-tls",
        "bank-tls",
        "admin",
        "triage",
        "apply",
        "console",
        "notifier",
    ):
        (tmp_path / folder).mkdir()
    assert (await script("make-secrets", tmp_path)).stderr == ""
    monkeypatch.setenv("FOUREYES_TLS_CA", str(tmp_path / "ca/ca.pem"))
    return tmp_path


@pytest.fixture
def host_settings(keys):
    return {"tls_cert": keys / "host-tls/cert.pem", "tls_key": keys / "host-tls/key.pem"}


@pytest.mark.slow
async def test_set_up_can_be_repeated_and_stands_back_once_its_keys_are_handed_over(
    system, keys, monkeypatch
):
    monkeypatch.setenv("FOUREYES_ADDRESS", system.host.address)
    monkeypatch.setenv("FOUREYES_DATABASE_URL", system.host.core.settings.database_url)
    monkeypatch.setenv("TENANTS", "acme globex")

    async def set_up():
        done = await script("set-up", keys, "foureyes_examples.samples", "triage", "apply", "notifier")
        return done.returncode, done.stderr

    assert (await script("check-host", system.host.address)).returncode == 0
    assert await set_up() == (0, "")
    worker = await (await system.client(token=(keys / "apply/token").read_text())).whoami()
    assert (worker.roles, worker.tenants) == (("worker:apply",), ("acme", "globex"))
    notifier = await (await system.client(token=(keys / "notifier/token").read_text())).whoami()
    assert notifier.roles == ("notifier",)
    assert len(await system.sql("SELECT FROM workflows")) == 2 * len(app.definitions())

    records = await system.sql("SELECT count(*) FROM records")
    assert await set_up() == (0, "")
    assert await system.sql("SELECT count(*) FROM records") == records

    await (await system.client(token=(keys / "admin/token").read_text())).rotate_key()
    status, said = await set_up()
    assert status == 1 and "handed-over" in said
    (keys / "admin/handed-over").touch()
    assert await set_up() == (0, "")

    await system.host.stop()
    assert "No foureyes host answers" in (await script("check-host", system.host.address)).stderr


async def test_the_hosts_role_is_made_with_a_password_and_cannot_alter_records(
    empty_database, keys, monkeypatch
):
    monkeypatch.setenv("FOUREYES_DATABASE_URL", empty_database)
    for _ in range(2):
        done = await script("set-up-database", "compose_host", keys / "host-database/password")
        assert (done.returncode, done.stderr) == (0, "")
    async with connect(empty_database) as owner:
        assert await owner.fetchval("SELECT rolpassword FROM pg_authid WHERE rolname = 'compose_host'")
    async with connect(empty_database.replace("//postgres@", "//compose_host@")) as host:
        await host.execute("INSERT INTO records VALUES ('run', 1, 'line', NULL)")
        for statement in ("UPDATE records SET seq = 2", "DELETE FROM records", "TRUNCATE records"):
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                await host.execute(statement)


async def test_the_bank_is_reached_over_tls(keys):
    files = {
        "SAMPLE_BANK_TLS_CERT": keys / "bank-tls/cert.pem",
        "SAMPLE_BANK_TLS_KEY": keys / "bank-tls/key.pem",
    }
    command = [
        sys.executable,
        "-m",
        "foureyes_examples.bank",
        "--port",
        "0",
        "--database",
        keys / "bank.sqlite",
    ]
    with subprocess.Popen(command, env=os.environ | files, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("https://")
            bank = Bank(url)
            assert (await bank.account("acme", "12345")).account == "12345"
            await bank.aclose()
        finally:
            server.terminate()
