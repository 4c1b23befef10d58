"""Finds the leases, messages and timers whose time is up, and has each dealt with in its tenant's line."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from foureyes.errors import Overloaded, Unavailable
from foureyes.telemetry import logs
from foureyes_host.commit.batch import Command
from foureyes_host.commit.loop import CommitLoop
from foureyes_host.store.database import Database

_log = logs.get_logger()
_RECONNECT_SECONDS = 2.0
_AT_A_TIME = 1_000
_RETRY_SECONDS = 30


class Timers:
    def __init__(
        self,
        database: Database,
        commits: CommitLoop,
        lease_seconds: float,
        commands: Mapping[str, Callable[[str, str], Command[None]]],
    ) -> None:
        """`commands` makes one from a tenant and an id, for each kind that the query `due` gives."""
        self._database = database
        self._commits = commits
        self._commands = commands
        self._grace = min(lease_seconds, _RECONNECT_SECONDS)
        self._stall = 0.8 * lease_seconds
        """A lease that is being renewed has at least this long left."""
        self._up_since = 0.0
        self._answered_at: float | None = None
        self._had_stalled = False
        self._unanswered: dict[tuple[str, str], asyncio.Future[None]] = {}
        self._failed: set[tuple[str, str]] = set()
        """These are looked past for a while, so that they hold up no other."""

    async def sweep(self, *, at_once: bool = False, patience: float | None = None) -> bool:
        """Gives whether it found anything new, in which case there may be more.

        Unless `at_once`, a host that has just come up or got its database back leaves leases alone.
        """
        answered_at, self._answered_at = self._answered_at, None
        most = _AT_A_TIME + len(self._failed) + min(len(self._unanswered), _AT_A_TIME)
        due = await self._database.fetch("due", self._database.clock_offset, most)
        spares_leases = self._may_be_to_blame(answered_at) and not at_once
        is_new, answers = False, []
        for kind, tenant, id in due:
            if (key := (kind, id)) in self._failed or (kind == "lease" and spares_leases):
                continue
            if key not in self._unanswered:
                with suppress(Overloaded):
                    # In its tenant's line, an expiry cannot overtake a result that has arrived.
                    self._unanswered[key] = self._commits.submit(self._commands[kind](tenant, id))
                    self._unanswered[key].add_done_callback(partial(self._note_answer, key))
                    is_new = True
            answers += [self._unanswered[key]] if key in self._unanswered else []
        if answers and (is_new or patience is None):
            await asyncio.wait(answers, timeout=patience)
        return is_new

    def _may_be_to_blame(self, answered_at: float | None) -> bool:
        """Whether workers' silence may be this host's own outage. They then get time to renew."""
        self._answered_at = now = time.monotonic()
        has_stalled = answered_at is not None and now - answered_at > self._stall
        could_not_renew = answered_at is None or self._database.outages.stops_writes
        # Not twice running, or a database that stays slow would keep every lease.
        if could_not_renew or (has_stalled and not self._had_stalled):
            self._up_since = now
        self._had_stalled = has_stalled
        return now - self._up_since < self._grace

    def _note_answer(self, key: tuple[str, str], answer: asyncio.Future[None]) -> None:
        del self._unanswered[key]
        if error := answer.exception():
            if not isinstance(error, Unavailable):  # `Outages` has logged that
                _log.error("timer.failed", kind=key[0], id=key[1], cause=str(error))
            self._failed.add(key)
            seconds = 0.5 if isinstance(error, Unavailable) else _RETRY_SECONDS
            asyncio.get_running_loop().call_later(seconds, self._failed.discard, key)
