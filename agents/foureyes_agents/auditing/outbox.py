"""The checkpoints and stamps that have yet to reach the place for copies, on the audit agent's volume."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from foureyes import limits
from foureyes.errors import Conflict
from foureyes.evidence.notes import Checkpoint, text_of
from foureyes_agents.auditing import signing

OUTBOX = "copies.sqlite"

_SCHEMA = """
PRAGMA synchronous = FULL; PRAGMA user_version = 1;
CREATE TABLE IF NOT EXISTS outbox (
    id INTEGER PRIMARY KEY, tenant TEXT, size INT, note TEXT, taken_at REAL, stamp BLOB,
    note_in TEXT, stamp_in TEXT  -- the place that has each
);
CREATE INDEX IF NOT EXISTS outbox_by_tenant ON outbox (tenant, id);
CREATE TABLE IF NOT EXISTS progress (tenant TEXT PRIMARY KEY, copied INT, stamped INT);
"""
_LATEST = "id IN (SELECT max(id) FROM outbox GROUP BY tenant)"
_UNSENT = "(note_in IS NOT :place OR (stamp IS NOT NULL AND stamp_in IS NOT :place))"


class Item(NamedTuple):
    id: int
    tenant: str
    size: int
    note: str
    stamp: bytes | None


class Outbox:
    """It keeps each tenant's latest, and earlier ones until they are sent. One thread at a time."""

    def __init__(self, folder: Path, place: str) -> None:
        self._folder, self._place = folder, {"place": place}
        self._db = sqlite3.connect(folder / OUTBOX, check_same_thread=False)
        if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) > 1:
            self._db.close()
            raise Conflict(f"{folder / OUTBOX} has format {version}, of a later release. Upgrade foureyes.")
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def take(self, checkpoints: Iterable[Checkpoint], now: float) -> None:
        """Those that differ from their tenant's latest."""
        latest = dict(self._db.execute(f"SELECT tenant, note FROM outbox WHERE {_LATEST}"))
        with self._db as db:
            for it in checkpoints:
                if text_of(latest.get(it.tenant, "")) != str(it):
                    row = [it.tenant, it.size, signing.sign(self._folder, it), now]
                    db.execute("INSERT INTO outbox (tenant, size, note, taken_at) VALUES (?, ?, ?, ?)", row)
                    db.execute("INSERT OR IGNORE INTO progress VALUES (?, 0, 0)", [it.tenant])
            db.execute(f"DELETE FROM outbox WHERE NOT {_LATEST} AND NOT {_UNSENT}", self._place)
            query = "SELECT tenant FROM outbox GROUP BY tenant HAVING count(*) > ?"
            for (tenant,) in db.execute(query, [limits.WAITING_COPIES]).fetchall():
                self._thin(tenant)

    def _thin(self, tenant: str) -> None:
        """Drops the one that leaves the shortest gap in time, and that the next one extends."""
        query = "SELECT id, taken_at, note FROM outbox WHERE tenant = ? ORDER BY id"
        rows = self._db.execute(query, [tenant]).fetchall()
        gaps = [
            (after[1] - before[1], it[0])
            for before, it, after in zip(rows, rows[1:], rows[2:], strict=False)
            if it[2].partition("\n")[0] == after[2].partition("\n")[0]
        ]
        if gaps:
            self._db.execute("DELETE FROM outbox WHERE id = ?", [min(gaps)[1]])

    def unstamped(self) -> list[int]:
        """Only the latest: to stamp an older one now would show nothing more."""
        return [id for (id,) in self._db.execute(f"SELECT id FROM outbox WHERE stamp IS NULL AND {_LATEST}")]

    def unsent(self) -> list[int]:
        return [id for (id,) in self._db.execute(f"SELECT id FROM outbox WHERE {_UNSENT}", self._place)]

    def item(self, id: int) -> Item:
        query = "SELECT id, tenant, size, note, stamp FROM outbox WHERE id = ?"
        return Item(*self._db.execute(query, [id]).fetchone())

    def note_stamped(self, stamps: Iterable[tuple[Item, bytes]]) -> None:
        with self._db as db:
            db.executemany("UPDATE outbox SET stamp = ? WHERE id = ?", [(it, of.id) for of, it in stamps])

    def note_sent(self, items: Iterable[Item]) -> None:
        place = self._place["place"]
        with self._db as db:
            for it in items:
                row = [place, place if it.stamp else None, it.id]
                db.execute("UPDATE outbox SET note_in = ?, stamp_in = ? WHERE id = ?", row)
                # After a break, the log is shorter than what was copied before.
                db.execute(
                    "UPDATE progress SET copied = min(max(copied, :size), latest),"
                    " stamped = min(max(stamped, :stamped), latest)"
                    " FROM (SELECT size AS latest, max(id) FROM outbox WHERE tenant = :tenant)"
                    " WHERE tenant = :tenant",
                    {"size": it.size, "stamped": it.size if it.stamp else 0, "tenant": it.tenant},
                )

    def progress(self) -> list[tuple[str, int, int, bool, bool]]:
        """Of each tenant: how far its log is copied and stamped, and whether a copy or a stamp is owed."""
        query = (
            f"SELECT tenant, copied, stamped, max({_UNSENT}), max(stamp IS NULL AND {_LATEST})"
            " FROM progress JOIN outbox USING (tenant) GROUP BY tenant"
        )
        return self._db.execute(query, self._place).fetchall()

    def last_sent(self) -> Item | None:
        (id,) = self._db.execute("SELECT max(id) FROM outbox WHERE note_in = :place", self._place).fetchone()
        return self.item(id) if id else None
