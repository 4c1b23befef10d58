"""One run that is locked or cannot be read holds up nothing else."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from foureyes import App, FoureyesError, Unavailable
from foureyes_host.store.database import connect
from foureyes_protos import workers_pb2 as pb
from tests.support.payments import one_step
from tests.support.raw_worker import result
from tests.support.system import until

DAMAGE = {
    "its state": "UPDATE runs SET progress = 'nonsense' WHERE id = $1",
    "a later format": """UPDATE runs SET progress = '{"v": 99}' WHERE id = $1""",
    "its definition": "UPDATE runs SET version = 'lost' WHERE id = $1",
    "its steps": "UPDATE steps SET more = 'nonsense', gate = '{}' WHERE run_id = $1",
    "its delivery": "UPDATE deliveries SET envelope = 'nonsense' WHERE run_id = $1",
}


@pytest.fixture
def host_settings():
    return {"lease_seconds": 600}


@asynccontextmanager
async def locked(system, table, id):
    async with connect(system.url) as connection, connection.transaction():
        assert await connection.fetch(f"SELECT FROM {table} WHERE id = $1 FOR UPDATE", id)
        yield


async def damage(system, what, run):
    await system.sql(DAMAGE[what], run.run_id)
    system.host.core.cache.drop([run.run_id])


@pytest.mark.parametrize("what", [it for it in DAMAGE if it != "its delivery"])
async def test_an_unreadable_run_with_an_overdue_gate_fails_alone(system, what):
    app = App()
    flow = app.workflow("job", owner="tests")
    flow.gate("check", subject=flow.request, group="risk", expires="1h")
    await system.publish(app)
    maker, checker = await system.client("acme/maker"), await system.client("acme/checker1")
    bad, good = await maker.submit_many("job", ["x", "y"])
    await damage(system, what, bad)
    assert [it.run_id for it in await checker.inbox()] == [good.run_id]

    await system.host.skip(hours=2)
    assert (await good.result()).stop_reason == "expired"
    assert not await system.host.core.timers.sweep()
    assert system.host.core.is_ready
    with pytest.raises(FoureyesError, match="has been altered"):
        await (await system.client("acme/operator")).cancel(bad.run_id, reason="It is broken.")


@pytest.mark.parametrize("what", [it for it in DAMAGE if it != "its steps"])
async def test_an_unreadable_run_at_the_head_of_a_queue_holds_up_no_other(system, what):
    await system.publish(app := one_step())
    bad, good = await (await system.client("acme/maker")).submit_many("job", ["x", "y"])
    await damage(system, what, bad)
    await system.add_worker(app, "triage", concurrency=1)
    assert (await good.result()).stop_reason == "completed"


@pytest.mark.parametrize("trouble", ["locked", "unreadable"])
async def test_a_halt_stops_its_tenants_other_steps_though_one_run_is_stuck(system, trouble):
    await system.publish(one_step())
    bad, _ = await (await system.client("acme/maker")).submit_many("job", ["x", "y"])
    worker, operator = await system.raw_worker(), await system.client("acme/operator")
    await worker.take(), await worker.take()
    if trouble == "unreadable":
        await damage(system, "its state", bad)
        assert (await operator.halt(reason="Stop.")).stopped == 1
    else:
        async with locked(system, "runs", bad.run_id):
            assert (await operator.halt(reason="Stop.")).stopped == 1


@pytest.mark.long
@pytest.mark.parametrize("table", ["runs", "deliveries"])
async def test_a_locked_row_holds_up_only_its_own_commands_and_they_keep_their_order(system, table):
    await system.publish(app := one_step())
    maker, other = await system.client("acme/maker"), await system.client("globex/maker")
    operator, worker = await system.client("globex/operator"), await system.raw_worker()
    run, lease = await maker.submit("job", "x"), await worker.take()
    await system.add_worker(app, "triage")
    async with locked(system, table, run.run_id if table == "runs" else lease.delivery_id):
        reporting = asyncio.create_task(worker.perform(*notes(lease, 1, 2, 3), done(lease)))
        await until(lambda: any(system.host.core.commits._busy.values()))
        async with asyncio.timeout(10):
            for client in (maker, other):
                assert (await (await client.submit("job", "y")).result()).stop_reason == "completed"
            await operator.halt(reason="Stop.")
        assert not reporting.done()
    assert await reporting == ["ok"] * 4
    assert [it.data["n"] for it in await system.events(run.run_id, "agent.message")] == [1, 2, 3]


async def test_a_command_gives_up_on_a_row_that_stays_locked(system, monkeypatch):
    monkeypatch.setattr("foureyes_host.commit.loop.SILENCE_SECONDS", 0.2)
    await system.publish(one_step())
    run = await (await system.client("acme/maker")).submit("job", "x")
    operator = await system.client("acme/operator", patience=0)
    async with locked(system, "runs", run.run_id):
        with pytest.raises(Unavailable, match="has locked this"):
            await operator.cancel(run.run_id, reason="No.")
    await operator.cancel(run.run_id, reason="No.")


def notes(lease, *positions):
    return [
        pb.Operation(
            note=pb.Note(
                lease=lease, position=it, event_type="agent.message", facts=b'{"n":%d}' % it, payload=b"{}"
            )
        )
        for it in positions
    ]


def done(lease):
    return pb.Operation(result=result(lease))
