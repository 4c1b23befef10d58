"""CSV that a spreadsheet shows as it was written, and runs nothing of."""

import csv
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import TextIO

from foureyes.text.escaping import escape_strictly

_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def write(file: TextIO, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """The file must have been opened with `newline=""`. Only an `int` or a `Decimal` is read as a number."""
    file.write("\ufeff")  # or Excel reads it in the local code page
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> str:
    """A spreadsheet would run a cell that starts like a formula, and round an id that reads as a number."""
    if isinstance(value, int | Decimal):
        return f"{Decimal(value):f}"
    text = escape_strictly(str(value))
    is_misread = text.lstrip().startswith(_FORMULA) or text.replace("e", "", 1).isdigit()
    return f"'{text}" if is_misread else text
