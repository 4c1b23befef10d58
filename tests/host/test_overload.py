import asyncio
import time

import grpc
import pytest
from autogen_core import TopicId

from foureyes import Overloaded, Request, limits
from foureyes.net import wire
from foureyes_host.commit import overload
from foureyes_host.commit.fairness import Pending
from foureyes_host.runs.submit import Submit
from foureyes_protos import runs_pb2, runs_pb2_grpc
from tests.support.payments import one_step
from tests.support.system import until


async def count_runs(system):
    return (await system.sql("SELECT count(*) FROM runs"))[0][0]


@pytest.mark.parametrize("host_settings", [{"tenant_rate": 100}])
async def test_a_batch_gets_through_a_tenants_rate_and_no_faster(system):
    await system.publish(one_step())
    maker = await system.client("acme/maker", patience=0.8)
    started = time.monotonic()
    runs = await maker.submit_many("job", ["x"] * 200)
    assert time.monotonic() - started > 0.95
    assert len({it.run_id for it in runs}) == await count_runs(system) == 200
    assert set(system.host.core.overload.refused) == {("acme", "rate")}


@pytest.mark.parametrize("host_settings", [{"tenant_rate": 20}])
async def test_messages_past_the_rate_are_held_and_keep_their_order(system):
    runtime, started = await system.runtime(), time.monotonic()
    topic = TopicId("news", "default")
    await asyncio.gather(*(runtime.publish_message(n, topic, message_id=str(n)) for n in range(30)))
    assert time.monotonic() - started > 0.45
    published = [it.data["message_id"] for it in await system.log() if it.event_type == "message.published"]
    assert published == list(map(str, range(30)))


@pytest.mark.parametrize("host_settings", [{"tenant_backlog": 2}])
async def test_a_runtime_publishes_again_a_request_that_was_pushed_back(system):
    await system.publish(app := one_step())
    runtime, impatient = await system.runtime(), await system.runtime(patience=0)
    request = Request("job", "x"), TopicId("triage", "default")
    publishing = asyncio.gather(*(runtime.publish_message(*request) for _ in range(5)))
    await until(lambda: system.host.core.overload.refused)
    with pytest.raises(Overloaded, match="FOUREYES_TENANT_BACKLOG"):
        await impatient.publish_message(*request)
    await system.add_worker(app, "triage")
    await publishing
    assert await count_runs(system) == 5


@pytest.mark.parametrize("host_settings", [{"tenant_backlog": 5}])
async def test_a_full_backlog_stops_only_its_tenant_and_only_until_it_drains(system):
    await system.publish(app := one_step())
    token = await system.new_key("both/maker", ["maker"], ["acme", "globex"])
    maker = await system.client(token=token, tenant="acme", patience=0.2)
    await maker.submit_many("job", ["x"] * 5)
    refused, other = await asyncio.gather(
        maker.submit("job", "x"), maker.for_tenant("globex").submit("job", "x"), return_exceptions=True
    )
    assert isinstance(refused, Overloaded) and refused.retryable and "FOUREYES_TENANT_BACKLOG" in str(refused)
    assert other.run_id and await count_runs(system) == 6

    waiting = asyncio.create_task((await system.client("acme/maker")).submit_many("job", ["x"] * 12))
    await system.add_worker(app, "triage")
    assert {(await run.result()).state for run in await waiting} == {"finished"}


@pytest.mark.parametrize("host_settings", [{"key_streams": 2}])
async def test_a_key_has_only_so_many_streams_and_gets_them_back(system):
    headers = [("authorization", f"Bearer {await system.token('acme/maker')}")]
    async with wire.open_channel(system.host.address) as channel:
        streams = [runs_pb2_grpc.RunsStub(channel).WaitRuns(metadata=headers) for _ in range(2)]
        await asyncio.gather(*(it.read() for it in streams))
        with pytest.raises(grpc.aio.AioRpcError, match="FOUREYES_KEY_STREAMS") as refusal:
            await runs_pb2_grpc.RunsStub(channel).WaitRuns(metadata=headers).read()
        assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert await (await system.client("globex/maker")).list_runs() == []

        system.host.core.overload.refused.clear()
        listing = asyncio.create_task((await system.client("acme/maker")).list_runs())
        await until(lambda: system.host.core.overload.refused)
        streams[0].cancel()
        assert await listing == []


async def test_a_key_waits_for_only_so_many_runs(system, monkeypatch):
    monkeypatch.setattr(limits, "WAITS", 2)
    await system.publish(app := one_step())
    maker = await system.client("acme/maker")
    runs = await maker.submit_many("job", ["x"] * 3)
    waits = [asyncio.create_task(run.result()) for run in runs]
    with pytest.raises(Overloaded, match="wait for 2 runs"):
        await waits.pop()
    await system.add_worker(app, "triage")
    await asyncio.gather(*waits)
    assert (await runs[2].result()).state == "finished"


async def test_a_full_queue_of_commands_pushes_back_and_loses_nothing(system, monkeypatch):
    await system.publish(one_step())
    maker = await system.client("acme/maker")
    monkeypatch.setattr(overload, "_QUEUED_BYTES", 10 * overload._COMMAND_BYTES)
    await maker.submit_many("job", ["x"] * 30)
    assert system.host.core.overload.refused["acme", "commands"] and await count_runs(system) == 30


@pytest.mark.parametrize("host_settings", [{"key_streams": 2}])
async def test_a_flood_refuses_only_its_own_tenant_and_never_a_halt_a_cancel_or_a_revocation(
    system, monkeypatch
):
    await system.publish(one_step())
    maker, other, operator, admin = [
        await system.client(it, patience=0)
        for it in ("acme/maker", "globex/maker", "acme/operator", "acme/admin")
    ]
    run, key = await maker.submit("job", "x"), await maker.whoami()
    limits_on_load = system.host.core.overload
    limits_on_load.admit_command(Pending(Submit("ann", "acme", "job", b"1"), None, overload._QUEUED_BYTES))
    with pytest.raises(Overloaded, match="acme has too many commands"):
        await maker.submit("job", "x")
    await other.submit("job", "x")
    caller = await system.host.core.authenticator.authenticate(await system.token("acme/operator"))
    with limits_on_load.call(caller), limits_on_load.call(caller):
        await operator.pause(run.run_id, reason="A flood.")
        await operator.cancel(run.run_id, reason="A flood.")
        await operator.halt(reason="A flood.")
    await admin.revoke_key(key.key_id)
    caller = await system.host.core.authenticator.authenticate(await system.token("acme/admin"))
    with limits_on_load.call(caller), limits_on_load.call(caller):
        assert (await admin.remove_person("acme/operator", reason="A flood.")).keys
        await admin.leave_workers(reason="A flood.")


async def test_large_requests_with_no_payload_are_pushed_back_while_small_ones_pass(system):
    operator = await system.client("acme/operator", patience=0)
    with system.host.core.overload.holding(overload._REQUEST_BYTES):
        with pytest.raises(Overloaded, match="large requests"):
            await operator.halt(reason="x" * 100_000)
        await operator.halt(reason="x")


async def test_a_request_is_not_read_until_its_key_is_known(system):
    async with wire.open_channel(system.host.address) as channel:
        call = channel.stream_unary("/foureyes.v1.Runs/Submit", runs_pb2.SubmitRequest.SerializeToString)()
        assert await call.code() == grpc.StatusCode.UNAUTHENTICATED
