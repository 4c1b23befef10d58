"""Cancels, bounds on time, and runs that outlast a host or a definition."""

import asyncio

import pytest

from foureyes import App, Bounds, Conflict, InvalidInput, NotFound, Receipt, StepContext
from foureyes.workflow.refs import Ref
from tests.support.payments import Payments, echo, gate_of, gated, one_step, settled, submit, vote
from tests.support.system import until


async def cancel(system, run, reason="It is no longer wanted."):
    return await (await system.client("acme/operator")).cancel(run.run_id, reason=reason)


async def test_a_cancel_closes_the_gate_and_is_recorded_once(system, payments):
    run = await submit(system)
    gate = await gate_of(system, run)
    with pytest.raises(InvalidInput, match="needs a reason"):
        await cancel(system, run, " ")
    with pytest.raises(NotFound):
        await (await system.client("globex/operator")).cancel(run.run_id, reason="Not ours.")

    assert [await cancel(system, run) for _ in range(2)] == [
        Receipt("stopped", 1, {}),
        Receipt("stopped", 0, {}),
    ]
    with pytest.raises(Conflict, match="withdrawn"):
        await vote(system, "acme/checker", gate)
    [record] = await system.events(run.run_id, "run.cancelled")
    assert (record.principal, record.payload) == ("acme/operator", {"reason": "It is no longer wanted."})
    assert await (await system.client("acme/checker")).list_gates() == []


async def test_a_cancel_before_the_effect_starts_wins(system):
    """A10."""
    await system.deploy(gated(effect=True), without=["apply", "audit"])
    run = await (await (await system.client("acme/maker")).submit("job", "text")).wait()
    await vote(system, "acme/checker", await gate_of(system, run))
    applier = await system.raw_worker("apply", "act")
    lease = await applier.take()

    assert await cancel(system, run) == Receipt("stopped", 1, {})
    assert await applier.do(start_effect=lease) == "lease_lost"


async def test_a_cancel_waits_for_an_effect_that_has_started_and_says_that_it_was_applied(system, payments):
    """A10."""
    release = asyncio.Event()
    payments.on_pay = lambda _: release.wait()
    run = await (await system.client("acme/maker")).submit("pay", {"amount": "50"})
    await until(lambda: payments.paid)

    cancelling = asyncio.ensure_future(cancel(system, run))
    await until(lambda: system.events(run.run_id, "run.stopping"))
    release.set()
    assert await cancelling == Receipt("already_applied", 0, {f"{run.run_id}.pay.1": "already_applied"})
    result = await run.result()
    assert (result.stop_reason, len(payments.paid)) == ("cancelled", 1)
    assert result.detail.endswith("'pay' had started, and was applied")


@pytest.mark.parametrize("host_settings", [{"lease_seconds": 1}])
async def test_a_cancel_stops_the_handler_of_a_running_step(system):
    events = []

    async def endless(ctx: StepContext, text: str) -> str:
        try:
            events.append("started")
            return await asyncio.Future()
        finally:
            events.append("stopped")

    await system.deploy(one_step(endless))
    run = await (await system.client("acme/maker")).submit("job", "text")
    await until(lambda: events)
    await cancel(system, run)
    await until(lambda: events == ["started", "stopped"])


async def test_a_run_that_outlives_its_bound_times_out_wherever_it_waits(system):
    app = App()
    flow = app.workflow("job", owner="tests", bounds=Bounds(time="1h"))
    flow.step(app.skill(role="triage")(echo))
    flow.gate("check", subject=flow.request, group="risk", after=[])
    await system.publish(app)
    run = await (await system.client("acme/maker")).submit("job", "text")

    await system.host.skip(minutes=59)
    assert (await run.client.get_run(run.run_id)).state == "running"
    await system.host.skip(minutes=1)
    assert (await run.result()).stop_reason == "timed_out"
    assert [it.state for it in (await run.client.get_run(run.run_id)).steps] == ["cancelled"] * 2


async def test_a_run_keeps_its_version_when_another_is_published_while_its_gate_waits(system):
    """A11."""
    await system.deploy(gated(), without=["audit"])
    maker = await system.client("acme/maker")
    old = await (await maker.submit("job", "text")).wait()

    stricter = one_step()
    stricter.workflows[0].gate("check", subject=Ref("work"), group="risk", quorum=2)
    stricter.workflows[0].end("approved")
    await system.publish(stricter)
    new = await (await maker.submit("job", "text")).wait()
    for run in (old, new):
        await vote(system, "acme/checker", await gate_of(system, run))

    assert old.version != new.version
    assert (await settled(system, old)).stop_reason == "completed"
    assert (await settled(system, new)).state == "waiting"


@pytest.mark.long
async def test_a_run_that_is_stopped_between_any_two_steps_ends_as_an_unbroken_one_does(system):
    """G7."""
    payments = Payments()
    await system.publish(payments.app)
    request = {"amount": "50", "note": "vague"}

    async def story(run):
        kept = ("step.scheduled", "step.completed", "gate.closed", "run.finished")
        records = [it for it in await system.records(run.run_id) if it.event_type in kept]
        return [(it.event_type, it.data.get("reason"), it.data.get("detail"), it.payload) for it in records]

    broken = await (await system.client("acme/maker")).submit("pay", request)
    for done, role in enumerate(["triage", "execute", "approve", "execute", "approve", "apply"], 1):

        async def has_moved_on(done=done):
            return len(await system.events(broken.run_id, "step.completed")) == done

        async with system.worker(payments.app, role):
            await until(has_moved_on)
        await system.host.stop()
        await system.host.start()

    await system.deploy(payments.app, without=["audit"])
    unbroken = await broken.client.submit("pay", request)
    assert (await unbroken.result()).stop_reason == "approved"
    assert await story(broken) == await story(unbroken)
