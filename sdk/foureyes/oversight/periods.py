"""The periods of a report: days, weeks or months in a time zone."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from foureyes import limits
from foureyes.errors import InvalidInput
from foureyes.evidence.period import Period

_QUARTER = timedelta(minutes=15)
_EARLIEST, _LATEST = datetime(2000, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)
_USUAL_DAYS = 30
NEXT_START: dict[str, Callable[[date], date]] = {
    "day": lambda day: day + timedelta(days=1),
    "week": lambda day: day + timedelta(days=7 - day.weekday()),
    "month": lambda day: (day.replace(day=28) + timedelta(days=4)).replace(day=1),
}


def quarter_of(moment: datetime) -> datetime:
    """The start of its quarter of an hour, in UTC. Figures are kept by those."""
    return _EARLIEST + (moment - _EARLIEST) // _QUARTER * _QUARTER


def edges(
    since: datetime | None, until: datetime | None, by: str, zone: ZoneInfo, now: datetime
) -> list[datetime]:
    """The start of each period, and the end of the last. The two ends move out to whole quarters."""
    if by and by not in NEXT_START:
        raise InvalidInput(f"A report is by day, week or month, and not by {by[:70]!r}.")
    if not all(_EARLIEST <= it < _LATEST for it in Period.of(since, until) if it):
        raise InvalidInput(f"A report is about the years {_EARLIEST.year} to {_LATEST.year - 1}.")
    until = until or _midnight(now.astimezone(zone).date() + timedelta(days=1), zone)
    since = since or _midnight(until.astimezone(zone).date() - timedelta(days=_USUAL_DAYS), zone)
    if since >= until:
        raise InvalidInput("The period starts after today. Give an earlier start.")
    found, end = [quarter_of(since)], quarter_of(until - timedelta.resolution) + _QUARTER
    day = found[0].astimezone(zone).date()
    while by and (start := _midnight(day := NEXT_START[by](day), zone)) < end:
        if len(found) == limits.REPORT_PERIODS:
            raise InvalidInput(
                f"A report has at most {limits.REPORT_PERIODS} periods. Ask for longer ones, or less time."
            )
        if start > found[-1]:  # a zone can skip a day
            found.append(start)
    return [*found, end]


def _midnight(day: date, zone: ZoneInfo) -> datetime:
    """Where the clocks skip midnight, when they do so. Where they repeat it, the first."""
    return datetime.combine(day, time(), zone).astimezone(UTC)
