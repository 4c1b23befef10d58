"""The times at which a cron expression fires in a time zone."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from foureyes import limits
from foureyes.errors import InvalidInput

_YEARS = range(1980, 3000)


@dataclass(frozen=True, slots=True)
class Cron:
    expression: str
    zone: str

    def check(self, now: datetime) -> None:
        """Raises `InvalidInput` unless it has a time after `now`."""
        text = self.expression
        if len(text.split()) != 5 or len(text) > limits.CRON_CHARS or not text.isprintable():
            raise InvalidInput(
                f"{text[:70]!r} is not a cron expression, which has five fields in at most "
                f"{limits.CRON_CHARS} characters: minute, hour, day of the month, month and day of the week. "
                "There is none for seconds. '30 2 * * *' is each night at 02:30."
            )
        self.next_after(now)

    def next_after(self, moment: datetime) -> datetime:
        if (time := next(self.after(moment), None)) is None:
            raise InvalidInput(f"The cron expression {self.expression!r} never fires: no date matches it.")
        return time

    def after(self, moment: datetime) -> Iterator[datetime]:
        """In UTC, since Python compares two times of one zone by their clocks' faces."""
        _check_year(moment)
        try:
            times = CronSim(self.expression, moment.astimezone(_zone(self.zone)))
        except CronSimError as error:
            raise InvalidInput(
                f"The cron expression {self.expression!r} can never fire: {str(error).lower()}."
            ) from None
        for time in (it.astimezone(UTC) for it in times):
            if time.year not in _YEARS:
                return
            # From within an hour that the clocks repeat, cronsim gives times of its first pass.
            if time > moment:
                yield (moment := time)

    def since(self, moment: datetime) -> Iterator[datetime]:
        """With `moment` itself, if it is one."""
        _check_year(moment)
        return self.after(moment.astimezone(UTC) - timedelta(microseconds=1))

    def local(self, time: datetime) -> datetime:
        return time.astimezone(_zone(self.zone))


def _check_year(moment: datetime) -> None:
    if moment.year not in _YEARS:
        raise InvalidInput(f"A schedule's times are in the years {_YEARS[0]} to {_YEARS[-1]}.")


@cache
def _zone_names() -> dict[str, str]:
    """`localtime` is whatever the machine is set to, so hosts could disagree on it."""
    return {it.lower(): it for it in available_timezones() - {"localtime", "Factory"}}


def _zone(name: str) -> ZoneInfo:
    """`ZoneInfo` alone would take any file's name, and in any case where the file system does."""
    names, typed = _zone_names(), name[:70].lower()
    if names.get(typed) == name:
        return ZoneInfo(name)
    near = [it for it in names if it.endswith(f"/{typed}") and typed not in names]
    near = near or get_close_matches(typed, names, 1)
    hint = f"The nearest is {names[near[0]]}." if near else "Give one such as Europe/London, or UTC."
    raise InvalidInput(f"There is no time zone {name[:70]!r}. {hint}")
