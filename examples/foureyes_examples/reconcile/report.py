"""The report, as CSV and as HTML. What came from a file or a model stays text in both."""

import csv
import html
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from foureyes.text.wording import counted
from foureyes_examples.bank.protocol import EXACT, Posting
from foureyes_examples.reconcile.books import Invoice, figure
from foureyes_examples.reconcile.documents import ContractReading
from foureyes_examples.reconcile.findings import Finding, Total, totals
from foureyes_examples.reconcile.rulebook import Rule

# Where a semicolon or a tab is the delimiter, a spreadsheet starts a new cell after one, in spite of quotes.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])')
_FIGURE = re.compile(r"-?[0-9]+(\.[0-9]+)?")

_INVOICE = ["row", "invoice_id", "contract_id", "vendor", "invoice_date", "quantity", "unit_price", "amount"]
_FINDING = ["kind", "rule", "rows", "detail", "investigation", "comparison"]

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Reconciliation</title>
<style>
body { font: 14px system-ui, sans-serif; margin: 2rem }
table { border-collapse: collapse }
th, td { border-bottom: 1px solid #ccc; padding: .3rem .6rem; text-align: left; vertical-align: top }
td.figure { text-align: right; font-variant-numeric: tabular-nums }
</style>
<h1>Reconciliation</h1>
"""


@dataclass(frozen=True)
class Account:
    """Everything that the report tells."""

    invoices: Sequence[Invoice]
    findings: Sequence[Finding]
    posting: Posting
    rules: Sequence[Rule]
    documents: Sequence[ContractReading]
    notes: Sequence[str]

    @cached_property
    def control_totals(self) -> dict[str, list[Total]]:
        held = {finding.row for finding in self.findings}
        return {
            "read": totals(self.invoices),
            "held": totals(each for each in self.invoices if each.row in held),
            "posted": totals(each for each in self.invoices if each.row not in held),
        }

    def balances(self) -> bool:
        """Whether what was read is what was held plus what the bank says that it posted."""
        sums = self.control_totals
        left = {total.currency: Decimal(total.amount) for total in sums["read"]}
        taken = [(total.currency, Decimal(total.amount)) for total in sums["held"]]
        for currency, amount in [*taken, *self.posting.totals.items()]:
            left[currency] = EXACT.subtract(left.get(currency, 0), amount)
        return not any(left.values()) and len(self.invoices) == len(self.findings) + self.posting.count

    def verdict(self) -> str:
        return (
            f"Run {self.posting.run_id}: {counted(len(self.invoices), 'invoice')} read, "
            f"{len(self.findings):,} held, and {self.posting.count:,} in the ledger. "
            f"The totals {'balance' if self.balances() else 'DO NOT balance'} with the bank's receipt."
        )

    def invoice_rows(self) -> list[dict[str, str]]:
        findings = {finding.row: finding for finding in self.findings}
        return [_invoice_row(invoice, findings.get(invoice.row)) for invoice in self.invoices]

    def total_rows(self) -> list[dict[str, str]]:
        return [
            {"status": f"total {name}", "currency": it.currency, "count": str(it.count), "total": it.amount}
            for name, sums in self.control_totals.items()
            for it in sums
        ]


def as_csv(account: Account) -> bytes:
    """One table. Totals have columns of their own, so that the sum of `amount` counts nothing twice."""
    notes = [{"status": "note", "detail": note} for note in [account.verdict(), *account.notes]]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["status", *_INVOICE, "currency", *_FINDING, "count", "total"])
    writer.writeheader()
    for row in [*account.invoice_rows(), *account.total_rows(), *notes]:
        writer.writerow({column: _inert(cell) for column, cell in row.items()})
    return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel guesses another encoding.


def as_html(account: Account) -> bytes:
    rows = account.invoice_rows()
    held = [row for row in rows if row["status"] == "held"]
    posted = [row for row in rows if row["status"] == "posted"]
    rules = [rule.model_dump(mode="json", exclude_defaults=True) for rule in account.rules]
    terms = [
        {"document": reading.document, "term": term, **quoted.model_dump()}
        for reading in account.documents
        for term, quoted in reading.terms
    ]
    sums = [
        row | {name: f"{Decimal(row[name]):,f}" for name in ("count", "total")}
        for row in account.total_rows()
    ]
    parts = [
        _HEAD,
        f"<p>{html.escape(account.verdict())}</p>\n",
        _section("Control totals", ["status", "currency", "count", "total"], sums),
        _section("Notes", ["note"], [{"note": note} for note in account.notes]),
        _section("Held", ["invoice_id", "vendor", "amount", "currency", *_FINDING], held),
        _section("Rules", list(Rule.model_fields), rules),
        _section("Terms that a model found", ["document", "term", "value", "quotation"], terms),
        _section("Posted", [*_INVOICE, "currency"], posted),
    ]
    return "".join([*parts, "</html>\n"]).encode()


def _invoice_row(invoice: Invoice, finding: Finding | None) -> dict[str, str]:
    row = {
        "status": "held" if finding else "posted",
        "row": str(invoice.row),
        "invoice_id": invoice.invoice_id,
        "contract_id": invoice.contract_id,
        "vendor": invoice.vendor,
        "invoice_date": invoice.invoice_date.isoformat(),
        "quantity": figure(invoice.quantity).removesuffix(".00"),
        "unit_price": figure(invoice.unit_price),
        "amount": figure(invoice.amount),
        "currency": invoice.currency,
    }
    if finding is None:
        return row
    return row | {
        "kind": finding.kind,
        "rule": finding.rule,
        "rows": " and ".join(finding.rows),
        "detail": finding.detail,
        "investigation": finding.investigation or "Unresolved: see the notes.",
        "comparison": finding.comparison or "",
    }


def _inert(cell: str) -> str:
    return cell if _FIGURE.fullmatch(cell) else _FORMULA.sub(r"\1'", cell)


def _section(title: str, columns: Sequence[str], rows: Iterable[dict[str, str]]) -> str:
    body = "".join(f"<tr>{''.join(_cell(str(row.get(name, ''))) for name in columns)}</tr>\n" for row in rows)
    head = "".join(f"<th>{name.replace('_', ' ')}</th>" for name in columns)
    return body and f"<h2>{title}</h2>\n<table>\n<tr>{head}</tr>\n{body}</table>\n"


def _cell(text: str) -> str:
    opening = '<td class="figure">' if _FIGURE.fullmatch(text.replace(",", "")) else "<td>"
    return f"{opening}{html.escape(text)}</td>"
