"""Finds a table's header and its rows. A row with text in it is read, named in a note, or refused."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from foureyes import StepFailed
from foureyes.text.wording import counted
from foureyes_examples.reconcile import limits
from foureyes_examples.reconcile.extraction import Cell
from foureyes_examples.reconcile.sheets import (
    Row,
    Sheet,
    delimiter_of,
    read_csv,
    read_workbook,
)

_TOTAL = re.compile(r"(grand |sub-? ?)?(totals?|sum|summe|gesamt|totale|totaal)\W*", re.IGNORECASE)
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")


@dataclass(frozen=True)
class Table:
    name: str
    numbers: Sequence[int | None]
    """Of each row. The one row that a document gives has none."""
    columns: dict[str, list[Cell]]
    notes: list[str]

    def place(self, index: int) -> str:
        number = self.numbers[index]
        return self.name if number is None else f"{self.name}, row {number}"

    def fault(self, index: int, column: str, cause: str) -> StepFailed:
        cell = text_of(self.columns[column][index])
        return StepFailed(
            f"{self.place(index)}: {column} {f'{cell[:70]!r} {cause}' if cell else 'is empty.'}"
        )


def text_of(cell: Cell) -> str:
    """As it looks: with single spaces, and without what cannot be seen."""
    text = f"{cell:f}" if isinstance(cell, Decimal) else str(cell)
    return " ".join(
        (text if text.isascii() else unicodedata.normalize("NFC", _INVISIBLE.sub("", text))).split()
    )


def has_header(text: str, columns: Sequence[str]) -> bool:
    """Whether an early line names most of the columns. It tells a table from prose."""
    return 2 * delimiter_of(text, partial(_likeness, columns))[1] > len(columns)


def read_table(name: str, content: str | bytes, columns: Sequence[str]) -> Table:
    """From the text of a CSV file, or the bytes of a workbook."""
    likeness = partial(_likeness, columns)
    found = [read_csv(name, content, likeness)] if isinstance(content, str) else read_workbook(name, content)
    sheets = [sheet for sheet in found if sheet.rows]
    if not sheets:
        raise StepFailed(f"{name} is empty.")
    heads = [
        (sheet, max(sheet.rows[: limits.HEADER_WITHIN_ROWS], key=lambda row: likeness(row.cells)))
        for sheet in sheets
    ]
    (sheet, header), *others = sorted(heads, key=lambda head: -likeness(head[1].cells))
    if missing := [column for column in columns if _key(column) not in map(_key, header.cells)]:
        raise StepFailed(
            f"{sheet.name}, row {header.number}: the header has no column {', '.join(missing)}. One of the "
            f"first {limits.HEADER_WITHIN_ROWS} rows must name {', '.join(columns)}."
        )
    if others and likeness(others[0][1].cells) == len(columns):
        raise StepFailed(f"{sheet.name} and {others[0][0].name} both have the columns. Keep one of them.")
    table = _under(header, sheet, columns, ragged=isinstance(content, bytes))
    table.notes.extend(f"{other.name}: not read, since it lacks the columns." for other, _ in others)
    return table


def _likeness(columns: Sequence[str], cells: Sequence[Cell]) -> int:
    return len({*map(_key, columns)} & {*map(_key, cells)})


def _key(cell: Cell) -> str:
    return re.sub(r"[\W_]+", "", str(cell)).casefold()


def _under(header: Row, sheet: Sheet, columns: Sequence[str], *, ragged: bool) -> Table:
    keys = [_key(cell) for cell in header.cells]
    for column in columns:
        if keys.count(_key(column)) > 1:
            raise StepFailed(
                f"{sheet.name}, row {header.number}: two columns are named {column}. Rename one."
            )
    positions = {column: keys.index(_key(column)) for column in columns}
    width = max(at for at, key in enumerate(keys, 1) if key)
    first = positions[columns[0]]
    notes, rows = [], []
    for row in sheet.rows:
        if row is header:
            continue
        cells = row.cells + [""] * (width - len(row.cells))
        if row.number < header.number:
            skipped = "is above the header"
        elif _key(cells[first]) == keys[first] and all(
            _key(cells[at]) == keys[at] for at in positions.values()
        ):
            skipped = "repeats the header"
        elif _is_total(cells):
            skipped = "is a total"
        elif not ragged and (len(row.cells) < width or any(map(text_of, cells[width:]))):
            raise StepFailed(
                f"{sheet.name}, row {row.number}: the row has {counted(len(row.cells), 'cell')}, "
                f"and the header names {width}. "
                "Give each row every cell, and quote text that holds the delimiter."
            )
        else:
            rows.append(Row(row.number, cells))
            continue
        shown = " | ".join(filter(None, map(text_of, cells)))[:80]
        notes.append(f"{sheet.name}, row {row.number}: not read, since it {skipped}: {shown}")
    if not 0 < len(rows) <= limits.ROWS:
        raise StepFailed(
            f"{sheet.name} has {len(rows):,} rows under its header. It needs 1 to {limits.ROWS:,}."
        )
    cells_by_column = {column: [row.cells[at] for row in rows] for column, at in positions.items()}
    return Table(sheet.name, [row.number for row in rows], cells_by_column, notes)


def _is_total(cells: list[Cell]) -> bool:
    """A label and a few figures. An invoice from a vendor named Total has more."""
    filled = [cell for cell in cells if str(cell).strip()]
    if not 0 < len(filled) <= 4 or not _TOTAL.fullmatch(text_of(filled[0])):
        return False
    return not any(character.isalpha() for cell in filled[1:] for character in text_of(cell))
