"""Makes other people's text unable to mention, link or hide, in any chat or mail program."""

import re

from foureyes.text.escaping import escape_strictly

LONGEST = 200
"""Characters in one value. With the bound on a plan's fields, it keeps a notice within every limit."""

_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
"""They draw nothing, though Python counts them as printable."""
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        ("<", "\u2039"),  # Slack's mentions and links, Teams' <at>, and HTML
        (">", "\u203a"),
        ("@", "[at]"),
        (r"(?<=[A-Za-z]):(?=\S)|:(?=/)", "[:]"),  # a URL's scheme
        # A host's name or address. Browsers take the other three for dots too.
        (r"(?<=\S)[.\u3002\uff0e\uff61](?=[^\s\d.]|\d+[^\W\d]|\d+\.\d+\.\d)", "[.]"),
        # A Markdown link, a card's function, an encoded word, and a path on a network.
        (r"(\](?=\()|\{(?=\{)|=(?=\?)|\\(?=\\))", r"\1 "),
    ]
]


def inert(text: str) -> str:
    """One line, in which `https://a.example` reads `https[:]//a[.]example`."""
    shown = _BLANK.sub(lambda it: ascii(it[0])[1:-1], escape_strictly(text[: LONGEST + 1]))
    for pattern, replacement in _REWRITES:
        shown = pattern.sub(replacement, shown)
    return shown if len(shown) <= LONGEST else f"{shown[: LONGEST - 1]}…"
