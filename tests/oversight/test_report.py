"""A report's periods, its words and its CSV."""

import csv
import io
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from foureyes.oversight import wording
from foureyes.oversight.figures import Oversight, Sums, band_of
from foureyes.oversight.periods import edges
from foureyes.oversight.spreadsheet import write_csv
from foureyes_host.store.oversight import spans

NOW = datetime(2026, 3, 31, 23, 50, tzinfo=UTC)


def periods(since, until, by, zone):
    clocks = ZoneInfo(zone)
    given = (it and datetime.fromisoformat(it).replace(tzinfo=clocks) for it in (since, until))
    return edges(*given, by, clocks, NOW)


@pytest.mark.parametrize(
    ("zone", "since", "until", "hours"),
    [
        ("Europe/Berlin", "2026-03-28", "2026-03-31", [24, 23, 24]),
        ("Europe/Berlin", "2026-10-24", "2026-10-27", [24, 25, 24]),
        ("America/Havana", "2026-03-07", "2026-03-10", [24, 23, 24]),  # which has no midnight that day
        ("America/Havana", "2026-10-31", "2026-11-03", [24, 25, 24]),  # and two on this
        ("Australia/Lord_Howe", "2026-10-03", "2026-10-06", [24, 23.5, 24]),
        ("Pacific/Apia", "2011-12-29", "2012-01-01", [24, 24]),  # which left out the 30th
        ("Asia/Kathmandu", "2026-01-01T23:44", "2026-01-02T00:01", [0.5, 0.25]),
    ],
)
def test_a_day_is_as_long_as_its_zone_has_it(zone, since, until, hours):
    found = periods(since, until, "day", zone)
    assert [(end - start) / timedelta(hours=1) for start, end in pairwise(found)] == hours


@pytest.mark.parametrize(
    ("since", "until", "by", "zone", "expected"),
    [
        ("2026-01-01", "2026-01-13", "week", "UTC", "01-01 01-05 01-12 01-13"),
        ("2028-01-31", "2028-04-01", "month", "Asia/Kolkata", "01-31 02-01 03-01 04-01"),
        (None, None, "", "UTC", "03-02 04-01"),
        (None, None, "", "Asia/Tokyo", "03-03 04-02"),
        (None, "2026-03-31", "", "Europe/Berlin", "03-01 03-31"),
    ],
)
def test_weeks_start_on_monday_and_the_usual_period_is_thirty_days(since, until, by, zone, expected):
    found = [f"{it.astimezone(ZoneInfo(zone)):%m-%d %H:%M}" for it in periods(since, until, by, zone)]
    assert found == [f"{it} 00:00" for it in expected.split()]


@pytest.mark.parametrize("start", [0, 1, 95])
@pytest.mark.parametrize("length", [1, 95, 96, 97, 191, 192, 1_000])
def test_each_quarter_of_a_period_is_read_once_and_whole_days_as_days(start, length):
    midnight, quarter = datetime(2026, 1, 1, tzinfo=UTC), timedelta(minutes=15)
    read = {False: [], True: []}
    for _, is_days, *ends in spans([midnight + it * quarter for it in (start, start + length)]):
        read[is_days] += range(*((it - midnight) // quarter for it in ends))
    wanted = range(start, start + length)
    assert sorted(read[False] + read[True]) == [*wanted]
    assert read[True] == [it for it in wanted if it // 96 * 96 in wanted and it // 96 * 96 + 95 in wanted]


def test_a_band_has_its_start_and_not_its_end():
    bands = [band_of(timedelta(seconds=it)) for it in (-0.5, 4.999999, 5, 259_199, 259_200, 10**9)]
    assert bands == ["under_5s", "under_5s", "5s_to_15s", "1d_to_3d", "over_3d", "over_3d"]


def figures(sums, workflow="pay"):
    return Sums({name: Decimal(it) for name, it in sums.items()}).of_workflow(workflow, "then", "now")


@pytest.mark.parametrize(("quick", "slow", "is_warned"), [(4, 0, False), (3, 3, True), (3, 4, False)])
def test_a_warning_needs_five_approvals_of_which_half_were_quick(quick, slow, is_warned):
    times = {"under_5s": quick - 1, "5s_to_15s": 1, "15s_to_1min": slow}
    warning = wording.warning(figures({f"approval_times:{band}": it for band, it in times.items()}))
    assert warning == "In pay, 3 of 6 (50%) approvals came within 15 seconds of the gate opening." * is_warned


def test_rounding_never_hides_that_there_was_some():
    shares = [wording.share(*it) for it in ((0, 0), (0, 9), (1, 1_000), (999, 1_000))]
    assert shares == ["-", "0 of 9 (0%)", "1 of 1,000 (<1%)", "999 of 1,000 (>99%)"]
    spent = figures({"cost:EUR": "1234.567", "cost:USD": "0.000000123", "unpriced_calls": 2})
    assert wording.cost(spent) == "1,234.57 EUR + 0.00000012 USD + 2 unpriced calls"


def rows_of(workflows=(), persons=(), **options):
    write_csv(file := io.StringIO(newline=""), Oversight("", "", "UTC", [], workflows, persons), **options)
    return list(csv.reader(io.StringIO(file.getvalue().removeprefix("\ufeff"), newline="")))


def test_the_csv_has_numbers_as_numbers_and_a_column_for_each_ending_and_currency():
    first = figures({"started": 12, "gates:amended": 3, "outcomes:paid": 2, "cost:USD": "0.000000123"})
    [fixed] = rows_of(people=False)
    columns, *rows = rows_of([first, figures({"outcomes:failed": 1})], people=False)
    assert columns == [*fixed, "cost.USD", "outcomes.failed", "outcomes.paid"]
    wanted = [columns.index(it) for it in ("started", "gates.overturned", *columns[-3:])]
    assert [[row[it] for it in wanted] for row in rows] == [
        ["12", "3", "0.000000123", "0", "2"],
        ["0", "0", "0", "1", "0"],
    ]


def test_a_spreadsheet_runs_no_name_and_rounds_none():
    names = ["=1+1", " @x", "1e5", "007", 'a",\n=b']
    _, *rows = rows_of(persons=[Sums().of_person(it, "pay", "", "") for it in names], people=True)
    assert [row[0] for row in rows] == ["'=1+1", "' @x", "'1e5", "'007", 'a",\\n=b']
