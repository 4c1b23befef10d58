"""Finds card numbers, IBANs, e-mail addresses, phone numbers and secrets in text, in linear time.

A pattern that can run on starts only where its run of characters does, and never gives any back.
"""

import re
import string
from collections.abc import Collection, Iterator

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

_SPACES = str.maketrans("\u00a0\u2007\u2009\u202f\u2010\u2011\u2012\u2013", "    ----")
_START, _END = r"(?<![0-9A-Za-z])(?<![0-9]\.)", r"(?![0-9A-Za-z]|\.[0-9])"
_CARD_START = re.compile(rf"{_START}(?:[3-6][0-9]|2[2-7])[0-9]{{2}}")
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
_EMAIL = re.compile(r"(?<![\w.%+-])(?:[\w.%+-]++')?[\w.%+-]++(?:#(?i:ext)#)?@(?:[\w-]++\.)+[^\W\d_]{2,}+")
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
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)",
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


def may_hold(text: bytes) -> bool:
    """A quick look at UTF-8. Where it says no, `mask_text` would change nothing."""
    return (
        b"@" in text
        or not text.isascii()
        or b"00000000" in text.translate(_SHAPES, b" ()./-")
        or b" aa00" in b" " + text.translate(_SHAPES)
        or any(map(text.lower().__contains__, _SECRET_SIGNS))
    )


def mask_text(text: str, spared: Collection[str] = ()) -> str:
    """`spared` are principals, which may hold what looks like an e-mail address or a number."""
    if not may_hold(text.encode(errors="replace")):
        return text
    plain = text if text.isascii() else text.translate(_SPACES)
    finds = [*_secrets(plain), *_ibans(plain), *_cards(plain), *_emails(plain), *_phones(plain)]
    finds = [it for it in finds if not any(_is_within(name, plain, it) for name in spared)]
    parts, done = [], 0
    for start, end, shown in sorted(finds, key=lambda it: (it[0], -it[1])):
        if end > done:
            parts += [text[done:start], shown]
            done = end
    return "".join([*parts, text[done:]])


def _cards(text: str) -> Iterator[_Find]:
    for start in _CARD_START.finditer(text):
        for rest in filter(None, (it.match(text, start.end()) for it in _CARD_RESTS)):
            digits = re.sub("[ -]", "", start[0] + rest[0])
            if _passes_luhn(digits):
                yield start.start(), rest.end(), f"[card ending {digits[-4:]}]"
                break


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(it), 10)) for it in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def _ibans(text: str) -> Iterator[_Find]:
    for start in _IBAN_START.finditer(text):
        if length := _IBAN_LENGTHS.get(start[1].upper()):
            # Dashes count only where they begin at once, or a UUID could pass.
            pattern = rf"(?:[ {start[2]}]?[0-9A-Za-z]){{{length - 4}}}(?![0-9A-Za-z])"
            if rest := re.compile(pattern).match(text, start.end()):
                account = re.sub("[ -]", "", rest[0])
                if int("".join(str(int(it, 36)) for it in account + start[0][:4])) % 97 == 1:
                    yield start.start(), rest.end(), f"[IBAN ending {account[-4:]}]"


def _is_within(name: str, text: str, find: _Find) -> bool:
    """Whether what was found is all or part of this name, where the text has the whole name."""
    start, end, _ = find
    return text.find(name, max(0, end - len(name)), start + len(name)) >= 0


def _emails(text: str) -> Iterator[_Find]:
    if "@" in text:
        yield from ((*it.span(), "[e-mail]") for it in _EMAIL.finditer(text))


def _phones(text: str) -> Iterator[_Find]:
    for it in _PHONE.finditer(text):
        if not _SIGNED_AMOUNT.fullmatch(it[0]):
            yield *it.span("it" if it["it"] else 0), "[phone]"


def _secrets(text: str) -> Iterator[_Find]:
    for pattern in _SECRETS:
        yield from ((*it.span(it.lastgroup or 0), "[secret]") for it in pattern.finditer(text))
