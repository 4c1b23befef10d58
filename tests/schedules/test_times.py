"""The times of a cron expression, with no host."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

import pytest

from foureyes import InvalidInput
from foureyes.cron import Cron

NOW = datetime(2027, 3, 1, tzinfo=UTC)
CHANGES = [
    ("Europe/London", "2027-03-28"),
    ("Europe/London", "2027-10-31"),
    ("Europe/Berlin", "2027-03-28"),
    ("Europe/Berlin", "2027-10-31"),
    ("America/New_York", "2027-03-14"),
    ("America/New_York", "2027-11-07"),
    ("Australia/Sydney", "2027-04-04"),
    ("Australia/Sydney", "2027-10-03"),
    ("Australia/Lord_Howe", "2027-04-04"),
    ("Australia/Lord_Howe", "2027-10-03"),
    ("America/Havana", "2027-03-14"),
    ("America/Havana", "2027-11-07"),
]


def shown(expression, zone, after, count):
    cron = Cron(expression, zone)
    return [cron.local(it).isoformat() for it in islice(cron.after(datetime.fromisoformat(after)), count)]


def around(cron, day):
    """Three days that start at a noon and hold that one, and the times in them."""
    start = Cron("0 12 * * *", cron.zone).next_after(
        datetime.fromisoformat(f"{day}T00:00Z") - timedelta(days=2)
    )
    end = start + timedelta(days=3)
    assert cron.local(start).utcoffset() != cron.local(end).utcoffset()
    return start, end, list(takewhile(lambda it: it <= end, cron.after(start)))


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_w7_a_daily_job_fires_once_on_a_night_that_the_clocks_change(zone, day):
    """From wherever the next time is looked for, as a host that starts in that night does."""
    for expression in ("30 0 * * *", "30 1 * * *", "30 2 * * *"):
        start, _, times = around(cron := Cron(expression, zone), day)
        days = [cron.local(it).date() for it in times]
        assert days == [days[0] + timedelta(days=n) for n in range(3)]
        for moment in (start + timedelta(minutes=20 * n) for n in range(3 * 58)):
            assert cron.next_after(moment) == min(it for it in times if it > moment)


def test_w7_a_time_that_is_passed_over_fires_at_the_change_and_one_that_is_repeated_the_first_time():
    assert shown("30 2 * * *", "America/New_York", "2027-03-13T12:00Z", 2) == [
        "2027-03-14T03:00:00-04:00",
        "2027-03-15T02:30:00-04:00",
    ]
    assert shown("30 1 * * *", "America/New_York", "2027-11-06T12:00Z", 2) == [
        "2027-11-07T01:30:00-04:00",
        "2027-11-08T01:30:00-05:00",
    ]


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_an_expression_with_a_star_for_its_minute_or_hour_fires_whenever_the_clocks_match(zone, day):
    for expression, matches in {
        "30 * * * *": lambda it: it.minute == 30,
        "0 */2 * * *": lambda it: it.minute == 0 and it.hour % 2 == 0,
        "*/30 0-2 * * 0": lambda it: it.hour <= 2 and it.isoweekday() == 7,
    }.items():
        start, _, times = around(cron := Cron(expression, zone), day)
        halves = [start + timedelta(minutes=30 * n) for n in range(1, 3 * 48 + 1)]
        assert times == [it for it in halves if matches(cron.local(it))]
        for moment in (it for it in halves if it < times[-1]):
            assert cron.next_after(moment) == min(it for it in times if it > moment)


@pytest.mark.parametrize(
    ("expression", "zone", "cause"),
    [
        ("* * * * * *", "UTC", "none for seconds"),
        ("@daily", "UTC", "five fields"),
        ("", "UTC", "five fields"),
        ("0 0 * *\n*", "UTC", "five fields"),
        ("0" + ",0" * 200 + " 0 * * *", "UTC", "400 characters"),
        ("0 0 30 2 *", "UTC", "never fire: bad day-of-month"),
        ("* * */31 2 MON#5", "UTC", "never fires"),
        ("0 24 * * *", "UTC", "bad hour"),
        ("*/0 * * * *", "UTC", "bad minute"),
        ("0 0 * * ²L", "UTC", "bad day-of-week"),
        ("0 0 * * *", "europe/london", "nearest is Europe/London"),
        ("0 0 * * *", "Zurich", "nearest is Europe/Zurich"),
        ("0 0 * * *", "utc", "nearest is UTC"),
        *(("0 0 * * *", it, "no time zone") for it in ("", "Mars/Base", "localtime", "Europe", "zone.tab")),
    ],
    ids=lambda it: it[:20],
)
def test_a_mistake_is_named(expression, zone, cause):
    with pytest.raises(InvalidInput, match=cause):
        Cron(expression, zone).check(NOW)


@pytest.mark.parametrize("moment", ["0001-01-01T00:00Z", "9999-12-31T23:59Z"])
def test_a_time_at_the_end_of_the_calendar_is_refused(moment):
    with pytest.raises(InvalidInput, match="1980 to 2999"):
        next(Cron("* * * * *", "Asia/Tokyo").since(datetime.fromisoformat(moment)))


@pytest.mark.slow
def test_zones_are_known_on_a_system_that_has_none():
    program = (
        "from datetime import *; from foureyes.cron import Cron;"
        "print(Cron('0 9 * * *', 'Asia/Tokyo').next_after(datetime(2027, 3, 1, 1, tzinfo=UTC)))"
    )
    environment = {**os.environ, "PYTHONTZPATH": ""}
    said = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert said == "2027-03-02 00:00:00+00:00\n"
