"""A fork gets round nobody."""

import pytest

from foureyes import Refused, StepFailed, usd
from tests.cases.office import PAPER, workflow
from tests.forks.desk import paying


@pytest.mark.long
async def test_a_fork_keeps_outputs_and_no_approval_and_both_runs_show_the_link(desk, skills):
    skills.faults["pay"] = StepFailed("The bank is closed.")
    first = await desk.start(paying(skills))
    await desk.vote()
    await desk.rest()
    assert "outcome is unknown" in await desk.refusal("pay")
    await desk.operator.cancel(first.run_id, reason="Closed.")
    await desk.local.settle()
    skills.faults.clear()

    fork = await desk.fork("pay")
    assert (desk.preview.kept, desk.preview.redone) == (("draft",), ("judge", "check", "pay"))
    assert (fork.state, fork.forked_from, fork.requester) == ("waiting", first.run_id, "acme/maker")
    assert fork.steps[0].kept_from == f"{first.run_id}.draft.1"
    assert (await desk.rest(first.run_id)).forks == (fork.run_id,)
    gate = await desk.gate()
    assert (gate.approvers, gate.earlier, gate.forked_from) == ((), (), first.run_id)
    assert (len(skills.reviewed), skills.done) == (2, [])
    await desk.vote()
    assert await desk.ending() == ("completed", "pay ann 500")
    assert (await desk.ending(first.run_id))[0] == "cancelled"
    told = " ".join(it.text for it in await desk.auditor.explain(fork.run_id))
    assert f"acme/operator forked it from the run {first.run_id}, at 'pay'" in told
    assert f"'draft' did not run, and kept the output of {first.run_id}.draft.1" in told
    assert [it.run_id for it in await desk.auditor.list_runs(principal="acme/operator")] == [fork.run_id]


async def test_neither_a_forker_nor_the_requester_nor_an_earlier_author_may_approve(desk, skills):
    both = await desk.local.add_identity("acme/both", ["operator", "checker"], groups=["risk"])
    flow = workflow()
    draft = flow.step(skills.draft)
    flow.wait(PAPER)
    flow.gate("check", subject=draft, group="risk")
    flow.step(skills.pay)
    await desk.publish(flow)
    first = await desk.client("checker1").submit("case", {})
    await desk.client("checker2").send("paper", {"text": "Here."}, run_id=first.run_id)
    await desk.gate(first.run_id)
    second = await both.fork(first.run_id, reason="Again.")
    await desk.fork(run_id=second.run_id)
    assert desk.preview.kept == ("draft", "paper")
    for who, why in (("both", "had a hand"), ("checker1", "requester"), ("checker2", "had a hand")):
        with pytest.raises(Refused, match=why):
            await desk.vote(who)
    [submitted] = await desk.records("run.submitted")
    assert {"worker/execute", "acme/operator"} < {*submitted.data["authors"]}
    await desk.vote("checker3")
    assert (await desk.ending())[0] == "completed"
    for who in ("maker", "checker1", "auditor", "admin"):
        with pytest.raises(Refused):
            await desk.client(who).fork(first.run_id, reason="Again.")


@pytest.mark.long
@pytest.mark.parametrize("how", ["rejected", "expired", "undecided", "lowered"])
async def test_a_plan_that_people_did_not_pass_never_passes_alone_in_any_later_fork(desk, skills, how):
    first = await desk.start(paying(skills), amount=usd(5_000))
    if how == "rejected":
        await desk.vote(choice="reject")
    elif how == "expired":
        await desk.local.advance(hours=2)
    elif how == "lowered":
        await desk.vote(amend={"amount": usd(4_000)})
    await desk.publish(paying(skills, tiers={usd(10_000): 0}))
    await desk.fork("judge", current=True)
    gate = await desk.gate()
    assert (desk.preview.needs_person, gate.quorum) == (True, 1)
    assert gate.subject["amount"]["amount"] == ("4000.00" if how == "lowered" else "5000.00")
    assert (
        (await desk.ending(first.run_id))[0] == how
        if how in ("rejected", "expired")
        else desk.preview.cancels
    )
    await desk.fork("draft", current=True)
    assert (await desk.gate()).quorum == 1 and skills.done == []


@pytest.mark.long
async def test_a_siblings_rejection_counts_and_an_untroubled_fork_needs_nobody(desk, skills):
    flow = workflow()
    flow.step(skills.draft)
    flow.wait(PAPER)
    first = await desk.start(flow, amount=usd(50))
    await desk.publish(paying(skills, tiers={usd(100): 1}))
    await desk.fork(current=True)
    assert not desk.preview.needs_person
    await desk.vote(choice="reject")
    await desk.publish(paying(skills))
    await desk.fork(run_id=first.run_id, current=True)
    assert (await desk.gate()).quorum == 1

    await desk.start(flow, amount=usd(60))
    await desk.publish(paying(skills))
    await desk.fork(current=True)
    assert await desk.ending() == ("completed", "pay ann 60")


async def test_a_gate_with_no_effect_of_its_own_is_asked_again(desk, skills):
    flow = workflow()
    draft = flow.step(skills.draft)
    flow.gate("manager", subject=draft, group="risk")
    flow.gate("check", subject=draft, group="risk")
    flow.step(skills.pay)
    await desk.start(flow)
    await desk.vote()
    await desk.fork("check")
    assert (await desk.gate()).gate_id.endswith(".manager.1")


@pytest.mark.long
async def test_in_a_signed_tenant_a_repeat_needs_new_signatures(desk, skills):
    await desk.start(paying(skills), amount=usd(50))
    await desk.ending()
    await desk.local.require_signatures()
    assert "not published under them" in await desk.refusal("judge")
    await desk.publish(paying(skills, owner="others"))
    await desk.fork("judge", current=True)
    await desk.vote()
    assert await desk.ending() == ("completed", "pay ann 50")
    verdict = desk.verify(trust=desk.local.trust)
    assert (verdict.failures, verdict.unchecked, skills.done) == ([], [], ["pay ann 50"] * 2)
