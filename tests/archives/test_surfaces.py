"""Archives with the command, over HTTP, in the console and in the metrics."""

import asyncio
import json
import os

import pytest
from playwright.async_api import expect

from foureyes import limits
from tests.api.conftest import api, http  # noqa: F401
from tests.cli.doctoring import doctor_of
from tests.cli.shell import said
from tests.console.conftest import browser, console, console_settings, person, visitor  # noqa: F401
from tests.host.test_metrics import scrape  # noqa: F401
from tests.support.console import follow, press, review, soup, words

PAGE = "/t/acme/archives"


@pytest.fixture
async def gone(vault):
    """Two runs, each in an archive of its own. Gives the first."""
    maker = await vault.system.client("acme/maker")
    first = await (await maker.submit("pay", {"amount": "50"}, references=["account=1"])).wait()
    await vault.archive()
    await vault.pay("50")
    await vault.archive()
    return await vault.auditor.get_run(first.run_id)


async def fail(vault):
    await vault.pay("50")
    vault.place.rename(away := vault.place.with_name(f"{vault.place.name}-away"))
    assert (await vault.turns(minutes=3)).fault
    away.rename(vault.place)


def holds_the_rest(vault, bundle):
    (path := vault.folder / "live.zip").write_bytes(bundle)
    verdict = vault.verify(path, archives=vault.place)
    return verdict.failures == [] and verdict.runs >= 2


@pytest.mark.long
async def test_over_http_archives_are_paged_and_the_live_log_completes_them(vault, gone, http):  # noqa: F811
    auditor = await http("auditor")
    pages = [(await auditor.get(f"/v1/archives?limit=1&before={it}")).json()["archives"] for it in (0, 2, 1)]
    assert [[it["number"] for it in page] for page in pages] == [[2], [1], []]
    [found] = (await auditor.get("/v1/runs", params={"reference": "account=1"})).json()["items"]
    assert found["archive"] == pages[1][0]["name"] == gone.archive
    assert holds_the_rest(vault, (await auditor.post("/v1/exports", json={"live": True})).content)


@pytest.mark.long
async def test_the_console_says_where_a_run_went_and_offers_no_rollback(vault, gone, visitor):  # noqa: F811
    operator, auditor = await visitor("acme/operator"), await visitor("acme/auditor")
    assert "· archived" in words(await operator.get("/t/acme/runs?reference=account%3D1"))
    run = await operator.get(f"/t/acme/runs/{gone.run_id}")
    assert gone.archive in soup(run).select_one("#archive").text
    assert soup(run).select("#actions form") == []

    page = await operator.get(PAGE)
    assert "Runs are archived 1 min after they end" in words(page) and gone.archive in words(page)
    assert "Download" not in words(page)
    assert holds_the_rest(vault, (await auditor.send_form(PAGE, "export", live="1")).content)
    assert (await (await visitor("acme/maker")).get(PAGE)).status_code == 403


@pytest.mark.long
async def test_a_closed_gate_is_shown_from_its_archive_until_it_is_erased(vault, visitor):  # noqa: F811
    run, maker = await vault.pay("500", note="the rent of Ann"), await visitor("acme/maker")
    await vault.archive()
    page = f"/t/acme/gates/{run.run_id}.check.1"
    shown = words(await maker.get(page))
    assert all(it in shown for it in ("the rent of Ann", "I have read it.", "Reasoning at review"))

    await vault.system.set_rules({"retention_days": 0})
    await vault.agree((await vault.system.client("acme/admin")).erase(run_id=run.run_id, reason="She asked."))
    shown = words(await maker.get(page))
    assert "has been erased" in shown and "acme/checker1" in shown
    assert "Ann" not in shown and "altered" not in shown


@pytest.mark.long
async def test_a_fault_is_shown_until_it_is_over(vault, visitor, scrape):  # noqa: F811
    admin = await visitor("acme/admin")
    assert ((await scrape())["archive_fault"], "failing" in words(await admin.get(PAGE))) == (0, False)
    await fail(vault)
    assert (await scrape())["archive_fault"] == 1
    assert "is not a folder" in soup(await admin.get(PAGE)).select_one("[role=alert]").text
    await vault.system.sql("UPDATE archivers SET busy_until = '-infinity'")
    await vault.archive()
    assert ((await scrape())["archive_fault"], "failing" in words(await admin.get(PAGE))) == (0, False)


@pytest.mark.slow
async def test_the_command_lists_every_archive_and_the_doctor_names_a_fault(vault, gone):
    system = vault.system
    env = {"FOUREYES_ADDRESS": system.host.address, "FOUREYES_TOKEN": await system.token("acme/operator")}

    async def output(line):
        return await asyncio.to_thread(said, line, env=os.environ | env)

    for line in ("archives list", "runs list --reference account=1", f"runs show {gone.run_id}"):
        assert gone.archive in await output(line)
    assert "erased after they were archived" in await output("archives list")
    await fail(vault)
    listed = await output("archives list")
    assert "is not a folder" in listed and "is lost" not in listed
    (await doctor_of(system)).assert_only("broken", "Archiving is failing.*is not a folder", "archives")

    await system.sql(
        "INSERT INTO archives SELECT tenant, n, start, stop, runs, bytes, digest, first_at, last_at,"
        " written_at, erased, purged, tags FROM archives, generate_series(3, $1) AS n WHERE number = 2",
        most := limits.BATCH_ITEMS + 5,
    )
    for option, count in (("", most), ("--limit 2", 2), (f"--limit {most - 1}", most - 1)):
        listed = json.loads(await output(f"archives list --json {option}"))["archives"]
        assert [it["number"] for it in listed] == list(range(most, most - count, -1))


@pytest.mark.slow
async def test_an_auditor_reads_the_archives_and_an_archived_run_by_keyboard(vault, gone, person):  # noqa: F811
    await fail(vault)
    auditor = await person("auditor")
    await follow(auditor, "Controls")
    await follow(auditor, "Archives")
    await auditor.get_by_text("Show", exact=True).last.press("Enter")
    await expect(auditor.get_by_text(gone.archive)).to_be_visible()
    await review(auditor, "archives")
    async with auditor.expect_download() as download:
        await press(auditor, "Download the rest of the log")
    assert holds_the_rest(vault, (await (await download.value).path()).read_bytes())
    await auditor.goto(f"/t/acme/runs/{gone.run_id}")
    await review(auditor, "run-archived")
