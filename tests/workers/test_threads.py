"""Plain `def` skills, tools and effects, and handlers that cannot be stopped."""

import asyncio
import threading

import pytest

from foureyes import App, FoureyesError, Retry, StepContext, limits
from foureyes.workflow.refs import Ref
from tests.support.payments import QUICK, gate_of, one_step, vote
from tests.support.system import until

ONCE = Retry(attempts=1)


@pytest.fixture
def short_graces(monkeypatch):
    monkeypatch.setattr(limits, "STOP_GRACE_SECONDS", 0.05)
    monkeypatch.setattr(limits, "EFFECT_GRACE_SECONDS", 0.5)


async def start(system, app, role="triage", **options):
    await system.publish(app)
    worker = await system.add_worker(app, role, **options)
    return worker, await system.client("acme/maker")


async def dead_letters(system):
    return await (await system.client("acme/operator")).list_dead_letters()


async def approved(system, effect, lookup=None, **options):
    app = one_step()
    [flow] = app.workflows
    flow.gate("check", subject=Ref("work"), group="risk")
    flow.step(app.effect(name="act", lookup=lookup)(effect), retry=QUICK, **options)
    _, maker = await start(system, app)
    await system.add_worker(app, "apply")
    run = await maker.submit("job", "text")
    await vote(system, "acme/checker", await gate_of(system, await run.wait()))
    return run


async def test_plain_skills_all_run_at_once_and_call_plain_tools(system):
    app, all_here = App(), threading.Barrier(50, timeout=30)

    @app.tool
    def shout(ctx: StepContext, text: str) -> str:
        return text.upper()

    @app.skill(role="triage", tools=[shout])
    def work(ctx: StepContext, text: str) -> str:
        all_here.wait()
        return ctx.sync(ctx.call(shout, text=text))

    app.workflow("job", owner="tests").step(work, retry=ONCE)
    _, maker = await start(system, app)
    runs = await maker.submit_many("job", [f"n{it}" for it in range(50)])

    assert [(await it.wait()).output for it in runs] == [f"N{it}" for it in range(50)]
    assert len(await system.events(runs[0].run_id, "tool.finished")) == 1


async def test_sync_in_an_async_skill_is_refused_and_does_not_deadlock(system):
    async def work(ctx: StepContext, text: str) -> str:
        return ctx.sync(asyncio.sleep(0, text))

    _, maker = await start(system, one_step(work))
    await (await maker.submit("job", "text")).wait()
    assert "use `await`" in (await dead_letters(system))[0].error


async def test_a_plain_skill_that_times_out_frees_its_place_and_is_stopped_at_its_next_call(system):
    go_on, ends = threading.Event(), []

    def work(ctx: StepContext, text: str) -> str:
        if text == "slow":
            go_on.wait(30)
            try:
                ctx.sync(asyncio.sleep(0))
            except BaseException as error:
                ends.append(type(error))
        return text

    _, maker = await start(system, one_step(work, timeout="300ms", retry=ONCE), concurrency=1)
    assert (await (await maker.submit("job", "slow")).wait()).state == "blocked"
    assert (await (await maker.submit("job", "quick")).wait()).output == "quick"
    go_on.set()
    assert await until(lambda: ends) == [asyncio.CancelledError]


@pytest.mark.long
async def test_a_plain_effect_that_outlasts_its_timeout_is_waited_for_and_not_run_again(system):
    paid = []

    def pay(ctx: StepContext, text: str) -> str:
        threading.Event().wait(1.8)  # past the second that the host adds to any timeout
        paid.append(ctx.idempotency_key)
        return "paid"

    def find(ctx: StepContext, text: str) -> str | None:
        return "found" if paid else None

    run = await approved(system, pay, find, timeout="500ms")
    assert (await run.result()).output == "paid"
    assert len(paid) == 1


@pytest.mark.long
async def test_an_effect_that_times_out_in_to_thread_is_looked_up_only_once_that_has_returned(system):
    paid = []

    def bank(key):
        threading.Event().wait(1.5)
        paid.append(key)

    async def pay(ctx: StepContext, text: str) -> str:
        await asyncio.to_thread(bank, ctx.idempotency_key)
        return "paid"

    async def find(ctx: StepContext, text: str) -> str | None:
        return "found" if paid else None

    run = await approved(system, pay, find, timeout="500ms")
    assert (await run.wait()).output == "found"
    assert len(await system.events(run.run_id, "effect.started")) == len(paid) == 1


async def test_an_effects_calls_to_to_thread_do_not_queue_behind_each_other(system):
    all_here = threading.Barrier(100, timeout=10)

    async def pay(ctx: StepContext, text: str) -> str:
        await asyncio.gather(*(asyncio.to_thread(all_here.wait) for _ in range(100)))
        return "paid"

    assert (await (await approved(system, pay)).wait()).output == "paid"


@pytest.mark.long
async def test_an_effect_that_will_not_stop_has_an_unknown_outcome_and_is_not_run_again(system, short_graces):
    release, calls = threading.Event(), []

    def pay(ctx: StepContext, text: str) -> str:
        calls.append(ctx.attempt)
        release.wait(30)
        return "paid"

    try:
        await approved(system, pay, timeout="500ms")
        [dead] = await until(lambda: dead_letters(system))
    finally:
        release.set()
    assert (dead.cause, calls) == ("unknown_outcome", [1])
    assert "may yet be applied" in dead.error


async def test_a_worker_gives_up_on_steps_that_ignore_a_cancel_and_asks_to_be_replaced_after_many(
    system, short_graces, monkeypatch
):
    monkeypatch.setattr(limits, "UNSTOPPABLE_HANDLERS", 3)
    release, began = asyncio.Event(), []

    async def work(ctx: StepContext, text: str) -> str:
        began.append(ctx.run_id)
        while not release.is_set():
            try:
                await release.wait()
            except asyncio.CancelledError:
                continue
        return "late"

    worker, maker = await start(system, one_step(work), concurrency=1)
    operator, failed = await system.client("acme/operator"), asyncio.create_task(worker.failed())
    try:
        for _ in range(3):
            run = await maker.submit("job", "text")
            await until(lambda id=run.run_id: id in began)
            assert not failed.done()
            await operator.cancel(run.run_id, reason="It is stuck.")
        with pytest.raises(FoureyesError, match="3 steps would not stop"):
            await failed
    finally:
        release.set()
    assert not await system.events(run.run_id, "step.completed")
