"""The doctor, on real hosts and databases that cannot be reached or are set up wrongly."""

import asyncio
import socket
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from foureyes_cli.doctor import sign_in
from foureyes_host.store.database import connect
from foureyes_host.store.migrate import migrate
from foureyes_local import postgres as private
from foureyes_local.host_role import as_host
from tests.cli.doctoring import doctor, doctor_of
from tests.support.issuer import Issuer
from tests.support.ports import free_port
from tests.support.system import Host, until

pytestmark = pytest.mark.slow
OF_DATABASE = ("database", "durability", "schema", "database-role")


@pytest.fixture
def closed():
    """A port that is ours, where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def silent():
    with socket.create_server(("127.0.0.1", 0)) as held:
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def tls(system, tmp_path):
    """Starts a host with a new certificate, and gives its address and its authority's file."""

    async def start(name="127.0.0.1", *, days_left=300, **settings):
        authority, now = trustme.CA(), datetime.now(UTC)
        leaf = authority.issue_cert(
            name, not_before=now - timedelta(days=365), not_after=now + timedelta(days=days_left)
        )
        authority.cert_pem.write_to_path(tmp_path / "ca")
        leaf.private_key_and_cert_chain_pem.write_to_path(tmp_path / "host")
        host = await system.add_host(tls_cert=tmp_path / "host", tls_key=tmp_path / "host", **settings)
        return {"address": host.address, "tls_ca": tmp_path / "ca"}

    return start


async def test_each_host_of_a_list_is_judged_and_one_that_serves_is_used(system, closed):
    report = await doctor_of(system, address=f"{closed}, {system.host.address}")
    report.assert_only("broken", f"{closed}: .*Connection refused.*FOUREYES_LISTEN", "host")
    report.assert_only("ok", f"{system.host.address}: It is serving", "host")
    assert report.said("ok", "halts")


async def test_servers_that_never_answer_cannot_hold_it(silent):
    report = await doctor(
        seconds=0.5,
        address=silent,
        database_url=f"postgresql://host@{silent}/db",
        model="m",
        model_base_url=f"http://{silent}/v1",
    )
    assert [it.check for it in report if "no answer within 0.5 s" in it.cause] == [
        "database",
        "model",
        "host",
    ]


async def test_a_host_that_has_lost_its_database_is_broken():
    with private.PrivatePostgres() as postgres:
        await migrate(postgres.url)
        await (host := Host(postgres.url)).start()
        try:
            await asyncio.to_thread(postgres.stop)

            async def found():
                return (await doctor(address=host.address)).said("broken")

            assert "lost its database" in (await until(found))[0]
        finally:
            await host.stop()


async def test_plaintext_against_tls_is_told_in_both_directions(system, tls):
    secure = await tls()
    (await doctor(address=secure["address"])).assert_only(
        "broken", "serves TLS, and this client speaks plain"
    )
    report = await doctor(address=system.host.address, tls_ca=secure["tls_ca"])
    report.assert_only("broken", "speaks TLS, and the server there does not")
    assert (await doctor(**secure)).said("broken") == []


async def test_the_wrong_authority_is_told_from_the_wrong_name(tls):
    first, misnamed = await tls(), await tls("host.test")  # which replaces the authority's file
    (await doctor(**first)).assert_only("broken", "is not trusted by FOUREYES_TLS_CA")
    (await doctor(address=f"tls://{first['address']}")).assert_only("broken", "not trusted by this system")
    (await doctor(**misnamed)).assert_only("broken", "is for host.test, and not for 127.0.0.1")


@pytest.mark.parametrize(
    ("days", "status", "said"), [(5, "warning", "expires on"), (-1, "broken", "expired on")]
)
async def test_a_certificates_end_is_seen_by_clients_and_in_its_file(tls, tmp_path, days, status, said):
    (await doctor(**await tls(days_left=days))).assert_only(status, f"certificate 127.*{said}")
    report = await doctor(tls_cert=tmp_path / "host", tls_key=tmp_path / "host")
    report.assert_only(status, f"FOUREYES_TLS_CERT: It {said}", "certificate")


async def test_a_worker_is_told_of_the_listener_and_the_certificate_that_it_needs(system, tls, tmp_path):
    for_workers = f"127.0.0.1:{free_port()}"
    secure = await tls(worker_listen=for_workers, worker_ca=tmp_path / "ca")
    (await doctor_of(system, "worker/triage", **secure)).assert_only("broken", "workers' listener")
    secure["address"] = for_workers
    (await doctor_of(system, "worker/triage", **secure)).assert_only("broken", "FOUREYES_TLS_CLIENT_CERT")
    own = {"tls_client_cert": tmp_path / "host", "tls_client_key": tmp_path / "host"}
    report = await doctor_of(system, "worker/triage", **secure, **own)
    assert (report.said("broken"), len(report.said("ok", "key"))) == ([], 1)


async def test_an_identity_provider_that_is_away_or_misspelt_is_broken(closed):
    with Issuer() as issuer:
        for url, status, said in [
            (issuer.url, "ok", "answers"),
            (issuer.url + "/", "broken", f"calls itself {issuer.url}. "),
            (f"http://{closed}", "broken", "cannot be reached"),
        ]:
            (await doctor(oidc_issuer=url)).assert_only(status, said, "sign-in")
    assert issuer.fetches == 0


