"""What holds off loopback is tested on the decision alone, and opens no socket there."""

import pytest
import trustme

from foureyes import InvalidInput, Refused
from foureyes.errors import Unavailable
from foureyes.net import transport
from foureyes_examples.bank.__main__ import tls_files
from foureyes_examples.bank.client import Bank
from foureyes_host.api.listeners import listeners
from foureyes_host.settings import HostSettings
from tests.support.payments import one_step
from tests.support.ports import free_port
from tests.support.system import Host


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, ours, other = tmp_path_factory.mktemp("tls"), trustme.CA(), trustme.CA()
    blobs = {"ca": ours.cert_pem, "other-ca": other.cert_pem}
    for name, authority, subject in [
        ("host", ours, "127.0.0.1"),
        ("worker", ours, "w"),
        ("stranger", other, "w"),
    ]:
        leaf = authority.issue_cert(subject)
        blobs |= {name: leaf.cert_chain_pems[0], f"{name}-key": leaf.private_key_pem}
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)
    return {name: str(folder / name) for name in blobs}


@pytest.fixture
def host_settings(pem, monkeypatch):
    monkeypatch.setenv("FOUREYES_TLS_CA", pem["ca"])
    return {"tls_cert": pem["host"], "tls_key": pem["host-key"]}


async def whoami(system, name, address):
    host = Host(system.url)
    host.address = address
    return (await (await system.client(name, host=host)).whoami()).principal


async def test_a_run_goes_through_over_tls(system):
    await system.deploy(one_step())
    run = await (await system.client("acme/maker")).submit("job", "hello")
    assert (await run.result()).stop_reason == "completed"


async def test_the_systems_roots_are_trusted_when_the_address_asks_for_tls(system, pem, monkeypatch):
    monkeypatch.delenv("FOUREYES_TLS_CA")
    monkeypatch.setenv("SSL_CERT_FILE", pem["ca"])
    assert await whoami(system, "acme/maker", f"tls://{system.host.address}") == "acme/maker"


async def test_every_failed_handshake_names_tls(system, pem, monkeypatch):
    plain, wrong_name = (
        await system.add_host(tls_cert=None, tls_key=None),
        await system.add_host(tls_cert=pem["worker"], tls_key=pem["worker-key"]),
    )
    for trusted, address, said in [
        (pem["other-ca"], system.host.address, "TLS handshake"),
        ("", f"tls://{system.host.address}", "TLS handshake"),
        (pem["ca"], wrong_name.address, "TLS handshake"),
        (pem["ca"], plain.address, "TLS"),
        ("", system.host.address, "serves TLS"),
    ]:
        monkeypatch.setenv("FOUREYES_TLS_CA", trusted)
        with pytest.raises(Unavailable, match=said):
            await whoami(system, "acme/maker", address)


async def test_a_worker_needs_its_listener_and_a_certificate_once_there_is_one(system, pem, monkeypatch):
    for_workers = f"127.0.0.1:{free_port()}"
    host = await system.add_host(worker_listen=for_workers, worker_ca=pem["ca"])

    def present(name):
        monkeypatch.setenv("FOUREYES_TLS_CLIENT_CERT", pem[name])
        monkeypatch.setenv("FOUREYES_TLS_CLIENT_KEY", pem[f"{name}-key"])

    assert await whoami(system, "acme/maker", host.address) == "acme/maker"
    with pytest.raises(Unavailable, match="TLS"):
        await whoami(system, "worker/triage", for_workers)
    present("stranger")
    with pytest.raises(Unavailable, match="TLS"):
        await whoami(system, "worker/triage", for_workers)
    present("worker")
    with pytest.raises(Refused, match="workers' listener"):
        await whoami(system, "worker/triage", host.address)
    with pytest.raises(Refused, match="workers' listener"):
        await system.add_worker(one_step(), "triage", host=host)

    host.address = for_workers
    await system.publish(one_step())
    await system.add_worker(one_step(), "triage", host=host)
    run = await (await system.client("acme/maker")).submit("job", "hello")
    assert (await run.result()).stop_reason == "completed"


def chosen(**settings):
    return listeners(HostSettings(database_url="postgresql://", **settings))


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "host.example", "127.0.0.1.example"])
def test_plaintext_off_loopback_needs_the_explicit_setting(host, monkeypatch):
    attempts = [lambda: chosen(listen=f"{host}:1"), lambda: tls_files(host), lambda: Bank(f"http://{host}")]
    assert transport.uses_tls(f"{host}:1")
    for attempt in attempts:
        with pytest.raises(InvalidInput, match=r"TLS.*FOUREYES_PLAINTEXT=true"):
            attempt()

    monkeypatch.setenv("FOUREYES_PLAINTEXT", "true")
    for attempt in attempts:
        attempt()
    assert not transport.uses_tls(f"{host}:1")
    assert transport.uses_tls(f"tls://{host}:1")


@pytest.mark.parametrize("address", ["127.0.0.1:1", "localhost:1", "[::1]:1"])
def test_loopback_needs_no_setting(address):
    assert not transport.uses_tls(address)
    assert [it.credentials for it in chosen(listen=address)] == [None]


def test_half_a_setting_or_a_wrong_file_stops_the_host(pem):
    identity = {"tls_cert": pem["host"], "tls_key": pem["host-key"]}
    for settings, cause in [
        ({"tls_cert": pem["host"]}, "Set both FOUREYES_TLS_CERT"),
        (identity | {"tls_key": pem["worker-key"]}, "mismatch"),
        (identity | {"tls_key": pem["host"] + ".missing"}, "No such file"),
        (identity | {"worker_ca": pem["ca"]}, "Set both FOUREYES_WORKER_LISTEN"),
        ({"worker_listen": "127.0.0.1:0", "worker_ca": pem["ca"]}, "Set both FOUREYES_TLS_CERT"),
        (
            identity | {"worker_listen": "127.0.0.1:0", "worker_ca": pem["host-key"]},
            "FOUREYES_WORKER_CA is not",
        ),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            chosen(**settings)


async def test_a_runtime_with_an_unreadable_authority_says_so_and_does_not_hang(system, monkeypatch):
    runtime = await system.runtime()
    monkeypatch.setenv("FOUREYES_TLS_CA", "missing.pem")
    with pytest.raises(InvalidInput, match="FOUREYES_TLS_CA"):
        await runtime.start()
