"""Finds the dollar amounts in a text, in figures or in words."""

import re
from decimal import Decimal

from foureyes import Money, usd


class Unreadable(ValueError):
    """The text cannot be read for certain. The message says why, for the person who wrote it."""


_ONES = "one|two|three|four|five|six|seven|eight|nine"
_TEENS = "ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|seventeen|eighteen|nineteen"
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_VALUES = {
    "a": 1,
    **{word: value for value, word in enumerate(f"zero|{_ONES}|{_TEENS}".split("|"))},
    **{word: 10 * value for value, word in enumerate(_TENS.split("|"), start=2)},
}
_SCALES = {"k": 10**3, "grand": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6, "billion": 10**9}
_FRACTIONS = {"half a million": 500_000, "a quarter of a million": 250_000}

_WORD = rf"(?:zero|{_ONES}|{_TEENS}|{_TENS}|hundred|thousand|grand|million|billion)\b"
_WORDS = (
    rf"{'|'.join(_FRACTIONS)}|(?:a (?=hundred|thousand|million|billion))?{_WORD}(?:(?: and |[ -]){_WORD})*"
)
_AMOUNT = re.compile(
    r"(?<![\w$])(?P<before>(?:usd ?\$?|us ?\$|\$) ?)?"
    rf"(?:(?P<figures>[0-9](?:[0-9,.]*[0-9])?)(?: ?(?P<scale>{'|'.join(_SCALES)})\b)?|(?P<words>{_WORDS}))"
    r"(?P<after> ?(?:\$(?! ?[0-9])|(?:usd|(?:us )?dollars?|bucks)\b))?"
    rf"(?: and (?P<cents>[0-9]{{1,2}}|{_WORD}(?:[ -]{_WORD})?) cents?\b)?(?!\w)",
    re.IGNORECASE | re.ASCII,
)
_FIGURES = re.compile(r"(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.[0-9]{1,2})?")

# "Two fifty" and "one thousand two" are said for several amounts, so only full forms are numbers.
_BELOW_100 = rf"(?:(?:{_TENS})(?: (?:{_ONES}))?|{_TEENS}|{_ONES})"
_GROUP = rf"(?:(?:a|{_BELOW_100}) hundred(?: (?:and )?{_BELOW_100})?|a|{_BELOW_100})"
_IN_FULL = re.compile(
    rf"zero |(?:{_GROUP} billion )?(?:{_GROUP} million )?"
    rf"(?:{_GROUP} (?:thousand|grand) )?(?:(?:and )?{_GROUP} )?"
)
_CLIPPED = re.compile(rf"(?:thousand|grand) (?:{_ONES})$|(?:million|billion) {_BELOW_100}$")


def mark_amounts(text: str) -> tuple[str, list[Money]]:
    """The text with `<amount>` in place of each amount, and those amounts in order."""
    return _AMOUNT.sub("<amount>", text), [_value(match) for match in _AMOUNT.finditer(text)]


def _value(match: re.Match[str]) -> Money:
    written = match[0]
    if match["words"]:
        value = Decimal(_from_words(match["words"]))
    elif _FIGURES.fullmatch(match["figures"]) and not (match["scale"] and "," in match["figures"]):
        value = Decimal(match["figures"].replace(",", "")) * _SCALES.get((match["scale"] or "").lower(), 1)
    else:
        raise Unreadable(f'The number "{written}" is ambiguous. Write it like $50,000 or $50,000.00.')
    if cents := match["cents"]:
        part = int(cents) if cents.isdigit() else _from_words(cents)
        if part >= 100 or value != value.to_integral_value():
            raise Unreadable(f'The cents in "{written}" are ambiguous.')
        value += Decimal(part) / 100
    if value == 0 or re.search(r"(?:^|[\s:=(])-$", match.string[: match.start()]):
        raise Unreadable("A limit must be an amount above zero.")
    if value < 100 and not (match["before"] or match["after"]):
        raise Unreadable(f'The number "{written}" has no currency, and may not be an amount in dollars.')
    if value >= 10**15:
        raise Unreadable("The amount has too many digits.")
    return usd(value.quantize(Decimal("0.01")))


def _from_words(written: str) -> int:
    words = written.lower().replace("-", " ")
    if words in _FRACTIONS:
        return _FRACTIONS[words]
    if not _IN_FULL.fullmatch(f"{words} ") or _CLIPPED.search(words):
        raise Unreadable(f'The number "{written}" is ambiguous. Write it in figures.')
    total = group = 0
    for word in words.replace(" and ", " ").split():
        if word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        else:
            group = group * 100 if word == "hundred" else group + _VALUES[word]
    return total + group
