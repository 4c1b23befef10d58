"""A run's page says what holds it up and why it failed, and always has a way on."""

import asyncio
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel
from starlette.routing import Route

from foureyes import App, File, Money, Sensitive, StepContext, StepFailed, usd
from foureyes_console.server import _PAGES
from tests.console.cases import HOSTILE, Statement, as_shown, id_of, is_inert
from tests.console.test_drafts import send, sign_in
from tests.support.console import soup, words
from tests.support.payments import Payments, gate_of, one_step, submit, vote

_SPANS = re.compile(r"(\b\d+ (d|h|min|s)\b ?)+")


def failing(message="The ledger is closed.", **options):
    async def work(ctx: StepContext, text: str) -> str:
        raise StepFailed(message)

    return one_step(work, **options)


async def at_rest(system, workflow="job", request="x"):
    run = await (await (await system.client("acme/maker")).submit(workflow, request)).wait()
    return run, f"/t/acme/runs/{run.run_id}"


def text(response, selector):
    return " ".join(soup(response).select_one(selector).text.split())


@pytest.mark.long
async def test_a_run_reads_halted_only_while_a_halt_keeps_a_step_of_it_from_starting(system, visitor):
    await system.deploy(Payments().app)
    client, operator = await system.client("acme/operator"), await visitor("acme/operator")
    run = await submit(system, "500")
    page = f"/t/acme/runs/{run.run_id}"

    async def badges():
        row = text(await operator.get("/t/acme/runs"), f"a[href='{page}'] .badge")
        return {row, text(await operator.get(page), "h1 .badge")}

    await client.halt(reason="A drill.", workflow="pay")
    assert await badges() == {"Waiting"}, "votes are still taken"
    await vote(system, "acme/checker1", await gate_of(system, run))
    assert await badges() == {"Halted"} and "A halt holds this run back" in words(await operator.get(page))
    await client.halt(reason="A drill.", skill="pay")
    await client.unhalt(reason="Over.", workflow="pay")
    assert await badges() == {"Halted"}
    await client.pause(run.run_id, reason=HOSTILE)
    shown = await operator.get(page)
    assert await badges() == {"Paused"} and is_inert(shown)
    assert text(shown, "#news > :first-child").startswith("acme/operator paused it on")
    assert "onerror" in text(shown, "#news > :first-child q")
    await client.resume(run.run_id, reason="Cleared.")
    await client.unhalt(reason="Over.", skill="pay")
    await client.result(run.run_id)
    assert await badges() == {"Approved"}


async def test_a_halt_of_something_else_does_not_make_a_run_halted(system):
    await system.deploy(Payments().app, without=["triage"])
    maker, operator = await system.client("acme/maker"), await system.client("acme/operator")
    run = await maker.submit("pay", {"amount": "1"})
    for scope, is_halted in (({"skill": "pay"}, False), ({"workflow": "rollback"}, False), ({}, True)):
        await operator.halt(reason="A drill.", **scope)
        [listed], got = await maker.list_runs(), await maker.get_run(run.run_id)
        assert (listed.is_halted, got.is_halted, got.state) == (is_halted, is_halted, "running")


@pytest.mark.long
@pytest.mark.parametrize(("on_failure", "state"), [({}, "blocked"), ({"on_failure": "stop"}, "finished")])
async def test_a_failed_step_says_why_on_its_page_and_on_its_runs(system, visitor, on_failure, state):
    await system.deploy(failing(f"The ledger is closed. {HOSTILE}", **on_failure))
    (run, page), maker = await at_rest(system), await visitor("acme/maker")
    shown, step = await maker.get(page), await maker.get(f"/t/acme/steps/{run.run_id}.work.1")
    assert run.state == state and is_inert(shown) and is_inert(step)
    for said in (text(shown, "#news"), text(shown, "#step-list"), text(step, "#failure")):
        assert "The ledger is closed." in said


async def test_a_step_that_is_being_tried_again_says_why_until_it_succeeds(system, visitor):
    is_retried, may_end = asyncio.Event(), asyncio.Event()

    async def work(ctx: StepContext, text: str) -> str:
        if ctx.attempt == 1:
            raise ConnectionError("The ledger is away.")
        is_retried.set()
        await may_end.wait()
        return text

    await system.deploy(one_step(work))
    run, maker = await (await system.client("acme/maker")).submit("job", "x"), await visitor("acme/maker")
    await is_retried.wait()
    said = text(await maker.get(page := f"/t/acme/steps/{run.run_id}.work.1"), "#failure")
    assert "It is being tried again." in said and "The ledger is away." in said
    may_end.set()
    await run.result()
    assert not soup(await maker.get(page)).select("#failure")


@pytest.mark.long
async def test_a_second_redrive_goes_back_to_its_page_and_says_that_nothing_changed(system, visitor):
    await system.deploy(failing())
    (run, _), operator = await at_rest(system), await visitor("acme/operator")
    id, client = f"{run.run_id}.work.1", await system.client("acme/operator")
    pages = [await operator.get(it) for it in ("/t/acme/operations", f"/t/acme/steps/{id}")]
    await client.halt(reason="So that it stays queued.")
    assert "It is queued again" in words(await send(operator, pages[0], "/redrive", id=id))
    for page in pages:
        again = await send(operator, page, "/redrive", id=id)
        assert (again.status_code, again.url) == (200, page.url)
        assert "Nothing changed. It is not a dead letter now" in words(again)
    assert not soup(again).select("#failure")


class Books(BaseModel):
    statement: Statement | None = None
    ledger: File
    scans: list[File] = []
    budget: Money = usd(1)


