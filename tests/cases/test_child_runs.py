"""A run starts another at a pinned version, and what is done to it is done to its children."""

from contextlib import suppress

import pytest

from foureyes import (
    App,
    Bounds,
    ChildRun,
    Conflict,
    InvalidInput,
    Refused,
    StepContext,
    StepFailed,
    Tiers,
    WaitFailed,
    usd,
)
from foureyes_local import Local
from tests.cases.office import DETAILS, TIERS, Claim, Paper, workflow
from tests.evidence.test_controls import drop, edit


def inner(skills, quorum=1, **options):
    flow = workflow("inner", **options)
    flow.gate("check", subject=flow.request, group="risk", quorum=quorum)
    flow.step(skills.book)
    flow.end("booked")
    return flow


def outer(skills, **options):
    flow = workflow(**options)
    child = flow.wait(ChildRun("inner"))
    flow.gate("check", subject=flow.request, group="risk", when="inner.stop_reason == 'booked'")
    flow.step(skills.pay)
    flow.step(skills.echo, sees=[child])
    return flow


async def family(office, **options):
    await office.publish(inner(office.skills))
    [wait] = (await office.start(outer(office.skills, **options))).waits
    return wait.child_run_id


@pytest.mark.long
async def test_a_child_has_its_parents_requester_and_gives_its_result(office, skills):
    child_id = await family(office)
    child = await office.rest(child_id)
    assert (child.requester, child.parent) == ("acme/maker", f"{office.run_id}.inner.1")
    assert [it.child_run_id for it in (await office.rest()).steps] == [child_id]
    await office.vote(run_id=child_id)
    await office.ending(child_id)
    await office.vote()
    result = {"run_id": child_id, "stop_reason": "booked", "output": "book ann 500"}
    assert await office.ending() == ("completed", result)


async def test_authors_pass_from_parent_to_child_and_back(office, skills):
    child, flow = workflow("inner"), workflow()
    child.wait(DETAILS)
    child.gate("check", subject=child.request, group="risk")
    flow.wait(DETAILS)
    flow.wait(ChildRun(child), sees=flow.request)
    flow.gate("check", subject=flow.request, group="risk")
    await office.publish(child)
    await office.start(flow)
    for name in ("checker1", "checker2"):
        [form] = await office.maker.list_forms()
        await office.client(name).fill(form.form_id, Paper(text="So."))
    for run_id in (form.run_id, office.run_id):
        for name in ("checker1", "checker2"):
            with pytest.raises(Refused, match="had a hand"):
                await office.vote(name, run_id=run_id)
        await office.vote("checker3", run_id=run_id)
    await office.ending()
    office.check_forgeries(
        {
            "a child with no authors": (edit("run.submitted", data={"authors": []}), "self_approval"),
            "a child of another requester": (
                edit("run.submitted", principal="acme/runtime"),
                "self_approval",
            ),
            "a child that no halt reaches": (edit("run.submitted", data={"within": []}), "halted"),
            "a form filled in by an outsider": (edit("wait.closed", 0, principal="acme/operator"), "wait"),
        }
    )


@pytest.mark.long
@pytest.mark.parametrize(("has_branch", "stop_reason"), [(False, "failed"), (True, "declined")])
async def test_a_child_that_fails_ends_its_parent_unless_that_has_a_branch(
    office, skills, has_branch, stop_reason
):
    flow = outer(skills)
    if has_branch:
        flow.end("declined", after=flow.ref("inner").on("failed"))
    await office.publish(inner(skills))
    [wait] = (await office.start(flow)).waits
    await office.vote(choice="reject", run_id=wait.child_run_id)
    ended, output = await office.ending()
    assert (ended, output["stop_reason"], skills.done) == (stop_reason, "rejected", [])


async def test_a_childs_version_is_pinned_when_its_parent_is_published(office, skills):
    with pytest.raises(Conflict, match="must be published first"):
        await office.publish(outer(skills))
    first = (await office.rest(await family(office))).version
    await office.publish(inner(skills, sensitive=["payee"]))
    [wait] = (await office.start()).waits
    assert (await office.rest(wait.child_run_id)).version == first

    [wait] = (await office.start(outer(skills))).waits
    assert (await office.rest(wait.child_run_id)).version != first
    assert (await office.rest()).input["payee"] == "[masked]"
    assert await office.client("admin").publish_workflow(outer(skills)) is None


async def test_a_pinned_child_does_not_get_round_a_guard_that_is_stricter_by_then(office, skills):
    await family(office)
    await office.publish(inner(skills, quorum=2))
    await office.start()
    stop_reason, result = await office.ending()
    assert (stop_reason, result["run_id"]) == ("failed", None)
    assert "It needs a quorum of 2" in result["output"]["message"]


async def test_a_child_that_would_show_or_lack_its_parents_data_is_refused(office, skills):
    needing, flow = workflow("needing", input=Paper, references={}), workflow()
    needing.wait(DETAILS)
    flow.wait(ChildRun(needing))
    await office.publish(inner(skills), needing)
    with pytest.raises(InvalidInput, match="needs the field `text`"):
        await office.publish(flow)
    with pytest.raises(InvalidInput, match="masks `payee`, and 'inner' would show it"):
        await office.publish(outer(skills, sensitive=["payee"]))


