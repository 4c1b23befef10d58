"""What pages say when something is refused or a run stops short."""

import pytest
from playwright.async_api import expect
from pydantic import BaseModel, Field

from foureyes import App, StepContext, StepFailed, Triage
from foureyes_console.form_fields import field_of
from foureyes_console.server import _PAGES
from tests.support.console import follow, press, review, soup, words
from tests.support.words import jargon_in

WHY = "This is about a lost card."


class Claim(BaseModel):
    account: str = Field(pattern=r"^\d{5}$")


@pytest.fixture
async def desk(system):
    app = App()

    @app.skill(role="triage")
    async def sort(ctx: StepContext, claim: Claim) -> Triage:
        if claim.account == "00000":
            raise StepFailed("There is no model. Set FOUREYES_MODEL. Ask the help desk.")
        return Triage(in_scope=False, category="card", reason=WHY, citations=["request"])

    flow = app.workflow("claim", owner="tests", input=Claim)
    triage = flow.step(sort, name="triage", on_failure="stop")
    flow.end("out_of_scope", after=triage, when="!triage.in_scope")
    await system.deploy(app)
    return await system.client("acme/maker")


async def test_a_run_that_stopped_short_leads_with_the_reason(desk, visitor):
    maker, pages = await visitor("acme/maker"), []
    for account in ("12345", "00000"):
        run = await (await desk.submit("claim", {"account": account})).wait()
        pages.append(await maker.get(f"/t/acme/runs/{run.run_id}"))
    out_of_scope, failed = (" ".join(soup(it).select_one("#news").get_text(" ").split()) for it in pages)
    assert out_of_scope.startswith(f"“{WHY}” It ended as out of scope")
    assert jargon_in(words(pages[0])) == []
    assert "There is no model. Ask the help desk." in failed
    assert jargon_in(failed) == []


@pytest.mark.long
@pytest.mark.parametrize("who", ["maker", "admin"])
async def test_no_page_refuses_or_finds_nothing_in_jargon(visitor, who):
    person, told = await visitor(f"acme/{who}"), []
    for route in (it for module in _PAGES for it in vars(module).values() if hasattr(it, "path_format")):
        if route.path.startswith("/t/") and "GET" in route.methods:
            parts = dict.fromkeys(route.param_convertors, "none") | {"tenant": "acme"}
            answer = await person.get(route.path_format.format(**parts))
            told += [words(answer)] if answer.status_code >= 400 else []
    assert any(f"acme/{who} may not see" in it or f"{who} may not" in it for it in told)
    assert [(it, jargon_in(it)) for it in told if jargon_in(it)] == []


async def test_a_key_that_is_not_known_gets_no_advice_on_variables(visitor):
    answer = await (await visitor()).post("/sign-in", data={"key": "fe_unknown"})
    assert "does not know this key" in words(answer)
    assert jargon_in(words(answer)) == []


@pytest.mark.slow
async def test_a_maker_is_told_what_a_field_wants_why_a_run_ended_and_who_may_audit(desk, person):
    maker = await person("maker")
    await follow(maker, "Start a run")
    await maker.get_by_role("link", name="claim").click()
    await maker.get_by_label("Account").first.fill("12-345")
    await press(maker, "Start the run")
    await expect(maker.get_by_role("alert")).to_contain_text("must be 5 digits")
    await maker.get_by_label("Account").first.fill("12345")
    await press(maker, "Start the run")
    await expect(maker.locator("#news")).to_contain_text(f"“{WHY}” It ended as out of scope")
    await review(maker, "run-out-of-scope")
    await maker.goto("/t/acme/audit")
    await expect(maker.get_by_role("alert")).to_contain_text("auditor may.")


async def test_a_maker_reads_fields_in_words_and_no_advice_about_settings(system, visitor):
    app = App()

    class Note(BaseModel):
        account: str | int
        is_urgent: bool = False
        seen_by: str | None = None
        sent_at: str = "2027-01-01T04:30:29.731827+09:00"

    @app.skill(role="triage")
    async def read(ctx: StepContext, note: Note) -> Note:
        return await ctx.ask(Note, note=note)

    app.workflow("note", owner="payments-risk", input=Note).step(read, name="read")
    assert field_of(Note.model_json_schema()).parts["account"].kind == "text"
    await system.deploy(app, without=["audit"])
    run = await (await (await system.client("acme/maker")).submit("note", Note(account="012345"))).wait()
    maker, operator = await visitor("acme/maker"), await visitor("acme/operator")
    for path in (f"/t/acme/steps/{run.run_id}.read.1", f"/t/acme/runs/{run.run_id}"):
        assert "FOUREYES_MODEL" in words(await operator.get(path))
        page = await maker.get(path)
        shown = soup(page)
        for raw in shown.select("details.record"):
            raw.decompose()
        assert "needs a model." in shown.text and "FOUREYES_MODEL" not in shown.text
    assert "is urgent no; seen by none" in words(page)
    assert "31 Dec 2026, 19:30:29 UTC" in [it.text for it in soup(page).select("dd time")]
