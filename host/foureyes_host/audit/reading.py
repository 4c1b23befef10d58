"""Pages of records: from a tenant's log or from one chain, with their payloads."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Sequence

from foureyes import limits
from foureyes_host.store import segments
from foureyes_host.store.archives import Archives
from foureyes_host.store.blocks import Line, Range, event_type_in, read_lines
from foureyes_host.store.integrity import WITHHELD
from foureyes_host.store.queries import Queries
from foureyes_host.store.rebuilding import read_payloads

PAGE = 2_000
"""The most records in one answer. That many usual ones, with their payloads, fill about a frame."""

Stored = tuple[bytes, bytes | None, bytes | None]
"""A line, and its payload's salt and body if it has one."""

_POLL_SECONDS = 0.02
_DIGEST, _DIGEST_BYTES = re.compile(rb'"payload_digest":"([0-9a-f]{64})"}'), 84


async def until_sequenced(db: Queries, tenant: str) -> None:
    """Until all that the tenant has committed by now has its place in the log."""
    last = 2**62
    while last := await db.value("last_unsequenced", tenant, last):
        await asyncio.sleep(_POLL_SECONDS)


async def read_log(db: Queries, tenant: str, start: int, end: int) -> list[Line | None]:
    """From the position `start`, up to `end` or about a frame. A record that has been removed is `None`."""
    places = [segments.NOWHERE] * max(end - start, 0)
    for first, size, entries in await db.fetch("read_segments", tenant, start, end):
        if (count := min(size, end - first)) > (skipped := max(start - first, 0)):
            at = first - start
            places[at + skipped : at + count] = segments.decode(entries, count)[skipped:]
    is_gone = places[:1] == [segments.NOWHERE]
    if isinstance(db, Archives) and is_gone and (archived := await db.log(tenant, start, end)):
        return [*archived]
    firsts, lasts = dict(reversed(places)), dict(places)
    ranges: list[Range] = [(chain, firsts[chain], last) for chain, last in lasts.items()]
    lines, is_cut = await read_lines(db, ranges)
    found = list(map({line[:2]: line for line in lines}.get, places))
    return found[: found.index(None) or 1] if is_cut and None in found else found


async def scan_log(db: Queries, tenant: str, start: int, end: int) -> AsyncIterator[bytes | None]:
    """The line at each of these positions."""
    while start < end:
        for line in await read_log(db, tenant, start, min(end, start + PAGE)):
            yield line and line[2]
            start += 1


async def first_page(lines: AsyncIterator[Line]) -> tuple[list[Line], bool]:
    """And whether more may follow."""
    page, size = list[Line](), 0
    async for line in lines:
        page.append(line)
        size += len(line[2])
        if len(page) == PAGE or size >= limits.FRAME_BYTES:
            return page, True
    return page, False


async def with_payloads(db: Queries, lines: Sequence[Line], withheld: Collection[str] = ()) -> list[Stored]:
    """As many of these records as fill a frame. Those of the `withheld` event types get no payload."""
    wanted = {
        index: (chain, digest[1].decode())
        for index, (chain, _, line) in enumerate(lines)
        if (digest := _DIGEST.match(line, len(line) - _DIGEST_BYTES))
        and not (withheld and event_type_in(line) in withheld)
    }
    found = await read_payloads(db, list(wanted.values()), limits.FRAME_BYTES)
    payloads = dict(zip(wanted, found, strict=False))
    page, size = list[Stored](), 0
    for index, (_, _, line) in enumerate(lines):
        salt = body = None
        if index in payloads:
            salt, body = payloads[index]
            if salt is not None and body is None:
                salt, body = WITHHELD
        elif index in wanted:
            break
        page.append((line, salt, body))
        if (size := size + len(line) + len(body or b"")) >= limits.FRAME_BYTES:
            break
    return page
