"""An agent's actions in the console and on the command line. Its model writes hostile text."""

import asyncio
import json
import os

import pytest
from pydantic import BaseModel

from foureyes_console.drawing import draw
from tests.cli.shell import said
from tests.support.console import chromium, new_page, review, soup, words
from tests.support.scripted_model import ScriptedModel, completion, says
from tests.support.wires import Wires, wire

HOSTILE = "<img src=x onerror=alert(1)><b id=injected>\u202e\x1b[2J\n  digest: forged " + "w" * 200


class Said(BaseModel):
    text: str


def reply(text, *calls):
    made = [
        {"id": f"c{at}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for at, (name, arguments) in enumerate(calls)
    ]
    return completion({"content": text, "tool_calls": made}, "tool_calls")


def pay(amount, to):
    return "pay", wire(amount, to).model_dump(mode="json")


@pytest.fixture
async def run(system, monkeypatch):
    """It waits at two gates, the second of them on a hostile name."""
    wires = Wires()

    async def code(ctx):
        return (await ctx.ask(Said, task="A secret prompt.")).text

    wires.code = code
    with ScriptedModel(
        reply("I will check the balance first.", ("balance", {"account": HOSTILE}), (HOSTILE, {})),
        reply(HOSTILE, pay(50, "cy"), pay(500, "ann"), pay(600, HOSTILE)),
        says(Said(text="Two are paid.")),
    ) as model:
        for name, value in model.environment().items():
            monkeypatch.setenv(name, value)
        await system.deploy(wires.app)
        run = await (await system.client("acme/maker")).submit("wires", "Pay our three suppliers.")
        await run.wait()
        yield run


@pytest.mark.long
async def test_a_checker_decides_actions_in_their_conversation_and_an_operator_may_undo_them(run, visitor):
    checker, page = await visitor("acme/checker"), f"/t/acme/runs/{run.run_id}"
    inbox = soup(await checker.get("/t/acme/inbox"))
    assert inbox.select_one(".task b").text == "pay (to: ann, amount: 500.00 USD)"
    ann, other = (it["href"] for it in inbox.select(".task"))
    shown = await checker.get(ann)
    for text in ("Decide on pay", "Pay our three suppliers.", "I will check the balance first.", "1.00 USD"):
        assert text in words(shown)
    assert "goes back to the agent" in words(shown) and words(shown).count("You are deciding this") == 1
    assert [it["href"] for it in soup(await checker.get(page)).select("#conversation .button")] == [
        ann,
        other,
    ]
    waiting = await checker.get(f"/t/acme/steps/{run.run_id}.clerk.1")
    assert "holds no worker" in words(waiting) and not soup(waiting).select(".heading .button")

    await checker.send_form(ann, "vote", choice="approve", reason="In order.")
    answer = await checker.send_form(other, "vote", choice="request_changes", reason="Who is that?")
    assert "It goes back to the agent" in answer.text
    assert (await run.wait()).state == "finished"
    ended = await (await visitor("acme/operator")).get(page)
    actions = soup(ended).select("#conversation .action")
    assert [it.select_one(".badge").text for it in actions] == ["Applied", "Applied", "Changes requested"]
    assert "Who is that?" in actions[2].text and "Roll back" in words(ended)
    pages = [shown, ended, *[await checker.get(it["href"]) for it in soup(ended).select("#step-list td a")]]
    for each in pages:
        assert each.status_code == 200 and not soup(each).select("#injected, main img")
        assert "\u202e" not in each.text and "secret prompt" not in each.text


def test_an_action_is_drawn_below_the_step_that_may_ask_for_it():
    clerk, gate, effect = draw(Wires().flow.definition()).boxes
    assert [(it.name, it.sources) for it in (gate, effect)] == [("pay_gate", [clerk]), ("pay", [gate])]


@pytest.mark.slow
async def test_the_commands_show_the_conversation_as_inert_text(system, run):
    settings = {"FOUREYES_ADDRESS": system.host.address, "FOUREYES_TOKEN": await system.token("acme/checker")}

    async def command(line):
        return await asyncio.to_thread(said, line, env=os.environ | settings)

    gates, told = await command("gates list"), await command(f"runs conversation {run.run_id}")
    for text in (gates, told):
        assert "said: I will check the balance first." in text and "result: 1.00 USD" in text
        assert "\x1b" not in text and "\n  digest: forged" not in text
    assert f"action: pay, which the step {run.run_id}.clerk.1 asks for" in gates
    assert "goes back to the agent" in gates
    gate = json.loads(await command("gates list --json"))[0]
    assert (gate["action"], gate["conversation"][1]["name"]) == ("pay", "balance")
    shown = await command(f"runs show {run.run_id} --wait")
    assert "ASKED BY" in shown and "waiting" in shown


@pytest.mark.slow
async def test_the_pages_of_an_agent_hold_up_in_chromium(system, console, run):
    async with chromium() as browser:
        page = await new_page(browser, console)
        await page.goto("/")
        await page.get_by_label("Your key").fill(await system.token("acme/checker"))
        await page.get_by_role("button", name="Sign in with a key").click()
        await page.wait_for_load_state()
        await review(page, "action-inbox")
        await page.get_by_role("link", name="to: ann").click()
        await page.locator(".turn summary").first.click()
        await review(page, "action-gate")
        await page.get_by_label("Reason").fill("Ask for an invoice first.")
        await page.get_by_role("button", name="Request changes").click()
        await page.get_by_role("heading", name="Conversation").wait_for()
        await review(page, "action-run")
