"""The whole workflow, with the real engine and the real bank."""

import csv
import io
import json
from collections import Counter
from decimal import Decimal

import httpx
import pytest

from foureyes import InvalidInput
from foureyes_examples.bank.client import Bank
from foureyes_examples.reconcile import app
from tests.examples.test_bank import TOKEN, serving
from tests.support.office import AGREEMENT, CONTRACTS, INVOICES, MISMATCHES, TERMS, pdf

OTHER_CONTRACT = "".join(line for line in CONTRACTS.splitlines(True) if not line.startswith("C-1"))
FALSE_TERMS = TERMS | {"unit_price": {"value": "9,250.50", "quotation": "Each pallet costs 9,250.50"}}


@pytest.fixture
def foureyes_app():
    return app


@pytest.fixture(scope="module")
def bank_url(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("bank") / "bank.db", SAMPLE_BANK_TOKEN=TOKEN) as (url, _):
        yield url


class Desk:
    """A maker and a checker, and what they can see."""

    def __init__(self, local, folder, bank_url):
        self.maker, self.checker = local.client("acme/maker"), local.client("acme/checker1")
        self._folder, self._bank_url = folder, bank_url

    async def upload(self, name, content):
        (self._folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return await self.maker.upload(self._folder / name)

    async def submit(self, invoices=INVOICES, contracts=None, **more):
        files = [await self.upload(*it) for it in (contracts or {"contracts.csv": CONTRACTS}).items()]
        request = {"invoices": await self.upload("invoices.csv", invoices), "contracts": files, **more}
        self.run = await self.maker.submit("reconcile", request)
        return await self.run.wait()

    async def gate(self):
        [gate] = await self.checker.list_gates(self.run.run_id)
        return gate

    async def found(self):
        return [(it["invoice_id"], it["kind"]) for it in (await self.gate()).subject["mismatches"]]

    async def vote(self, choice="approve", reason="Checked."):
        gate = await self.gate()
        await self.checker.vote(gate.gate_id, choice, digest=gate.digest, reason=reason)
        return await self.run.wait()

    async def text(self, file):
        await self.maker.download(file, self._folder / "fetched")
        return (self._folder / "fetched").read_bytes().decode("utf-8-sig")

    async def report(self, run):
        return list(csv.DictReader(io.StringIO(await self.text(run.output["report_csv"]))))

    def ledger(self):
        entries = httpx.get(f"{self._bank_url}/acme/ledger", trust_env=False).json()
        return [entry["invoice_id"] for entry in entries if entry["run_id"] == self.run.run_id]


@pytest.fixture
def desk(local, tmp_path, bank_url, monkeypatch):
    monkeypatch.setenv("SAMPLE_BANK_URL", bank_url)
    monkeypatch.setenv("SAMPLE_BANK_TOKEN", TOKEN)
    return Desk(local, tmp_path, bank_url)


@pytest.mark.long
async def test_the_graph_grows_a_checker_sees_every_finding_and_the_rest_is_posted(desk):
    assert (await desk.submit()).state == "waiting"

    steps = {step.id: step for step in (await desk.maker.get_run(desk.run.run_id)).steps}
    lineage = [(steps[it.parent].name, it.name) for it in steps.values() if it.parent]
    assert Counter(tuple(name.partition("-")[0] for name in pair) for pair in lineage) == {
        ("match", "investigate"): 5,
        ("investigate", "compare_prices"): 1,
    }
    gate = await desk.gate()
    findings = gate.subject["mismatches"]
    assert gate.quorum == 1
    assert await desk.found() == MISMATCHES
    assert [it["rule"] for it in findings] == ["R1", "R2", "R3", "R4", "R5"]
    assert findings[0]["rows"] == ["invoices.csv, row 4", "invoices.csv, row 2"]
    assert findings[4]["rows"] == ["invoices.csv, row 8", "contracts.csv, row 2"]
    assert [findings[4][it] for it in ("vendor", "amount", "currency", "invoice", "held_against")] == [
        "Müller & Söhne",
        "12755.20",
        "EUR",
        "invoices.csv, row 8: A-6 of 2026-03-16 from Müller & Söhne, for 10 at 1275.52 EUR, under C-1",
        "contracts.csv, row 2: C-1 with Müller & Söhne, at 1250.50 EUR, from 2026-01-01 to 2026-06-30",
    ]
    assert all(it["investigation"].startswith("Rule-based: ") for it in findings)
    assert "250.20 EUR" in findings[4]["investigation"]
    assert [bool(it["comparison"]) for it in findings] == [False] * 4 + [True]
    assert desk.ledger() == []

    run = await desk.vote()
    assert run.stop_reason == "completed"
    assert desk.ledger() == ["A-1", "A-2", "A-7"]
    rows = await desk.report(run)
    assert [it["status"] for it in rows if it["row"]] == ["posted"] * 2 + ["held"] * 5 + ["posted"]
    assert {(it["status"], it["currency"]): (it["count"], it["total"]) for it in rows if it["total"]} == {
        ("total read", "EUR"): ("5", "19032.81"),
        ("total read", "USD"): ("3", "0.50"),
        ("total held", "EUR"): ("3", "15256.30"),
        ("total held", "USD"): ("2", "0.20"),
        ("total posted", "EUR"): ("2", "3776.51"),
        ("total posted", "USD"): ("1", "0.30"),
    }
    assert run.output["balanced"]
    assert "3,776.51" in await desk.text(run.output["report_html"])


@pytest.mark.long
async def test_the_shared_books_give_exactly_the_expected_findings(desk, outside_data):
    folder = outside_data / "reconcile"
    invoices = (folder / "invoices.csv").read_bytes()
    await desk.submit(invoices, {"contracts.csv": (folder / "contracts.csv").read_bytes()})
    expected = json.loads((folder / "expected.json").read_text())
    assert await desk.found() == [(it["invoice_id"], it["kind"]) for it in expected]

    run = await desk.vote()
    rows = list(csv.DictReader(io.StringIO(invoices.decode())))
    held = {it["invoice_id"] for it in expected if it["kind"] != "duplicate"}
    assert sorted(desk.ledger()) == sorted({row["invoice_id"] for row in rows} - held)
    for total in run.output["totals"]["read"]:
        own = [row for row in rows if row["currency"] == total["currency"]]
        assert Decimal(total["amount"]) == sum(
            Decimal(it["quantity"]) * Decimal(it["unit_price"]) for it in own
        )


@pytest.mark.long
async def test_a_posting_whose_answer_is_lost_is_found_and_not_sent_again(desk, local, monkeypatch):
    post, sent = Bank.post, []

    async def lose_the_answer(*arguments, key):
        sent.append(await post(*arguments, key=key))
        raise httpx.ReadTimeout("lost")

    monkeypatch.setattr(Bank, "post", lose_the_answer)
    await desk.submit()
    gate = await desk.gate()
    await desk.checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="Checked.")
    await local.advance(minutes=5)
    assert (await desk.run.result()).output["balanced"]
    assert len(sent) == 1
    assert desk.ledger() == ["A-1", "A-2", "A-7"]


