"""Finds card numbers, IBANs, e-mail addresses, phone numbers and secrets in text, in linear time.

A pattern that can run on starts only where its run of characters does, and never gives any back.
"""

import re
import string
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

from foureyes import limits

_Find = tuple[int, int, str]
"""Where it starts and ends, and what is shown instead."""

_IBAN_LENGTHS = {
    country: length
    for length, countries in {
        15: "NO",
        16: "BE",
        18: "DK FI FK FO GL NL SD",
        19: "MK SI",
        20: "AT BA EE KZ LT LU MN XK",
        21: "CH HR LI LV",
        22: "BG BH CR DE GB GE IE ME RS VA",
        23: "AE GI IL IQ OM SO TL",
        24: "AD CZ ES MD PK RO SA SE SK TN VG",
        25: "LY PT ST",
        26: "IS TR",
        27: "BI DJ FR GR IT MC MR SM",
        28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
        29: "BR EG PS QA UA",
        30: "JO KW MU YE",
        31: "MT SC",
        32: "LC",
        33: "RU",
    }.items()
    for country in countries.split()
}

_ODD_SPACE, _ODD_DASH = re.compile("[\u00a0\u2007\u2009\u202f]"), re.compile("[\u2010-\u2013]")
_START, _END = r"(?<![0-9A-Za-z])(?<![0-9]\.)", r"(?![0-9A-Za-z]|\.[0-9])"
_CARD_START = re.compile(rf"{_START}(?:[3-6][0-9]|2[2-7])[0-9]{{2}}(?=[0-9]{{9}}|[ -][0-9]{{4}}[0-9 -]{{6}})")
_CARD_RESTS = [
    re.compile(rest + _END, re.ASCII)
    for rest in (
        r"\d{9,15}",
        r"(?:[ -]\d{4}){3}[ -]\d{1,3}",
        r"(?:[ -]\d{4}){2}[ -]\d{1,4}",
        r"[ -]\d{6}[ -]\d{4,5}",
    )
]
_IBAN_START = re.compile(r"(?<![0-9A-Za-z])([A-Za-z]{2})[0-9]{2}(-?)")
_EMAIL = re.compile(
    r"(?<![\w.%+-])(?:[\w.%+-]++')?[\w.%+-]++(?:#(?i:ext)#)?@(?:[\w-]++\.){1,126}[^\W\d_]{2,}+"
)
_PHONE = re.compile(
    r"(?<![\w+])(?:\+[1-9](?:[ ().-]{0,2}\d){8,14}+(?!\d|\.\d|,\d\d\b)"
    r"|(?<![.-])(?:1-)?(?:\([2-9]\d\d\) ?\d{3}[ -]|[2-9]\d\d([.-])\d{3}\1)\d{4}(?!\w|[.-]\d))"
    r"|\b(?i:phone|telephone|tel|mobile)(?: number)?[.:]{0,2} ?(?P<it>\(?0(?:[ ()/-]{0,2}\d){7,14}+)",
    re.ASCII,
)
_SIGNED_AMOUNT = re.compile(r"\+(?:[0-9 ]+\.[0-9]{1,4}|[0-9]{1,3}(?:\.[0-9]{3})+|[0-9]{1,10})")

_SECRET_WORD = (
    r"(?i:pass(?:word|wd|phrase)|secret|(?:api|secret|access|private)[ _-]?key|(?:access|auth|refresh)_token)"
)
SECRET_NAME = re.compile(rf"{_SECRET_WORD}\Z")
"""Ends the name of a field that holds a secret."""
_SECRETS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(?<![\w-])(?:fe_[0-9A-Za-z]++_[0-9a-f]{32,}+|(?:sk|glpat|xox[abeprs])-[\w-]{20,}+"
        r"|(?:[sr]k_(?:live|test)|gh[opsur]|github_pat)_\w{16,}+|A[KS]IA[0-9A-Z]{16}\b|AIza[\w-]{35}"
        r"|eyJ[\w-]++\.[\w-]++\.[\w-]*+)",
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]{0,40}-----|(?=\n\ud800)|\Z)",
        r"\b(?i:bearer) (?P<it>[\w.~+/=-]{20,}+)",
        r"://[^\s:/@]*+:(?P<it>[^\s/@]++)@",
        rf"""{_SECRET_WORD}["']? {{0,3}}[:=] {{0,3}}(?P<it>"[^"\n]{{1,200}}+"|'[^'\n]{{1,200}}+'|\S++)""",
    )
]

_SECRET_SIGNS = (
    *(b"pass", b"secret", b"key", b"_token", b"bearer", b"://", b"fe_", b"sk-", b"glpat-", b"xox", b"k_live"),
    *(
        b"k_test",
        b"github_pat",
        b"akia",
        b"asia",
        b"aiza",
        b"eyj",
        b"gho_",
        b"ghp_",
        b"ghs_",
        b"ghu_",
        b"ghr_",
    ),
)
_SHAPES = bytes(
    ord("0" if it in string.digits else "a" if it in string.ascii_letters else " ")
    for it in map(chr, range(256))
)
_DIGITS = bytes.maketrans(string.digits.encode(), bytes(range(10)))
_DOUBLED = bytes.maketrans(string.digits.encode(), bytes([0, 2, 4, 6, 8, 1, 3, 5, 7, 9]))
_IBAN_DIGITS = str.maketrans({it: str(int(it, 36)) for it in string.ascii_letters} | dict.fromkeys(" -"))
_BETWEEN = "\n\ud800\n"
"""No find crosses this, and no JSON string holds it."""

