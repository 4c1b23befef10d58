"""A form, an event, an amendment and an undo in Chromium, with hostile text."""

import re

import pytest
from playwright.async_api import expect

from foureyes import StepFailed, usd
from tests.cases.office import DETAILS, Claim
from tests.console.cases import HOSTILE
from tests.support.console import follow, press, review
from tests.support.system import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


async def test_a_form_is_filled_in_and_an_event_is_sent(system, cases, person, tmp_path):
    await cases.deploy("asking", "refund", "waiting")
    page = await cases.start("waiting")
    await cases.start("refund", payee="Ann Lee")
    await cases.start("asking")
    checker = await person("checker")
    await review(checker, "case-inbox")
    await checker.get_by_role("link", name="Why?").click()
    (receipt := tmp_path / "<b>.txt").write_text("paid")
    await checker.get_by_label("Receipt").set_input_files(receipt)
    await checker.get_by_label("What").fill("A hat")
    await checker.get_by_role("button", name="Add another").click()
    await expect(checker.get_by_label("What").last).to_be_focused()
    for title, text in {
        "Account": HOSTILE,
        "Count": "3",
        "Loss": "12,50",
        "Currency of Loss": "usd",
        "Seen on": "2026-01-31",
        "Called at": "2026-01-31T17:00",
        "Price": "€5",
        "Currency of Items": "EUR",
    }.items():
        await checker.get_by_label(re.compile(f"^\\s*{title}")).first.fill(text)
    await checker.get_by_label("Is known").select_option("Yes")
    await checker.get_by_label("Channel").select_option(index=2)
    await press(checker, "Send the answer")
    await expect(checker.get_by_label("Loss").first).to_be_focused()
    await review(checker, "case-form")
    await checker.get_by_label("Loss").first.fill("12.50")
    await press(checker, "Send the answer")
    answer = (await cases.run.result()).output
    assert (answer["account"], answer["channel"], answer["receipt"]["name"]) == (HOSTILE, HOSTILE, "<b>.txt")
    assert len(answer["items"]) == 1

    await checker.goto(page)
    await review(checker, "case-waiting")
    await follow(checker, "Send paper")
    await checker.get_by_label("Text").fill(HOSTILE)
    await review(checker, "case-event")
    await press(checker, "Send the event")
    await expect(checker.locator("[data-wait=timer]")).to_be_visible()
    await system.host.skip(hours=1)
    await follow(checker, "Open the child run")  # with no reload
    await review(checker, "case-child")
    await follow(checker, "Runs")
    await review(checker, "case-runs")


async def test_a_plan_is_edited_and_lowered_and_its_undo_fails(system, cases, person):
    cases.skills.faults = dict.fromkeys(("blind", "unpay"), StepFailed(HOSTILE))
    await cases.deploy("refund")
    page = await cases.start("refund", amount=usd(9_000))
    first, second, third = [await person(f"checker{it}") for it in "123"]
    await first.goto(await cases.gate_page())
    await follow(first, "Edit the plan")
    await first.get_by_label("Case").fill("18")
    await first.get_by_label("Reason").fill(HOSTILE)
    await review(first, "case-edit")
    await press(first, "Save the edit, without approving")
    assert (await cases.gate()).subject["payee"] == HOSTILE

    for checker, amount in ((second, "$5,000"), (third, "900.50")):
        await checker.goto(await cases.gate_page())
        await checker.get_by_label("Reason").fill("Only part of it is shown.")
        await checker.get_by_label("Amount, in USD").fill(amount)
        await checker.keyboard.press("Enter")  # which must not approve
        if checker is third:
            await review(checker, "case-gate")
        await press(checker, "Lower and approve")
    await expect(third.get_by_text("it is approved as lowered")).to_be_visible()

    operator, client = await person("operator"), await system.client("acme/operator2")
    await cases.run.wait()
    await operator.goto(page)
    await follow(operator, "See why")
    await operator.get_by_text("Settle it as not applied", exact=True).click()
    await operator.get_by_label("Reason").last.fill("The post room has nothing.")
    await review(operator, "case-settle")
    await press(operator, "Propose that it was not applied")
    [gate] = await client.inbox()
    await client.vote(gate.gate_id, "approve", digest=gate.digest, reason="I looked too.")
    await until(client.list_dead_letters)
    await operator.goto(page)
    await expect(operator.get_by_role("alert")).to_contain_text("An undo has failed")
    await review(operator, "case-undo")


async def test_a_spot_check_tells_its_approver_why_it_is_there(system, cases, person):
    await cases.deploy("sampled")
    await cases.start("sampled", payee="Ann Lee", amount=usd(20))
    checker = await person("checker")
    await expect(checker.locator("#gates")).to_contain_text("Spot check")
    await checker.goto(await cases.gate_page())
    await expect(checker.locator("#spot-check")).to_contain_text("100% of such plans are picked at random")
    await review(checker, "case-spot-check")


async def test_an_agents_amended_action_and_its_form_are_shown(cases, person):
    async def code(ctx):
        await ctx.act(cases.skills.pay, Claim(payee=HOSTILE))
        await ctx.wait(DETAILS)

    cases.skills.code = code
    await cases.deploy("agent")
    await cases.start("agent")
    checker = await person("checker")
    await checker.goto(await cases.gate_page())
    await checker.get_by_label("Reason").fill("Less.")
    await checker.get_by_label("Amount, in USD").fill("300")
    await press(checker, "Lower and approve")
    await expect(checker.locator("[data-wait=form]")).to_be_visible()
    await review(checker, "case-agent")


async def test_a_run_is_forked_by_keyboard_and_its_approver_sees_the_first_effect(cases, person):
    await cases.deploy("refund")
    page = await cases.start("refund", amount=usd(50))
    operator = await person("operator")
    await operator.goto(page)
    await follow(operator, "Run it again")
    await review(operator, "fork-refused")
    await operator.get_by_label("Start again from").focus()
    await operator.keyboard.type("judge")
    await operator.keyboard.press("Tab")
    await operator.keyboard.press("Enter")
    await operator.get_by_label("Reason").fill(HOSTILE)
    await review(operator, "fork-preview")
    await operator.keyboard.press("Tab")
    await operator.keyboard.press("Enter")
    await expect(operator.get_by_role("link", name="Open the gate")).to_be_visible()
    await review(operator, "fork-run")
    checker = await person("checker")
    await checker.get_by_role("link", name="Applied before").click()
    await expect(checker.locator("#earlier")).to_contain_text("pay")
    await review(checker, "fork-gate")
