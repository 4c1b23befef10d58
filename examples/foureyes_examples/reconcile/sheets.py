"""Turns a CSV file or a workbook into rows of cells, numbered as a spreadsheet shows them."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from foureyes import StepFailed
from foureyes_examples.reconcile import limits

Cell = str | Decimal | date
"""Only a workbook has cells that are not text."""

Likeness = Callable[[Sequence[Cell]], int]
"""How many of the wanted columns a row names."""

_DELIMITERS = ",;\t|"
_LAST_EXCEL_ROW = 1_048_576
_MAX_PARTS = 1_000
_SPARE_ROWS = 1_000  # for titles, repeated headers and totals


class Row(NamedTuple):
    number: int
    cells: list[Cell]


class Sheet(NamedTuple):
    name: str
    """The file's, and the sheet's too if the workbook has several."""
    rows: list[Row]
    """Those that hold something."""


def is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def delimiter_of(text: str, likeness: Likeness) -> tuple[str, int]:
    """The one under which an early line is most like the header, and that likeness."""
    lines = list(islice(filter(str.strip, io.StringIO(text, newline="")), limits.HEADER_WITHIN_ROWS))

    def best(delimiter: str) -> tuple[str, int]:
        split = (line.split(delimiter, limits.COLUMNS) for line in lines)
        return delimiter, max(map(likeness, split), default=0)

    return max(map(best, _DELIMITERS), key=lambda scored: scored[1])


def read_csv(name: str, text: str, likeness: Likeness) -> Sheet:
    delimiter, _ = delimiter_of(text, likeness)
    return Sheet(name, _filled(name, _records(name, text, delimiter)))


def _records(name: str, text: str, delimiter: str) -> Iterator[Row]:
    number = 1
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        for cells in reader:
            if number > _LAST_EXCEL_ROW or len(cells) > limits.COLUMNS:
                raise StepFailed(
                    f"{name}, row {number}: a table may have {limits.COLUMNS} columns, "
                    f"and {_LAST_EXCEL_ROW:,} rows with the empty ones."
                )
            for cell in cells:
                # Two stray quotes make one cell of all the rows between them.
                if ("\n" in cell or "\r" in cell) and cell.count(delimiter) >= max(len(cells) - 1, 5):
                    raise csv.Error("a quoted cell seems to hold other rows")
            yield Row(number, [*cells])
            number += 1
    except csv.Error as error:
        raise StepFailed(
            f"{name}, row {number}: the row is not valid CSV ({error}). Check its double quotes."
        ) from None


def read_workbook(name: str, data: bytes) -> list[Sheet]:
    try:
        unpacked = _unpacked(name, data)
        sheets = _sheets(name, unpacked, results=False)
        if any(str(cell).startswith("=") for sheet in sheets for row in sheet.rows for cell in row.cells):
            return [*map(_with_results, sheets, _sheets(name, unpacked, results=True))]
    except StepFailed:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise StepFailed(
            f"{name} is not an xlsx workbook that can be read ({type(error).__name__}). "
            "Save it again as xlsx or CSV."
        ) from None
    return sheets


def _unpacked(name: str, data: bytes) -> io.BytesIO:
    """A copy with no compression, so that a part that lies about its size cannot fill the memory."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as packed, zipfile.ZipFile(copy, "w") as plain:
        parts = packed.infolist()
        if len(parts) > _MAX_PARTS or sum(part.file_size for part in parts) > limits.UNPACKED_BYTES:
            raise StepFailed(
                f"{name} unpacks to more than {limits.UNPACKED_BYTES // limits.MIB} MiB or "
                f"{_MAX_PARTS:,} parts. Save the one sheet that is needed as CSV."
            )
        for part in parts:
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile
            with packed.open(part) as stream:
                plain.writestr(part.filename, stream.read(part.file_size))
    return copy


def _sheets(name: str, unpacked: io.BytesIO, *, results: bool) -> list[Sheet]:
    """With `results`, a formula's cell holds its saved result."""
    from openpyxl import load_workbook  # Slow to import, and most workers never need it.

    sheets = []
    rows_left = 2 * _LAST_EXCEL_ROW
    with closing(load_workbook(unpacked, read_only=True, data_only=results, keep_links=False)) as book:
        for sheet in book.worksheets:
            label = f"{name}, sheet {sheet.title[:31]}" if len(book.worksheets) > 1 else name
            sheet.reset_dimensions()  # A wrong size on file would hide rows.
            rows: list[Row] = []
            for number, values in enumerate(sheet.iter_rows(values_only=True, max_col=limits.COLUMNS), 1):
                if (rows_left := rows_left - 1) < 0 or len(rows) > limits.ROWS + _SPARE_ROWS:
                    raise _too_long(label)
                if filled := [at for at, value in enumerate(values) if value is not None]:
                    rows.append(Row(number, [_cell(value) for value in values[: filled[-1] + 1]]))
            sheets.append(Sheet(label, _filled(label, rows)))
    return sheets


def _with_results(formulas: Sheet, results: Sheet) -> Sheet:
    """A row of formulas with no saved result would pass for an empty one, so it is refused."""
    saved = {row.number for row in results.rows}
    for row in formulas.rows:
        if row.number not in saved and not all('""' in str(cell) for cell in row.cells if cell != ""):
            raise StepFailed(
                f"{formulas.name}, row {row.number}: its formulas have no saved results. "
                "Open the workbook in a spreadsheet, and save it again."
            )
    return results


def _cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        # Excel keeps 15 digits. Those after them are noise from binary fractions.
        return Decimal(value if isinstance(value, int) else f"{value:.15g}")
    return value if isinstance(value, date) else "" if value is None else str(value)


def _filled(name: str, rows: Iterable[Row]) -> list[Row]:
    filled = (row for row in rows if any(str(cell).strip() for cell in row.cells))
    kept = list(islice(filled, limits.ROWS + _SPARE_ROWS + 1))
    if len(kept) > limits.ROWS + _SPARE_ROWS:
        raise _too_long(name)
    return kept


def _too_long(name: str) -> StepFailed:
    return StepFailed(f"{name} has more than {limits.ROWS:,} rows. Split it over several runs.")