async def test_w5_a_cancel_and_a_pause_reach_the_children(office):
    child_id = await family(office)
    await office.operator.pause(office.run_id, reason="Wait.")
    assert (await office.rest(child_id)).state == "paused"
    await office.operator.resume(office.run_id, reason="Go.")
    assert (await office.rest(child_id)).state == "waiting"
    await office.operator.cancel(office.run_id, reason="Stop.")
    assert [(await office.ending(it))[0] for it in (office.run_id, child_id)] == ["cancelled"] * 2


async def test_w5_a_halt_of_the_parents_workflow_stops_its_children(office, skills):
    child_id = await family(office)
    await office.operator.halt(workflow="case", reason="Wait.")
    await office.vote(run_id=child_id)
    await office.local.settle()
    assert skills.done == []
    await office.operator.unhalt(workflow="case", reason="Go.")
    assert await office.ending(child_id) == ("booked", "book ann 500")
    receipt = await office.operator.cancel(office.run_id, reason="Stop.")
    assert receipt.effects == {f"{child_id}.book.1": "already_applied"}


@pytest.mark.long
async def test_w5_a_rollback_and_an_erasure_reach_the_children(office, skills):
    child_id = await family(office)
    await office.vote(run_id=child_id)
    await office.maker.result(child_id)
    await office.vote()
    await office.ending()
    rollback = await office.operator.roll_back(office.run_id, reason="A mistake.")
    with pytest.raises(Conflict, match="rolling it back already"):
        await office.operator.roll_back(child_id, reason="Again.")
    await office.vote(run_id=rollback.run_id)
    await office.ending(rollback.run_id)
    assert skills.done == ["book ann 500", "pay ann 500", "unpay ann 500", "unbook ann 500"]

    await office.erase(run_id=office.run_id)
    assert [(await office.rest(it)).is_erased for it in (office.run_id, child_id, rollback.run_id)] == [
        True
    ] * 3


@pytest.mark.long
@pytest.mark.parametrize(("bounds", "depth"), [(Bounds(depth=3), 3), (Bounds(depth=100), 8)])
async def test_w6_a_workflow_that_calls_itself_fails_at_its_bound_before_it_spreads(office, bounds, depth):
    flow = workflow(bounds=bounds)
    for name in ("one", "two", "three"):
        flow.wait(ChildRun(flow), name=name, after=[])
    await office.start(flow)
    stop_reason, result = await office.ending()
    runs = await office.maker.list_runs(workflow="case")
    assert (stop_reason, {it.state for it in runs}) == ("failed", {"finished"})
    assert f"nested only {depth} deep" in str(result) and len(runs) <= 3 * (depth + 1)


@pytest.mark.long
async def test_children_spend_their_parents_budget(_emptied_database):
    app = App()

    @app.skill(role="execute")
    async def think(ctx: StepContext, tokens: int) -> int:
        hold = await ctx.reserve("model", tokens, 0)
        await ctx.note("model.called", {"hold": hold, "prompt_tokens": 60, "completion_tokens": 0}, {})
        return tokens

    leaf = app.workflow("leaf", owner="tests", input=int)
    leaf.step(think)
    middle = app.workflow("middle", owner="tests", input=int)
    middle.wait(ChildRun(leaf))
    top = app.workflow("top", owner="tests", input=int, bounds=Bounds(tokens=200))
    for name in ("one", "two", "three"):
        top.wait(ChildRun(middle), name=name, sees=top.request)

    async with Local(app, database_url=_emptied_database) as local:
        maker, auditor = local.client("acme/maker"), local.client("acme/auditor")
        runs = [await (await maker.submit("top", tokens)).result() for tokens in (80, 81)]
        assert [it.stop_reason for it in runs] == ["completed", "max_tokens"]
        for run in await maker.list_runs():
            assert (run.state, (await auditor.replay(run.run_id)).difference) == ("finished", None)


async def test_a_parent_warns_of_a_child_that_is_blocked(office, skills):
    skills.faults["book"] = StepFailed("The books are shut.")
    await office.vote(run_id=(child_id := await family(office)))
    await office.rest(child_id)
    assert f"Its child run {child_id} is blocked by a dead letter." in (await office.rest()).warnings


@pytest.mark.long
async def test_a_child_that_people_have_refused_cannot_be_got_round_by_a_smaller_one(office, skills):
    child, flow = workflow("inner"), workflow()
    child.gate("check", subject=child.request, group="risk", tiers=Tiers("request.amount", TIERS))
    child.step(skills.book)
    flow.step(skills.foreman)
    await office.publish(child)

    async def code(ctx):
        with suppress(WaitFailed):
            await ctx.wait(skills.inner, Claim(amount=usd(500)))
        return (await ctx.wait(skills.inner, Claim(amount=usd(50)))).output

    skills.code = code
    await office.vote(choice="reject", run_id=(await office.start(flow)).waits[0].child_run_id)
    [second] = (await office.rest()).waits
    assert ((await office.gate(second.child_run_id)).quorum, skills.done) == (1, [])
    await office.vote(run_id=second.child_run_id)
    assert await office.ending() == ("completed", "book ann 50")
    office.check_forgeries(
        {
            "nobody approved": (drop("vote.cast"), "four_eyes"),
            "the child was not told": (edit("run.submitted", data={"needs_person": False}), "four_eyes"),
        }
    )
