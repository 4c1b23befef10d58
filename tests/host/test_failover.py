import asyncio
import socket
from types import SimpleNamespace

import asyncpg
import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from foureyes import Client, InvalidInput, StepContext, Unavailable
from foureyes.net import wire
from foureyes_host.queue.values import Address, DeliveryContents, Lease, Message, Outgoing
from tests.support.payments import one_step
from tests.support.system import until


def both(*addresses):
    return SimpleNamespace(address=", ".join(addresses))


@pytest.fixture
def dead():
    """Two addresses that are ours, and where nothing listens."""
    with socket.socket() as one, socket.socket() as other:
        for it in (one, other):
            it.bind(("127.0.0.1", 0))
        yield [f"127.0.0.1:{it.getsockname()[1]}" for it in (one, other)]


def test_callers_with_the_same_list_start_on_the_same_host():
    assert {Client("b:1,a:1, c:1,", "key")._connection.address for _ in range(200)} == {"b:1"}
    with pytest.raises(InvalidInput, match="names no host"):
        Client(" , ", "key")


async def test_a_first_call_finds_the_host_that_is_up_even_if_it_cannot_be_repeated(system, dead, tmp_path):
    hosts = both(*dead, system.host.address)
    assert await (await system.client("acme/maker", host=hosts)).list_runs() == []
    assert (await (await system.client("acme/auditor", host=hosts)).place_hold(reason="A dispute.")).hold_id
    (tmp_path / "a").write_text("abc")
    assert (await (await system.client("acme/maker", host=hosts)).upload(tmp_path / "a")).size == 3
    with pytest.raises(Unavailable, match="No foureyes host answers"):
        await (await system.client("acme/maker", host=both(*dead))).list_runs()


@pytest.mark.long
@pytest.mark.parametrize("fault", ["stops", "loses its database"])
async def test_a_client_and_a_worker_move_on_when_their_host(system, monkeypatch, fault):
    first, app = await system.add_host(), one_step()
    hosts = both(first.address, system.host.address)
    await system.publish(app)
    maker = await system.client("acme/maker", host=hosts)
    waiting = asyncio.create_task((await maker.submit("job", "x")).result())
    await system.add_worker(None, "audit", host=hosts)
    await until(lambda: first.core.run_watches._watches and first.core.dispatcher.queues)

    if fault == "stops":
        await first.stop()
    else:
        cut_off(monkeypatch, first)
    later = await maker.submit("job", "y")
    await until(lambda: system.host.core.dispatcher.queues)
    await system.add_worker(app, "triage", host=hosts)
    assert [(await waiting).state, (await later.result()).state] == ["finished"] * 2


@pytest.fixture
def quick_return(monkeypatch):
    monkeypatch.setattr("foureyes.client.hosts._CHECK_SECONDS", 0.02)


@pytest.mark.parametrize("host_settings", [{"lease_seconds": 30}])
async def test_a_client_and_a_busy_worker_move_back_to_a_restarted_host_and_repeat_nothing(
    system, quick_return
):
    attempts, may_end = [], asyncio.Event()

    async def work(ctx: StepContext, text: str) -> str:
        attempts.append((text, ctx.attempt))
        if text == "held":
            await may_end.wait()
        return text

    first, second, app = await system.add_host(), system.host, one_step(work)
    hosts = both(first.address, second.address)
    await system.publish(app)
    await first.stop()
    await system.add_worker(app, "triage", host=hosts)
    maker, texts = await system.client("acme/maker", host=hosts), ["held"]
    waiting = asyncio.create_task((await maker.submit("job", "held")).result())
    await until(lambda: attempts and second.core.run_watches._watches)
    maker._connection._patience = 0  # a move is no outage

    async def keep_busy():
        while second.core.dispatcher.queues or not first.core.dispatcher.queues:
            texts.append(text := str(len(texts)))
            assert (await (await maker.submit("job", text)).result()).output == text

    await first.start()
    await asyncio.wait_for(asyncio.gather(*(keep_busy() for _ in range(8))), 20)
    await until(lambda: first.core.run_watches._watches and not second.core.run_watches._watches)
    may_end.set()
    assert (await waiting).output == "held"
    assert sorted(attempts) == sorted((text, 1) for text in texts)
    assert maker._connection.address == first.address


@pytest.mark.parametrize("host_settings", [{"lease_seconds": 30}])
async def test_a_worker_that_leaves_still_gets_what_was_being_leased_to_it(system):
    worker, unsent = await system.raw_worker(), system.host.core.dispatcher.unsent
    [session] = {it for each in system.host.core.dispatcher._sessions.values() for it in each}
    unsent.add(batch := object())
    await worker._stream.done_writing()
    await until(lambda: not session.is_open)
    late = DeliveryContents("late", Message("", "", b""), Address("triage", "acme"), None)
    session.deliver(Outgoing(Lease("acme", "late", 1), None, late, 0))
    unsent.discard(batch)
    await worker.read()
    assert [it.message_id for it in worker.deliveries] == ["late"]
    assert await worker._stream.code() == grpc.StatusCode.OK


async def test_nobody_moves_back_to_a_host_that_is_not_steadily_ready(
    system, dead, quick_return, monkeypatch
):
    client = await system.client("acme/maker", host=both(dead[0], system.host.address))
    hosts, seen = client._connection._hosts, []

    async def is_ready(address):
        seen.append(hosts.current)
        return len(seen) % 3 != 0

    monkeypatch.setattr(hosts, "_is_ready", is_ready)
    await client.whoami()
    await until(lambda: len(seen) > 9)
    assert set(seen) == {system.host.address}


def cut_off(patch, host):
    pool, acquire = host.core.database._pool, asyncpg.Pool.acquire

    def refusing(self):
        if self is pool:
            raise ConnectionRefusedError
        return acquire(self)

    patch.setattr(asyncpg.Pool, "acquire", refusing)


async def test_a_stopping_host_hands_out_nothing_more(system):
    await system.publish(app := one_step())
    await system.add_worker(app, "triage")
    system.host.core.dispatcher.stop()
    await (await system.client("acme/maker")).submit("job", "x")
    assert [
        tuple(it) for it in await system.sql("SELECT state, attempt FROM deliveries WHERE run_id <> ''")
    ] == [("ready", 0)]


@pytest.mark.long
async def test_readiness_follows_the_database_and_liveness_does_not(system, monkeypatch):
    async with wire.open_channel(system.host.address) as channel:

        async def is_serving(service=""):
            answer = await health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest(service=service)
            )
            return answer.status == answer.SERVING

        async def is_not_ready():
            return not await is_serving()

        assert await is_serving() and await is_serving("liveness")
        with monkeypatch.context() as patch:
            cut_off(patch, system.host)
            await until(is_not_ready)
            assert await is_serving("liveness")
        await until(is_serving)


async def test_reflection_lists_and_describes_the_services(system):
    ask = reflection_pb2.ServerReflectionRequest
    async with wire.open_channel(system.host.address) as channel:
        stream = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo()
        await stream.write(ask(list_services=""))
        names = [it.name for it in (await stream.read()).list_services_response.service]
        assert {"foureyes.v1.Runs", "foureyes.v1.Workers", "grpc.health.v1.Health"} <= set(names)
        for name in names:
            await stream.write(ask(file_containing_symbol=name))
            assert (await stream.read()).file_descriptor_response.file_descriptor_proto, name
