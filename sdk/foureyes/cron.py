"""The times at which a cron expression fires in a time zone."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from heapq import merge
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from foureyes import limits
from foureyes.errors import InvalidInput
from foureyes.text.times import read_zone

_YEARS = range(1980, 3000)
_MOST_SHIFT = timedelta(hours=3)
"""By which any zone sets its clocks back."""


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
        zone, moment = read_zone(self.zone), moment.astimezone(UTC)
        if any(it.startswith("*") for it in self.expression.split()[:2]):
            times: Iterator[datetime] = merge(*(self._shown(moment, zone, fold) for fold in (0, 1)))
        else:  # cronsim gives such a time once, whether the clocks repeat it or pass over it
            times = (it.astimezone(UTC) for it in self._matches(moment.astimezone(zone)))
        for time in takewhile(lambda it: it.year in _YEARS, times):
            if time > moment:  # from within an hour that is repeated, cronsim gives times of its first pass
                yield (moment := time)

    def _shown(self, moment: datetime, zone: ZoneInfo, fold: int) -> Iterator[datetime]:
        """When the clocks show a match. cronsim's own way misses some where they move by half an hour."""
        # If they are about to go back, they will show again what they showed a while ago.
        now, soon = (it.astimezone(zone).replace(tzinfo=None) for it in (moment, moment + _MOST_SHIFT))
        start = min(now, soon - _MOST_SHIFT)
        for face in takewhile(lambda it: it.year <= _YEARS.stop, self._matches(start)):
            time = face.replace(tzinfo=zone, fold=fold).astimezone(UTC)
            if time.astimezone(zone).replace(tzinfo=None) == face:
                yield time

    def _matches(self, start: datetime) -> Iterator[datetime]:
        try:
            return CronSim(self.expression, start)
        except CronSimError as error:
            raise InvalidInput(
                f"The cron expression {self.expression!r} can never fire: {str(error).lower()}."
            ) from None

    def since(self, moment: datetime) -> Iterator[datetime]:
        """With `moment` itself, if it is one."""
        _check_year(moment)
        return self.after(moment.astimezone(UTC) - timedelta(microseconds=1))

    def local(self, time: datetime) -> datetime:
        return time.astimezone(read_zone(self.zone))


def _check_year(moment: datetime) -> None:
    if moment.year not in _YEARS:
        raise InvalidInput(f"A schedule's times are in the years {_YEARS[0]} to {_YEARS[-1]}.")