class Personal(BaseModel):
    holder: Annotated[str, Sensitive]
    note: str
    branch: str


def books_app(input=Books):
    app = App()

    async def read(ctx: StepContext, request: input) -> str:
        if getattr(request, "ledger", None) and request.ledger.name == "right.csv":
            return "read"
        raise StepFailed("wrong.pdf is a PDF. Give the ledger as CSV.")

    flow = app.workflow("books", owner="tests", input=input)
    flow.step(app.skill(role="triage")(read), on_failure="stop")
    return app


async def wrong_books(system, tmp_path, **fields):
    await system.deploy(books_app())
    client = await system.client("acme/maker")
    (path := tmp_path / "file").write_text("1")
    wrong, *scans = [await client.upload(path, name=it) for it in ("wrong.pdf", "a.png", "b.png")]
    return await at_rest(system, "books", Books(ledger=wrong, scans=scans, **fields))


async def to_correction(person, page):
    return await person.get(soup(await person.get(page)).select_one("#correct a")["href"])


async def request_of(system, page):
    return (await (await system.client("acme/maker")).get_run(page.url.path.rpartition("/")[2])).input


@pytest.mark.long
async def test_a_correction_starts_from_the_whole_request_and_changes_only_what_was_changed(
    system, visitor, tmp_path
):
    statement = Statement(
        account="12345\n</textarea>",
        count=1_000,
        loss=usd("1234.50"),
        is_known=False,
        channel=HOSTILE,
        seen_on=date(2026, 1, 31),
        called_at=datetime(2026, 1, 31, 17, 0, 5, tzinfo=UTC),
        items=[{"what": it, "price": usd(2)} for it in "ab"],
        witness=None,
        extra={"a": 1},
        rate=Decimal("0.125"),
        signs=["pin", "card"],
    )
    (run, page), maker = await wrong_books(system, tmp_path, statement=statement), await visitor("acme/maker")
    form = await to_correction(maker, page)
    assert "wrong.pdf is a PDF" in text(form, "#corrects") and is_inert(form)
    maker.cookies.clear()  # a draft of it comes back as it was left
    asked = await send(maker, form, "/submit", **{id_of(form, "Budget"): "7"})
    form = await sign_in(maker, asked, await system.token("acme/maker"))
    started = await send(maker, form, "/submit", {id_of(form, "Ledger"): ("right.csv", b"2")})
    old = Books.model_validate((await (await system.client("acme/maker")).get_run(run.run_id)).input)
    new = Books.model_validate(await request_of(system, started))
    assert (new.statement, new.scans) == (statement, old.scans)
    assert (new.ledger.name, new.budget) == ("right.csv", usd(7))


async def test_a_correction_never_copies_a_mask_nor_shows_what_it_hides(system, visitor):
    await system.deploy(books_app(Personal))
    request = Personal(holder="Ann Lee", note="Write to ann@example.com", branch="Leeds")
    _, page = await at_rest(system, "books", request)
    form = await to_correction(await visitor("acme/checker1"), page)
    assert [it.text for it in soup(form).select(".inputs textarea")] == ["", "", "Leeds"]
    assert "Fill in again: Holder; Note." in words(form) and "Ann Lee" not in form.text

    allowed = await visitor(token=await system.new_key("acme/maker2", ["maker", "unmask"], ["acme"]))
    form = await to_correction(allowed, page)
    address, fields = as_shown(form, form.url.raw_path.decode())
    form = await allowed.post(address, data=fields | {"unmask": "1"})
    assert [it.text for it in soup(form).select(".inputs textarea")] == [*request.model_dump().values()]


@pytest.mark.long
async def test_only_a_run_that_ended_short_of_any_effect_offers_a_correction(system, visitor):
    await system.deploy(Payments().app)
    maker, operator = await visitor("acme/maker"), await visitor("acme/operator")
    for amount, note, is_offered in (
        ("5", "chat", True),
        ("5", "fraud", True),
        ("5", "paid", False),
        ("500", "waits", False),
    ):
        page = f"/t/acme/runs/{(run := await submit(system, amount, note)).run_id}"
        assert bool(soup(await maker.get(page)).select("#correct a")) == is_offered, note
        assert not soup(await operator.get(page)).select("#correct a")
    await system.deploy(failing())
    assert (await maker.get(f"/t/acme/start/job?corrects={run.run_id}")).status_code == 404


@pytest.mark.long
async def test_no_page_that_stands_still_is_out_of_date_while_nothing_happens(system, cases, visitor):
    await cases.deploy("refund")
    address, gate = await cases.start("refund"), await cases.gate_page()
    routes = (it for module in _PAGES for it in vars(module).values() if isinstance(it, Route))
    paths = [it.path for it in routes if "GET" in it.methods and it.param_convertors.keys() == {"tenant"}]
    pages = [it.format(tenant="acme") for it in paths]
    pages += [gate, f"{gate}/edit", f"{address}/fork", f"/t/acme/steps/{cases.run.run_id}.plan.1"]
    pages += ["/t/acme/start/refund", "/t/acme/workflows/refund"]
    compared = set()
    for name in ("admin", "operator", "checker1"):
        person = await visitor(f"acme/{name}")
        for page in pages:
            if soup(first := await person.get(page)).select("main[data-still]"):
                again = await person.get(first.url, headers={"Foureyes-Refresh": "1"})
                assert _SPANS.sub("", words(first)) == _SPANS.sub("", words(again)), page
                compared.add(page)
    assert compared >= {gate, "/t/acme/people", "/t/acme/schedules"} and "/t/acme/oversight" not in compared
