"""The inbox's filters and pages, the next gate, and a refresh that moves nothing."""

import pytest
from playwright.async_api import expect

from foureyes import App
from foureyes_console.pages import inbox
from tests.support.console import follow, new_page, press, review, soup, texts, words
from tests.support.payments import Payments, gate_of, settled, submit, vote


@pytest.fixture
async def ask(system):
    """Opens a gate on a text, in the workflow `note` for the group risk, or in `memo` for the board."""
    app = App()
    for name, group in (("note", "risk"), ("memo", "board")):
        flow = app.workflow(name, owner="tests")
        flow.gate("check", subject=flow.request, group=group)
    await system.publish(app)
    maker = await system.client("acme/maker")

    async def ask(text, workflow="note"):
        run = await maker.submit(workflow, text, references=[f"account={text}"])
        return await gate_of(system, await run.wait())

    return ask


def titles(response):
    return texts(response, ".task .what > b")


@pytest.mark.long
async def test_the_inbox_is_filtered_and_paged_and_leads_from_gate_to_gate(system, ask, visitor, monkeypatch):
    monkeypatch.setattr(inbox, "_PAGE", 2)
    gates = {it: await ask(it, "memo" if it == "b" else "note") for it in "abcd"}
    ann = await visitor(token=await system.new_key("ann", ["checker"], groups=["risk", "board"]))
    for path in ("inbox", "gates"):
        for query, found in [
            ("workflow=memo", "b"),
            ("group=risk", "ac"),
            ("q=D", "d"),
            ("q=d&workflow=memo", ""),
        ]:
            assert titles(await ann.get(f"/t/acme/{path}?{query}")) == [*found], (path, query)
    refused = await ann.get("/t/acme/inbox?after=soon")
    assert refused.status_code == 400 and texts(refused, ".tabs a") == ["For me", "All open"]

    async def go(shown, name):
        return await ann.get(soup(shown).find("a", string=name)["href"])

    first = await ann.get("/t/acme/inbox?group=risk")
    await vote(system, "acme/checker", gates["c"])
    assert titles(await go(first, "Next page")) == ["d"], "though the page's last gate has closed"

    shown = await ann.get(soup(first).select_one(".task")["href"])
    shown = await go(shown, "Next gate")
    assert texts(shown, "#now") == ["d"]
    for left in (["a"], []):  # after the last it starts again
        form = soup(shown).select_one("#vote")
        sent = {it["name"]: it["value"] for it in form.select("[type=hidden]")}
        voted = await ann.post(form["action"], data=sent | {"choice": "approve", "reason": "Yes."})
        shown = await go(voted, "Next gate")
        assert texts(shown, "#now") == left
    assert "No other gate that these filters let through" in words(shown)


async def test_a_row_that_cannot_be_approved_says_why_and_can_be_left_out(system, visitor):
    await system.deploy(Payments().app, without=["audit"])
    run, other = await submit(system), await submit(system, note="fuel")
    await vote(system, "acme/checker", await gate_of(system, run), "request_changes")
    await settled(system, run)
    checker = await visitor("acme/checker")
    shown = await checker.get("/t/acme/inbox")
    [why] = texts(shown, ".barred .why")
    assert why.startswith("You cannot approve this.") and "had a hand in this plan" in why
    assert len(titles(shown)) == 2 and "Round 2" in texts(shown, ".barred .badge")
    [row] = soup(await checker.get("/t/acme/inbox?approvable=1")).select(".task")
    assert other.run_id in row["href"]


@pytest.mark.slow
async def test_a_refresh_moves_no_row_and_keeps_the_focus(system, ask, person):
    gates = [await ask(it) for it in ("one", "two", "three")]
    page = await person("checker")
    await page.clock.install()
    await page.reload()
    rows = page.locator(".task")

    async def places():
        return [await it.bounding_box() for it in await rows.all()]

    before = await places()
    await rows.nth(1).focus()
    await vote(system, "acme/checker1", gates[0])
    await (await system.client("acme/operator")).pause(gates[1].run_id, reason="A look.")
    for it in ("four", "five"):
        await ask(it)
    await page.clock.fast_forward(11_000)
    await expect(page.get_by_role("button", name="Show 2 new")).to_be_visible()
    await expect(rows.nth(0)).to_contain_text("Decided or moved")
    await expect(rows.nth(1)).to_contain_text("Paused")
    await expect(rows.nth(1)).to_be_focused()
    assert await places() == before
    await review(page, "inbox-changed")

    await page.get_by_role("button", name="Show 2 new").press("Enter")
    await expect(page.locator(".task .what > b")).to_have_text(["two", "three", "four", "five"])
    await expect(rows.nth(2)).to_be_focused()


@pytest.mark.slow
async def test_a_checker_unmasks_sends_back_and_goes_on_with_nothing_typed_twice(system, console, browser):
    await system.deploy(Payments().app, without=["audit"])
    gate = await gate_of(system, await submit(system))
    await submit(system, note="fuel")
    await vote(system, "acme/checker1", gate, reason="I wrote to bob@example.com.")
    page = await new_page(browser, console)
    await page.goto(f"/t/acme/gates/{gate.gate_id}")
    await page.get_by_label("Your key").fill(
        await system.new_key("ann", ["checker", "unmask"], groups=["risk"])
    )
    await press(page, "Sign in with a key")
    await page.get_by_label("Amount to ask for").fill("2,600")
    await page.keyboard.press("Enter")  # which must neither vote nor unmask
    await page.get_by_label("Reason").fill("Too high.")
    await review(page, "gate-first-round")
    await press(page, "Show it, on record")
    await expect(page.locator("#decision")).to_contain_text("bob@example.com")
    await press(page, "Request changes")
    last = await gate_of(system, await settled(system, gate))
    assert last.subject["feedback"] == "Too high.\n\nAmount asked for: 2,600.00 USD"

    await follow(page, "Next gate")
    await expect(page.locator("#plan")).to_contain_text("fuel")
    await follow(page, "Inbox")
    await review(page, "inbox-barred")
    await (await system.client("acme/operator")).pause(gate.run_id, reason="A sanctions hit.")
    await page.locator(".barred").click()
    await review(page, "gate-last-round")
    await follow(page, "See round 1")
    await follow(page, "As ann saw it")
    await expect(page.locator("#decision .vote")).to_have_count(1)
    await review(page, "gate-as-seen")
