"""The report on oversight."""

import csv
import io
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from tests.support.console import follow, press, review, soup, words
from tests.support.payments import Payments, gate_of, settled, submit, vote

PAGE = "/t/acme/oversight"


@pytest.fixture
async def worked(system):
    """One checker approves five payments at once. Another rejects one after two hours."""
    await system.deploy(Payments().app, without=["audit"])
    for _ in range(5):
        run = await submit(system, "500")
        await vote(system, "acme/checker1", await gate_of(system, run))
        await settled(system, run)
    await submit(system, "50")
    gate = await gate_of(system, await submit(system, "500"))
    await system.host.skip(hours=2)
    await vote(system, "acme/checker2", gate, "reject")
    # However slow this machine was.
    await system.log()
    await system.sql(
        "WITH old AS (DELETE FROM oversight WHERE measure LIKE 'approval_times:%' RETURNING *)"
        " INSERT INTO oversight SELECT tenant, is_day, start, workflow, person, 'approval_times:under_5s',"
        " sum(amount) FROM old GROUP BY 1, 2, 3, 4, 5"
    )


def rows_of(download):
    return list(csv.DictReader(io.StringIO(download.content.decode("utf-8-sig"))))


async def reads(system):
    return sum(it.event_type == "oversight.read" for it in await system.log())


@pytest.mark.long
@pytest.mark.usefixtures("worked")
async def test_the_page_leads_with_hasty_approvals_and_shows_people_only_to_an_auditor_who_asks(
    system, visitor
):
    operator, auditor = await visitor("acme/operator"), await visitor("acme/auditor")
    page = await operator.get(PAGE)
    assert "may be going unread. In pay, 5 of 5 (100%) approvals came within 15 seconds" in words(page)
    assert "pay 7 7 1 1 of 6 (17%) 1 of 6 (17%) - 5 of 5 (100%) -" in words(page)
    assert "Show them" not in words(page)
    [row] = rows_of(await operator.send_form(f"{PAGE}?by=month&since=2020-01-01", r"download\?.*"))[-1:]
    assert (row["workflow"], row["agent_approved.rejected"]) == ("pay", "1")
    assert (await operator.send_form(PAGE, r"download\?", people="1")).status_code == 403

    detail = await auditor.get(f"{PAGE}?workflow=pay&people=1")
    charts = [it["aria-label"] for it in soup(detail).select("svg.bars")]
    assert "How runs ended. Approved: 6; Rejected: 1" in charts
    assert "checker1" not in detail.text
    assert await reads(system) == 0

    shown = await auditor.send_form(PAGE, "#people", people="1")
    assert "acme/checker1 pay 5 0 0 0 5 of 5 (100%)" in words(shown)
    rows = rows_of(await auditor.send_form(PAGE, r"download\?", people="1"))
    assert {it["person"] for it in rows} == {"acme/checker1", "acme/checker2"}
    assert await reads(system) == 2


async def test_a_mistake_keeps_the_form_and_a_checker_is_refused(visitor):
    operator, zone = await visitor("acme/operator"), "<b>Berlin"
    page = await operator.get(f"{PAGE}?since=2026-01-01&zone={quote(zone)}&by=week")
    assert (page.status_code, "There is no time zone" in words(page)) == (400, True)
    assert [it["value"] for it in soup(page).select(".filters input")] == ["2026-01-01", "", zone]
    assert soup(page).select_one("[name=by] [selected]").text == "week"
    assert "Nothing happened in this time" in words(await operator.get(f"{PAGE}?workflow=none"))

    refused = await (await visitor("acme/checker")).get(PAGE)
    assert (refused.status_code, "Oversight" in soup(refused).nav.text) == (403, False)


@pytest.mark.slow
@pytest.mark.usefixtures("worked")
async def test_an_auditor_goes_from_all_workflows_to_one_and_to_its_people_by_keyboard(person):
    auditor = await person("auditor")
    await follow(auditor, "Audit")
    await follow(auditor, "Oversight")
    await review(auditor, "oversight")
    await auditor.get_by_role("link", name="pay", exact=True).press("Enter")
    await expect(auditor.locator("h1")).to_have_text("Oversight of pay")
    await auditor.get_by_role("button", name="Show them, on record").press("Enter")
    await expect(auditor.locator("#people")).to_contain_text("acme/checker2")
    await auditor.get_by_text("Choose the period").press("Enter")
    await review(auditor, "oversight-workflow")
    async with auditor.expect_download() as download:
        await press(auditor, "Download these as CSV")
    assert "acme/checker2" in (await (await download.value).path()).read_text()
