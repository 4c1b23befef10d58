"""The kill switch, and pausing."""

import asyncio

import pytest

from foureyes import App, Conflict, NotFound, Receipt, Retry, StepContext
from foureyes_host.api.services import receipts
from foureyes_protos import workers_pb2 as pb
from tests.support.payments import echo, gate_of, gated, one_step, settled, submit, vote
from tests.support.system import until


@pytest.fixture
async def operator(system):
    return await system.client("acme/operator")


async def parked(system, count):
    return await until(
        lambda: system.sql("SELECT FROM deliveries WHERE state = 'parked' HAVING count(*) = $1", count)
    )


async def test_submits_and_votes_are_taken_during_a_halt_and_wait_for_its_end(system, payments, operator):
    run = await submit(system, "500")
    assert await operator.halt(reason="An incident.") == Receipt("stopped", 0, {})
    await vote(system, "acme/checker", await gate_of(system, run))
    later = await (await system.client("acme/maker")).submit("pay", {"amount": "50"})
    await parked(system, 2)
    assert (await submit(system, "50", by="globex/maker")).stop_reason == "approved"
    assert [(it.halted_by, it.reason) for it in await later.client.list_halts()] == [
        ("acme/operator", "An incident.")
    ]
    assert len(payments.paid) == 1

    assert await operator.unhalt(reason="It is over.") == []
    assert [(await settled(system, run)).stop_reason, (await later.result()).stop_reason] == ["approved"] * 2
    assert [it.data["halt_epoch"] for it in await system.events(run.run_id, "effect.started")] == [2]


@pytest.mark.long
@pytest.mark.parametrize(
    ("scope", "stopped"),
    [
        ({"workflow": "one"}, ["one"]),
        ({"skill": "shared"}, ["one", "two"]),
        ({"workflow": "two", "skill": "shared"}, ["two"]),
    ],
)
async def test_a_narrow_halt_holds_up_nothing_else_even_in_the_same_queue(system, operator, scope, stopped):
    app = App()
    shared, own = (app.skill(role="triage", name=name)(echo) for name in ("shared", "own"))
    for name, skill in [("one", shared), ("two", shared), ("three", own)]:
        app.workflow(name, owner="tests").step(skill)
    await system.publish(app)
    await operator.halt(reason="A fault.", **scope)
    maker = await system.client("acme/maker")
    runs = {name: await maker.submit_many(name, ["text"] * 5) for name in ("one", "two", "three")}
    await system.add_worker(app, "triage", concurrency=2)

    await asyncio.gather(*(run.result() for name in runs if name not in stopped for run in runs[name]))
    await parked(system, 5 * len(stopped))
    with pytest.raises(Conflict, match="exactly that scope"):
        await operator.unhalt(reason="The wrong one.")
    await operator.unhalt(reason="Mended.", **scope)
    await asyncio.gather(*(run.result() for name in stopped for run in runs[name]))


async def test_a_halt_on_a_misspelt_name_is_refused(payments, operator):
    for scope in ({"workflow": "pya"}, {"skill": "pya"}):
        with pytest.raises(NotFound, match="Nothing is halted"):
            await operator.halt(reason="A fault.", **scope)
    assert await operator.list_halts() == []


async def test_everything_is_every_tenant_of_the_key_and_no_other(system):
    operator = await system.client(token=await system.new_key("ops", ["operator"], ["acme", "initech"]))
    await operator.halt(reason="All of it.", everything=True)
    halted = [await operator.for_tenant(it).list_halts() for it in ("acme", "initech")]
    assert list(map(len, [*halted, await (await system.client("globex/maker")).list_halts()])) == [1, 1, 0]


async def test_a_halt_stops_running_handlers_on_any_host_and_costs_them_no_attempt(system, operator):
    events = []

    async def endless(ctx: StepContext, text: str) -> str:
        events.append("started")
        try:
            return text if ctx.attempt > 1 else await asyncio.Future()
        finally:
            events.append("stopped")

    app = one_step(endless, retry=Retry(attempts=1))
    await system.publish(app)
    await system.add_worker(app, "triage", host=await system.add_host())
    run = await (await system.client("acme/maker")).submit("job", "text")
    await until(lambda: events)

    assert await operator.halt(reason="A fault.") == Receipt("stopped", 1, {})
    await until(lambda: events == ["started", "stopped"])
    await operator.unhalt(reason="Mended.")
    assert (await run.result()).output == "text"