async def test_an_entra_issuer_for_every_tenant_and_a_missing_device_flow_are_named():
    with Issuer() as issuer:
        del issuer.document["device_authorization_endpoint"]
        [said] = (await doctor(oidc_issuer=issuer.url, oidc_client_id="cli")).said("warning", "sign-in")
        assert "no device flow" in said
        issuer.document["issuer"] = f"{issuer.url}/{{tenantid}}/v2.0"
        (await doctor(oidc_issuer=f"{issuer.url}/common/v2.0")).assert_only(
            "broken", "tenant's id", "sign-in"
        )


@pytest.mark.parametrize(
    ("issuer", "audience", "found"),
    [
        ("https://login.microsoftonline.com/t/v2.0", "6e74172b", []),
        ("https://login.microsoftonline.com/t/v2.0", "api://6e74172b", ["is a URI"]),
        ("https://sts.windows.net/t/", "api://6e74172b", ["v1 tokens"]),
        ("https://acme.okta.com/oauth2/default", "api://default", []),
        ("https://acme.okta.com", "api://default", ["for Okta alone"]),
        ("https://accounts.google.com", "cli", ["ID tokens", "not JWTs"]),
    ],
)
def test_sign_in_settings_that_cannot_work_are_named_with_no_call(issuer, audience, found):
    settings = {"FOUREYES_OIDC_AUDIENCE": audience, "FOUREYES_OIDC_CLIENT_ID": "cli"}
    for finding, said in zip(sign_in.mistakes(issuer, settings), found, strict=True):
        assert said in str(finding)


async def test_a_key_that_is_unknown_revoked_or_ending_is_told_apart(system, tmp_path):
    token = await system.new_key("acme/ann", ["maker"])
    report = await doctor_of(system, token=token[:-4] + "AAAA")
    report.assert_only("broken", "does not know this key")
    assert token[-12:-4] not in str(report)
    assert report.said("skipped", "tenants")

    admin = await system.client("acme/admin")
    await admin.revoke_key((await (await system.client(token=token)).whoami()).key_id)
    (await doctor_of(system, token=token)).assert_only("broken", "has been revoked")

    ending = await system.new_key("acme/bob", ["maker"])
    await system.sql("UPDATE keys SET expires_at = now() + interval '2 days' WHERE principal = 'acme/bob'")
    (await doctor_of(system, token=ending)).assert_only("warning", "acme/bob.*ends on", "key")

    report = await doctor(address=system.host.address, token_file=tmp_path / "none")
    report.assert_only("broken", "FOUREYES_TOKEN_FILE cannot be read")


async def test_a_host_on_another_database_is_found_by_the_key(system, empty_database):
    await migrate(empty_database)
    await (stray := Host(empty_database)).start()
    try:
        report = await doctor_of(system, "acme/maker", address=f"{system.host.address},{stray.address}")
    finally:
        await stray.stop()
    report.assert_only("broken", f"key {stray.address}: .*does not know this key")


async def execute(url, statement):
    async with connect(url) as connection:
        await connection.execute(statement)


async def assert_database(url, status, pattern):
    (await doctor(database_url=url)).assert_only(status, pattern, *OF_DATABASE)


async def test_a_schema_that_is_missing_or_newer_is_broken_and_left_alone(empty_database):
    await assert_database(empty_database, "broken", "Run `foureyes migrate`")
    async with connect(empty_database) as connection:
        assert not await connection.fetch("SELECT FROM pg_tables WHERE schemaname = 'public'")
    await migrate(empty_database)
    await execute(empty_database, "INSERT INTO foureyes_migrations (name) VALUES ('9999_later')")
    await assert_database(empty_database, "broken", "9999_later.*Upgrade")


async def test_a_role_with_too_many_rights_or_too_few_is_told(empty_database):
    host = await as_host(empty_database)
    report = await doctor(database_url=host, address="")
    assert {it.status for it in report if it.check in OF_DATABASE} == {"ok"}
    report.assert_only("skipped", "Neither an address nor a key", "host")
    await assert_database(empty_database, "warning", "can alter records.*--host-role")
    for table in ("records", "foureyes_migrations"):
        await execute(empty_database, f"REVOKE ALL ON {table} FROM foureyes_host")
        await assert_database(host, "broken", "lacks the rights.*--host-role")


@pytest.mark.parametrize(
    ("setting", "value", "said"),
    [
        ("fsync", "off", "fsync: It is off"),
        ("synchronous_commit", "off", "synchronous_commit: It is off"),
        ("default_transaction_read_only", "on", "read-only"),
    ],
)
async def test_a_server_that_could_lose_or_refuse_writes_is_broken(monkeypatch, setting, value, said):
    monkeypatch.setitem(private._SETTINGS, setting, value)
    with private.PrivatePostgres() as postgres:
        (await doctor(database_url=postgres.url)).assert_only("broken", said, "database", "durability")


async def test_why_a_database_cannot_be_opened_is_told_with_no_part_of_its_url(postgres, closed):
    for url, said in [
        (f"postgresql://host:hunter2@{closed}/db", "cannot be reached"),
        (f"{postgres.url}&connect_timeout=5", "does not know a parameter"),
        (postgres.url_for("hunter2"), "no database of that name"),
        (postgres.url.replace("//postgres@", "//nobody:hunter2@"), "refuses the user"),
        *((f"postgresql://localhost:hunter2{it}x@{closed}/db", "percent-encode") for it in "/?#@"),
        (f"mysql://host:hunter2@{closed}/db", "not a Postgres URL"),
    ]:
        report = await doctor(database_url=url)
        report.assert_only("broken", said, *OF_DATABASE)
        assert "hunter2" not in str(report)
