"""What a checker is shown: each mismatch with its investigation, and the control totals."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Literal

from pydantic_core import to_json

from foureyes_examples.bank.protocol import EXACT
from foureyes_examples.reconcile.books import Invoice, Value, figure
from foureyes_examples.reconcile.matching import Mismatch
from foureyes_examples.reconcile.rulebook import Kind

Method = Literal["rule-based", "model"]


class Inquiry(Value):
    row: int
    method: Method
    evidence: str
    """From the books, by code."""
    opinion: str | None
    """The model's, if there is one."""

    def __str__(self) -> str:
        return f"{self.evidence} Model: {self.opinion}" if self.opinion else f"Rule-based: {self.evidence}"


class Investigation(Inquiry):
    pass


class Comparison(Inquiry):
    pass


class Finding(Value):
    invoice_id: str
    kind: Kind
    rule: str
    row: int
    rows: list[str]
    """The invoice's, and the one that it was held against."""
    detail: str
    investigation: str | None
    """`None` if the investigator failed. The invoice is held all the same."""
    comparison: str | None


class Total(Value):
    currency: str
    count: int
    amount: str


def findings_of(
    mismatches: Iterable[Mismatch], investigations: Iterable[Investigation], comparisons: Iterable[Comparison]
) -> list[Finding]:
    investigated = {each.row: str(each) for each in investigations}
    compared = {each.row: str(each) for each in comparisons}
    return [
        Finding(
            invoice_id=mismatch.invoice.invoice_id,
            kind=mismatch.rule.kind,
            rule=mismatch.rule.id,
            row=mismatch.invoice.row,
            rows=mismatch.rows,
            detail=mismatch.detail,
            investigation=investigated.get(mismatch.invoice.row),
            comparison=compared.get(mismatch.invoice.row),
        )
        for mismatch in mismatches
    ]


def within(size: int, findings: Sequence[Finding]) -> list[Finding]:
    """Every finding, with the texts cut short if their JSON would be over `size` bytes."""
    shown, keep = list(findings), 512
    while len(to_json(shown)) > size and keep:
        keep //= 2
        shown = [
            finding.model_copy(
                update={
                    field: text[:keep] + "…"
                    for field in ("detail", "investigation", "comparison")
                    if len(text := getattr(finding, field) or "") > keep
                }
            )
            for finding in findings
        ]
    return shown


def totals(invoices: Iterable[Invoice]) -> list[Total]:
    sums: dict[str, tuple[int, Decimal]] = {}
    for invoice in invoices:
        count, amount = sums.get(invoice.currency, (0, Decimal(0)))
        sums[invoice.currency] = count + 1, EXACT.add(amount, invoice.amount)
    return [
        Total(currency=currency, count=count, amount=figure(amount))
        for currency, (count, amount) in sorted(sums.items())
    ]
