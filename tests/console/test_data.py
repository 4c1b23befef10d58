"""Lists of objects as tables that fit, files of JSON as pages, and links to the rows of files."""

import csv
import io
import json

import pytest
from playwright.async_api import expect
from pydantic import BaseModel

from foureyes import App, File, StepContext
from foureyes_console.source_rows import file_of, files_by_name, row_at
from foureyes_console.tables import columns_of, totals_of
from foureyes_examples.reconcile.sources import Books
from tests.support.console import DESKTOP, PHONE, follow, review, soup, words
from tests.support.office import INVOICES, workbook

ENTRIES = [
    {
        "invoice_id": f"A-{n}",
        "vendor": "<b>Mill</b>",
        "day": "2026-03-02",
        "amount": "1000.01",
        "currency": it,
    }
    for n, it in enumerate(["EUR"] * 1_200 + ["USD"])
]
WIDE = [
    {
        "id": f"INV-{n}",
        "why": "A sentence that is too long for a column of its own. " * 3 + f"needle{n}",
        **{f"field_{at}": "twenty letters here" for at in range(14)},
        "lines": [{"item": "x" * 90, "amount": {"amount": "1.50", "currency": "EUR"}}] * 2,
    }
    for n in range(1, 8)
]


def test_what_is_long_or_nested_or_has_no_room_goes_under_its_row():
    assert columns_of(WIDE) == ["id", *(f"field_{at}" for at in range(6))]
    assert columns_of([{"rows": ["a.csv, row 2", "b.csv, row 9"], "inner": {"a": 1}}]) == ["rows"]


def test_amounts_are_added_exactly_by_currency():
    assert totals_of(ENTRIES) == [("1,200,012.00 EUR", 1_200), ("1,000.01 USD", 1)]
    large = {"amount": {"amount": "1" + "0" * 30 + ".01", "currency": "EUR"}}
    assert totals_of([large] * 2) == [("2" + ",000" * 10 + ".02 EUR", 2)]


@pytest.mark.parametrize("other", [{"amount": "[masked]", "currency": "EUR"}, {"amount": "1"}, {}])
def test_there_is_no_total_that_leaves_a_row_out(other):
    assert totals_of([*ENTRIES[:2], other]) == []


HEADER, *ROWS = csv.reader(io.StringIO(INVOICES))
SHEET = [
    ["Invoices, March"],
    [],
    [*HEADER, "note"],
    [*ROWS[0], "two\nlines"],
    [],
    *([*it, ""] for it in ROWS[1:]),
]


def saved(delimiter, encoding):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(SHEET)
    return text.getvalue().encode(encoding)


@pytest.mark.parametrize(
    "data",
    [
        saved(",", "utf-8"),
        saved(";", "cp1252"),
        saved("\t", "utf-16"),
        workbook(Cover=[["March"]], Rows=SHEET),
    ],
    ids=["commas", "semicolons", "tabs", "workbook"],
)
def test_a_findings_place_leads_to_the_row_that_was_read(data):
    (books := Books()).read_invoices("a, b.csv", data)
    files = {"a, b.csv": File("0" * 64, "a, b.csv", 1)}
    for invoice in (books.invoices[0], books.invoices[-1]):
        assert file_of(invoice.place, files)
        cells = dict(row_at(invoice.place, "a, b.csv", data).cells)
        assert (cells["invoice_id"], cells["vendor"]) == (invoice.invoice_id, invoice.vendor)


def test_a_name_that_two_files_have_leads_to_neither():
    one, other = ({"file_sha256": it * 64, "name": "a.csv", "size": 1} for it in "01")
    assert [*files_by_name([one, one])] == ["a.csv"]
    assert files_by_name([one, other]) == {}


class Sources(BaseModel):
    table: File


