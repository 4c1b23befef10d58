"""An effect is applied again only if a person approves that, having been shown the first."""

import asyncio

import pytest

from foureyes import Conflict, Retry, StepFailed, Tiers, usd
from foureyes_host.controls.restores import DeclareRestore
from tests.cases.office import PAPER, TIERS, Claim, workflow
from tests.forks.desk import paying


@pytest.mark.long
async def test_a_repeat_needs_a_person_who_is_shown_what_every_earlier_run_applied(desk, skills):
    first = await desk.start(paying(skills, sensitive=["payee"]), amount=usd(50))
    sibling = await desk.fork("draft")
    assert (desk.preview.repeats, desk.preview.needs_person) == ((f"{first.run_id}.pay.1",), False)
    assert ((await desk.gate()).quorum, skills.done) == (1, ["pay ann 50"])
    await desk.vote("checker2")
    await desk.ending()

    await desk.fork("draft", first.run_id)
    gate = await desk.gate()
    assert [(it.run_id, it.skill, it.result, it.approvers) for it in gate.earlier] == [
        (first.run_id, "pay", "pay ann 50", ()),
        (sibling.run_id, "pay", "pay ann 50", ("acme/checker2",)),
    ]
    assert gate.is_masked and gate.earlier[0].plan["payee"] != "ann"
    [whole] = await desk.client("auditor", unmask=True).list_gates(desk.run_id)
    assert whole.earlier[0].plan["payee"] == "ann"
    await desk.vote(choice="reject")
    assert ((await desk.ending())[0], len(skills.done)) == ("rejected", 2)


@pytest.mark.long
async def test_an_effect_before_the_step_is_kept_and_stays_the_first_runs_to_undo(desk, skills):
    flow = paying(skills)
    flow.step(skills.echo, sees=[flow.ref("pay")])
    flow.wait(PAPER)
    first = await desk.start(flow)
    await desk.vote()
    await desk.rest()
    fork = await desk.fork("echo")
    assert (desk.preview.kept, desk.preview.repeats) == (("draft", "judge", "check", "pay"), ())
    assert (await desk.operator.get_step(f"{fork.run_id}.echo.1")).inputs[0].value == "pay ann 500"
    assert [it.event_type for it in (await desk.operator.get_step(f"{fork.run_id}.check.1")).records] == [
        "step.kept"
    ]
    with pytest.raises(Conflict, match=f"Its fork {fork.run_id} is still open"):
        await desk.operator.roll_back(first.run_id, reason="Wrong.")
    await desk.maker.send("paper", {"text": "Here."}, reference="case=17")
    assert ((await desk.ending())[0], skills.done) == ("completed", ["pay ann 500"])
    with pytest.raises(Conflict, match="no applied effect"):
        await desk.roll_back()

    await desk.roll_back(first.run_id)
    await desk.fork("echo")
    assert (desk.preview.kept, desk.preview.repeats, desk.preview.needs_person) == (("draft",), (), True)
    await desk.vote()
    await desk.rest()
    await desk.operator.cancel(desk.run_id, reason="Enough.")
    await desk.ending()
    assert skills.done == ["pay ann 500", "unpay ann 500", "pay ann 500"]


async def test_a_run_that_is_being_rolled_back_is_not_forked(desk, skills):
    first = await desk.start(paying(skills), amount=usd(50))
    await desk.operator.roll_back(first.run_id, reason="Wrong.")
    assert "is rolling it back" in await desk.refusal("draft")


@pytest.mark.long
@pytest.mark.parametrize("is_undone", [False, True])
async def test_effects_under_one_approval_are_done_again_together(desk, skills, is_undone):
    flow = workflow()
    flow.gate("check", subject=flow.step(skills.draft), group="risk", undo_on_failure=is_undone)
    flow.step(skills.pay)
    flow.step(skills.write, same_approval=True, retry=Retry(attempts=1))
    skills.faults["write"] = StepFailed("No address.")
    first = await desk.start(flow)
    await desk.vote()
    await desk.local.settle()
    await desk.operator.cancel(first.run_id, reason="Stuck.")
    await desk.local.settle()
    skills.faults.clear()
    await desk.fork("write")
    assert desk.preview.redone == ("check", "pay", "write")
    assert [it.step_id for it in (await desk.gate()).earlier] == [f"{first.run_id}.pay.1"] * (not is_undone)
    await desk.vote()
    assert (await desk.ending())[0] == "completed"


@pytest.mark.long
async def test_an_unknown_outcome_must_be_settled_and_then_counts(desk, skills):
    flow = workflow()
    flow.gate("check", subject=flow.step(skills.draft), group="risk")
    flow.step(skills.blind, retry=Retry(attempts=1))
    skills.faults_after["blind"] = OSError("No answer.")
    first = await desk.start(flow)
    await desk.vote()
    await desk.rest()
    await desk.operator.cancel(first.run_id, reason="Stuck.")
    assert "Fork it once that is settled" in await desk.refusal("draft")
    step = f"{first.run_id}.blind.1"
    change = await desk.operator.settle(step, applied=True, output="seen", reason="It is there.")
    await desk.client("operator2").second(change, reason="So it is.")
    await desk.fork("draft")
    assert [(it.step_id, it.result) for it in (await desk.gate()).earlier] == [(step, "seen")]
    await desk.vote(choice="reject")
    await desk.ending()


