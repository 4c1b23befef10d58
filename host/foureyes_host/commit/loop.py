"""The one write path: take whatever commands are waiting, with no timer, and commit them together."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import asyncpg

from foureyes import limits
from foureyes.errors import FoureyesError, Unavailable
from foureyes.telemetry import logs
from foureyes_host.commit.batch import Batch, Command, Wants
from foureyes_host.commit.cached_batch import RecalledBatch, can_recall
from foureyes_host.commit.fairness import Load, Pending, Turn, Waiting
from foureyes_host.commit.overload import Pushback
from foureyes_host.follow_ups import run_own_steps
from foureyes_host.queue.dispatcher import Backlog, Dispatcher
from foureyes_host.queue.leases import Handout
from foureyes_host.settings import HostSettings
from foureyes_host.store.catalog import Catalog
from foureyes_host.store.database import Database, explain

_Result = TypeVar("_Result")
_log = logs.get_logger()

_QUEUED_COMMANDS = 100_000
_QUEUED_BYTES = 256 * limits.MIB

# A halt waits for every batch that might hand out a step or start an effect, and every later one sees it.
_ALONE = "SELECT pg_advisory_xact_lock(hashtext('foureyes halts'), 0)"
_TOGETHER = _ALONE.replace("xact_lock", "xact_lock_shared")

# Another host got there first. A fresh look settles it.
_RACES = (asyncpg.UniqueViolationError, asyncpg.DeadlockDetectedError)
_RACE_TRIES = 5

_WITHOUT_A_PAUSE = 16
"""After so many commands, the streams and the write that is under way get a turn."""

_AHEAD = 3
"""So many full batches may be unwritten while the next is made. Postgres pauses for each new WAL file."""

_RECALL_PAUSE_SECONDS = 1
"""After a batch from memory has been wasted, as happens while two hosts work on the same runs."""


class _Made(NamedTuple):
    """A batch, and what is to be sent and answered once it has committed."""

    batch: Batch
    handout: Handout
    outcomes: list[Any]

    async def apply(self, pending: list[Pending], hand_out: bool) -> None:
        batch = self.batch
        for number, it in enumerate(pending, 1):
            try:
                self.outcomes.append(await it.command.apply(batch))
            except FoureyesError as error:
                self.outcomes.append(error)
            if number % _WITHOUT_A_PAUSE == 0:
                await asyncio.sleep(0)
        await run_own_steps(batch)
        await batch.agents.open_mailboxes(batch.now)
        if hand_out:
            await self.handout.prepare(batch)


class CommitLoop:
    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        dispatcher: Dispatcher,
        backlog: Backlog,
        waiting: Waiting,
        settings: HostSettings,
        pushback: Pushback,
        after_commit: Callable[[Batch], None],
    ) -> None:
        self._database = database
        self._catalog = catalog
        self._dispatcher = dispatcher
        self._backlog = backlog
        self._settings = settings
        self._pushback = pushback
        self._after_commit = after_commit
        self._waiting = waiting
        self._recall_from = 0.0
        self.load = Load()
        self._wake = asyncio.Event()

    def submit(self, command: Command[_Result], tenant: str = "") -> asyncio.Future[_Result]:
        """The future is resolved after the commit. Its only errors are `FoureyesError`s."""
        answer: asyncio.Future[_Result] = asyncio.get_running_loop().create_future()
        if self._waiting.count >= _QUEUED_COMMANDS or self._waiting.size >= _QUEUED_BYTES:
            answer.set_exception(self._pushback.refuse("commands", "The host has too many commands waiting."))
        else:
            self._waiting.add(tenant, Pending(command, answer, command.size))
            self._wake.set()
        return answer

    def wake(self) -> None:
        """There may be new credit, or new work to spend it on."""
        if self._backlog.has_work():
            self._wake.set()

    async def run(self) -> None:
        """Batches from memory are made while earlier ones are written, since they share no run with those."""
        unwritten = deque[asyncio.Task[None]]()
        try:
            while True:
                with self.load.idle():
                    await self._wake.wait()
                self._wake.clear()
                while self._waiting.count or self._backlog.has_work():
                    turn = self._waiting.take(self._backlog.claimable())
                    if recalled := await self._recall(turn):
                        after = unwritten[-1] if unwritten else None
                        unwritten.append(asyncio.create_task(self._write_recalled(turn, recalled, after)))
                        await _until_left(unwritten, _AHEAD if self._waiting.has_full_turn else 1)
                        await asyncio.sleep(0)
                    else:
                        await _until_left(unwritten, 0)
                        if not await self._settle(*turn):
                            await asyncio.sleep(0.2)
        finally:
            for task in unwritten:
                task.cancel()

    async def _recall(self, turn: Turn) -> _Made | None:
        """`None` if it takes the database to make this batch."""
        if time.monotonic() < self._recall_from or (turn.claims and self._backlog.has_work()):
            return None
        if not can_recall(self._catalog, wants := _wants(turn.pending)):
            return None
        batch = RecalledBatch(self._database, self._catalog, self._settings)
        made = _Made(batch, Handout(self._dispatcher, self._backlog, 0), [])
        with suppress(Exception):  # a locked batch meets any real fault again, and deals with it
            await batch.recall(wants)
            await made.apply(turn.pending, hand_out=True)
            # A refusal may rest on something that is not checked, such as a key being new.
            if not any(isinstance(it, FoureyesError) for it in made.outcomes):
                return made
        self._discard(made)
        return None

    async def _write_recalled(self, turn: Turn, made: _Made, after: asyncio.Task[None] | None) -> None:
        if after:
            await after
        try:
            await made.batch.write()
        except Unavailable as error:
            self._discard(made)
            _answer(turn.pending, [error] * len(turn.pending))
        except Exception:
            self._discard(made)
            await self._settle(*turn)
        else:
            await self._conclude(turn.pending, made)
        self.wake()

    def _discard(self, made: _Made) -> None:
        made.handout.refund()
        self._recall_from = time.monotonic() + _RECALL_PAUSE_SECONDS

    async def _settle(self, pending: list[Pending], claims: int | None, tries: int = 1) -> bool:
        """Answer every command. A batch that fails is halved until the command at fault stands alone.

        The halves have no `claims`, and hand out nothing.
        """
        try:
            made = await self._commit_locked(pending, claims)
        except Unavailable as error:
            _answer(pending, [error] * len(pending))
            return False
        except Exception as error:
            if isinstance(error, _RACES) and tries < _RACE_TRIES:
                return await self._settle(pending, claims, tries + 1)
            if len(pending) > 1 or (pending and claims is not None):
                half = (len(pending) + 1) // 2
                parts = [part for part in (pending[:half], pending[half:]) if part]
                return all([await self._settle(part, None) for part in parts])
            if (told := explain(error)) is None or not pending:
                _log.error(
                    "commit.failed", commands=[type(it.command).__name__ for it in pending], exc_info=error
                )
            _answer(
                pending,
                [told or FoureyesError("The host failed on this. Its log has the cause.")] * len(pending),
            )
            return bool(pending)
        await self._conclude(pending, made)
        return True

    async def _commit_locked(self, pending: list[Pending], claims: int | None) -> _Made:
        wants, handout = _wants(pending), Handout(self._dispatcher, self._backlog, claims or 0)
        try:
            async with self._database.transaction(_ALONE if wants.is_alone else _TOGETHER) as db:
                batch = Batch(db, self._catalog, self._settings, self._database.clock_offset)
                await batch.load(wants)
                made = _Made(batch, handout, [])
                await made.apply(pending, hand_out=claims is not None)
                await batch.write()
        except BaseException:
            handout.refund()
            raise
        return made

    async def _conclude(self, pending: list[Pending], made: _Made) -> None:
        made.handout.send()
        self._after_commit(made.batch)
        await asyncio.sleep(0)  # so that the next steps and the results go out first
        made.batch.remember()
        _answer(pending, made.outcomes)


async def _until_left(tasks: deque[asyncio.Task[None]], most: int) -> None:
    while len(tasks) > most or (tasks and tasks[0].done()):
        await tasks.popleft()


def _wants(pending: list[Pending]) -> Wants:
    wants = Wants()
    for it in pending:
        it.command.want(wants)
    return wants


def _answer(pending: list[Pending], outcomes: list[Any]) -> None:
    for (_, answer, _), outcome in zip(pending, outcomes, strict=True):
        if answer.done():
            continue
        if isinstance(outcome, FoureyesError):
            answer.set_exception(outcome)
        else:
            answer.set_result(outcome)
