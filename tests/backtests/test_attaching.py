"""A report on its proposal: in the log, over HTTP and in the console."""

import asyncio

import pytest
from bs4 import BeautifulSoup
from playwright.async_api import expect

from foureyes import Backtest, Conflict, InvalidInput, NotFound, backtest_page, limits
from foureyes.records import payload_digest
from tests.api.conftest import api, http  # noqa: F401
from tests.backtests.drafts import REPORT
from tests.backtests.proposals import HOSTILE, Proposal
from tests.cases.office import Office
from tests.console.conftest import browser, console, console_settings, person, visitor  # noqa: F401
from tests.support.console import follow, new_page, review, soup, words

# ruff: noqa: F811

VERDICT = "1 run that people rejected would now pass with nobody."


@pytest.fixture
def host_settings():
    return {"lease_seconds": 600}


@pytest.fixture
async def proposal(system):
    return await Proposal(system).open()


def with_model(report, name):
    return report.model_copy(
        update={"model": report.model.model_copy(update={"models": (name,), "calls": 1})}
    )


@pytest.mark.long
async def test_the_seconder_is_given_the_report_and_the_log_keeps_its_digest(proposal, system, monkeypatch):
    auditor, run_id, report = proposal.auditor, proposal.run_id, proposal.report
    other_host = await system.client("acme/auditor", host=await system.add_host())
    first, *again = await asyncio.gather(
        *(it.attach_backtest(run_id, report) for it in (auditor, auditor, other_host))
    )
    other = await auditor.attach_backtest(run_id, await proposal.tried(550))
    assert (again, first.report, first.attached_by) == ([first] * 2, report, "acme/auditor")
    assert (first.is_exact, other.is_exact) == (True, False)
    assert await proposal.seconder.list_backtests(run_id) == [first, other]

    record, _ = [it async for it in auditor.records(run_id) if it.event_type == "backtest.attached"]
    assert first.digest == record.fields["payload_digest"] == payload_digest(record.salt, record.body)
    assert [record.data[it] for it in ("runs", "changed", "unchecked", "apart")] == [4, 2, 1, 1]
    assert not any(it in record.body for it in (b"Ann", b"ann", b"img", b"checker", b"500"))

    for wrong, error, cause in (
        (proposal.rejected, InvalidInput, "not a proposal to publish 'case'"),
        ("0" * 25, NotFound, "no run"),
    ):
        with pytest.raises(error, match=cause):
            await auditor.attach_backtest(wrong, report)
    with pytest.raises(NotFound):
        await (await system.client("globex/auditor")).attach_backtest(run_id, report)
    monkeypatch.setattr(limits, "ATTACHED_BACKTESTS", 2)
    with pytest.raises(Conflict, match="at most 2"):
        await auditor.attach_backtest(run_id, await proposal.tried(600))

    await proposal.seconder.second(proposal.change, reason="I have read the backtest.")
    assert (await auditor.get_workflow("case")).version == report.version
    with pytest.raises(Conflict, match="has ended, as approved"):
        await auditor.attach_backtest(run_id, await proposal.tried(600))


@pytest.mark.long
async def test_a_signed_proposal_with_a_backtest_verifies_and_is_explained(local, tmp_path):
    proposal, office = Proposal(None), Office(local, None, tmp_path)
    await local.set_rules({"owners": {"tests": "acme/admin"}})
    await local.require_signatures()
    change = await office.client("admin").publish_workflow(proposal.flow(600))
    proposal.auditor = office.auditor
    assert (await office.auditor.attach_backtest(change.run_id, await proposal.tried(600))).is_exact
    await office.client("admin2").second(change, reason="Agreed.")
    office.maker = office.client("admin")
    assert (await office.ending(change.run_id))[0] == "approved"
    assert any("attached a backtest" in it.text for it in await office.auditor.explain(change.run_id))


