"""Times have their dates, and are in the reader's zone where there are scripts."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.async_api import expect

from foureyes_console.times import for_input, with_times
from tests.support.console import DESKTOP, press, review, soup
from tests.support.payments import Payments, gate_of, settled, submit, vote

CLOCK = r"\d\d:\d\d"
DATED = r"\d\d \w{3} \d{4}, \d\d:\d\d:\d\d UTC"


@pytest.fixture
async def waiting(system):
    await system.deploy(Payments().app)
    return await gate_of(system, await submit(system))


@pytest.mark.long
async def test_no_page_has_a_time_without_its_date(system, waiting, visitor):
    token = await system.new_key("ann", ["checker", "operator", "auditor"], groups=["risk"])
    ann, run = await visitor(token=token), f"runs/{waiting.run_id}"
    gate, step = f"gates/{waiting.gate_id}", f"steps/{waiting.gate_id}"
    for path in ("inbox", "runs", run, f"{run}/records", gate, step, "audit", "operations", "workflows"):
        page = soup(await ann.get(f"/t/acme/{path}")).main
        times = page.select("time.when")
        assert times and all(re.fullmatch(DATED, it.extract().text) for it in times), path
        for raw in page.select("pre, .record .fields, svg, .id"):
            raw.extract()
        assert not re.search(CLOCK, page.text), path


def test_a_sentences_own_times_are_marked_and_quoted_ones_are_not():
    marked = with_times('<b> waited until 2027-03-01 09:30:00 UTC: "2027-03-02 09:30:00 UTC \u202e"')
    assert marked == (
        '&lt;b&gt; waited until <time class="when" datetime="2027-03-01T09:30:00Z">01 Mar 2027, 09:30:00 UTC'
        "</time>: &#34;2027-03-02 09:30:00 UTC \\u202e&#34;"
    )
    assert with_times("at 2027-13-45 09:30:00 UTC") == "at 2027-13-45 09:30:00 UTC"


def test_a_filter_shows_the_time_that_its_address_means():
    typed = ("2027-03-01", "2027-03-01T09:30:15+01:00", "", "soon", "0001-01-01T00:00+01:00")
    assert [*map(for_input, typed)] == ["2027-03-01T00:00", "2027-03-01T08:30:15", "", "", ""]


@pytest.mark.slow
async def test_times_and_their_inputs_follow_the_readers_zone_or_else_utc(system, waiting, console, browser):
    async def reader(zone, **options):
        context = await browser.new_context(base_url=console, viewport=DESKTOP, timezone_id=zone, **options)
        page = await context.new_page()
        page.faults = []
        page.on("pageerror", lambda it: page.faults.append(it))
        await page.goto("/")
        await page.get_by_label("Your key").fill(await system.token("acme/auditor"))
        await press(page, "Sign in with a key")
        await page.goto(f"/t/acme/runs/{waiting.run_id}")
        return page

    def written(record, zone="UTC"):
        return f"{datetime.fromisoformat(record.ts).astimezone(ZoneInfo(zone)):%d %b %Y, %H:%M:%S} UTC"

    [asked, *_] = await system.records(waiting.run_id)
    plain = await reader("Australia/Eucla", java_script_enabled=False)
    await expect(plain.locator("#timeline time").first).to_have_text(written(asked))
    await expect(plain.get_by_role("button", name="Show UTC")).to_be_hidden()

    page = await reader("Australia/Eucla")
    times = page.locator("#timeline time")
    await expect(times.first).to_have_text(f"{written(asked, 'Australia/Eucla')}+8:45")
    await system.host.skip(hours=20)
    await vote(system, "acme/checker1", waiting)
    await settled(system, waiting)
    [cast] = await system.events(waiting.run_id, "vote.cast")
    await expect(page.locator("#timeline")).to_contain_text(f"{written(cast, 'Australia/Eucla')}+8:45")
    await review(page, "timeline")
    await page.get_by_role("button", name="Show UTC").press("Enter")
    await expect(times.first).to_have_text(written(asked))

    await page.goto("/t/acme/audit?event_type=vote.cast")
    search = page.locator("form.filters")
    before = datetime.fromisoformat(cast.ts).replace(second=0, microsecond=0)
    later = before + timedelta(minutes=1)
    await search.get_by_label("From (UTC)").fill(f"{before:%Y-%m-%dT%H:%M}")
    await press(page, "Show local times")
    local = [f"{it.astimezone(ZoneInfo('Australia/Eucla')):%Y-%m-%dT%H:%M}" for it in (before, later)]
    await search.get_by_label("Before (Australia/Eucla)").fill(local[1])
    await search.get_by_role("button", name="Search").click()
    await expect(page).to_have_url(re.compile(f"until={later:%Y-%m-%dT%H%%3A%M}"))
    await expect(page.locator("#records .log > li")).to_have_count(1)
    await expect(search.get_by_label("From (Australia/Eucla)")).to_have_value(local[0])
    await page.goto("/t/acme/oversight")
    await expect(page.locator("[name=zone]")).to_have_value("Australia/Eucla")

    # In New York this is the second 01:30 of the night, and a new search must not take it for the first.
    page = await reader("America/New_York")
    await page.goto("/t/acme/audit?since=2026-11-01T06:30")
    search = page.locator("form.filters")
    await expect(search.get_by_label("From (America/New_York)")).to_have_value("2026-11-01T01:30")
    await search.get_by_role("button", name="Search").click()
    await expect(page).to_have_url(re.compile("since=2026-11-01T06%3A30&"))
