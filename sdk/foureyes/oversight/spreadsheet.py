"""The report on oversight as CSV."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from decimal import Decimal
from typing import Any, TextIO

from foureyes.oversight.figures import Oversight, Sums
from foureyes.text import spreadsheets


def write_csv(file: TextIO, report: Oversight, *, people: bool) -> None:
    """A row for each workflow and period, or else for each person in those. Columns are as `gates.opened`."""
    blank = Sums().of_person("", "", "", "") if people else Sums().of_workflow("", "", "")
    rows = [dict(_cells(asdict(it))) for it in (report.people if people else report.workflows)]
    fixed = [*dict(_cells(asdict(blank)))]
    # Stop reasons and currencies come last, so that no other column moves from one report to the next.
    columns = [*fixed, *sorted({name for row in rows for name in row}.difference(fixed))]
    spreadsheets.write(file, columns, ([row.get(name, 0) for name in columns] for row in rows))


def _cells(fields: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{key}", Decimal(it)) for key, it in value.items())
        else:
            yield name, value
