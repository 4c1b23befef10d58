"""Reads one column of a CSV file as people and spreadsheets save it. What is ambiguous is refused.

The text is a request, so cutting it is the worst outcome: `$50,000` must never be read as `$50`.
"""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from foureyes import limits
from foureyes.codec import payloads
from foureyes.errors import InvalidInput
from foureyes.text.wording import counted

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 30
_HEADER_CHARS = 32_768
_QUOTED_LINE = re.compile(r'[ \t]*"((?:[^"]++|"")*+)"[ \t]*(?:\r\n|\r|\n|\Z)')
_ANY_LINE = re.compile(r"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
_LINE_BREAK = re.compile(r"\r\n|\r|\n")


class Row(NamedTuple):
    line: int
    text: str


class Column(NamedTuple):
    rows: list[Row]
    skipped: int
    """How many lines with text were above the header."""


class _Header(NamedTuple):
    start: int
    end: int
    delimiter: str
    names: list[str]


class _BadLine(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


def read_column(path: Path, column: str, encoding: str = "utf-8") -> Column:
    """Every row is checked before any is returned."""
    csv.field_size_limit(sys.maxsize)
    lines = _without_fence(_lines(path, _decode(path, encoding)))
    candidates = list(_possible_headers(lines))
    if not candidates:
        raise InvalidInput(f"{path} is empty. It needs a header, and a row for each request.")
    header = _find_header(candidates, column)
    if header is None:
        names = ", ".join(f"'{name.strip()[:60]}'" for name in _likeliest(candidates).names if name.strip())
        raise InvalidInput(f"{path} has no column '{column}'. Its columns are {names}.")
    try:
        read = _whole_lines if len(header.names) == 1 else _cells
        rows = [_checked(row, column) for row in read(lines, header, column)]
    except _BadLine as error:
        raise InvalidInput(f"{path}, {error} Nothing was submitted.") from None
    if not rows:
        raise InvalidInput(f"{path} has no rows under its header, so there is nothing to submit.")
    return Column(rows, sum(not _is_blank(line) for line in lines[: header.start]))


def _decode(path: Path, encoding: str) -> str:
    with path.open("rb") as file:
        data = file.read(limits.BATCH_FILE_BYTES + 1)
    if len(data) > limits.BATCH_FILE_BYTES:
        raise InvalidInput(
            f"{path} is over the limit of {limits.BATCH_FILE_BYTES // limits.MIB} MiB. Split it."
        )
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InvalidInput(f"'{encoding}' is not an encoding. Try utf-8, utf-16 or cp1252.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(
            f"{path}, line {line}: the text is not {encoding}. Save it as CSV in UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None


def _lines(path: Path, text: str) -> list[str]:
    lines = list(islice(io.StringIO(text, newline=""), limits.BATCH_FILE_LINES + 1))
    if len(lines) > limits.BATCH_FILE_LINES:
        raise InvalidInput(f"{path} is over the limit of {limits.BATCH_FILE_LINES:,} lines. Split it.")
    if max(map(len, lines), default=0) > 2 * limits.PAYLOAD_BYTES:  # a quote is written twice
        raise InvalidInput(
            f"{path} has a line that is far over the limit of {limits.PAYLOAD_BYTES:,} bytes for a request."
        )
    return lines


def _without_fence(lines: list[str]) -> list[str]:
    """A table pasted from a chat keeps Markdown's fences, and the closing one would become a request."""
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if filled and lines[filled[0]].startswith("```") and lines[filled[-1]].strip() == "```":
        lines[filled[0]] = lines[filled[-1]] = "\n"
    return lines


def _name(text: str) -> str:
    return re.sub(r"[\s_\ufeff-]+", "", text).casefold()


def _is_blank(text: str) -> bool:
    return not text.strip().strip(f'{_DELIMITERS} "')


def _possible_headers(lines: Sequence[str]) -> Iterator[_Header]:
    filled = (start for start, line in enumerate(lines) if not _is_blank(line))
    for start in islice(filled, _HEADER_WITHIN_LINES):
        # A quote that is never closed would make a name of the rest of the file.
        head = io.StringIO(
            "".join(it[:_HEADER_CHARS] for it in lines[start : start + 100])[:_HEADER_CHARS], ""
        )
        window = head.readlines()
        for delimiter in _DELIMITERS:
            reader = csv.reader(window, delimiter=delimiter, skipinitialspace=True)
            names = next(reader)
            yield _Header(start, start + reader.line_num, delimiter, names)


def _width(header: _Header) -> int:
    return sum(bool(name.strip()) for name in header.names)


def _find_header(candidates: Sequence[_Header], column: str) -> _Header | None:
    """The first row that has this name, split by the delimiter that gives it the most cells."""
    naming = [each for each in candidates if _name(column) and _name(column) in map(_name, each.names)]
    naming.sort(key=lambda each: (each.start, -len(each.names)))
    if not naming:
        return None
    # A title can be the column's own name.
    next_row = min((each.start for each in candidates if each.start >= naming[0].end), default=None)
    wider = (each for each in naming if each.start == next_row and _width(each) > 1)
    return next(wider, naming[0]) if _width(naming[0]) == 1 else naming[0]


def _likeliest(candidates: Sequence[_Header]) -> _Header:
    """Only for an error's message: the first row that has the shape of most rows."""
    shapes = Counter((each.delimiter, _width(each)) for each in candidates if _width(each) > 1)
    for shape, count in shapes.most_common(1):
        if count * 2 > len(candidates) / len(_DELIMITERS):
            return next(each for each in candidates if (each.delimiter, _width(each)) == shape)
    return max(candidates[: len(_DELIMITERS)], key=_width)


def _cells(lines: Sequence[str], header: _Header, column: str) -> Iterator[Row]:
    names = [_name(name) for name in header.names]
    if names.count(_name(column)) > 1:
        raise _BadLine(header.start + 1, f"two columns are named '{column}'. Rename one.")
    index = names.index(_name(column))
    named = max(number for number, name in enumerate(names, 1) if name)
    padded = f"{header.delimiter} " in lines[header.start]
    reader = csv.reader(lines[header.end :], delimiter=header.delimiter, skipinitialspace=padded, strict=True)
    line = header.end + 1
    try:
        for cells in reader:
            is_header = len(cells) == len(names) and [_name(cell) for cell in cells] == names
            if not is_header and "".join(cells).strip():
                if not named <= len(cells) <= len(names) or any(map(str.strip, cells[named:])):
                    raise _BadLine(
                        line,
                        f"the row has {counted(len(cells), 'cell')}, and the header names {named}. "
                        "Give each row every cell, and put double quotes "
                        f"around text that holds {header.delimiter!r}.",
                    )
                yield Row(line, cells[index])
            line = header.end + reader.line_num + 1
    except csv.Error:
        raise _unbalanced(line) from None


def _whole_lines(lines: Sequence[str], header: _Header, column: str) -> Iterator[Row]:
    """With one column there is nothing to split, so a comma belongs to the text."""
    body, position, line = "".join(lines[header.end :]), 0, header.end + 1
    while position < len(body):
        quoted = _QUOTED_LINE.match(body, position)
        match = quoted or _ANY_LINE.match(body, position)
        assert match is not None
        text = match[1].replace('""', '"') if quoted else match[1]
        if not quoted and text.lstrip().startswith('"') and text.count('"') % 2:
            raise _unbalanced(line)
        if not _is_blank(text) and _name(text) != _name(column):
            yield Row(line, text)
        position, line = match.end(), line + len(_LINE_BREAK.findall(match[0]))


def _unbalanced(line: int) -> _BadLine:
    return _BadLine(line, 'a quoted cell is not closed, or has text after it. Write a quote inside it as "".')


def _checked(row: Row, column: str) -> Row:
    if not row.text.strip():
        raise _BadLine(row.line, f"the cell in '{column}' is empty. Fill it in, or delete the row.")
    try:
        payloads.dump(row.text, f"cell in '{column}'")
    except InvalidInput as error:
        raise _BadLine(row.line, f"t{str(error)[1:]}") from None
    return row
