"""Bar charts as inline SVG, for the console's pages and for reports that stand alone.

They need no script, style sheet or `style` attribute. They fill the width that they are given, while their
text keeps its size. Text has the page's colour, and bars have the `fill` that the page gives the `svg`.
"""

import html
from collections.abc import Iterable, Sequence
from decimal import Decimal

from foureyes.text.escaping import escape

Bar = tuple[str, int | Decimal]
"""A label, and an amount of zero or more."""

_ROW, _THICKNESS = 30, 7
_HEIGHT, _LEAST_HEIGHT = 72, 1.5
_LEAST_SHARE = 0.01
"""So that one among a million can still be seen."""


def bars(title: str, rows: Sequence[Bar]) -> str:
    """A bar across the page for each row, under its label and its amount."""
    parts = []
    for place, ((label, amount), share) in enumerate(zip(rows, _shares(rows), strict=True)):
        text, bar = f'y="{place * _ROW + 14}"', f'y="{place * _ROW + 19}" height="{_THICKNESS}" rx="3"'
        parts.append(
            f'<g fill="currentColor" font-size="13"><text {text}>{_text(label)}</text>'
            f'<text x="100%" {text} text-anchor="end">{amount:,}</text></g>'
            f'<rect {bar} width="100%" opacity=".12"/><rect {bar} width="{share:.2%}"/>'
        )
    spoken = "; ".join(f"{label}: {amount:,}" for label, amount in rows)
    return _svg(f"{title}. {spoken}", len(rows) * _ROW, parts)


def columns(title: str, rows: Sequence[Bar]) -> str:
    """An upright bar for each row, as for a series in time. Pointing at one shows its label and amount."""
    parts, count = [], len(rows)
    for place, ((label, amount), share) in enumerate(zip(rows, _shares(rows), strict=True)):
        height = max(share * _HEIGHT, _LEAST_HEIGHT)
        parts.append(
            f'<rect x="{(place + 0.1) / count:.3%}" width="{0.8 / count:.3%}" y="{_HEIGHT - height:.1f}" '
            f'height="{height:.1f}" opacity="{1 if amount else 0.2}">'
            f"<title>{_text(label)}: {amount:,}</title></rect>"
        )
    return _svg(f"{title}, at most {max((it for _, it in rows), default=0):,}", _HEIGHT, parts)


def _shares(rows: Sequence[Bar]) -> list[float]:
    """Of the largest."""
    most = max((float(amount) for _, amount in rows), default=0)
    return [max(float(amount) / most, _LEAST_SHARE) if amount else 0 for _, amount in rows]


def _svg(spoken: str, height: int, parts: Iterable[str]) -> str:
    start = f'<svg class="bars" width="100%" height="{height}" role="img" aria-label="{_text(spoken)}">'
    return f"{start}{''.join(parts)}</svg>"


def _text(text: str) -> str:
    return html.escape(escape(text))