@pytest.mark.parametrize("act", ["halt", "pause"])
async def test_an_effect_that_was_handed_out_does_not_start(system, operator, act):
    await system.deploy(gated(effect=True), without=["apply", "audit"])
    run = await (await (await system.client("acme/maker")).submit("job", "text")).wait()
    await vote(system, "acme/checker", await gate_of(system, run))
    applier = await system.raw_worker("apply", "act")
    lease = await applier.take()

    await (operator.halt(reason="r") if act == "halt" else operator.pause(run.run_id, reason="r"))
    assert await applier.do(start_effect=lease) == "lease_lost"
    await (operator.unhalt(reason="r") if act == "halt" else operator.resume(run.run_id, reason="r"))
    assert await applier.do(start_effect=await applier.take()) == "ok"


async def test_the_receipt_says_unknown_until_an_effect_that_has_started_reports(
    system, payments, operator, monkeypatch
):
    """A10."""
    release = asyncio.Event()
    payments.on_pay = lambda _: release.wait()
    run = await (await system.client("acme/maker")).submit("pay", {"amount": "50"})
    await until(lambda: payments.paid)
    step = f"{run.run_id}.pay.1"

    with monkeypatch.context() as patch:
        patch.setattr(receipts, "_WAIT_SECONDS", 0)
        assert await operator.halt(reason="r") == Receipt("unknown", 0, {step: "unknown"})
        assert await operator.cancel(run.run_id, reason="r") == Receipt("unknown", 0, {step: "unknown"})
    release.set()
    assert (await operator.cancel(run.run_id, reason="r")).effects == {step: "already_applied"}


@pytest.mark.long
async def test_nothing_is_claimed_or_started_on_either_host_after_a_halt_has_returned(
    system, payments, operator
):
    other = await system.add_host()
    for role in payments.app.roles:
        await system.add_worker(payments.app, role, host=other)
    runs = await (await system.client("acme/maker", host=other)).submit_many("pay", [{"amount": "5"}] * 150)
    for _ in range(4):
        await operator.halt(reason="r")
        await asyncio.sleep(0.1)
        await operator.unhalt(reason="r")
        await asyncio.sleep(0.1)
    await asyncio.gather(*(run.result() for run in runs))

    is_halted, interrupted = False, 0
    for record in sorted(await system.log(), key=lambda it: it.ts):
        is_halted = {"halt.set": True, "halt.lifted": False}.get(record.event_type, is_halted)
        assert not (is_halted and record.event_type in ("step.claimed", "effect.started"))
        interrupted += record.event_type == "step.interrupted"
    assert (len(payments.paid), len(dict(payments.paid)), interrupted > 0) == (150, 150, True)


async def test_a_halt_holds_back_messages_between_agents_but_not_changes_to_keys(system, operator):
    worker = await system.raw_worker(skill=None, token=await system.token("acme/runtime"))
    await operator.halt(reason="r")
    await worker.subscribe("listener", "news")
    await worker.do(offer=pb.Offer(agent_types=["listener"]))
    await worker.grant(1)
    message = pb.Message(type_name="News", content_type="application/json", body=b"{}")
    await worker.do(publish=pb.Send(id="1", target=pb.Address(type="news", key="default"), message=message))

    key = await (await system.client("acme/admin")).create_key("new", ["operator"])
    await (await system.client("acme/admin2")).second(key.change, reason="In the incident.")
    assert await system.sql("SELECT FROM deliveries WHERE state = 'leased'") == []
    await (await system.client(token=key.token)).unhalt(reason="r")
    await worker.take(0)


async def test_a_paused_run_takes_votes_and_starts_nothing_until_it_is_resumed(system, payments, operator):
    run = await submit(system, "500")
    assert (await operator.pause(run.run_id, reason="A query.")).state == "paused"
    assert (await vote(system, "acme/checker", await gate_of(system, run))).state == "paused"
    await parked(system, 1)
    assert (await submit(system, "50")).stop_reason == "approved"

    await operator.resume(run.run_id, reason="Answered.")
    assert (await operator.result(run.run_id)).stop_reason == "approved"
    with pytest.raises(Conflict, match="finished"):
        await operator.pause(run.run_id, reason="Too late.")
