"""The header's search box, and what the list of runs says of each."""

import pytest
from playwright.async_api import expect

from tests.search.conftest import TITLE, open_branch
from tests.support.console import review, soup, words
from tests.support.payments import gate_of

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.long
async def test_one_box_lists_runs_by_their_titles_or_opens_what_an_id_names(system, visitor):
    branch = await open_branch(system)
    (changed, _), maker = await branch.undone(), await visitor("acme/maker")
    waiting = await branch.ask("ada@example.com 5")
    gate = await gate_of(branch.system, waiting)
    await branch.ask(MARKUP)

    async def find(text):
        return await maker.get("/t/acme/find", params={"search": text})

    rows = [" ".join(it.get_text(" ").split()) for it in soup(await find("12345")).select("a.task")]
    assert [it.partition(" · ")[0] for it in rows] == [f"Undo: {TITLE} rollback", f"{TITLE} limit-change"]
    assert "Matched: account=12345, in a run that led to it" in rows[0]
    assert rows[1].endswith("Rolled back")
    for text, path in {
        changed.run_id: f"runs/{changed.run_id}",
        "form-7": f"runs/{changed.run_id}",
        gate.gate_id: f"gates/{gate.gate_id}",
        f"{changed.run_id}.plan.1": f"steps/{changed.run_id}.plan.1",
        f"{changed.run_id}.plan.9": "runs",
        "checker3": "runs",
    }.items():
        assert (await find(text)).url.path == f"/t/acme/{path}"
    assert soup(await find(changed.run_id)).h1.get_text(" ").split() == f"{TITLE} Rolled back".split()
    assert "No run matches You can search for a reference" in words(nothing := await find(MARKUP))
    assert soup(nothing).select_one("[role=search] input")["value"] == MARKUP
    assert "A search is one line" in words(await find("x" * 2_000))
    everything = await maker.get("/t/acme/runs")
    assert MARKUP in words(everything)
    assert "Personal data is masked" in words(everything)
    assert "Account [e-mail]: limit to 5.00 USD" in words(everything)
    assert "Account [e-mail]: limit" in words(await (await visitor("acme/checker1")).get("/t/acme/inbox"))


async def test_dead_letters_say_what_they_are_about_and_audit_finds_a_workflows_halts(system, visitor):
    branch = await open_branch(system)
    await branch.ask("777 0")
    await branch.operator.halt(workflow="limit-change", reason="A look.")
    await system.log()
    auditor = await visitor("acme/auditor")
    about = soup(await auditor.get("/t/acme/operations")).select_one("#dead tbody td")
    assert about.get_text(" ").split() == ["Account", "777", "limit-change"]
    for name in ("workflow", "about"):
        found = soup(await auditor.get("/t/acme/audit", params={name: "Limit-Change"})).select_one("#records")
        assert ("workflow.published" in found.text, "halt.set" in found.text) == (True, True)
        assert ("run.submitted" in found.text) == (name == "workflow")


@pytest.mark.slow
async def test_in_a_browser_by_keyboard(system, person):
    await (await open_branch(system)).undone()
    page = await person("operator")
    await page.get_by_role("searchbox", name="Find runs").fill("12345")
    await page.keyboard.press("Enter")
    await expect(page.locator("[data-matched]")).to_have_count(2)
    await review(page, "search")
    await page.get_by_role("searchbox", name="Find runs").fill("nothing")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("You can search for")).to_be_visible()
    await review(page, "search-empty")
