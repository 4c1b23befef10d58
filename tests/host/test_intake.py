"""What a host holds of large requests at a time. benchmarks/flood.py measures its memory."""

import asyncio

import pytest

from foureyes import Overloaded, limits
from foureyes.net import wire
from foureyes_host.api import guard, intake
from foureyes_host.api.services import workers
from foureyes_protos import runs_pb2, workers_pb2
from tests.support.payments import one_step
from tests.support.raw_worker import result
from tests.support.system import until

LARGE = "x" * 100_000


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    """A key may hold three large requests, and all keys six."""
    monkeypatch.setattr(intake, "ROOM", 6 * len(LARGE))
    monkeypatch.setattr(guard, "_USUAL_MOST", len(LARGE))
    monkeypatch.setattr(guard, "_USUAL_ANSWER", len(LARGE))


@pytest.fixture
def shares(monkeypatch):
    """Every request that has come to the intake."""
    made, make = [], intake.Share
    monkeypatch.setattr(intake, "Share", lambda *it: made.append(make(*it)) or made[-1])
    return made


def admitted(shares):
    return sum(it.size > 0 for it in shares)


class SlowCommits:
    """Keeps large commands from the commit loop until `release`."""

    def __init__(self, core, monkeypatch):
        self._submit, self._released, self.kept = core.commits.submit, asyncio.Event(), []
        self.release = self._released.set
        monkeypatch.setattr(core.commits, "submit", self._keep)

    def _keep(self, command, *rest):
        async def later():
            await self._released.wait()
            return await self._submit(command, *rest)

        if command.size < len(LARGE):
            return self._submit(command, *rest)
        self.kept.append(asyncio.create_task(later()))
        return self.kept[-1]


async def flood(system, name, count):
    makers = [await system.client(name) for _ in range(count)]
    return asyncio.gather(*(it.submit("job", LARGE) for it in makers))


async def test_a_flood_waits_unread_while_others_and_a_halt_get_through(system, shares, monkeypatch):
    await system.publish(one_step())
    commits = SlowCommits(system.host.core, monkeypatch)
    floods = [await flood(system, "acme/maker", 8)]
    await until(lambda: len(shares) == 8 and len(commits.kept) >= 3)
    await (await system.client("globex/maker")).submit("job", "x")
    assert len(commits.kept) == 3

    floods += [await flood(system, f"acme/maker{it}", 4) for it in (2, 3)]
    await until(lambda: len(shares) == 17 and len(commits.kept) >= 6)
    await (await system.client("acme/operator")).halt(reason="A flood.")
    assert len(commits.kept) == admitted(shares) == 6

    commits.release()
    assert len({run.run_id for runs in await asyncio.gather(*floods) for run in runs}) == 16
    assert admitted(shares) == 0


async def test_readers_of_large_payloads_take_turns_while_others_get_through(system, shares, monkeypatch):
    await system.publish(one_step())
    maker, other = await system.client("acme/maker"), await system.client("acme/operator")
    run_id = (await maker.submit("job", LARGE)).run_id
    disclose, released, held = guard.disclose, asyncio.Event(), []

    async def slowly(core, call, *rest):
        if call.caller.principal == "acme/maker" and rest[0] == "GetRun":
            held.append(call)
            await released.wait()
        await disclose(core, call, *rest)

    monkeypatch.setattr(guard, "disclose", slowly)
    reads = asyncio.gather(*(maker.get_run(run_id) for _ in range(8)))
    await until(lambda: len(shares) == 9 and len(held) >= 3)
    assert (await other.get_run(run_id)).input == LARGE
    await maker.submit("job", LARGE)
    assert len(held) == 3

    released.set()
    assert [it.input for it in await reads] == [LARGE] * 8
    assert admitted(shares) == 0


async def test_a_request_that_waits_too_long_is_refused_and_leaves_no_share(system, shares, monkeypatch):
    monkeypatch.setattr(guard, "_TURN_SECONDS", 0.05)
    await system.publish(one_step())
    commits = SlowCommits(system.host.core, monkeypatch)
    first = await flood(system, "acme/maker", 3)
    await until(lambda: len(commits.kept) == 3)
    with pytest.raises(Overloaded, match="large requests"):
        await (await system.client("acme/maker", patience=0)).submit("job", LARGE)
    commits.release()
    await first
    assert admitted(shares) == 0


async def test_senders_who_stall_hold_up_nobody_for_good(system, shares, monkeypatch):
    monkeypatch.setattr(intake, "_STALLED_SECONDS", 0.1)
    await system.publish(one_step())
    maker = await system.client("acme/maker")
    async with wire.open_channel(system.host.address) as channel:
        submit = channel.stream_unary("/foureyes.v1.Runs/Submit", runs_pb2.SubmitRequest.SerializeToString)
        stalled = [submit(metadata=maker._connection.metadata) for _ in range(4)]
        await until(lambda: len(shares) == 4)
        await asyncio.wait_for(maker.submit("job", "x"), 20)
        assert not any(it.done() for it in stalled)


async def test_uploads_take_turns_for_each_part(system, shares, monkeypatch, tmp_path):
    (tmp_path / "a").write_bytes(bytes(limits.FILE_PART_BYTES + 1))
    maker, database, at_once = await system.client("acme/maker"), system.host.core.database, []
    fetch = database.fetch
    monkeypatch.setattr(
        database, "fetch", lambda *it: at_once.append(sum(each.size for each in shares)) or fetch(*it)
    )
    files = await asyncio.gather(*(maker.upload(tmp_path / "a") for _ in range(4)))
    assert {it.size for it in files} == {limits.FILE_PART_BYTES + 1}
    assert limits.FILE_PART_BYTES <= max(at_once) < 2 * limits.FILE_PART_BYTES
    await until(lambda: admitted(shares) == 0)


@pytest.mark.parametrize("host_settings", [{"lease_seconds": 60}])
async def test_a_workers_large_results_are_read_no_faster_than_they_commit(system, monkeypatch):
    monkeypatch.setattr(workers, "_UNCOMMITTED_BYTES", len(LARGE))
    monkeypatch.setattr(workers, "_PAUSE_SECONDS", 60)
    await system.publish(one_step())
    maker, worker = await system.client("acme/maker"), await system.raw_worker()
    runs = await maker.submit_many("job", "abcd")
    leases = [await worker.take() for _ in runs]
    commits = SlowCommits(system.host.core, monkeypatch)

    async def send():
        for id, lease in enumerate(leases, 100):
            operation = workers_pb2.Operation(id=id, result=result(lease, f'"{LARGE}"'.encode()))
            await worker._stream.write(workers_pb2.WorkerFrame(operations=[operation]))

    sending = asyncio.create_task(send())
    await until(lambda: commits.kept)
    for _ in range(10):
        await maker.list_runs()
    assert (len(commits.kept), sending.done()) == (1, False)
    commits.release()
    assert [(await it.result()).output for it in runs] == [LARGE] * 4
