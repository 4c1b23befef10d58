"""Invoices and contracts as they were read. Amounts are decimals, and are never rounded."""

from datetime import date
from decimal import Decimal

from pydantic import BaseModel, ConfigDict

from foureyes_examples.bank.protocol import EXACT

_LOOKALIKES = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},  # the full-width forms of ASCII
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2212"), ord("-")),
    **dict.fromkeys(map(ord, "\u2018\u2019"), ord("'")),
    **dict.fromkeys(map(ord, "\u201c\u201d"), ord('"')),
    0xFFE5: ord("¥"),
}


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Invoice(Value):
    place: str
    """Such as `invoices.csv, row 7`."""
    row: int
    invoice_id: str
    contract_id: str
    vendor: str
    invoice_date: date
    quantity: Decimal
    unit_price: Decimal
    currency: str

    @property
    def amount(self) -> Decimal:
        return EXACT.multiply(self.quantity, self.unit_price)


class Contract(Value):
    place: str
    contract_id: str
    vendor: str
    unit_price: Decimal
    currency: str
    valid_from: date
    valid_to: date


def plain(text: str) -> str:
    """With ASCII in place of typographic quotes and dashes, and of full-width characters."""
    return text if text.isascii() else text.translate(_LOOKALIKES)


def key(name: str) -> str:
    """Two ids, or two vendors, are the same if their keys are."""
    return plain(name).casefold()


def figure(amount: Decimal) -> str:
    """With two decimal places, or as many more as it has."""
    whole, _, fraction = f"{EXACT.plus(amount):f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"
