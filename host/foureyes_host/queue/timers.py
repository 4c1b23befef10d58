"""Takes back leases whose workers have gone quiet, and ends gates, runs and messages whose time is up."""

import asyncio
import time

from foureyes.ids import StepId
from foureyes_host.commit.batch import Command
from foureyes_host.commit.loop import CommitLoop
from foureyes_host.messages.sending import ExpireMessage
from foureyes_host.queue.reports import ExpireLease
from foureyes_host.runs.submit import ExpireGate, RingAlarm
from foureyes_host.store.database import Database

_RECONNECT_SECONDS = 2.0


class Expiry:
    def __init__(self, database: Database, commits: CommitLoop, lease_seconds: float) -> None:
        self._database = database
        self._commits = commits
        self._grace = min(lease_seconds, _RECONNECT_SECONDS)
        self._stall = 0.8 * lease_seconds
        """A lease that is being renewed has at least this long left."""
        self._up_since = 0.0
        self._answered_at: float | None = None
        self._had_stalled = False

    async def sweep(self, *, at_once: bool = False) -> bool:
        """Gives whether it found anything, in which case there may be more.

        Unless `at_once`, a host that has just come up or got its database back leaves leases alone.
        """
        answered_at, self._answered_at = self._answered_at, None
        due = await self._database.fetch("expired", self._database.clock_offset)
        self._answered_at = now = time.monotonic()
        has_stalled = answered_at is not None and now - answered_at > self._stall
        could_not_renew = answered_at is None or self._database.outages.stops_writes
        # Not twice running, or a database that stays slow would keep every lease.
        if could_not_renew or (has_stalled and not self._had_stalled):
            self._up_since = now
        self._had_stalled = has_stalled
        if not at_once and now - self._up_since < self._grace:
            # The silence may be our own outage, so workers get time to come back and renew.
            due = [row for row in due if row[0] != "lease"]
        # In its tenant's line, an expiry cannot overtake a result that has arrived.
        await asyncio.gather(*(self._commits.submit(_command(*row), row[1]) for row in due))
        return bool(due)


def _command(kind: str, tenant: str, id: str) -> Command[None]:
    match kind:
        case "lease":
            return ExpireLease(tenant, id)
        case "message":
            return ExpireMessage(tenant, id)
        case "alarm":
            return RingAlarm(id)
    gate = StepId.parse(id)
    assert gate is not None
    return ExpireGate(gate)