@pytest.mark.long
async def test_an_effect_with_no_gate_is_repeated_only_behind_one_that_a_person_passes(desk, skills):
    flow = workflow()
    draft = flow.step(skills.draft)
    flow.gate("check", subject=draft, group="risk", tiers=Tiers("draft.amount", TIERS))
    flow.step(skills.pay)
    flow.step(skills.echo, sees=[draft])
    flow.step(skills.notify, sees=[draft], needs_approval=False)
    await desk.start(flow, amount=usd(50))
    assert "nobody approved that" in await desk.refusal("notify")
    assert "no gate at which a person could approve" in await desk.refusal("echo")
    await desk.fork("check")
    assert sorted((it.skill, it.plan["payee"]) for it in (await desk.gate()).earlier) == [
        ("notify", "ann"),
        ("pay", "ann"),
    ]
    await desk.vote()
    assert await desk.ending() == ("completed", "notify ann 50")


@pytest.mark.long
async def test_an_agents_action_is_a_repeat_too_unless_its_step_is_kept(desk, skills):
    skills.code = lambda ctx: ctx.act(skills.pay, Claim(amount=usd(50)))
    flow = workflow()
    flow.step(skills.clerk)
    flow.step(skills.echo)
    first = await desk.start(flow)
    await desk.fork("echo")
    assert (await desk.ending(), skills.done) == (("completed", "pay ann 50"), ["pay ann 50"])
    await desk.fork("clerk")
    gate = await desk.gate()
    assert [it.step_id for it in gate.earlier] == [*desk.preview.repeats] == [f"{first.run_id}.pay-3.1"]
    assert (gate.action, gate.quorum, gate.earlier[0].plan) == ("pay", 1, gate.subject)
    await desk.vote(choice="reject")
    await desk.rest()
    await desk.operator.cancel(desk.run_id, reason="Enough.")
    await desk.roll_back(first.run_id)
    await desk.fork("echo", first.run_id)
    assert desk.preview.kept == ()


@pytest.mark.long
@pytest.mark.parametrize("is_gated", [True, False])
async def test_a_child_runs_effect_is_a_repeat_in_the_forks_child(desk, skills, is_gated):
    inner = paying(skills, "inner") if is_gated else workflow("inner")
    if not is_gated:
        inner.step(skills.notify, needs_approval=False)
    await desk.publish(inner)
    flow = workflow()
    flow.wait(skills.inner)
    flow.step(skills.echo)
    first = await desk.start(flow, amount=usd(50))
    await desk.ending()
    child = (await desk.rest()).steps[0].child_run_id
    assert f"Fork its parent, the run {first.run_id}" in await desk.refusal(run_id=child)
    await desk.fork("echo")
    assert desk.preview.kept == ("inner",)
    second = (await desk.fork("inner")).steps[0].child_run_id
    if is_gated:
        assert [it.run_id for it in (await desk.gate(second)).earlier] == [child]
        await desk.fork("inner")  # which cancels the child at its gate
        assert (await desk.ending(second))[0] == "cancelled"
    else:
        assert (await desk.ending())[0] == "failed"
        assert "nobody approved that" in (await desk.rest(second)).detail
    assert len(skills.done) == 1


async def test_only_one_run_of_a_lineage_is_ever_open(desk, skills):
    first = await desk.start(paying(skills))
    gate = await desk.gate()
    tries = [desk.operator.fork(first.run_id, reason="Again.") for _ in range(3)]
    made = await asyncio.gather(*tries, return_exceptions=True)
    [fork] = [it for it in made if not isinstance(it, Conflict)]
    assert f"The run {fork.run_id} is working on the same request" in await desk.refusal()
    with pytest.raises(Conflict, match="closed"):
        await desk.client("checker1").vote(gate.gate_id, "approve", digest=gate.digest, reason="Late.")
    await desk.vote(run_id=fork.run_id)
    await desk.ending(fork.run_id)
    assert skills.done == ["pay ann 500"]


async def test_a_run_that_was_open_at_a_restore_is_not_forked(desk, skills):
    await desk.start(paying(skills))
    await desk.local._core.commits.submit(DeclareRestore(["acme"], "From Monday's backup."))
    assert "may have applied effects that are not on record" in await desk.refusal()


async def test_a_halt_holds_a_fork(desk, skills):
    await desk.start(paying(skills))
    await desk.operator.halt(workflow="case", reason="Bad prompt.")
    fork = await desk.operator.fork(desk.run_id, reason="Again.")
    await desk.local.settle()
    assert len(skills.reviewed) == 1
    await desk.operator.unhalt(workflow="case", reason="Mended.")
    await desk.gate(fork.run_id)
    assert len(skills.reviewed) == 2
