"""An auditor replays a run, counts and downloads a search, and reads an erased run."""

import csv
import io
import re

import pytest
from playwright.async_api import expect

from foureyes import limits
from foureyes.client.record_sheet import write_sheet
from foureyes.errors import Refused
from foureyes.evidence.replay import replay
from foureyes.records import Record, line_hash
from foureyes_console.outcomes import states_told_by
from foureyes_console.pages import audit
from tests.evidence.test_erasure import agree
from tests.evidence.test_explain import record
from tests.support.console import new_page, press, review, soup, words
from tests.support.payments import Payments, gate_of, settled, submit, vote

CARD = "4111 1111 1111 1111"


@pytest.fixture
async def runs(system):
    """One that was approved, and one that was rejected."""
    await system.deploy(Payments().app)
    ended = []
    for choice in ("approve", "reject"):
        run = await submit(system, "500", f"rent, by card {CARD}")
        await vote(system, "acme/checker1", await gate_of(system, run), choice)
        ended.append(await settled(system, run))
    return ended


@pytest.fixture
async def token(system):
    return await system.new_key("ann", ["auditor", "unmask"])


async def downloads(system):
    return [it for it in await system.log() if it.event_type == "audit.downloaded"]


def rows_of(answer):
    return list(csv.DictReader(answer.content.decode("utf-8-sig").splitlines()))


@pytest.mark.long
async def test_a_search_is_worded_counted_and_downloaded_on_record(system, runs, visitor, token, monkeypatch):
    ann, votes = await visitor(token=token), "/t/acme/audit?event_type=vote.cast"
    shown = words(await ann.get(votes))
    assert re.search("2 in all.*checker1 approved the plan.*checker1 rejected the plan", shown)
    assert not await downloads(system)

    rows = rows_of(await ann.send_form(votes, r"download\?.*"))
    cast = [it for it in await system.log() if it.event_type == "vote.cast"]
    assert [it["sha256"].lstrip("'") for it in rows] == [line_hash(it.line) for it in cast]
    assert all(it["what_happened"] in shown for it in rows)
    whole = await ann.send_form("/t/acme/audit", "download", unmask="1")
    assert "ann downloaded 2 records as a spreadsheet." in whole.text and "rent" not in whole.text

    monkeypatch.setattr(audit, "_PAGE", 3)
    for search in ("principal=acme/maker", "event_type=step.completed", "workflow=pay&principal=foureyes"):
        total = len(rows_of(await ann.send_form(f"/t/acme/audit?{search}", r"download\?.*")))
        link, seen = {"href": f"/t/acme/audit?{search}"}, 0
        while link:
            page = soup(await ann.get(link["href"]))
            assert page.select_one("#count").text == f"{total} in all"
            link, seen = page.find("a", string="More records"), seen + len(page.select(".log > li"))
        assert seen == total


@pytest.mark.long
async def test_a_download_is_whole_or_refused_and_runs_no_formula(system, runs, visitor, token, monkeypatch):
    ann, steps = await visitor(token=token), "/t/acme/audit?event_type=step.completed"

    async def found():
        yield Record(record("halt.set", workflow=None, skill=None).line.replace(b"ann", b"=1+1"))

    with pytest.raises(Refused):
        await write_sheet(await system.client("acme/maker"), found(), file := io.StringIO())
    assert file.getvalue() == ""
    await write_sheet(await system.client("acme/auditor"), found(), file)
    assert '"\'=1+1 halted the whole tenant.","\'=1+1"' in file.getvalue()

    form = soup(await ann.get(steps)).find("form", action=re.compile("download"))
    monkeypatch.setattr(limits, "SHEET_RECORDS", 4)
    monkeypatch.setattr(audit, "_PAGE", 3)
    answer = await ann.post(form["action"], data={"csrf": form.input["value"]})
    assert "More than 4 records match" in words(answer) and "at least 5 in all" in words(answer)
    assert "Download as CSV" not in words(answer)
    assert len(await downloads(system)) == 1


