"""The calls that only the audit agent and its commands make, and that are no part of the public client."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from foureyes.client import decode
from foureyes.client.records import Records
from foureyes.client.values import Log, Summary
from foureyes.errors import Conflict
from foureyes.records import Record
from foureyes_protos import records_pb2

_POLL_SECONDS = 0.25


class Stretch(NamedTuple):
    """Each part is whole or empty."""

    lines: Sequence[bytes] = ()
    hashes: Sequence[bytes] = ()
    """Of the whole subtrees before it."""
    endings: Sequence[Record] = ()
    """The chain of each run that ends in it."""


class CopyReport(NamedTuple):
    """A size is `None` where that is turned off."""

    copied: int | None = None
    stamped: int | None = None
    copy_fault: str = ""
    stamp_fault: str = ""


async def report_copies(client: Records, report: CopyReport) -> None:
    request = client._message(records_pb2.ReportCopiesRequest, copies=report._asdict())
    await client._connection.call(client._connection.seals.ReportCopies, request)


async def read_stretch(client: Records, start: int, end: int) -> Stretch:
    request = client._message(records_pb2.ReadStretchRequest, start=start, end=end)
    it = await client._connection.call(client._connection.seals.ReadStretch, request)
    return Stretch(it.lines[:], it.hashes[:], [*map(decode.record, it.endings)])


async def summarize(client: Records, summaries: Sequence[Summary], *, worker: str) -> None:
    """Close these runs' chains."""
    items = [
        records_pb2.Summary(
            run_id=it.run_id, length=it.length, head=it.head, fault=it.fault or "", body=it.body
        )
        for it in summaries
    ]
    request = client._message(records_pb2.SummarizeRequest, worker=worker, summaries=items)
    await client._connection.call(client._connection.records.Summarize, request)


async def resume_log(client: Records, note: str, *, reason: str, patience: float = 60) -> Log:
    """Have sealing go on past a break. `note` is from `foureyes audit accept-break`, and names the caller."""
    request = client._message(records_pb2.ResumeLogRequest, note=note, reason=reason)
    await client._connection.call(client._connection.seals.ResumeLog, request, idempotent=False)
    deadline = time.monotonic() + patience
    while (log := await client.get_log()).alarm:
        if time.monotonic() > deadline:
            raise Conflict(
                f"The request is on record, but the alarm is still on after {patience:g} s. Is the audit "
                "agent running, and is this the last note that `audit accept-break` wrote on its volume?"
            )
        await asyncio.sleep(_POLL_SECONDS)
    return log
