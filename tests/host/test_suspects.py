"""A worker's death is held against no delivery until that one has died with several workers."""

import asyncio

from foureyes import Retry
from tests.support.payments import one_step
from tests.support.system import until


async def start(system, count, **retry):
    await system.publish(one_step(timeout="1d", retry=Retry(backoff="1ms", **retry)))
    maker = await system.client("acme/maker")
    return maker, await maker.submit_many("job", ["text"] * count)


async def held(system):
    return len(await system.sql("SELECT FROM deliveries WHERE state = 'leased' AND run_id IS NOT NULL"))


async def take(worker, count):
    return [await worker.take(credit=0) for _ in range(count)]


async def test_a_worker_gets_fewer_suspects_after_each_death_and_other_work_goes_on(system):
    maker, _ = await start(system, 12, attempts=1)
    worker = await system.raw_worker()
    await worker.take(credit=1000)
    await take(worker, 11)
    await system.host.skip(seconds=601)
    await take(worker, 12)
    await system.host.skip(seconds=601)

    await take(worker, 8)
    fresh = await maker.submit("job", "text")
    [lease] = await take(worker, 1)
    assert lease.delivery_id.startswith(fresh.run_id)
    await worker.succeed(lease)
    assert await held(system) == 8

    await system.host.skip(seconds=601)
    for _ in range(12):
        [lease] = await take(worker, 1)
        assert lease.attempt == 3 or await held(system) == 1
        await worker.succeed(lease)
        await system.host.skip(seconds=1)
    assert await system.sql("SELECT FROM deliveries WHERE run_id IS NOT NULL") == []


async def test_losses_use_up_no_attempts_and_only_five_in_a_row_make_a_dead_letter(system):
    _, [run] = await start(system, 1, attempts=2)
    worker, operator = await system.raw_worker(), await system.client("acme/operator")
    for _ in range(4):
        await worker.take()
        await system.host.skip(seconds=601)
    await worker.fail(await worker.take())
    for _ in range(5):
        await worker.take()
        await system.host.skip(seconds=601)

    [dead] = await until(operator.list_dead_letters)
    assert dead.cause == "lease_expired"
    assert "worker died each time that it ran: 5 times" in dead.error
    assert [it.data["attempt"] for it in await system.events(run.run_id, "step.dead")] == [10]


async def test_a_frozen_worker_is_not_handed_one_step_until_that_is_blamed(system):
    _, [run] = await start(system, 1, attempts=1)
    frozen = await system.raw_worker()
    await frozen.take(credit=1000)
    for _ in range(8):
        await system.host.skip(seconds=601)
        await asyncio.sleep(0.1)  # for the host to hand it out again, if it would
    assert [it.data["attempt"] for it in await system.events(run.run_id, "step.claimed")] == [1, 2]

    [_, lease] = await take(frozen, 2)
    assert await frozen.succeed(lease) == "ok"
    assert (await run.result()).stop_reason == "completed"
