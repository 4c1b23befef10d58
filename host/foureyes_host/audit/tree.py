"""Hashes of spans of a tenant's log, from the subtrees that are kept and the records between them."""

from collections.abc import Sequence

from foureyes.errors import Conflict
from foureyes.evidence import merkle
from foureyes.evidence.merkle import KEPT_LEAVES, Span
from foureyes_host.audit.reading import scan_log
from foureyes_host.store.queries import Queries, columns


class Tree:
    def __init__(self, db: Queries, tenant: str, size: int, last_lines: Sequence[bytes] = ()) -> None:
        """`last_lines` are those after its last whole tile, if the caller has read them already."""
        self._db, self._tenant, self._size = db, tenant, size
        self._archived: int | None = None
        """Where the archived part of the log ends, once that has been asked."""
        self._asked: set[Span] = set()
        self._kept: dict[Span, bytes] = {}
        self._tiles: dict[int, list[bytes]] = {size - len(last_lines): [*map(merkle.leaf_hash, last_lines)]}

    async def hashes(self, spans: Sequence[Span]) -> list[bytes]:
        parts = [list(merkle.subtrees(*span)) for span in spans]
        await self._look_up([it for each in parts for it in each])
        return [merkle.fold([await self._subtree(*it) for it in each]) for each in parts]

    async def _look_up(self, subtrees: Sequence[Span]) -> None:
        """The wide ones are kept. So are the narrow ones that spare the live log's proofs an archive."""
        wanted = {it for it in subtrees if it[1] - it[0] >= KEPT_LEAVES or it[1] <= (self._archived or 0)}
        if wanted := wanted - self._asked:
            self._asked |= wanted
            asked = columns((start, end - start) for start, end in wanted)
            rows = await self._db.fetch("get_subtrees", self._tenant, *asked)
            self._kept.update(((start, start + width), hash) for start, width, hash in rows)

    async def _subtree(self, start: int, end: int) -> bytes:
        if (start, end) in self._kept:
            return self._kept[start, end]
        first = start - start % KEPT_LEAVES
        if end - start > KEPT_LEAVES or first not in self._tiles:
            if self._archived is None:
                last = await self._db.row("last_archive", self._tenant)
                self._archived = last["stop"] if last else 0
            await self._look_up([(start, end)])
            if (start, end) in self._kept:
                return self._kept[start, end]
            if end - start > KEPT_LEAVES or start < self._archived < end:
                middle = (start + end) // 2
                return merkle.node_hash(*await self.hashes([(start, middle), (middle, end)]))
            first = max(first, self._archived) if start >= self._archived else first
        tree = merkle.Frontier()
        for leaf in (await self._tile(first))[start - first : end - first]:
            tree.add(leaf)
        return tree.root

    async def _tile(self, start: int) -> list[bytes]:
        if start not in self._tiles:
            end = min(start - start % KEPT_LEAVES + KEPT_LEAVES, self._size)
            lines = scan_log(self._db, self._tenant, start, end)
            leaves = [merkle.leaf_hash(line) async for line in lines if line is not None]
            if len(leaves) != end - start:
                raise Conflict(f"The log has lost a record between the positions {start:,} and {end:,}.")
            if len(self._tiles) > 200:
                self._tiles.clear()
            self._tiles[start] = leaves
        return self._tiles[start]