@pytest.mark.long
async def test_an_erased_run_neither_offers_personal_data_nor_says_that_it_is_shown(
    system, runs, visitor, token
):
    ann, [run, kept] = await visitor(token=token), runs
    await system.set_rules({"retention_days": 0})
    await agree(system, await (await system.client("acme/admin")).erase(run_id=run.run_id, reason="Asked."))
    csrf = soup(await ann.get("/t/acme/audit")).select_one("[name=csrf]")["value"]
    for path in ("runs/{}", "runs/{}/replay", "runs/{}/records", "steps/{}.plan.1", "gates/{}.check.1"):
        url, unmask = f"/t/acme/{path.format(run.run_id)}", {"csrf": csrf, "unmask": "1"}
        for answer in (await ann.get(url), await ann.post(url, data=unmask)):
            assert "erased" in words(answer) and "Personal data" not in words(answer), path
    assert "Personal data is shown" in words(await ann.post(f"/t/acme/runs/{kept.run_id}", data=unmask))


async def test_the_states_that_records_tell_are_the_engines(system):
    await system.deploy(Payments().app)
    ann = await system.client("acme/auditor")
    sent_back = await submit(system, "500", "vague")
    await (await system.client("acme/operator")).cancel(sent_back.run_id, reason="Not needed.")
    definition, records = await ann.get_definition(sent_back.run_id), await system.records(sent_back.run_id)
    for until in range(1, len(records) + 1):
        then = replay(definition, records, until=until)
        told = states_told_by(records[: then.seq])
        assert then.identical and {id.partition(".")[2]: it for id, it in told.items()} == then.steps


@pytest.mark.slow
async def test_a_replay_goes_forwards_and_back_by_keyboard(runs, console, browser, token):
    page, run = await new_page(browser, console), f"/t/acme/runs/{runs[1].run_id}"
    await page.goto("/")
    await page.get_by_label("Your key").fill(token)
    await press(page, "Sign in with a key")
    await page.goto(f"{run}/replay")
    moment, state = page.locator("#moment"), page.locator("#state")

    async def key(name, number):
        await page.keyboard.press(name)
        await expect(moment).to_contain_text(f"Moment {number} of")
        await page.wait_for_load_state()

    await expect(page.get_by_role("button", name="Forward")).to_be_disabled()
    await page.get_by_role("button", name="First").focus()
    await key("Enter", 1)
    await expect(moment).to_contain_text(re.compile(r"acme/maker asked for 'pay'.*\[card ending 1111\]"))
    await expect(state.locator("tbody tr")).to_have_text([re.compile(r"triage\s*1\s*Queued")])
    await key("ArrowRight", number := 2)
    while "rejected the plan" not in await moment.inner_text():
        await expect(page.get_by_role("button", name="Forward")).to_be_focused()
        await key("Enter", number := number + 1)
    await expect(moment).to_contain_text(re.compile(r'acme/checker1 rejected the plan.*"I have read it."'))
    await expect(state).to_contain_text(re.compile(r"the run is rejected.*check\s*1\s*Rejected", re.S))
    await review(page, "replay")
    await key("ArrowLeft", number - 1)
    await expect(state).to_contain_text(
        re.compile(r"the run is open.*only up to record 2.*check\s*1\s*Waiting", re.S)
    )

    await press(page, "Show it, on record")
    await expect(state).to_contain_text(re.compile(r"the run is waiting.*check\s*1\s*Waiting", re.S))
    await key("ArrowLeft", number - 2)
    await expect(page.get_by_role("button", name="Back")).to_be_focused()
    await press(page, "First")
    await expect(moment).to_contain_text(CARD)

    for name, url in (("records", f"{run}/records"), ("audit", "/t/acme/audit?principal=acme/checker1")):
        await page.goto(url)
        await expect(page.locator("main")).to_contain_text("acme/checker1 rejected the plan")
        await review(page, name)
    async with page.expect_download() as saved:
        await page.get_by_role("button", name="Download as CSV").press("Enter")
    assert (await saved.value).suggested_filename == "foureyes-acme-records.csv"
    await page.get_by_role("link", name="See the gate").last.click()
    await expect(page.locator("main")).to_contain_text("acme/checker1")
