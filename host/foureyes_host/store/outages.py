"""Why the database is failing this host: what callers are told, what is logged, and when it is over."""

import time
from enum import Enum

import asyncpg

from foureyes.errors import Unavailable
from foureyes.telemetry import logs

_log = logs.get_logger()

_QUIET_SECONDS = 2
"""Callers retry at least every second, so a fault that has not been seen for this long has ended."""


class Cause(Enum):
    """Each value is what a caller is told."""

    UNREACHABLE = "The host cannot reach its database. Try again shortly."
    READ_ONLY = (
        "The host's database is read-only, so nothing can be written. Try again once an operator has made it "
        "writable, or has pointed the host at the primary."
    )
    DISK_FULL = (
        "The disk of the host's database is full, so nothing can be written. Try again once an operator has "
        "made room."
    )
    OUT_OF_MEMORY = "The host's database is out of memory. Try again shortly."
    NO_CONNECTION = "The host's database has no connection to spare. Try again shortly."


HEALTH_SERVICES = {Cause.READ_ONLY: "database-writable", Cause.DISK_FULL: "database-space"}
"""The causes that stop writes and leave reads working, each with the health service that reports it."""

_CAUSES = {
    asyncpg.ReadOnlySQLTransactionError: Cause.READ_ONLY,
    asyncpg.TargetServerAttributeNotMatched: Cause.READ_ONLY,  # every server in the URL is a standby
    asyncpg.DiskFullError: Cause.DISK_FULL,
    asyncpg.OutOfMemoryError: Cause.OUT_OF_MEMORY,
    asyncpg.TooManyConnectionsError: Cause.NO_CONNECTION,
}


def cause_of(error: BaseException) -> Cause:
    """A failure to connect has the driver's error as its `__cause__`."""
    for it in (error, error.__cause__):
        # Postgres may refuse a new connection so, with no SQLSTATE of its own, when it cannot write a cache.
        if isinstance(it, asyncpg.InternalServerError) and "could not write init file" in str(it):
            return Cause.DISK_FULL
        for kind, cause in _CAUSES.items():
            if isinstance(it, kind):
                return cause
    return Cause.UNREACHABLE


class Outages:
    """Logs each cause once when it begins, and once when it ends."""

    def __init__(self) -> None:
        self._last_seen: dict[Cause, float] = {}

    def __contains__(self, cause: Cause) -> bool:
        return cause in self._last_seen

    @property
    def stops_writes(self) -> bool:
        return any(cause in self for cause in HEALTH_SERVICES)

    def note(self, error: BaseException) -> Unavailable:
        """The text of these errors names files, servers and settings, and never a row's data."""
        if (cause := cause_of(error)) not in self:
            detail = str(error).partition("\n")[0] or type(error.__cause__ or error).__name__
            _log.error("database.unavailable", cause=cause.name.lower(), detail=detail)
        self._last_seen[cause] = time.monotonic()
        return Unavailable(cause.value)

    def note_working(self) -> None:
        """A probe has passed. That ends only the causes that real calls have stopped meeting too."""
        for cause, seen_at in list(self._last_seen.items()):
            if time.monotonic() - seen_at >= _QUIET_SECONDS:
                del self._last_seen[cause]
                _log.info("database.recovered", cause=cause.name.lower())
