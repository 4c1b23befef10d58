"""Reading payloads, of which some are stored as differences and must be rebuilt from their bases."""

from collections.abc import Sequence
from typing import NamedTuple

from foureyes import limits
from foureyes_host.store import differences
from foureyes_host.store.archives import Archives
from foureyes_host.store.compression import PAYLOADS
from foureyes_host.store.integrity import PREFIX, digest_of, intact
from foureyes_host.store.queries import Queries, Row, columns

Key = tuple[str, str]
"""A chain, and the digest of one of its payloads."""


class Found(NamedTuple):
    salt: bytes | None
    """`None` if the payload has no row."""
    body: bytes | None
    """`None` unless it has its digest."""


class Rebuilt(NamedTuple):
    body: bytes
    shared: int
    cost: int


async def read_payloads(db: Queries, wanted: Sequence[Key], most_bytes: int) -> list[Found]:
    """The first of these, until they fill `most_bytes` or have taken as much rebuilding as one page may."""
    rows = await db.fetch("read_payloads", *columns(wanted), most_bytes) if wanted else []
    found = [Found(salt, intact(digest, salt, stored)) for digest, salt, stored in rows]
    if places := [place for place, it in enumerate(found) if it.body is None and it.salt is not None]:
        rebuilt = await rebuild(db, [wanted[place] for place in places])
        for place, it in zip(places, rebuilt, strict=False):
            found[place] = Found(found[place].salt, it.body if it else None)
        if len(rebuilt) < len(places):
            del found[places[len(rebuilt)] :]
    return await _with_archived(db, wanted, found, most_bytes) if isinstance(db, Archives) else found


async def _with_archived(db: Archives, wanted: Sequence[Key], live: list[Found], room: int) -> list[Found]:
    pairs = list(zip(wanted, live, strict=False))
    if not (homes := await db.find({chain for (chain, _), it in pairs if it.body is None})):
        return live
    found: list[Found] = []
    for (chain, digest), it in pairs:
        found.append(Found(*await db.payload(homes[chain], digest)) if chain in homes else it)
        if (room := room - len(found[-1].body or b"")) <= 0:
            break
    return found


async def rebuild(db: Queries, wanted: Sequence[Key]) -> list[Rebuilt | None]:
    """The first of these, and at least one. It is `None` if it is gone or does not have its digest."""
    while True:
        rows = await db.fetch("read_with_bases", *columns(wanted), limits.REBUILD_ROWS, limits.REBUILD_BYTES)
        if not rows or rows[0]["body"] is not None:
            break
        if len(wanted) == 1:  # no host stores one so
            return [None]
        wanted = wanted[: len(wanted) // 2]
    page, rebuilt = _Page(rows), list[Rebuilt | None]()
    for chain, digest in wanted:
        rebuilt.append(page.rebuild(chain, digest))
        if page.spent >= limits.REBUILD_BYTES:
            break
    return rebuilt


class _Link(NamedTuple):
    """A decompressed row."""

    base: "_Link | None"
    shared: int
    tail: bytes
    cost: int
    """With that of its bases."""

    def body_from(self, start: int) -> bytes:
        pieces, end = [], self.shared + len(self.tail)
        link: _Link | None = self
        while link and end > start:
            if link.shared < end:
                pieces.append(memoryview(link.tail)[max(start - link.shared, 0) : end - link.shared])
                end = link.shared
            link = link.base
        return b"".join(reversed(pieces))


class _Page:
    """Decompresses each row at most once. It trusts none of them."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = {(it["chain"], it["prefix"]): it for it in rows}
        self._links: dict[tuple[str, str], _Link | None] = {}
        self.spent = 0

    def rebuild(self, chain: str, digest: str) -> Rebuilt | None:
        key = own = chain, digest[:PREFIX]
        waiting = []
        while key in self._rows and key not in self._links:
            self._links[key] = None  # which also ends a circle
            waiting.append(key)
            key = chain, self._rows[key]["base"]
        for key in reversed(waiting):
            self._links[key] = self._decompress(self._rows[key])
        if (link := self._links.get(own)) is None:
            return None
        body = link.body_from(0)
        self.spent += len(body)
        is_intact = digest_of(self._rows[own]["salt"], body) == digest
        return Rebuilt(body, link.shared, link.cost) if is_intact else None

    def _decompress(self, row: Row) -> _Link | None:
        base, shared, dictionary = self._links.get((row["chain"], row["base"])), row["shared"] or 0, b""
        if row["base"] is None:
            tail = PAYLOADS.decompress(row["body"]) or row["body"]
        elif base:
            dictionary = base.body_from(differences.dictionary_start(shared))
            tail = differences.decompress(dictionary, row["body"])
        else:
            return None
        cost = differences.cost_of(len(dictionary), len(tail or b""))
        self.spent += cost
        cost += base.cost if base else 0
        return None if tail is None or cost > limits.REBUILD_BYTES else _Link(base, shared, tail, cost)
