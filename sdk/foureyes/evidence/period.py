"""A stretch of time, and which records lie in it."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, Self

from foureyes.errors import InvalidInput
from foureyes.records import MALFORMED, Record


class Period(NamedTuple):
    """`None` is an open end, and `until` is not in it."""

    since: datetime | None
    until: datetime | None

    @classmethod
    def of(cls, since: datetime | None, until: datetime | None) -> Self:
        if any(it and not it.tzinfo for it in (since, until)):
            raise InvalidInput("`since` and `until` need a time zone.")
        if since and until and since >= until:
            raise InvalidInput(
                "The period must end after it starts. Its end is exclusive, "
                "so for one day, end it on the next."
            )
        return cls(since, until)

    def as_fields(self) -> dict[str, str]:
        """Of a request. An open end is left out."""
        return {name: it.isoformat() for name, it in self._asdict().items() if it}

    def is_after(self, record: Record) -> bool:
        return bool(self.since and (at := _time(record)) and at < self.since)

    def is_before(self, record: Record) -> bool:
        return bool(self.until and (at := _time(record)) and at >= self.until)

    def includes(self, record: Record) -> bool:
        """A record whose time cannot be read counts as inside, so that it is exported and checked."""
        return not (self.is_after(record) or self.is_before(record))


class Edges:
    """Tells the records that a period's bundle has only to prove its ends. It must be shown all first."""

    def __init__(self, period: Period) -> None:
        self._period = period
        self._runs_inside: set[str | None] = set()

    def add(self, record: Record) -> None:
        if self._period.includes(record):
            self._runs_inside.add(_run(record))

    def __contains__(self, record: Record) -> bool:
        run_id = _run(record)
        return run_id not in self._runs_inside if run_id else not self._period.includes(record)


class Others:
    """The edges of a stretch: the records of the runs that another bundle holds."""

    def __init__(self, run_ids: Iterable[str]) -> None:
        self._run_ids = frozenset(run_ids)

    def __contains__(self, record: Record) -> bool:
        return bool(self._run_ids) and _run(record) in self._run_ids


def _time(record: Record) -> datetime | None:
    try:
        moment = datetime.fromisoformat(record.ts)
    except MALFORMED:
        return None
    return moment if moment.tzinfo else None


def _run(record: Record) -> str | None:
    try:
        return str(record.run_id) if record.run_id else None
    except MALFORMED:
        return None
