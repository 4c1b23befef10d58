"""What the host does when a stored payload is altered behind its back."""

import pytest

from foureyes import FoureyesError
from foureyes.workflow.builder import Ref
from tests.support.payments import Payments, gate_of, one_step, settled, submit, vote
from tests.support.stored import decompress_payloads


async def alter(system, run_id, old, new):
    await decompress_payloads(system)
    changed = await system.sql(
        "UPDATE payloads SET body = convert_to(replace(convert_from(body, 'UTF8'), $2, $3), 'UTF8')"
        " WHERE chain = $1 AND position(convert_to($2, 'UTF8') IN body) > 0 RETURNING 1",
        *(run_id, old, new),
    )
    assert changed


async def test_an_altered_plan_is_neither_shown_nor_applied(system, payments):
    """A5."""
    run = await submit(system, "500")
    gate = await gate_of(system, run)
    await alter(system, run.run_id, "500", "500000")

    shown = await gate_of(system, run)
    assert (shown.subject, shown.request) == (None, None)
    with pytest.raises(FoureyesError, match="altered"):
        await vote(system, "acme/checker", gate)
    assert (await settled(system, run)).state == "waiting"
    assert payments.paid == []


@pytest.mark.long
async def test_a_plan_that_is_altered_after_its_approval_is_not_applied(system):
    """A5."""
    payments = Payments()
    await system.deploy(payments.app, without=["apply", "audit"])
    run = await submit(system, "500")
    await vote(system, "acme/checker", await gate_of(system, run))
    await alter(system, run.run_id, "500", "500000")
    await system.add_worker(payments.app, "apply")

    assert (await settled(system, run)).state == "blocked"
    [dead] = await (await system.client("acme/operator")).list_dead_letters()
    assert "altered" in dead.error
    assert payments.paid == []


@pytest.mark.long
@pytest.mark.parametrize("is_reviewed_first", [False, True])
async def test_an_altered_plan_sets_no_tier_and_blocks_its_run(system, is_reviewed_first):
    payments = Payments()
    await system.deploy(payments.app, without=["approve", "audit"])
    reviewer = await system.raw_worker("approve", "review")
    run = await (await system.client("acme/maker")).submit("pay", {"amount": "5000"})
    lease = await reviewer.take()
    await alter(system, run.run_id, "5000.00", "5.00")

    if is_reviewed_first:
        assert (
            await reviewer.succeed(
                lease, b'{"decision":"approve","justification":"","required_changes":[],"citations":["plan"]}'
            )
            == "ok"
        )
    else:
        await system.host.skip(seconds=601)
        await system.add_worker(payments.app, "approve")

    assert (await run.wait()).state == "blocked"
    [dead] = await (await system.client("acme/operator")).list_dead_letters()
    assert "altered" in dead.error
    assert await system.events(run.run_id, "gate.opened") == []


async def test_an_altered_plan_decides_no_route_and_its_gate_still_expires(system):
    app = one_step()
    [flow] = app.workflows
    flow.gate("check", subject=Ref("work"), group="risk", expires="1h")
    flow.end("approved", when="work != ''")
    await system.deploy(app, without=["audit"])
    run = await (await system.client("acme/maker")).submit("job", "text")
    gate = await gate_of(system, await run.wait())
    await alter(system, run.run_id, "text", "other")

    with pytest.raises(FoureyesError, match="altered"):
        await vote(system, "acme/checker", gate)
    await system.host.skip(hours=1)
    assert (await run.result()).stop_reason == "expired"
