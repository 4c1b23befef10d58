"""A rejection or an expiry can lead on, and an effect can need no person."""

import pytest

from foureyes import Conflict, Tiers, usd
from tests.cases.office import TIERS, workflow
from tests.evidence.test_controls import edit, of


def branching(skills):
    flow = workflow()
    check = flow.gate("check", subject=flow.request, group="risk", quorum=2, expires="1d")
    flow.step(skills.pay)
    flow.end("paid")
    refused = flow.step(skills.quote, after=check.on("rejected", "expired"), sees=[check])
    flow.step(
        skills.notify,
        after=refused,
        sees=[flow.request],
        needs_approval=False,
        when="check.outcome == 'rejected'",
    )
    flow.end("told")
    flow.end("lapsed", after=refused, when="check.outcome == 'expired'")
    return flow


async def test_a_rejection_leads_on_with_its_reasons_to_a_notice_that_needs_nobody(office, skills):
    await office.start(branching(skills))
    await office.vote("checker1", reason="Fine by me.")
    await office.vote("checker2", "reject", "No receipt.")
    assert await office.ending() == ("told", "notify ann 500")
    assert (await office.records("step.completed"))[0].payload == "rejected: Fine by me. / No receipt."
    [started] = await office.records("effect.started")
    assert (skills.done, started.data["gate"], started.data["needs_approval"]) == (
        ["notify ann 500"],
        None,
        False,
    )
    assert office.verdict.without_approval == 1
    assert office.verdict.approvals.endswith("0 failed, 1 defined to need no approval")

    def another_plan(records):
        of(records, "effect.started")[0]["data"]["digest"] = of(records, "gate.closed")[0]["payload_digest"]
        return records

    office.check_forgeries(
        {
            "a gated effect said to need nobody": (
                edit("effect.started", data={"step": f"{office.run_id}.pay.1"}),
                "no_approval",
            ),
            "a notice passed off as approved": (
                edit("effect.started", data={"needs_approval": True}),
                "no_approval",
            ),
            "another plan than it sees": (another_plan, "changed_plan"),
            "applied by the requester": (edit("effect.started", principal="acme/maker"), "self_approval"),
        }
    )


async def test_an_expiry_leads_on_and_never_approves(office, skills):
    await office.start(branching(skills))
    await office.vote("checker1")
    await office.local.advance(days=1)
    assert (await office.ending(), skills.done) == (("lapsed", "expired: In order."), [])


async def test_an_approval_takes_no_branch(office, skills):
    await office.start(branching(skills))
    await office.vote("checker1")
    await office.vote("checker2")
    assert (await office.ending(), skills.done) == (("paid", "pay ann 500"), ["pay ann 500"])


async def test_after_a_rejection_no_gate_passes_by_itself(office, skills):
    flow = workflow()
    first = flow.gate("first", subject=flow.request, group="risk")
    tiers = Tiers("request.amount", {max(TIERS): 0})
    flow.gate("second", after=first.on("rejected"), subject=flow.request, group="risk", tiers=tiers)
    flow.step(skills.pay)
    await office.start(flow)
    await office.vote(choice="reject")
    assert ((await office.gate()).quorum, skills.done) == (1, [])
    await office.start()
    await office.vote()
    assert (await office.ending())[0] == "completed"


@pytest.mark.long
async def test_an_effect_with_no_approval_obeys_its_guard_and_halts_and_can_be_rolled_back(office, skills):
    gated, free = workflow("gated"), workflow()
    gated.gate("check", subject=gated.request, group="risk")
    gated.step(skills.pay)
    await office.publish(gated)
    free.step(skills.pay, needs_approval=False)
    with pytest.raises(Conflict, match=r"'pay', with no approval, is weaker .* a gate for the group 'risk'"):
        await office.publish(free)

    free = workflow()
    free.step(skills.book, needs_approval=False)
    free.step(skills.notify, sees=[free.request], needs_approval=False)
    await office.publish(free)
    await office.operator.halt(skill="book", reason="Wait.")
    office.run_id = (await office.maker.submit("case", {})).run_id
    await office.local.settle()
    assert skills.done == []
    await office.operator.unhalt(skill="book", reason="Go.")
    await office.ending()
    rollback = await office.operator.roll_back(office.run_id, reason="A mistake.")
    await office.vote("operator2", run_id=rollback.run_id)
    await office.ending(rollback.run_id)
    assert skills.done == ["book ann 500", "notify ann 500", "unbook ann 500"]


async def test_taking_a_gate_away_is_shown_as_a_loosening(office, skills):
    gated, free = workflow(), workflow()
    gated.gate("check", subject=gated.request, group="risk")
    gated.step(skills.pay)
    free.step(skills.pay, needs_approval=False)
    await office.publish(gated)
    change = await office.client("admin").publish_workflow(free)
    [gate] = await office.client("admin2").list_gates(change.run_id)
    assert gate.subject["loosens"] == ["'pay' will no longer need a gate for the group 'risk'."]


async def test_a_plan_above_the_top_tier_takes_the_branch_of_a_rejection(office, skills):
    flow = workflow()
    check = flow.gate("check", subject=flow.request, group="risk", tiers=Tiers("request.amount", TIERS))
    flow.step(skills.pay)
    flow.step(skills.quote, after=check.on("rejected"), sees=[check])
    await office.start(flow, amount=usd(10_001))
    told = "rejected: `request.amount` is above 10,000.00 USD, the top tier of 'check'"
    assert (await office.ending(), skills.done) == (("completed", told), [])
