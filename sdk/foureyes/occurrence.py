"""One time of one schedule, and how the run for it is named."""

from datetime import UTC, datetime
from typing import NamedTuple

_PREFIX = "schedule/"


def utc_text(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


class Occurrence(NamedTuple):
    schedule: str
    time: datetime

    @property
    def key(self) -> str:
        """The run's idempotency key. No caller's may hold a tab, so none can take it first or pass for it."""
        return f"{_PREFIX}{self.schedule}\t{utc_text(self.time)}"

    @property
    def parent(self) -> str:
        """As the run's first record has it."""
        return f"{_PREFIX}{self.schedule}@{utc_text(self.time)}"

    @classmethod
    def of_parent(cls, parent: str | None) -> "Occurrence | None":
        if not (parent and parent.startswith(_PREFIX)):
            return None
        schedule, _, time = parent.removeprefix(_PREFIX).partition("@")
        return cls(schedule, datetime.fromisoformat(time))
