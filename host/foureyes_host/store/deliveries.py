"""The deliveries that a transaction has locked or made."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import orjson

from foureyes_host.store.queries import Queries, Row, columns
from foureyes_host.store.writes import Writes

_UNPARKED_AT_ONCE = 20_000
_GAP = 64


class Lane(NamedTuple):
    """One tenant's part of a queue. Lanes take turns."""

    queue: str
    tenant: str


@dataclass(slots=True)
class Delivery:
    """A row of `deliveries`, whose columns the migrations explain."""

    id: str
    tenant: str
    queue: str
    run_id: str | None
    envelope: dict[str, Any]
    state: Literal["held", "ready", "leased", "parked", "dead"]
    due_at: datetime
    attempt: int = 0
    attempt_base: int = 0
    reported: int = 0
    notes: int = 0
    effect_attempt: int = 0
    principal: str | None = None
    worker: str | None = None
    lease_expires_at: datetime | None = None
    deadline: datetime | None = None
    cause: str | None = None
    error: str | None = None
    expires_at: datetime | None = None
    mailbox: str | None = None
    position: int | None = None
    waiter: str | None = None
    losses: int = 0
    waits: int = 0
    history: str | None = None
    bases: str | None = None
    stored_state: str | None = None
    """The state that its row has, or `None` if this transaction made it."""

    @property
    def lane(self) -> Lane:
        return Lane(self.queue, self.tenant)

    @property
    def stretches(self) -> list[tuple[int, int]]:
        """The first and last `seq` of each part of its `history`."""
        ends = (it.partition("-") for it in (self.history or "").split())
        return [(int(first), int(last)) for first, _, last in ends]

    def remember(self, first: int, last: int) -> None:
        """Add these records to its `history`. Those of other steps that lie close are taken along."""
        earlier, _, end = (self.history or "").rpartition("-")
        if end and first - int(end) <= _GAP * (1 + earlier.count(" ")):
            self.history = f"{earlier}-{last}"
        else:
            self.history = f"{self.history or ''} {first}-{last}".lstrip()

    @classmethod
    def from_row(cls, row: Row) -> "Delivery":
        id, tenant, queue, run_id, envelope, *rest = row
        delivery = cls(id, tenant, queue, run_id, {}, *rest)
        with suppress(orjson.JSONDecodeError):  # it fails whatever reads it, and no other delivery
            delivery.envelope = orjson.loads(envelope)
        delivery.stored_state = delivery.state
        return delivery


_changeable = attrgetter("id", *Delivery.__slots__[5:-1])
_noted = attrgetter("id", "notes", "history", "bases")


class Deliveries:
    def __init__(self, db: Queries) -> None:
        self._db = db
        self.live: dict[str, Delivery] = {}
        self.new: dict[str, Delivery] = {}
        self.changed: dict[str, Delivery] = {}
        self.deleted: dict[str, Delivery] = {}
        self.noted: dict[str, Delivery] = {}
        """Those that have new `notes`, `history` and `bases`, which is less to write than a change."""
        self.retried: list[Delivery] = []
        self.taken_back: list[Delivery] = []
        """Copies of those whose handlers must stop."""

    def get(self, tenant: str, id: str) -> Delivery | None:
        delivery = self.live.get(id)
        return delivery if delivery and delivery.tenant == tenant else None

    async def lock(self, ids: Collection[str]) -> None:
        if missing := [id for id in ids if id not in self.live and id not in self.deleted]:
            for row in await self._db.fetch("lock_deliveries", missing):
                self.live[row["id"]] = Delivery.from_row(row)

    async def claim(self, wanted: Mapping[Lane, int], now: datetime) -> list[Delivery]:
        """Lock up to so many ready deliveries of each lane, but none that this transaction has changed."""
        lanes = columns((*lane, count) for lane, count in wanted.items())
        rows = await self._db.fetch("claim_deliveries", *lanes, now)
        return [
            self.live.setdefault(row["id"], Delivery.from_row(row))
            for row in rows
            if row["id"] not in self.changed and row["id"] not in self.deleted
        ]

    def released(self) -> list[Delivery]:
        """Those whose lease this transaction has ended."""
        changed = (it for it in self.changed.values() if it.state != "leased")
        return [it for it in (*self.deleted.values(), *changed) if it.stored_state == "leased"]

    def take_back(self, delivery: Delivery) -> None:
        if delivery.state == "leased":
            self.taken_back.append(replace(delivery))

    async def unpark(self, tenant: str, run_id: str | None = None) -> None:
        """Whatever is still stopped is parked again when its turn comes."""
        if run_id:
            await self._db.execute("unpark_run", tenant, run_id)
        else:
            last: str | None = ""
            while last is not None:  # in parts, as one statement may take only so long
                last = await self._db.value("unpark_tenant", tenant, last, _UNPARKED_AT_ONCE)
        for it in self.live.values():
            if it.state == "parked" and it.tenant == tenant and run_id in (None, it.run_id):
                it.state = "ready"
                self.save(it)

    def add(self, delivery: Delivery) -> None:
        self.live[delivery.id] = self.new[delivery.id] = delivery

    def save(self, delivery: Delivery) -> None:
        if delivery.id not in self.new:
            self.changed[delivery.id] = delivery

    def delete(self, delivery: Delivery) -> None:
        del self.live[delivery.id]
        self.changed.pop(delivery.id, None)
        if self.new.pop(delivery.id, None) is None:
            self.deleted[delivery.id] = delivery

    def write(self, writes: Writes) -> None:
        writes.add("delete_deliveries", [(id,) for id in self.deleted])
        noted = self.noted.keys() - self.changed.keys() - self.deleted.keys()
        writes.add("count_notes", [_noted(self.noted[id]) for id in noted])
        writes.add("update_deliveries", map(_changeable, self.changed.values()))
        writes.add(
            "insert_deliveries",
            [
                (*_changeable(it), it.tenant, it.queue, it.run_id, orjson.dumps(it.envelope).decode())
                for it in self.new.values()
            ],
        )
