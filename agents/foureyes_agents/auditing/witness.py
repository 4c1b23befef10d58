"""What the audit agent remembers of each log, on its own volume, and what it will therefore sign."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

import orjson

from foureyes.evidence import merkle
from foureyes.evidence.messages import Seal
from foureyes.evidence.notes import Checkpoint, Head, Statement
from foureyes.records import GENESIS, MALFORMED, line_hash
from foureyes_agents.auditing import signing

_SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA user_version = 1;
CREATE TABLE IF NOT EXISTS logs (tenant TEXT PRIMARY KEY, size INT, frontier BLOB, alarm TEXT);
CREATE TABLE IF NOT EXISTS heads (
    tenant TEXT, chain TEXT, length INT, hash TEXT, position INT, PRIMARY KEY (tenant, chain)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS subtrees (
    tenant TEXT, stop INT, start INT, hash BLOB, PRIMARY KEY (tenant, stop, start)
) WITHOUT ROWID;
"""
_NONE = Head(0, GENESIS, 0)


class Rewritten(Exception):
    """The log does not extend the one that was signed. The text holds nothing from a record."""


class Witness:
    """No method waits, so handlers that share one never see another's work half done."""

    def __init__(self, folder: Path) -> None:
        signing.rotate(folder, only_if_none=True)
        self._folder = folder
        self._db = sqlite3.connect(folder / "witness.sqlite")
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def tree(self, tenant: str) -> merkle.Frontier:
        """Raises `Rewritten` again, once it has been raised for this tenant."""
        row = self._db.execute("SELECT size, frontier, alarm FROM logs WHERE tenant = ?", [tenant]).fetchone()
        size, frontier, alarm = row or (0, b"", None)
        if alarm:
            raise Rewritten(alarm)
        return merkle.Frontier(size, [frontier[at : at + 32] for at in range(0, len(frontier), 32)])

    def raise_alarm(self, tenant: str, alarm: str) -> None:
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO logs VALUES (?, 0, x'', NULL)", [tenant])
            self._db.execute("UPDATE logs SET alarm = coalesce(alarm, ?) WHERE tenant = ?", [alarm, tenant])

    def extend(self, tenant: str, start: int, lines: Sequence[bytes]) -> None:
        """Take those of these records that are new. Each must follow the last of its chain."""
        tree, heads = self.tree(tenant), dict[str, Head]()
        for line in lines[tree.size - start :]:
            try:
                fields = orjson.loads(line)
                chain = fields["chain"]
                last = heads.get(chain) or self._head(tenant, chain)
                follows = (fields["tenant"], fields["seq"], fields["prev"]) == (
                    tenant,
                    last.length + 1,
                    last.hash,
                )
            except (*MALFORMED, sqlite3.Error):
                follows = False
            if not follows:
                raise Rewritten(f"the record at position {tree.size:,} does not follow the last of its chain")
            heads[chain] = Head(last.length + 1, line_hash(line), tree.size)
            tree.add(merkle.leaf_hash(line))
        with self._db as db:
            db.execute("REPLACE INTO logs VALUES (?, ?, ?, NULL)", [tenant, tree.size, b"".join(tree.hashes)])
            db.executemany(
                "REPLACE INTO heads VALUES (?, ?, ?, ?, ?)",
                [(tenant, it, *head) for it, head in heads.items()],
            )
            kept = [(tenant, end, first, hash) for (first, end), hash in tree.kept.items()]
            db.executemany("REPLACE INTO subtrees VALUES (?, ?, ?, ?)", kept)

    def _head(self, tenant: str, chain: str) -> Head:
        query = "SELECT length, hash, position FROM heads WHERE tenant = ? AND chain = ?"
        return Head(*self._db.execute(query, [tenant, chain]).fetchone() or _NONE)

    def seal(self, tenant: str, known: int) -> Seal:
        """With the subtrees that a host which knows the tree of that size lacks."""
        query = "SELECT start, stop, lower(hex(hash)) FROM subtrees WHERE tenant = ? AND stop > ?"
        checkpoint = signing.sign(self._folder, self._checkpoint(tenant))
        return Seal(checkpoint=checkpoint, subtrees=self._db.execute(query, [tenant, known]).fetchall())

    def attest(self, tenant: str, chains: Sequence[str]) -> Seal:
        checkpoint = self._checkpoint(tenant)
        heads = {chain: head for chain in chains if (head := self._head(tenant, chain)).length}
        notes = (signing.sign(self._folder, it) for it in (checkpoint, Statement(checkpoint, heads)))
        return Seal(checkpoint=next(notes), statement=next(notes))

    def _checkpoint(self, tenant: str) -> Checkpoint:
        tree = self.tree(tenant)
        return Checkpoint(tenant, tree.size, tree.root)