MASKED = "[masked]"


class TooManyCandidates(Exception):
    """More looks like personal data than may be checked, so none of the text may be shown."""


class Detectors:
    """Masks the texts of one payload, which share one limit on the work.

    `spared` are principals, which may hold what looks like an e-mail address or a number.
    """

    def __init__(self, spared: Collection[str] = ()) -> None:
        self._spared = spared
        self._candidates = 0

    def mask_each(self, strings: Iterable[str]) -> list[str]:
        """For strings from JSON. One search of them all costs far less than a search of each."""
        return self.mask(_BETWEEN.join(strings)).split(_BETWEEN)

    def mask(self, text: str) -> str:
        plain = text if text.isascii() else _ODD_SPACE.sub(" ", _ODD_DASH.sub("-", text))
        finds = []
        for detector in _needed(plain.encode(errors="replace")):
            for find in detector(plain):
                self._candidates += 1
                if self._candidates > limits.MASK_CANDIDATES:
                    raise TooManyCandidates
                if find and not any(_is_within(name, plain, find) for name in self._spared):
                    finds.append(find)
        if not finds:
            return text
        parts, done = [], 0
        for start, end, shown in sorted(finds, key=lambda it: (it[0], -it[1])):
            if end > done:
                parts += [text[done:start], shown]
                done = end
        return "".join([*parts, text[done:]])


def mask_text(text: str, spared: Collection[str] = ()) -> str:
    try:
        return Detectors(spared).mask(text)
    except TooManyCandidates:
        return MASKED


def may_contain(text: bytes) -> bool:
    """A quick look at UTF-8. Where it says no, `mask_text` would change nothing."""
    return not text.isascii() or bool(_needed(text))


def _needed(text: bytes) -> list[Callable[[str], Iterator[_Find | None]]]:
    """The detectors that could find something here. They yield `None` for a candidate that fails."""
    needed: list[Callable[[str], Iterator[_Find | None]]] = []
    if any(map(text.lower().__contains__, _SECRET_SIGNS)):
        needed.append(_secrets)
    if b" aa00" in b" " + text.translate(_SHAPES):
        needed.append(_ibans)
    if has_number := b"00000000" in text.translate(_SHAPES, b" ()./-"):
        needed.append(_cards)
    if b"@" in text:
        needed.append(_emails)
    if has_number:
        needed.append(_phones)
    return needed


def _cards(text: str) -> Iterator[_Find | None]:
    for start in _CARD_START.finditer(text):
        yield _card_at(text, start)


def _card_at(text: str, start: re.Match[str]) -> _Find | None:
    for pattern in _CARD_RESTS:
        if rest := pattern.match(text, start.end()):
            digits = (start[0] + rest[0]).encode().translate(None, b" -")
            if sum(digits[::-2].translate(_DIGITS) + digits[-2::-2].translate(_DOUBLED)) % 10 == 0:  # Luhn
                return start.start(), rest.end(), f"[card ending {digits[-4:].decode()}]"
    return None


def _ibans(text: str) -> Iterator[_Find | None]:
    for start in _IBAN_START.finditer(text):
        if length := _IBAN_LENGTHS.get(start[1].upper()):
            rest = _iban_rest(length, start[2]).match(text, start.end())
            if rest and int((rest[0] + start[0]).translate(_IBAN_DIGITS)) % 97 == 1:
                yield start.start(), rest.end(), f"[IBAN ending {re.sub('[ -]', '', rest[0])[-4:]}]"
            else:
                yield None


@cache
def _iban_rest(length: int, dash: str) -> re.Pattern[str]:
    """Dashes count only where they begin at once, or a UUID could pass."""
    return re.compile(rf"(?:[ {dash}]?[0-9A-Za-z]){{{length - 4}}}(?![0-9A-Za-z])")


def _is_within(name: str, text: str, find: _Find) -> bool:
    """Whether what was found is all or part of this name, where the text has the whole name."""
    start, end, _ = find
    return text.find(name, max(0, end - len(name)), start + len(name)) >= 0


def _emails(text: str) -> Iterator[_Find]:
    return ((*it.span(), "[e-mail]") for it in _EMAIL.finditer(text))


def _phones(text: str) -> Iterator[_Find | None]:
    for it in _PHONE.finditer(text):
        yield None if _SIGNED_AMOUNT.fullmatch(it[0]) else (*it.span("it" if it["it"] else 0), "[phone]")


def _secrets(text: str) -> Iterator[_Find]:
    for pattern in _SECRETS:
        yield from ((*it.span(it.lastgroup or 0), "[secret]") for it in pattern.finditer(text))
