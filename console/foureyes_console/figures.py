"""Numbers and amounts as people type them. A spelling that could mean two things is refused."""

import re
from decimal import Decimal

from pydantic import ValidationError

from foureyes import Money
from foureyes.errors import InvalidInput

_NUMBER = re.compile(r"-?([0-9]{1,40}|[1-9][0-9]{0,2}(,[0-9]{3}){1,12})(\.(?P<fraction>[0-9]{1,40}))?")
_AMOUNT = re.compile(r"([^0-9\s.,-]*)\s*([0-9.,-]+)\s*([^0-9\s.,-]*)")
_SIGNS = {
    "$": ("USD", "AUD", "CAD", "HKD", "MXN", "NZD", "SGD"),
    "€": ("EUR",),
    "£": ("GBP",),
    "¥": ("JPY", "CNY"),
    "₹": ("INR",),
}


def read_number(text: str, places: int | None = None) -> Decimal:
    """With at most so many decimal `places`. An error completes a sentence that begins with the field."""
    found = _NUMBER.fullmatch(text)
    if not found or (places is not None and len(found["fraction"] or "") > places):
        if places == 0:
            raise InvalidInput("must be a whole number, written as 1200 or 1,200.")
        most = f"at most {places} decimal places" if places else "its decimals"
        raise InvalidInput(f"must be written as 1200 or 1,200.50, with a point before {most}.")
    if text.count(",") == 1 and not found["fraction"] and (places is None or places >= 3):
        raise InvalidInput(
            f"could mean {text.replace(',', '')} or {text.replace(',', '.')}. Type one of those."
        )
    return Decimal(text.replace(",", ""))


def read_money(text: str, currency: str) -> Money:
    """The currency's code or sign may stand beside the number."""
    if not re.fullmatch("[A-Z]{3}", currency):
        raise InvalidInput("needs its currency, as three letters such as USD.")
    zero = Money(amount=Decimal(0), currency=currency).model_dump(mode="json")["amount"]
    before, number, after = found.groups() if (found := _AMOUNT.fullmatch(text)) else ("", "", "")
    if any(it.upper() not in ("", currency) and currency not in _SIGNS.get(it, ()) for it in (before, after)):
        raise InvalidInput(f"must be in {currency}, and written out in digits.")
    try:
        return Money(amount=read_number(number, len(zero.partition(".")[2])), currency=currency)
    except ValidationError:
        raise InvalidInput("is too large.") from None
