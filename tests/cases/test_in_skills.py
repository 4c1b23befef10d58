"""A skill's own code waits, holds no worker meanwhile, and resumes on its answers."""

import asyncio
from datetime import datetime, timedelta
from uuid import uuid4

import pytest

from foureyes import Event, WaitFailed, usd
from foureyes_cli.output.turns import as_outline
from tests.cases.office import DETAILS, PAPER, PAUSE, Claim, Paper, workflow
from tests.support.system import until


async def start(office, code, skill="clerk"):
    office.skills.code, flow = code, workflow()
    flow.step(getattr(office.skills, skill))
    return await office.start(flow)


@pytest.mark.long
async def test_a_skill_waits_for_an_event_a_form_and_timers(office):
    office.local.interrupt_steps()

    async def code(ctx):
        paper, details = await asyncio.gather(ctx.wait(PAPER), ctx.wait(DETAILS, {"ask": "Why?"}))
        await ctx.wait(PAUSE)
        await ctx.wait(PAUSE, await ctx.now() + timedelta(days=500))
        await ctx.wait(PAUSE, "2d")
        return f"{paper.text} {details.text}"

    assert [it.kind for it in (await start(office, code)).waits] == ["event", "form"]
    [form] = await office.client("checker1").list_forms(mine=True)
    assert form.subject == {"ask": "Why?"}
    await office.client("checker1").fill(form.form_id, Paper(text="Because."))
    await office.maker.send("paper", Paper(text="Here."), reference="case=17")
    for wait in ({"hours": 1}, {"days": 500}, {"days": 2}):
        assert [it.kind for it in (await office.rest()).waits] == ["timer"], (
            await office.operator.list_dead_letters()
        )
        await office.local.advance(**wait)
    assert await office.ending() == ("completed", "Here. Because.")


@pytest.mark.long
async def test_an_expiry_is_raised_in_the_skill_which_may_wait_again(office):
    async def code(ctx):
        try:
            await ctx.wait(PAPER)
        except WaitFailed as error:
            return f"{error.outcome}, then {(await ctx.wait(PAPER)).text}"

    await start(office, code)
    await office.local.advance(days=14)
    await office.maker.send("paper", Paper(text="here"), reference="case=17")
    assert await office.ending() == ("completed", "expired, then here")


async def test_an_expiry_that_the_skill_ignores_and_a_wait_that_it_does_not_list_are_dead_letters(office):
    await start(office, lambda ctx: ctx.wait(PAPER))
    await office.local.advance(days=14)
    assert (await office.rest()).state == "blocked"
    office.skills.code = lambda ctx: ctx.wait(Event("other", Paper))
    assert (await office.start()).state == "blocked"
    assert [it.error.partition(":")[0] for it in await office.operator.list_dead_letters()] == [
        "WaitFailed",
        "StepFailed",
    ]


async def test_a_cancel_withdraws_what_a_skill_waits_for(office):
    await start(office, lambda ctx: asyncio.gather(ctx.wait(PAPER), ctx.wait(DETAILS), ctx.wait(PAUSE)))
    await office.operator.cancel(office.run_id, reason="Enough.")
    assert (await office.ending())[0] == "cancelled"
    assert not await office.local._core.database.run("SELECT FROM timers UNION ALL SELECT FROM open_forms")


@pytest.mark.long
async def test_a_skill_starts_child_runs_and_is_told_of_one_that_fails(office, skills):
    inner = workflow("inner")
    inner.gate("check", subject=inner.request, group="risk")
    inner.step(skills.book)
    await office.publish(inner)

    async def code(ctx):
        runs = (ctx.wait(skills.inner, Claim(payee=it)) for it in ("bob", "cy"))
        done, failed = await asyncio.gather(*runs, return_exceptions=True)
        return [done.output, failed.result["stop_reason"]]

    first, second = (await start(office, code, "foreman")).waits
    await office.vote(run_id=second.child_run_id, choice="reject")
    await office.vote(run_id=first.child_run_id)
    assert await office.ending() == ("completed", ["book bob 500", "rejected"])


async def test_an_actions_amount_can_be_lowered_and_another_edit_needs_another_approver(office, skills):
    async def code(ctx):
        [pay] = ctx.callables
        return [await pay(**Claim(amount=usd(5_000)).model_dump()), await ctx.act(skills.pay, Claim())]

    await start(office, code)
    await office.vote(amend={"amount": usd(700)})
    await office.vote(amend={"payee": "bob"})
    gate = await office.gate()
    assert (gate.amended_by, gate.original["payee"], gate.subject["payee"]) == ("acme/checker1", "ann", "bob")
    assert "had a hand" in (await office.client("checker1").list_gates())[0].objection
    await office.vote("checker2")
    told = 'Done, but an approver changed the arguments first: "pay ann 700"'
    assert await office.ending() == ("completed", [told, "pay bob 500"])
    lowered = as_outline(
        next(it for it in await office.auditor.conversation(office.run_id) if it.kind == "action")
    )
    assert (lowered["changed by"], lowered["changed to"]["amount"]["amount"]) == ("acme/checker1", "700.00")


@pytest.mark.long
async def test_a_wait_whose_value_differs_on_resuming_is_a_dead_letter_and_is_not_repeated(office, skills):
    inner = workflow("inner")
    inner.step(skills.notify, needs_approval=False)
    await office.publish(inner)
    await start(office, lambda ctx: ctx.wait(skills.inner, Claim(payee=str(uuid4()))), "foreman")
    [letter] = await until(office.operator.list_dead_letters)
    assert (letter.error.partition(":")[0], len(skills.done)) == ("Diverged", 1)


@pytest.mark.long
@pytest.mark.parametrize("value", [datetime(2040, 1, 1), 60, "tomorrow"])  # noqa: DTZ001
async def test_a_time_that_is_unclear_fails_only_the_step_which_can_be_redriven(office, value):
    assert (await start(office, lambda ctx: ctx.wait(PAUSE, value))).state == "blocked"
