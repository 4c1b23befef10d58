"""Permission to start an effect is used at once, or given back."""

import asyncio
import threading
from datetime import timedelta

import pytest

from foureyes import App, StepContext, Tiers, usd
from foureyes.money import Money
from foureyes_workers.process import serving
from tests.evidence.test_controls import of
from tests.support.payments import Payments
from tests.support.system import until
from tests.support.two_effects import TwoEffects


@pytest.fixture
def desk(bare_desk):
    return bare_desk


class SlowBank:
    """Its client blocks. `blocking` calls it on the event loop, and `threaded` in a thread. No lookups."""

    def __init__(self):
        self.began, self.is_quick = [], threading.Event()
        self.app = app = App()

        def threaded(ctx: StepContext, amount: Money) -> str:
            self.began.append(ctx.run_id)
            self.is_quick.wait(0.4)
            return "paid"

        async def blocking(ctx: StepContext, amount: Money) -> str:
            return threaded(ctx, amount)

        for effect in (blocking, threaded):
            flow = app.workflow(effect.__name__, owner="tests", input=Money)
            flow.gate("check", subject=flow.request, group="risk", tiers=Tiers("request", {usd(100): 0}))
            flow.step(app.effect()(effect))


@pytest.mark.long
async def test_no_effect_begins_after_halt_has_returned_though_others_block_their_worker(desk):
    system, bank, is_over = desk.system, SlowBank(), threading.Event()
    await system.publish(bank.app)
    maker, operator = await system.client("acme/maker"), await system.client("acme/operator")
    runs = [await maker.submit(name, usd(1)) for name in ["blocking", "threaded"] * 14]
    token = await system.token("worker/apply")

    async def serve():
        async with serving(bank.app, "apply", system.host.address, token, 64, 0, None, None):
            await asyncio.to_thread(is_over.wait, 60)

    worker = asyncio.create_task(asyncio.to_thread(asyncio.run, serve()))
    try:
        await until(lambda: bank.began)
        receipt = await operator.halt(reason="Stop the payments.")
        began = list(bank.began)

        async def is_quiet():
            return not any(it.running for it in await operator.list_backlogs() if "apply" in it.topic)

        await until(is_quiet)
        assert bank.began == began and len(began) < len(runs)
        applied = {id.partition(".")[0] for id, outcome in receipt.effects.items() if outcome != "stopped"}
        assert set(began) <= applied
        assert any(it.event_type == "effect.returned" for it in await system.log())

        bank.is_quick.set()
        await operator.unhalt(reason="Go on.")
        assert {(await it.wait()).stop_reason for it in runs} == {"completed"}
    finally:
        is_over.set()
        await worker
    assert sorted(bank.began) == sorted(it.run_id for it in runs)
    assert {(await desk.auditor.replay(it.run_id)).identical for it in runs} == {True}
    assert desk.verify(await desk.export()).ok


async def test_a_start_that_is_given_back_is_no_unknown_outcome_and_uses_no_attempt(desk):
    system, refunds = desk.system, TwoEffects(lookup=False)
    await system.deploy(refunds.app, without=["apply", "audit"])
    maker, operator = await system.client("acme/maker"), await system.client("acme/operator")
    run, applier = await maker.submit("refund", "50"), await system.raw_worker("apply", "refund")
    for _ in range(4):
        lease = await applier.take()
        assert [await applier.do(start_effect=lease), await applier.do(start_effect=lease)] == ["ok", "ok"]
        assert await applier.do(return_start=lease) == "ok"
        assert await applier.do(start_effect=lease) == "lease_lost"

    lease = await applier.take()
    assert await applier.do(start_effect=lease) == "ok"
    cancelling = asyncio.create_task(operator.cancel(run.run_id, reason="r"))
    await until(lambda: system.events(run.run_id, "run.stopping"))
    assert [await applier.do(start_effect=lease), await applier.do(return_start=lease)] == ["conflict", "ok"]
    assert (await cancelling).outcome == "stopped"
    assert ((await run.wait()).detail, await operator.list_dead_letters()) == (
        "acme/operator cancelled it",
        [],
    )
    assert len(await system.events(run.run_id, "effect.started")) == 5
    [summary] = await until(lambda: system.events(run.run_id, "run.summarized"))
    assert summary.payload["applied_by"] is None
    assert (await desk.auditor.replay(run.run_id)).identical

    def applied_anyway(records):
        returned, [planned] = of(records, "effect.returned")[0], of(records, "step.completed")
        result = {**planned, "data": {**planned["data"], "step": returned["data"]["step"]}}
        records.insert(records.index(returned) + 1, result)
        return records

    path = await desk.export()
    assert (desk.verify(path).ok, desk.failures(path, applied_anyway)) == (
        True,
        [("controls", "no_approval")],
    )


async def test_an_approval_that_lapses_while_a_permission_is_held_starts_nothing(system):
    await system.deploy(Payments().app, without=["apply", "audit"])
    run = await (await system.client("acme/maker")).submit("pay", {"amount": "50"})
    applier = await system.raw_worker("apply", "pay")
    lease = await applier.take()
    assert await applier.do(start_effect=lease) == "ok"
    system.host.core.database.clock_offset += timedelta(hours=25)
    assert [await applier.do(start_effect=lease), await applier.do(return_start=lease)] == [
        "lease_lost",
        "ok",
    ]
    assert await applier.do(start_effect=await applier.take()) == "lease_lost"
    assert (await run.wait()).stop_reason == "expired"
