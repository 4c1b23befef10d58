import asyncio

import pytest

from foureyes import NotFound, StepContext, StepFailed
from foureyes_host.queue.hints import Hints
from tests.support.payments import Payments, one_step
from tests.support.system import until


async def test_a_step_waits_for_a_worker_that_has_its_skills_version(system):
    async def second(ctx: StepContext, text: str) -> str:
        return "version 2"

    maker = await system.client("acme/maker")
    await system.publish(one_step(second, version=2))
    run = await maker.submit("job", "text")
    await system.publish(one_step())
    await system.add_worker(one_step(), "triage")
    assert (await (await maker.submit("job", "later")).result()).output == "later"
    assert [(it.state, it.attempts) for it in (await maker.get_run(run.run_id)).steps] == [("queued", 0)]

    await system.add_worker(one_step(second, version=2), "triage")
    assert (await run.result()).output == "version 2"


async def test_a_worker_runs_no_more_steps_at_once_than_its_limit(system):
    running, counts, release = set(), [], asyncio.Event()

    async def held(ctx: StepContext, text: str) -> str:
        running.add(ctx.run_id)
        counts.append(len(running))
        await release.wait()
        await asyncio.sleep(0)
        running.remove(ctx.run_id)
        return text

    app = one_step(held)
    await system.publish(app)
    await system.add_worker(app, "triage", concurrency=3)
    runs = await (await system.client("acme/maker")).submit_many("job", ["text"] * 20)
    await until(lambda: len(running) >= 3)
    assert len(await system.sql("SELECT FROM deliveries WHERE state = 'leased'")) == 3
    release.set()
    await asyncio.gather(*(run.result() for run in runs))
    assert (max(counts), len(counts)) == (3, 20)


@pytest.mark.parametrize(("busy", "quiet"), [("acme", "globex"), ("globex", "acme")])
async def test_one_tenants_backlog_does_not_hold_up_another(system, busy, quiet):
    """A13."""
    await system.publish(one_step())
    await (await system.client(f"{busy}/maker")).submit_many("job", ["text"] * 500)
    worker = await system.raw_worker()
    await worker.take()
    await (await system.client(f"{quiet}/maker")).submit("job", "text")

    assert quiet in [(await worker.take()).tenant for _ in range(2)]


@pytest.mark.long
async def test_polling_alone_carries_work_between_hosts(system, monkeypatch):
    """A15."""
    await system.host.stop()

    async def lost(self):
        pass

    monkeypatch.setattr(Hints, "_send", lost)
    monkeypatch.setattr(Hints, "listen", lost)
    await system.host.start()
    hosts, app = [system.host, await system.add_host()], Payments().app
    await system.publish(app)
    for number, role in enumerate(app.roles, 1):
        await system.add_worker(app, role, host=hosts[number % 2])

    run = await (await system.client("acme/maker", host=hosts[1])).submit("pay", {"amount": "5"})
    assert (await run.result()).stop_reason == "approved"


async def test_a_redriven_dead_letter_has_a_fresh_allowance_of_attempts(system):
    async def flaky(ctx: StepContext, text: str) -> str:
        if ctx.attempt < 6:
            raise ConnectionError("the bank is down")
        return text

    await system.deploy(one_step(flaky), without=["audit"])
    operator = await system.client("acme/operator")
    run = await (await system.client("acme/maker")).submit("job", "text")
    assert (await run.wait()).state == "blocked"
    [dead] = await operator.list_dead_letters()
    assert (dead.run_id, dead.topic, dead.attempts) == (run.run_id, "triage/acme", 3)
    assert dead.error == "ConnectionError: the bank is down"

    await operator.redrive(dead.id)
    assert (await run.wait()).stop_reason == "completed"
    assert [it.principal for it in await system.events(run.run_id, "step.redriven")] == ["acme/operator"]
    assert await system.sql("SELECT FROM deliveries WHERE run_id IS NOT NULL") == []
    with pytest.raises(NotFound):
        await operator.redrive(dead.id)


async def test_an_error_that_no_retry_can_mend_is_not_retried(system):
    async def hopeless(ctx: StepContext, text: str) -> str:
        raise StepFailed("There is no such account.")

    await system.deploy(one_step(hopeless), without=["audit"])
    await (await (await system.client("acme/maker")).submit("job", "text")).wait()
    [dead] = await (await system.client("acme/operator")).list_dead_letters()
    assert (dead.attempts, dead.error) == (1, "StepFailed: There is no such account.")


async def test_large_steps_are_leased_a_few_at_a_time_and_all_arrive(system, monkeypatch):
    monkeypatch.setattr("foureyes_host.queue.handout._MOST_BYTES", 25_000)
    monkeypatch.setattr("foureyes_host.api.services.workers._UNSENT_BYTES", 5_000)
    await system.publish(app := one_step())
    texts, leased = [str(number) * 10_000 for number in range(10)], []
    runs = await (await system.client("acme/maker")).submit_many("job", texts)
    system.host.core.cache.drop([it.run_id for it in runs])
    system.host.core.observers.append(
        lambda batch: leased.append(sum(it.event_type == "step.claimed" for _, it in batch.ledger.entries))
    )
    await system.add_worker(app, "triage")
    assert [(await it.result()).output for it in runs] == texts
    assert (max(leased), sum(leased)) == (3, 10)
