"""The jobs that a deployment's containers run, against a host with the certificates that they make."""

import asyncio

import asyncpg
import pytest

from foureyes_examples.samples import app
from foureyes_host.store.database import connect
from foureyes_local.deployment.__main__ import main
from tests.cli.doctoring import doctor_of

SECRETS = ("--tls", "host,host.internal", "--tls", "bank", "--token", "bank")


async def job(*arguments):
    """What it says if it fails."""

    def run():
        try:
            main([*map(str, arguments)])
        except SystemExit as failure:
            return failure.code

    return await asyncio.to_thread(run)


def contents(keys):
    return {f"{file.parent.name}/{file.name}": file.read_text() for file in keys.glob("*/*")}


@pytest.fixture
async def keys(tmp_path, monkeypatch):
    assert await job("make-secrets", tmp_path / "keys", *SECRETS) is None
    monkeypatch.setenv("FOUREYES_TLS_CA", str(tmp_path / "keys/ca/ca.pem"))
    return tmp_path / "keys"


@pytest.fixture
def host_settings(keys):
    return {"tls_cert": keys / "host-tls/cert.pem", "tls_key": keys / "host-tls/key.pem"}


async def test_secrets_are_private_and_a_second_start_keeps_them(keys):
    first = contents(keys)
    assert await job("make-secrets", keys, *SECRETS) is None
    assert contents(keys) == first
    random = {
        first[it] for it in ("bank/token", "console/secret", "database/password", "host-database/password")
    }
    assert len(random) == 4 and min(map(len, random)) > 32
    for role in ("database", "host-database"):
        assert first[f"{role}/pgpass"] == "*:*:*:*:" + first[f"{role}/password"]
    assert {name for name in first if "PRIVATE KEY" in first[name]} == {
        "host-tls/key.pem",
        "bank-tls/key.pem",
    }
    assert [file.name for file in keys.glob("*/*") if file.stat().st_mode & 0o077] == ["ca.pem"]


@pytest.mark.parametrize("server", ["host3", "host,other.internal"])
async def test_a_new_name_needs_new_certificates_which_leave_the_passwords_alone(keys, server):
    first = contents(keys)
    assert f"Delete {keys}/ca/ca.pem" in await job("make-secrets", keys, "--tls", server)
    assert contents(keys) == first
    (keys / "ca/ca.pem").unlink()
    assert await job("make-secrets", keys, "--tls", server) is None
    assert contents(keys)["database/password"] == first["database/password"]
    assert contents(keys)["ca/ca.pem"] != first["ca/ca.pem"]


async def test_a_bad_name_or_folder_is_explained(keys):
    assert "is not a name" in await job("make-secrets", keys, "--tls", "../host")
    assert "cannot be used" in await job("make-secrets", keys / "bank/token", "--tls", "host")


async def test_a_role_never_takes_the_administrators_key_for_its_own(keys, monkeypatch):
    monkeypatch.setattr(type(app), "roles", ["admin"])
    said = await job("set-up", keys, "foureyes_examples.samples", "--tenant", "acme")
    assert "Rename the role 'admin'" in said


@pytest.mark.slow
async def test_set_up_can_be_repeated_and_stands_back_once_its_keys_are_handed_over(
    system, keys, monkeypatch
):
    monkeypatch.setenv("FOUREYES_ADDRESS", system.host.address)
    monkeypatch.setenv("FOUREYES_DATABASE_URL", system.host.core.settings.database_url)
    set_up = ("set-up", keys, "foureyes_examples.samples", "--tenant=acme", "--tenant=globex", "--notifier")

    assert await job("check-host", system.host.address) is None
    assert await job(*set_up) is None
    for role in (*app.roles, "audit", "notifier"):
        key = await (await system.client(token=(keys / role / "token").read_text())).whoami()
        assert key.roles == (role if role == "notifier" else f"worker:{role}",)
        assert key.tenants == ("acme", "globex")
    assert len(await system.sql("SELECT FROM workflows")) == 2 * len(app.definitions())

    records = await system.sql("SELECT count(*) FROM records")
    assert await job(*set_up) is None
    assert await system.sql("SELECT count(*) FROM records") == records

    await (await system.client(token=(keys / "admin/token").read_text())).rotate_key()
    assert "handed-over" in await job(*set_up)
    (keys / "admin/handed-over").touch()
    assert await job(*set_up) is None

    await system.host.stop()
    assert "No foureyes host answers" in await job("check-host", system.host.address)


@pytest.mark.slow
async def test_set_up_leaves_a_signed_tenant_to_its_administrators(system, keys, monkeypatch, capsys):
    monkeypatch.setenv("FOUREYES_ADDRESS", system.host.address)
    monkeypatch.setenv("FOUREYES_DATABASE_URL", system.host.core.settings.database_url)
    tenants = ("--tenant=acme", "--tenant=globex")
    assert await job("set-up", keys, "foureyes_examples.limit_change", *tenants) is None
    signing = await system.enrol("admin", "admin2")
    one, other = [await system.client(f"acme/{name}", signing_key=key) for name, key in signing.items()]
    await other.second(await one.set_rules({"signed": True}), reason="Agreed.")

    assert await job("set-up", keys, "foureyes_examples.samples", *tenants) is None
    assert "acme requires signatures" in capsys.readouterr().out
    assert len(await system.sql("SELECT FROM workflows")) == 1 + len(app.definitions())
    assert "cannot make a key" in await job(
        "set-up", keys, "foureyes_examples.samples", *tenants, "--notifier"
    )
    assert await one.list_gates() == []
    told = await doctor_of(system, "acme/auditor")
    told.assert_only("warning", "not published under signatures.*limit-change", "signatures")


async def test_the_hosts_role_is_made_with_a_password_and_cannot_alter_records(
    empty_database, keys, monkeypatch
):
    monkeypatch.setenv("FOUREYES_DATABASE_URL", empty_database)
    password = keys / "host-database/password"
    assert "is the owner's" in await job("set-up-database", "postgres", password)
    for _ in range(2):
        assert await job("set-up-database", "compose_host", password) is None
    async with connect(empty_database) as owner:
        assert await owner.fetchval("SELECT rolpassword FROM pg_authid WHERE rolname = 'compose_host'")
    async with connect(empty_database.replace("//postgres@", "//compose_host@")) as host:
        await host.execute("INSERT INTO records VALUES ('run', 1, 1, 4, 'line')")
        for statement in ("UPDATE records SET seq = 2", "DELETE FROM records", "TRUNCATE records"):
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                await host.execute(statement)
