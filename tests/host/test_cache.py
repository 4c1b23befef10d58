"""A cached batch commits only if nothing that it rests on has changed."""

import asyncio

import pytest

from foureyes import App, InvalidInput
from foureyes_host.commit import cache
from foureyes_host.commit.commits import Commit
from foureyes_host.queue.hints import Hints
from tests.support.payments import Payments, echo, gate_of, one_step, settled, submit, vote
from tests.support.system import until


@pytest.fixture
def host_settings():
    return {"lease_seconds": 60}


@pytest.fixture
def writes(monkeypatch):
    """Whether each cached batch committed."""
    outcomes, write = [], Commit.write_cached

    async def noting(batch):
        outcomes.append(False)
        await write(batch)
        outcomes[-1] = True

    monkeypatch.setattr(Commit, "write_cached", noting)
    monkeypatch.setattr(cache, "_BYPASS_SECONDS", 600)
    monkeypatch.setattr(Hints, "hint", lambda _: None)
    return outcomes


@pytest.fixture
async def held(system, writes):
    """A run of two steps, with a worker that holds its first and has room for its second."""
    app = App()
    flow, work = app.workflow("job", owner="tests"), app.skill(role="triage", name="work")(echo)
    flow.step(work, name="first")
    flow.step(work, name="second")
    await system.publish(app)
    maker, worker = await system.client("acme/maker"), await system.raw_worker()
    run = await maker.submit("job", "text")
    lease = await worker.take()
    await worker.grant(1)
    writes.clear()
    return run, worker, lease


async def test_an_undisturbed_run_goes_on_from_the_cache_and_replays(system, writes, held):
    run, worker, lease = held
    assert await worker.succeed(lease) == "ok"
    assert await worker.succeed(worker.deliveries.pop().lease) == "ok"
    assert ((await run.result()).output, writes) == ("done", [True, True])
    assert (await (await system.client("acme/auditor")).replay(run.run_id)).identical


async def test_a_cancel_on_another_host_wins_over_what_this_one_has_cached(system, writes, held):
    run, worker, lease = held
    await (await system.client("acme/operator", host=await system.add_host())).cancel(
        run.run_id, reason="No."
    )
    assert await worker.succeed(lease) == "lease_lost"
    assert ((await run.result()).stop_reason, writes, worker.deliveries) == ("cancelled", [False], [])


async def test_a_halt_that_commits_while_the_batch_waits_for_its_lock_is_seen(system, writes, held):
    _, worker, lease = held
    other = await system.add_host()
    async with other.core.database.batch("1s", is_alone=True) as halting:
        await halting.run(
            """UPDATE tenants SET revision = 'new', halts = '[["", "", "acme/operator", "", ""]]'"""
        )
        reporting = asyncio.create_task(worker.succeed(lease))
        await until(lambda: system.sql("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
    assert (await reporting, writes, worker.deliveries) == ("ok", [False], [])


async def test_a_version_published_on_another_host_is_the_one_that_a_new_run_gets(system, writes):
    await system.publish(one_step())
    maker = await system.client("acme/maker")
    old = await maker.get_run((await maker.submit("job", "text")).run_id)
    await system.publish(one_step(version=2))  # which this host does not note until a run asks for it
    await maker.submit("job", "text", key="after")
    assert (await maker.get_run(key="after")).version != old.version
    writes.clear()
    await maker.submit("job", "text")
    assert writes == [True]


async def test_a_repeated_key_still_gives_the_same_run(system, writes):
    await system.publish(one_step())
    maker = await system.client("acme/maker")
    runs = [await maker.submit("job", "text", key="same") for _ in range(2)]
    assert (runs[0].run_id, writes) == (runs[1].run_id, [False])


async def test_a_note_does_not_undo_a_heartbeat(system, writes, held):
    _, worker, lease = held
    [(renewed,)] = await system.sql(
        "UPDATE deliveries SET lease_expires_at = lease_expires_at + '1 hour' WHERE id = $1"
        " RETURNING lease_expires_at",
        lease.delivery_id,
    )
    assert (await worker.note(lease), writes) == ("ok", [True])
    assert (await system.sql("SELECT lease_expires_at FROM deliveries WHERE id = $1", lease.delivery_id))[0][
        0
    ] == renewed


@pytest.mark.parametrize("upset", ["a repeated key", "a refused request", "a cap"])
async def test_one_tenant_cannot_turn_off_the_cache_for_another(system, writes, upset):
    app = App()
    app.workflow("job", owner="tests", input=str).step(app.skill(role="triage", name="work")(echo))
    await system.deploy(app, without=["audit"])
    noisy, quiet = await system.client("acme/maker"), await system.client("globex/maker")
    for maker in (noisy, quiet):
        await (await maker.submit("job", "text", key="same")).result()
    if upset == "a cap":
        await system.set_rules({"concurrency": 1})

    async def disturb():
        if upset == "a refused request":
            with pytest.raises(InvalidInput):
                await noisy.submit("job", 5)
        else:
            await (
                await noisy.submit("job", "text", key="same" if upset == "a repeated key" else None)
            ).result()

    await disturb()
    writes.clear()
    await (await quiet.submit("job", "text")).result()
    assert writes == [True, True]
    await disturb()
    assert all(writes)


async def test_a_vote_and_its_effect_need_no_locked_batch(system, writes, monkeypatch):
    await system.deploy(Payments().app, without=["audit"])
    await system.token("acme/checker1")
    gate = await gate_of(system, run := await submit(system, "500"))
    monkeypatch.setattr(Commit, "make_locked", None)
    await vote(system, "acme/checker1", gate)
    assert (await settled(system, run)).stop_reason == "approved"