async def test_a_plan_links_to_the_rows_of_the_requests_files_and_to_no_others(system, visitor, tmp_path):
    app = App()

    @app.skill(role="triage")
    async def work(ctx: StepContext, sources: Sources) -> list[str]:
        return ["in.csv, row 2", "in.csv, row 9", "other.csv, row 2"]

    flow = app.workflow("job", owner="tests", input=Sources)
    flow.gate("check", subject=flow.step(work), group="risk")
    await system.deploy(app)
    (tmp_path / "in.csv").write_text("id,<i>vendor\n1,<b>Mill\n2,Forge\n")
    maker, checker = await system.client("acme/maker"), await visitor("acme/checker1")
    run = await (await maker.submit("job", {"table": await maker.upload(tmp_path / "in.csv")})).wait()

    gate = await checker.get(f"/t/acme/gates/{run.run_id}.check.1")
    found, missing = (it["href"] for it in soup(gate).select("#plan a[href*='/row']"))
    assert "id 1 <i>vendor <b>Mill Row after" in words(await checker.get(found))
    assert (await checker.get(missing)).status_code == 404
    assert (await (await visitor("acme/admin")).get(found)).status_code == 403


class Held(BaseModel):
    findings: list[dict]
    to_post: File
    broken: File


@pytest.fixture
async def gate_url(system):
    app = App()

    @app.skill(role="triage")
    async def work(ctx: StepContext, text: str) -> Held:
        to_post = await ctx.save(
            "to-post.json", json.dumps(ENTRIES[:3] if text == "few" else ENTRIES).encode()
        )
        return Held(findings=WIDE, to_post=to_post, broken=await ctx.save("broken.json", b"{"))

    flow = app.workflow("job", owner="tests")
    flow.gate("check", subject=flow.step(work), group="risk")
    await system.deploy(app)

    async def start(text):
        run = await (await (await system.client("acme/maker")).submit("job", text)).wait()
        return f"/t/acme/gates/{run.run_id}.check.1"

    return start


@pytest.mark.long
async def test_a_file_of_json_is_read_a_page_at_a_time_with_the_totals_of_all_of_it(visitor, gate_url):
    checker = await visitor("acme/checker1")
    gate = await checker.get(await gate_url("many"))
    assert all(f"needle{n}" in words(gate) for n in range(1, 8))
    entries, broken = (it["href"] for it in soup(gate).select("#plan a[href*='/contents']"))

    last = await checker.get(entries, params={"name": "to-post.json", "first": 1_000})
    assert len(soup(last).select("tbody")) == 201
    assert "A-1200 <b>Mill</b> 2026-03-02 1,000.01 USD" in words(last)
    assert "In all: 1,200,012.00 EUR in 1,200 rows; 1,000.01 USD in 1 row" in words(last)
    assert "These are rows 1,001 to 1,201. Earlier rows" in words(last)

    refused = await checker.get(broken)
    assert refused.status_code == 400
    assert "not valid JSON" in words(refused) and "Download it" in words(refused)
    assert (await (await visitor("acme/admin")).get(entries)).status_code == 403


@pytest.mark.slow
async def test_a_wide_table_fits_at_both_widths_and_is_sorted_and_searched_whole(person, gate_url):
    checker = await person("checker1")
    await checker.goto(await gate_url("few"))
    for viewport in (PHONE, DESKTOP):
        await checker.set_viewport_size(viewport)
        hidden = "all => all.map(it => it.scrollWidth - it.clientWidth)"
        assert set(await checker.locator("[data-table] > .scroll").evaluate_all(hidden)) == {0}
    table = checker.locator("[data-table]").first
    for _ in range(2):
        await table.get_by_role("button", name="Id", exact=False).first.press("Enter")
    await expect(table.locator("tbody").first).to_contain_text("needle7")
    await table.locator("input").first.fill("needle3")
    await expect(table.locator("[role=status]").first).to_have_text("1 of 7 rows")
    await review(checker, "gate-wide")
    await follow(checker, "Read it here")
    await expect(checker.locator(".totals")).to_contain_text("3,000.03 EUR in 3 rows")
    await review(checker, "file")