@pytest.mark.long
async def test_over_http_only_a_whole_report_is_taken(proposal, http):
    auditor, admin, url = await http("auditor"), await http("admin2"), f"/v1/runs/{proposal.run_id}/backtests"
    report = proposal.report.model_dump(mode="json")
    for change, cause in (
        ({"note": "Ann Lee"}, "note"),
        ({"runs": 5}, "do not add up"),
        ({"endings_after": {"Ann Lee": 1}}, "endings_after"),
        (REPORT, "not a proposal to publish 'echo'"),
    ):
        refused = await auditor.post(url, json={"report": report | change})
        assert refused.is_client_error and cause in refused.text
    attached = (await auditor.post(url, json={"report": report})).json()
    assert (attached["report"], attached["is_exact"]) == (report, True)
    assert (await admin.get(url)).json()["items"] == [attached]


async def test_a_long_report_is_cut_with_the_gravest_kept_and_every_run_counted(proposal, monkeypatch):
    monkeypatch.setattr(limits, "ATTACHED_RUNS", 1)
    attached = (await proposal.auditor.attach_backtest(proposal.run_id, proposal.report)).report
    monkeypatch.setattr(limits, "BACKTEST_LISTED", 1)
    for report in (attached, await proposal.tried(600)):
        assert ([it.run_id for it in report.changed], report.changed_runs) == ([proposal.rejected], 2)


@pytest.mark.long
async def test_the_console_and_the_page_lead_with_what_people_had_rejected(proposal, visitor, system):
    seconder, gate = await visitor("acme/admin2"), f"/t/acme/gates/{proposal.change.gate_id}"
    assert "Nobody has attached a backtest." in words(await seconder.get(gate))
    report = with_model(proposal.report, HOSTILE)
    await proposal.auditor.attach_backtest(proposal.run_id, report)
    await proposal.auditor.attach_backtest(proposal.run_id, await proposal.tried(550))
    empty = Backtest.model_validate(REPORT | {"workflow": "case", "version": report.version})
    await proposal.auditor.attach_backtest(proposal.run_id, empty)
    card = soup(await seconder.get(gate)).select_one("#backtests")
    assert [it.text for it in card.select(".badge")] == [
        "Of the proposed version",
        "Not of the proposed version",
        "Of the proposed version",
    ]
    assert [it.text for it in card.select(".note b")][::2] == [VERDICT, "No run could be compared."]
    assert VERDICT in card.text and "Attached by acme/auditor" in card.text
    exact, inexact, _ = (it["href"] for it in card.select("a"))
    assert "This is not about what is proposed." in words(await seconder.get(inexact))
    assert (await seconder.get(exact + "0")).status_code == 404

    of_auditor = soup(await (await visitor("acme/auditor")).get(exact)).main
    assert of_auditor.select_one("#unchecked a")["href"] == f"/t/acme/runs/{proposal.rejected}"
    for page in (soup(await seconder.get(exact)).main, BeautifulSoup(backtest_page(report), "html.parser")):
        assert VERDICT in page.select_one("#verdict").text
        assert (page.select_one("section")["id"], page.select_one(".id").text) == (
            "unchecked",
            proposal.rejected,
        )
        assert len(page.select("svg")) == 4 and not page.select("img, script, link, section a")
        assert "<img src=x" in page.select_one("#cost").text and "\u202e" not in page.text

    await system.sql("DELETE FROM payloads WHERE chain = $1 AND size > 1500", proposal.run_id)
    assert (await proposal.seconder.list_backtests(proposal.run_id))[0].report is None


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_a_seconder_reads_the_report_in_a_browser(proposal, person, browser, tmp_path):
    report = with_model(proposal.report, HOSTILE)
    await proposal.auditor.attach_backtest(proposal.run_id, report)
    seconder = await person("admin2")
    await seconder.goto(f"/t/acme/gates/{proposal.change.gate_id}")
    await review(seconder, "backtest-proposal")
    await seconder.get_by_role("link", name="Read the report").press("Enter")
    await expect(seconder.locator("#verdict")).to_contain_text(VERDICT)
    await review(seconder, "backtest")
    await follow(seconder, "Back to the proposal")
    await expect(seconder.locator("#decision")).to_be_visible()

    (path := tmp_path / "report.html").write_text(backtest_page(report))
    page = await new_page(browser, None)
    await page.goto(path.as_uri())
    await review(page, "backtest-page")
