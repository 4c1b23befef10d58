"""How lines are stored. A block is a row of `records`: what one commit added to one chain, compressed."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from foureyes import limits
from foureyes.telemetry import logs
from foureyes_host.store.archive_files import Line as Line
from foureyes_host.store.archives import Archives
from foureyes_host.store.compression import LINES
from foureyes_host.store.queries import Queries, columns

Range = tuple[str, int, int]
"""A chain, and the first and last `seq` that are wanted of it."""
Block = tuple[str, int, int, int, bytes]
"""A chain, the `seq` of the last line, how many lines, their size, and the compressed lines."""

LAST_SEQ = 2**62
DAMAGED = b"This record cannot be read, because its row in the database is damaged."
"""Stands in for each line of such a block, and fails every check that the line would be put to."""

_MOST_LINES = 64
"""The schema and `read_blocks` rely on it."""
_USUAL_BYTES = 65_536
_BLOCKS_AT_A_TIME = 2_000
_log = logs.get_logger()


def pack(chain: str, last: int, lines: Sequence[bytes]) -> list[Block]:
    """These lines follow each other. One that is long, or is damaged and holds a newline, is stored alone."""
    text, count = b"\n".join(lines), len(lines)
    if count == 1 or (count <= _MOST_LINES and len(text) <= _USUAL_BYTES and text.count(b"\n") < count):
        return [(chain, last, count, len(text), LINES.compress(text))]
    half = count // 2
    return pack(chain, last - half, lines[:-half]) + pack(chain, last, lines[-half:])


def unpack(chain: str, last: int, count: int, stored: bytes) -> list[bytes]:
    text = LINES.decompress(stored)
    if text is not None and len(lines := text.split(b"\n", count - 1)) == count:
        return lines
    _log.error("records.damaged", chain=chain, first=last - count + 1, last=last)
    return [DAMAGED] * count


async def read_lines(db: Queries, ranges: Sequence[Range]) -> tuple[list[Line], bool]:
    """About a frame of lines, range by range, and whether more may follow. Removed ones are left out."""
    rows: Sequence[Any] = ranges and await db.fetch(
        "read_blocks", *columns(ranges), _BLOCKS_AT_A_TIME, limits.FRAME_BYTES
    )
    found: list[Line] = []
    for place, end, count, stored, _ in rows:
        chain, first, last = ranges[place - 1]
        for seq, line in enumerate(unpack(chain, end, count, stored), end - count + 1):
            if first <= seq <= last:
                found.append((chain, seq, line))
    is_cut = len(rows) == _BLOCKS_AT_A_TIME or (bool(rows) and rows[-1][-1] >= limits.FRAME_BYTES)
    if isinstance(db, Archives):
        return await _with_archived(db, ranges[: rows[-1][0]] if is_cut else ranges, found, is_cut)
    return found, is_cut


async def _with_archived(
    db: Archives, ranges: Sequence[Range], live: list[Line], is_cut: bool
) -> tuple[list[Line], bool]:
    begun = {line[:2] for line in live}
    if not (homes := await db.find({chain for chain, first, _ in ranges if (chain, first) not in begun})):
        return live, is_cut
    by_chain = defaultdict[str, dict[int, bytes]](dict)
    for chain, seq, line in live:
        by_chain[chain][seq] = line
    found, size = list[Line](), 0
    for chain, first, last in ranges:
        lines = by_chain[chain]
        if chain in homes and first <= homes[chain]["seq"]:
            lines = dict(enumerate((await db.open(homes[chain])).chains[chain], 1)) | lines
        for seq, line in lines.items():
            if first <= seq <= last:
                if size >= limits.FRAME_BYTES:
                    return found, True
                found.append((chain, seq, line))
                size += len(line)
    return found, is_cut


async def find_lines(
    db: Queries, chain: str, is_wanted: Callable[[bytes], bool], after: int = 0, last: int = LAST_SEQ
) -> AsyncIterator[Line]:
    """It reads a frame at a time, so a long chain takes little memory and lets other tasks run."""
    has_more = True
    while has_more:
        lines, is_cut = await read_lines(db, [(chain, after + 1, last)])
        has_more = is_cut and bool(lines)
        for line in lines:
            after = line[1]
            if is_wanted(line[2]):
                yield line


def event_type_in(line: bytes) -> str:
    """By its place in the line, which is quicker than parsing and never fails."""
    parts = line[:90].split(b'"', 10)
    return parts[9].decode(errors="replace") if len(parts) > 9 else ""
