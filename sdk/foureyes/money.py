"""An amount with its currency, which never passes through a float."""

import re
from decimal import Decimal
from functools import total_ordering
from typing import Annotated, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    field_serializer,
    model_validator,
)

from foureyes.errors import InvalidInput

_AMOUNT = r"^-?[0-9]{1,15}(\.[0-9]{1,4})?$"

# ISO 4217 gives every other currency two decimal places.
_DECIMALS = {
    **dict.fromkeys(["BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW", "PYG"], 0),
    **dict.fromkeys(["RWF", "UGX", "UYI", "VND", "VUV", "XAF", "XOF", "XPF"], 0),
    **dict.fromkeys(["BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"], 3),
    **dict.fromkeys(["CLF", "UYW"], 4),
}


def _exact(value: object) -> Decimal:
    text = f"{value:f}" if isinstance(value, Decimal) else str(value)
    if isinstance(value, float) or not re.fullmatch(_AMOUNT, text):
        raise ValueError('an amount is a decimal string of up to 15 whole digits, such as "50000.00"')
    return Decimal(text)


@total_ordering
class Money(BaseModel):
    """In JSON, `{"amount": "50000.00", "currency": "USD"}`. Ordering two currencies is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    amount: Annotated[
        Decimal, BeforeValidator(_exact), WithJsonSchema({"type": "string", "pattern": _AMOUNT})
    ]
    currency: str = Field(pattern=r"^[A-Z]{3}$")

    @model_validator(mode="after")
    def _is_whole_minor_units(self) -> Self:
        if self.amount.scaleb(self._decimals) != self.minor_units:
            raise ValueError(f"{self.currency} has {self._decimals} decimal places")
        return self

    @field_serializer("amount", when_used="json")
    def _with_every_decimal_place(self, amount: Decimal) -> str:
        return f"{amount:.{self._decimals}f}"

    @property
    def _decimals(self) -> int:
        return _DECIMALS.get(self.currency, 2)

    @property
    def minor_units(self) -> int:
        return int(self.amount.scaleb(self._decimals))

    def __lt__(self, other: "Money") -> bool:
        if not isinstance(other, Money):
            return NotImplemented
        if self.currency != other.currency:
            raise InvalidInput(
                f"An amount in {self.currency} cannot be compared with one in {other.currency}."
            )
        return self.amount < other.amount

    def __str__(self) -> str:
        return f"{self.amount:,.{self._decimals}f} {self.currency}"


def usd(amount: int | str | Decimal) -> Money:
    return Money(amount=_exact(amount), currency="USD")