@pytest.mark.long
async def test_it_offers_no_second_round_and_rejecting_posts_nothing(desk):
    await desk.submit()
    assert await desk.found() == MISMATCHES
    assert (await desk.gate()).last_round == 1
    assert (await desk.vote("reject")).stop_reason == "rejected"
    assert desk.ledger() == []


@pytest.mark.long
@pytest.mark.parametrize(("rows", "posted"), [(slice(1, 3), ["A-1", "A-2"]), (slice(4, 6), [])])
async def test_books_that_are_all_clean_or_all_held_still_pass_the_gate(desk, rows, posted):
    lines = INVOICES.splitlines(True)
    assert (await desk.submit("".join([lines[0], *lines[rows]]))).state == "waiting"
    assert (await desk.vote()).output["balanced"]
    assert desk.ledger() == posted


async def test_a_bad_file_ends_the_run_and_tells_its_submitter_why(desk):
    run = await desk.submit(INVOICES.replace("2026-03-14", "2026-02-30"))
    assert run.stop_reason == "failed"
    assert "invoices.csv, row 5: invoice_date '2026-02-30' is not a date" in str(run.output)
    with pytest.raises(InvalidInput, match="contracts"):
        await desk.maker.submit("reconcile", {"invoices": await desk.upload("alone.csv", INVOICES)})


@pytest.mark.long
async def test_what_a_file_says_stays_text_in_both_reports(desk):
    await desk.submit(INVOICES.replace("A-7", "=1+1").replace("A-3", "<b>x</b>").replace("A-4", "a;@b"))
    run = await desk.vote()
    assert {"'=1+1", "a;'@b"} <= {row["invoice_id"] for row in await desk.report(run)}
    page = await desk.text(run.output["report_html"])
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "<b>" not in page
    assert "=1+1" in desk.ledger()


@pytest.mark.long
async def test_a_model_adds_opinions_and_one_that_fails_releases_no_invoice(desk, local):
    lines = INVOICES.splitlines(True)
    local.script("execute", '{"opinion": "Pay it."}', "no", "no", "no")
    await desk.submit(lines[0] + lines[7])
    subject = (await desk.gate()).subject
    [finding] = subject["mismatches"]
    assert finding["investigation"].endswith("Model: Pay it.")
    assert finding["comparison"] is None
    assert subject["unresolved"][0].startswith("invoices.csv, row 2: compare_prices-")
    assert subject["totals_to_post"] == []


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "content"), [("c-1.txt", AGREEMENT), ("c-1.pdf", pdf(AGREEMENT))], ids=["text", "pdf"]
)
async def test_a_contract_in_prose_counts_once_its_quotations_are_true(desk, local, name, content):
    model = local.script("triage", json.dumps(FALSE_TERMS), json.dumps(TERMS))
    await desk.submit(contracts={name: content, "others.csv": OTHER_CONTRACT})
    assert await desk.found() == MISMATCHES
    assert (await desk.gate()).subject["documents"] == [{"document": name, "terms": TERMS}]
    assert "is not in the document" in str(model.create_calls[1]["messages"])


async def test_a_contract_with_only_false_quotations_ends_the_run(desk, local):
    local.script("triage", *[json.dumps(FALSE_TERMS)] * 3)
    run = await desk.submit(contracts={"c-1.txt": AGREEMENT})
    assert run.stop_reason == "failed"
    assert "c-1.txt: the model gave no terms with quotations that are in the document" in str(run.output)


async def test_a_contract_in_prose_says_that_it_needs_a_model(desk):
    run = await desk.submit(contracts={"c-1.txt": AGREEMENT})
    assert run.stop_reason == "failed"
    assert "c-1.txt is a document, and reading one needs a model" in str(run.output)
