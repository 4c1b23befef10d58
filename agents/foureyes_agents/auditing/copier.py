"""Has each tenant's latest checkpoint stamped and copied, in rounds, on threads that no seal waits for."""

import asyncio
import random
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import TypeVar

from foureyes.client import sealing
from foureyes.client.client import Client
from foureyes.client.sealing import CopyReport
from foureyes.errors import Conflict, FoureyesError
from foureyes.evidence.copies import NOTE, STAMP, stem_of
from foureyes.evidence.notes import NOTE_BYTES, Checkpoint
from foureyes.places import Place, open_place
from foureyes.telemetry import logs
from foureyes_agents.auditing.destinations import CopySettings, Stamper
from foureyes_agents.auditing.outbox import OUTBOX, Item, Outbox
from foureyes_agents.auditing.witness import Witness

_log = logs.get_logger()
_AT_ONCE = 8
_Result = TypeVar("_Result")


class Copier:
    def __init__(self, outbox: Outbox, place: Place, stamper: Stamper | None) -> None:
        self._outbox, self._place, self._stamper = outbox, place, stamper
        self._faults = {"copying": "", "stamping": ""}
        self.stopping = threading.Event()

    def round(self, checkpoints: Iterable[Checkpoint]) -> dict[str, CopyReport]:
        """It blocks. Gives how things stand for each tenant."""
        outbox, stamper, stamp_fault = self._outbox, self._stamper, ""
        outbox.take(checkpoints, time.time())
        if stamper:
            stamp_fault = self._each(
                outbox.unstamped(), lambda it: (it, stamper.stamp(it.note.encode())), outbox.note_stamped
            )
        copy_fault = self._each(outbox.unsent(), self._send, outbox.note_sent)
        lock_fault = "" if copy_fault else self._lock_fault()
        for what, fault in (("copying", copy_fault or lock_fault), ("stamping", stamp_fault)):
            if fault:
                _log.error(f"audit.{what}_failed", cause=fault)
            elif self._faults[what]:
                _log.info(f"audit.{what}_recovered")
            self._faults[what] = fault
        return {
            tenant: CopyReport(
                copied,
                stamped if stamper else None,
                copy_fault if owes_copy else lock_fault,
                stamp_fault if owes_stamp else "",
            )
            for tenant, copied, stamped, owes_copy, owes_stamp in outbox.progress()
        }

    def _each(
        self, ids: list[int], work: Callable[[Item], _Result], keep: Callable[[Sequence[_Result]], None]
    ) -> str:
        """Gives a fault, if there was one. An outage costs one group's timeout, and not every item's."""
        random.shuffle(ids)  # or a few that always fail could keep the rest waiting
        fault = ""
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for start in range(0, len(ids), _AT_ONCE):
                if self.stopping.is_set():
                    break
                done = []
                for it in [pool.submit(work, self._outbox.item(id)) for id in ids[start : start + _AT_ONCE]]:
                    try:
                        done.append(it.result())
                    except FoureyesError as error:
                        fault = str(error)
                if not done:
                    break
                keep(done)
        return fault

    def _send(self, item: Item) -> Item:
        note = item.note.encode()
        stem = stem_of(item.tenant, item.size, note)
        if not self._place.create(stem + NOTE, note) and self._place.read(stem + NOTE, NOTE_BYTES) != note:
            raise Conflict(f"{self._place} has something else under the name {stem}{NOTE}.")
        if item.stamp:
            self._place.create(stem + STAMP, item.stamp)
        return item

    def _lock_fault(self) -> str:
        if self.stopping.is_set() or not (it := self._outbox.last_sent()):
            return ""
        try:
            is_locked = self._place.is_locked(stem_of(it.tenant, it.size, it.note.encode()) + NOTE)
        except FoureyesError as error:
            return str(error)
        return (is_locked is False) * (
            f"The latest copy in {self._place} shows no object lock, so it can be removed. Give the bucket "
            "a default retention, and the agent s3:GetObjectRetention."
        )


@asynccontextmanager
async def copying(client: Client, witness: Witness, folder: Path) -> AsyncIterator[None]:
    """While the block runs, if the settings ask for it."""
    settings = CopySettings.load()
    if not settings.copies and not (folder / OUTBOX).exists():
        yield
        return
    place, stamper = open_place(settings.copies) if settings.copies else None, settings.stamper()
    with closing(Outbox(folder, str(place))) as outbox, ThreadPoolExecutor(1) as thread:
        copier = Copier(outbox, place, stamper) if place else None
        task = asyncio.create_task(_keep_copying(client, witness, copier, thread, settings.copy_seconds))
        try:
            yield
        finally:
            if copier:
                copier.stopping.set()
            task.cancel()
            await asyncio.wait([task])
            await asyncio.to_thread(thread.shutdown)


async def _keep_copying(
    client: Client, witness: Witness, copier: Copier | None, thread: ThreadPoolExecutor, seconds: float
) -> None:
    """With no copier, copying has been turned off, and the host is only told so."""
    told: dict[str, CopyReport] = {}
    while True:
        due, tenants = time.monotonic() + seconds, [*told]
        try:
            checkpoints = witness.checkpoints()
            tenants = [it.tenant for it in checkpoints]
            reports = dict.fromkeys(tenants, CopyReport())
            if copier:
                reports = await asyncio.wrap_future(thread.submit(copier.round, checkpoints))
        except Exception as error:  # as with a full volume. It must neither stop sealing nor go unseen
            fault = f"The audit agent could not finish a round of copies: {type(error).__name__}."
            _log.error("audit.copying_failed", cause=fault, exc_info=error)
            reports = {it: told.get(it, CopyReport(0))._replace(copy_fault=fault) for it in tenants}
        changed = [(tenant, it) for tenant, it in reports.items() if told.get(tenant) != it]
        random.shuffle(changed)
        try:
            async with asyncio.timeout(max(seconds, 5)):  # copies matter most when the hosts are gone
                for tenant, report in changed:
                    try:
                        await sealing.report_copies(client.for_tenant(tenant), report)
                        told[tenant] = report
                    except FoureyesError as error:
                        _log.warning("audit.copies_unreported", tenant=tenant, cause=str(error))
        except TimeoutError:
            _log.warning("audit.copies_unreported", cause="No host answered in time.")
        await asyncio.sleep(due - time.monotonic())
