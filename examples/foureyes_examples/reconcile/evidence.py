"""What the books say about a mismatch. It is the whole of an investigation when there is no model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from statistics import median

from foureyes_examples.bank.protocol import EXACT
from foureyes_examples.reconcile.books import Contract, Invoice, Value, figure, key
from foureyes_examples.reconcile.matching import Mismatch, days_outside, excess, percent

_EXAMPLES = 3


class Price(Value):
    """An invoice's unit price against its contract's."""

    row: int
    invoice_id: str
    excess_percent: Decimal
    overpriced: bool


class Vendors:
    """The books by vendor."""

    def __init__(
        self, invoices: Iterable[Invoice], contracts: Mapping[str, Contract], mismatches: Iterable[Mismatch]
    ) -> None:
        kinds = {mismatch.invoice.row: mismatch.rule.kind for mismatch in mismatches}
        self._contracts: dict[tuple[str, str], list[Contract]] = defaultdict(list)
        self._prices: dict[str, list[Price]] = defaultdict(list)
        for contract in contracts.values():
            self._contracts[key(contract.vendor), figure(contract.unit_price)].append(contract)
        for invoice in invoices:
            if kinds.get(invoice.row) in (None, "overpriced"):
                above = excess(invoice, contracts[key(invoice.contract_id)])
                price = Price(
                    row=invoice.row,
                    invoice_id=invoice.invoice_id,
                    excess_percent=percent(above),
                    overpriced=invoice.row in kinds,
                )
                self._prices[key(invoice.vendor)].append(price)

    def prices(self, vendor: str) -> list[Price]:
        """Of its invoices that are clean or overpriced. The others have no price to be held against."""
        return self._prices[key(vendor)]

    def fitting(self, invoice: Invoice) -> list[str]:
        """The ids of a few of the vendor's contracts that have this invoice's price, currency and date."""
        ids = []
        for contract in self._contracts[key(invoice.vendor), figure(invoice.unit_price)]:
            if contract.currency == invoice.currency and days_outside(invoice, contract) <= 0:
                ids.append(contract.contract_id)
            if len(ids) == _EXAMPLES:
                break
        return ids


def examine(mismatch: Mismatch, fitting: Sequence[str]) -> str:
    invoice, contract, kind = mismatch.invoice, mismatch.contract, mismatch.rule.kind
    if kind == "duplicate" and mismatch.original:
        return _against_original(invoice, mismatch.original)
    if fitting:
        lead = f"Its price, currency and date fit the vendor's {', '.join(fitting)}: check the contract id."
    else:
        lead = "No other contract with the vendor fits it."
    if contract is None:
        return lead if fitting else "No contract with the vendor fits it. Ask for the contract."
    if kind == "outside_term":
        side = (
            "before the term began" if invoice.invoice_date < contract.valid_from else "after the term ended"
        )
        return f"It is dated {days_outside(invoice, contract)} day(s) {side}. {lead}"
    if kind == "wrong_currency":
        if invoice.unit_price == contract.unit_price:
            return f"Its unit price is the contract's figure, so the currency may be a slip. {lead}"
        return f"Its unit price is not the contract's figure either, so it may have been converted. {lead}"
    extra = EXACT.multiply(invoice.quantity, EXACT.subtract(invoice.unit_price, contract.unit_price))
    return (
        f"It is {percent(excess(invoice, contract))}% above the contract, which comes to {figure(extra)} "
        f"{invoice.currency}. {lead}"
    )


def compare(row: int, prices: Iterable[Price]) -> str:
    """The vendor's invoices other than the one on `row`."""
    others = [price for price in prices if price.row != row]
    if not others:
        return "The vendor has no other invoice to compare it with."
    high = [price for price in others if price.overpriced]
    examples = ", ".join(f"{price.invoice_id} on row {price.row}" for price in high[:_EXAMPLES])
    usual = median(price.excess_percent for price in others)
    return (
        f"Of the vendor's {len(others):,} other comparable invoice(s), "
        + (f"the rule holds {len(high):,} too, such as {examples}." if high else "none is overpriced.")
        + f" Their median price is {usual:+.2f}% from the contract's."
    )


def _against_original(invoice: Invoice, original: Invoice) -> str:
    differing = [
        field
        for field, value in invoice
        if field not in ("place", "row", "invoice_id") and value != getattr(original, field)
    ]
    if not differing:
        return f"It repeats row {original.row} in every field, so it looks like one invoice entered twice."
    return f"It differs from row {original.row} in {', '.join(differing)}. Ask the vendor which one stands."
