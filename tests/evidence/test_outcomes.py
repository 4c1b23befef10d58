"""An effect that had started when it was withdrawn stays listed until a lookup or two operators settle it."""

import asyncio

import pytest

from foureyes import Conflict, InvalidInput, Refused, Stale, StepFailed
from foureyes_local import Local
from foureyes_protos.workers_pb2 import Failure
from tests.evidence.test_controls import edit, of
from tests.support.payments import gate_of, settled, vote
from tests.support.system import until
from tests.support.two_effects import TwoEffects, ask

REFUSED = StepFailed("The mail server refused it.")


@pytest.fixture
def desk(bare_desk):
    return bare_desk


@pytest.fixture
async def operator(system):
    return await system.client("acme/operator")


async def blocked(system, refunds):
    """A run whose refund is applied, and whose notice is a dead letter. Gives it, and that step's id."""
    await system.deploy(refunds.app, without=["audit"])
    run = await ask(system)
    assert run.state == "blocked"
    return run, f"{run.run_id}.notify.1"


async def undone_by(system, rollback):
    gate = await gate_of(system, rollback)
    await vote(system, "acme/checker1", gate)
    assert (await settled(system, rollback)).stop_reason == "completed"
    return [it["result"] for it in gate.subject["undo"]]


async def listed(operator):
    return [(it.id, it.cause) for it in await operator.list_dead_letters()]


@pytest.mark.long
@pytest.mark.parametrize(
    ("fails", "outcome", "undone"),
    [
        ("before", "stopped", ["refund receipt"]),
        ("after", "already_applied", ["notify receipt", "refund receipt"]),
    ],
)
async def test_after_a_cancel_the_lookup_tells_and_a_rollback_follows_it(
    desk, operator, fails, outcome, undone
):
    system, refunds = desk.system, TwoEffects()
    getattr(refunds, fails)["notify"] = REFUSED
    run, step = await blocked(system, refunds)
    receipt = await operator.cancel(run.run_id, reason="Given up.")
    assert (receipt.effects[step], await listed(operator)) == (outcome, [])
    assert "unknown" not in (await operator.get_run(run.run_id)).detail

    assert await undone_by(system, await operator.roll_back(run.run_id, reason="r")) == undone
    assert refunds.called == ["refund", "notify", *(f"undo {it}" for it in undone)]
    assert "asked the lookup, and found that the effect 'notify'" in await desk.told(run)
    assert (await desk.auditor.replay(run.run_id)).identical
    assert desk.verify(await desk.export()).ok


async def test_it_is_listed_while_no_worker_can_ask_and_no_worker_can_start_it(system, operator):
    refunds = TwoEffects()
    refunds.before["notify"] = REFUSED
    await system.deploy(refunds.app, without=["apply", "audit"])
    async with system.worker(refunds.app, "apply"):
        run = await ask(system)
    step = f"{run.run_id}.notify.1"
    careless = await system.raw_worker("apply", "notify")
    cancelling = asyncio.create_task(operator.cancel(run.run_id, reason="r"))
    lease = await careless.take()
    assert await listed(operator) == [(step, "unknown_outcome")]
    with pytest.raises(Conflict, match="queued already"):
        await operator.redrive(step)
    assert await careless.do(start_effect=lease) == await careless.do(found_effect=lease) == "conflict"

    rolling_back = asyncio.create_task(operator.roll_back(run.run_id, reason="r"))
    assert not (await asyncio.wait([rolling_back], timeout=0.3))[0]
    assert await careless.succeed(lease, b'"found by hand"') == "ok"
    await cancelling
    gate = await gate_of(system, await rolling_back)
    assert [it["result"] for it in gate.subject["undo"]] == ["found by hand", "refund receipt"]


@pytest.mark.long
async def test_the_lookup_is_not_asked_while_a_lost_attempt_may_still_be_applying(system, operator):
    refunds = TwoEffects()
    await system.deploy(refunds.app, without=["apply", "audit"])
    run = await (await system.client("acme/maker")).submit("refund", "50")
    silent = await system.raw_worker("apply", "refund")
    for _ in range(3):
        lease = await silent.take()
        assert await silent.do(start_effect=lease) == "ok"
        await silent.fail(lease, Failure.KIND_TIMED_OUT)
    await system.add_worker(refunds.app, "apply")
    assert (await operator.cancel(run.run_id, reason="r")).outcome == "unknown"
    assert await listed(operator) == [(lease.delivery_id, "unknown_outcome")]

    refunds.bank[lease.delivery_id] = "late receipt"
    await system.host.skip(seconds=61)
    [record] = await until(lambda: system.events(run.run_id, "effect.settled"))
    assert (record.payload, refunds.called) == ("late receipt", [])


