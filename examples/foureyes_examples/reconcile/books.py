"""Invoices and contracts as they were read. Amounts are decimals, and are never rounded."""

from datetime import date
from decimal import Decimal

from pydantic import BaseModel, ConfigDict

from foureyes_examples.bank.protocol import EXACT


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


def figure(amount: Decimal) -> str:
    """With two decimal places, or as many more as it has."""
    whole, _, fraction = f"{EXACT.plus(amount):f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"
