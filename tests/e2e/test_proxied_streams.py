"""Workers, clients and the notifier behind nginx."""

import asyncio

import httpx
import pytest

from foureyes.errors import Unauthenticated, Unavailable
from foureyes.net import wire
from foureyes_workers.notifier.endpoints import Endpoint
from foureyes_workers.notifier.posting import Pace
from foureyes_workers.notifier.process import notify
from tests.support.nginx import Nginx
from tests.support.payments import gate_of, gated, vote
from tests.support.system import until

pytestmark = pytest.mark.slow

SCALE = 1 / 20
"""Of nginx's 60 seconds, and of the time between empty frames."""


@pytest.fixture
def nginx(tmp_path, monkeypatch):
    nginx = Nginx(tmp_path)
    monkeypatch.setenv("FOUREYES_TLS_CA", str(nginx.authority))
    return nginx


@pytest.fixture
def host_settings(nginx):
    return {"lease_seconds": 600, **nginx.host_tls}


async def waiting_at_a_gate(system, nginx):
    """A run, and a wait for its end. The worker and the wait go through nginx."""
    await system.publish(app := gated())
    worker = await system.add_worker(app, "triage", host=nginx)
    maker = await system.client("acme/maker", host=nginx)
    run = await (await maker.submit("job", "text")).wait()

    async def finish():
        return [it async for it in maker.watch(run.run_id)][-1]

    return worker, run, asyncio.create_task(finish())


async def assert_both_still_work(system, nginx, run, wait):
    await vote(system, "acme/checker", await gate_of(system, run), host=nginx)
    assert (await wait).state == "finished"
    maker = await system.client("acme/maker", host=nginx)
    assert await gate_of(system, await (await maker.submit("job", "x" * 2_000_000)).wait())


async def test_idle_streams_outlive_the_proxys_timeouts(system, nginx, monkeypatch):
    monkeypatch.setattr(wire, "QUIET_SECONDS", wire.QUIET_SECONDS * SCALE)
    timeouts = f"grpc_read_timeout {60 * SCALE:.0f}s; client_body_timeout {60 * SCALE:.0f}s;"
    with nginx.running(system.host.address, settings=timeouts):
        _, run, wait = await waiting_at_a_gate(system, nginx)
        await asyncio.sleep(130 * SCALE)
        assert [it for it in nginx.ended() if it.endswith(("/Connect", "/WaitRuns"))] == []
        await assert_both_still_work(system, nginx, run, wait)


async def test_a_proxys_passing_statuses_end_no_worker_wait_or_notifier(system, nginx, tmp_path):
    with nginx.running(system.host.address):
        worker, run, wait = await waiting_at_a_gate(system, nginx)
        key, ready = await system.new_key("worker/notifier", ["notifier"]), asyncio.Event()
        endpoint = Endpoint("of-no-events", httpx.URL(nginx.url), (), frozenset(), frozenset())
        client = await system.client(token=key, host=nginx, patience=0.1)
        notifier = asyncio.create_task(notify(client, [endpoint], tmp_path, "", Pace(poll=0.05), ready.set))
        await until(lambda: ready.is_set() or notifier.done())
    lasting = [wait, notifier, asyncio.create_task(worker.failed())]

    def have_all_asked():
        return {"Connect", "WaitRuns", "ReadLog"} <= {it.rpartition("/")[2] for it in nginx.ended()}

    for status in (404, 400, 401, 403, 413, 429, 502):
        with nginx.running(system.host.address, status=status):
            await until(lambda: have_all_asked() or any(it.done() for it in lasting))
            with pytest.raises(Unavailable, match=f"a proxy or another server answered HTTP {status}"):
                await (await system.client("acme/maker", host=nginx)).whoami()
        assert [it for it in lasting if it.done()] == []
    with nginx.running(system.host.address):
        await assert_both_still_work(system, nginx, run, wait)
        admin = await system.client("acme/admin", host=nginx)
        await admin.revoke_key((await client.whoami()).key_id)
        with pytest.raises(Unauthenticated):  # the host's own refusal still ends it
            await notifier
    lasting[2].cancel()