@pytest.mark.long
@pytest.mark.parametrize("error", [ConnectionError(), Stale("It has moved.")], ids=["down", "stale"])
async def test_a_lookup_that_fails_settles_nothing_and_can_be_asked_again(system, operator, error):
    refunds = TwoEffects()
    refunds.after["notify"] = REFUSED
    run, step = await blocked(system, refunds)
    refunds.lookups["notify"] = error
    assert (await operator.cancel(run.run_id, reason="r")).effects[step] == "unknown"
    assert await listed(operator) == [(step, "unknown_outcome")]

    refunds.lookups.clear()
    await operator.redrive(step)
    assert len(await undone_by(system, await operator.roll_back(run.run_id, reason="r"))) == 2
    assert refunds.called.count("notify") == 1


@pytest.mark.long
async def test_with_no_lookup_two_operators_settle_it_and_the_rollback_on_failure_then_starts(desk, operator):
    system, refunds = desk.system, TwoEffects(lookup=False, rollback_on_failure=True)
    refunds.before["notify"] = REFUSED
    run, step = await blocked(system, refunds)
    with pytest.raises(Conflict, match="Redrive it, or cancel"):
        await operator.settle(step, applied=False, reason="Too soon.")
    await operator.cancel(run.run_id, reason="r")
    with pytest.raises(Conflict, match="dead-letters settle"):
        await operator.roll_back(run.run_id, reason="r")
    with pytest.raises(InvalidInput, match="The output is not valid: it must be"):
        await operator.settle(step, applied=True, output=7, reason="The wrong type.")
    with pytest.raises(InvalidInput, match="has no result"):
        await operator.settle(step, applied=False, output="sent", reason="Both.")

    change = await operator.settle(step, applied=False, reason="The mail log has nothing.")
    rival = await operator.settle(step, applied=True, output="sent", reason="I think so.")
    with pytest.raises(Refused):
        await operator.second(change, reason="Mine.")
    assert await listed(operator) == [(step, "unknown_outcome")]
    second = await system.client("acme/operator2")
    await second.second(change, reason="I looked too.")
    with pytest.raises(Conflict, match="was not applied"):
        await second.second(rival, reason="Too late.")

    assert await listed(operator) == []
    [rollback] = await operator.list_runs(workflow="rollback")
    assert await undone_by(system, rollback) == ["refund receipt"]
    assert (await desk.auditor.replay(run.run_id)).identical
    path = await desk.export()
    assert desk.verify(path).ok
    forgeries = [
        (edit("effect.settled", data={"seconded_by": []}), "four_eyes"),
        (edit("effect.settled", data={"seconded_by": ["acme/operator"]}), "four_eyes"),
        (edit("effect.settled", data={"seconded_by": ["acme/maker"]}), "four_eyes"),
        (edit("effect.settled", principal="worker/execute", data={"seconded_by": []}), "four_eyes"),
        (edit("effect.settled", data={"step": f"{run.run_id}.refund.1"}), "settled"),
        (lambda records: records + of(records, "effect.settled"), "settled"),
    ]
    assert [desk.failures(path, change) for change, _ in forgeries] == [
        [("controls", rule)] for _, rule in forgeries
    ]


@pytest.mark.long
async def test_an_override_settles_it_as_applied_and_its_run_cannot_be_erased_before(desk, operator):
    system, refunds = desk.system, TwoEffects(lookup=False)
    refunds.after["notify"] = REFUSED
    run, step = await blocked(system, refunds)
    await operator.cancel(run.run_id, reason="r")
    await until(lambda: system.events(run.run_id, "run.summarized"))
    with pytest.raises(Conflict, match="yet to be settled"):
        await (await system.client("acme/admin")).erase(run_id=run.run_id, reason="r")

    change = await operator.override(step, "sent on Monday", reason="The mail log has it.")
    await (await system.client("acme/operator2")).second(change, reason="I looked too.")
    rollback = await operator.roll_back(run.run_id, reason="r")
    assert await undone_by(system, rollback) == ["sent on Monday", "refund receipt"]


async def test_local_mode_asks_the_lookup_too(_emptied_database):
    refunds = TwoEffects()
    refunds.before["notify"] = REFUSED
    async with Local(refunds.app, database_url=_emptied_database) as local:
        operator, run = local.client("acme/operator"), await local.client("acme/maker").submit("refund", "50")
        assert (await run.wait()).state == "blocked"
        await operator.cancel(run.run_id, reason="r")
        rollback = await operator.roll_back(run.run_id, reason="r")
        assert (rollback.state, refunds.called) == ("waiting", ["refund", "notify"])
