"""Records and their payloads, appended to chains that the transaction has locked."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

import orjson

from foureyes import records
from foureyes.errors import FoureyesError
from foureyes_host.store import activity, blocks, segments, tags
from foureyes_host.store.compression import PAYLOADS
from foureyes_host.store.differences import Difference
from foureyes_host.store.integrity import ALTERED, PREFIX, SALT_BYTES
from foureyes_host.store.queries import Queries
from foureyes_host.store.rebuilding import read_payloads
from foureyes_host.store.writes import Writes

ChainKind = Literal["controls", "access", "messages", "archives"]
"""A tenant's own chains: changes to its keys and workflows, refused calls, agents' traffic and archives."""

_WORTH_COMPRESSING = 100
_ALL_BYTES = 2**62


def chain_id(kind: ChainKind, tenant: str) -> str:
    return f"{kind}/{tenant}"


def timestamp(moment: datetime | None) -> str:
    return "" if moment is None else moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


class Unreadable(FoureyesError):
    """Something stored no longer has the digest by which it is known, so nothing may be done with it."""


@dataclass(slots=True)
class Chain:
    id: str
    tenant: str
    run_id: str | None
    seq: int = 0
    head: str = records.GENESIS
    on_behalf_of: str | None = None
    """A run's requester. Outside runs, principals act for themselves."""
    responsible: Mapping[str, str] = field(default_factory=dict)
    """By class of decision."""


class Payload(NamedTuple):
    digest: str
    salt: bytes
    body: bytes

    @classmethod
    def of(cls, body: bytes) -> "Payload":
        salt = os.urandom(SALT_BYTES)
        return cls(records.payload_digest(salt, body), salt, body)


class SignedPayload(Payload):
    """Its signer chose its salt, so its chain may have it already."""


class Ledger:
    def __init__(self, db: Queries) -> None:
        self._db = db
        self.ts = ""
        self.chains: dict[str, Chain] = {}
        self.appended: set[str] = set()
        self.entries: list[tuple[Chain, records.Entry]] = []
        self._lines = defaultdict[str, list[bytes]](list)
        self._places = defaultdict[str, list[segments.Place]](list)
        """By tenant, in the order that its log will have."""
        self._payloads: list[tuple[str, Payload]] = []
        self.differences: dict[str, Difference] = {}
        """By digest, for the payloads that are not to be stored whole."""
        self.bodies: dict[str, bytes] = {}

    async def lock(self, ids: Collection[str]) -> None:
        if missing := [id for id in ids if id not in self.chains]:
            for id, seq, head in await self._db.fetch("lock_chains", missing, records.GENESIS):
                self.chains[id] = Chain(id, id.partition("/")[2], None, seq, head)

    def keep(self, chain: Chain, payload: Payload) -> None:
        self._payloads.append((chain.id, payload))
        self.bodies[payload.digest] = payload.body

    def append(self, chain: Chain, entry: records.Entry, payload: Payload | None = None) -> None:
        if payload is not None:
            entry.payload = payload.digest
            self.keep(chain, payload)
        chain.seq += 1
        line = records.encode(
            entry,
            ts=self.ts,
            tenant=chain.tenant,
            chain=chain.id,
            run_id=chain.run_id,
            seq=chain.seq,
            prev=chain.head,
            on_behalf_of=chain.on_behalf_of or entry.principal,
            responsible=chain.responsible.get(records.duty_of(entry.event_type, entry.stage))
            or chain.responsible[records.WORKFLOW],
        )
        chain.head = records.line_hash(line)
        self._lines[chain.id].append(line)
        self._places[chain.tenant].append((chain.id, chain.seq))
        self.appended.add(chain.id)
        self.entries.append((chain, entry))

    def record(
        self, kind: ChainKind, tenant: str, entry: records.Entry, payload: Payload | None = None
    ) -> None:
        self.append(self.chains[chain_id(kind, tenant)], entry, payload)

    def unwritten(self, chain: str) -> list[bytes]:
        """The lines that have been appended to it here."""
        return self._lines.get(chain, [])

    async def load(self, wanted: Iterable[tuple[str, str]], most_bytes: int = _ALL_BYTES) -> bool:
        """Make `body` work for these pairs of a chain and a digest. Gives whether all have fitted."""
        missing = list(dict.fromkeys([pair for pair in wanted if pair[1] not in self.bodies]))
        while missing and most_bytes > 0:
            found = await read_payloads(self._db, missing, most_bytes)
            for (_, digest), it in zip(missing, found, strict=False):
                if it.body is not None:
                    self.bodies[digest] = it.body
                    most_bytes -= len(it.body)
            del missing[: len(found)]
        return not missing

    def body(self, digest: str) -> bytes:
        if digest not in self.bodies:
            raise Unreadable(f"The stored payload {digest} {ALTERED}.")
        return self.bodies[digest]

    def write(self, writes: Writes, figures: Mapping[str, object]) -> None:
        """`figures` are what these records add to each tenant's report on oversight."""
        last = {id: seq for places in self._places.values() for id, seq in places}
        packed = [it for id, lines in self._lines.items() for it in blocks.pack(id, last[id], lines)]
        writes.add("insert_records", packed)
        writes.add("insert_payloads", self._payload_rows(Payload))
        writes.add("insert_signed_payloads", self._payload_rows(SignedPayload))
        writes.add("insert_unsequenced", self._unsequenced(figures), self.ts)
        writes.add(
            "update_chains", [(id, it.seq, it.head) for id, it in self.chains.items() if id in self.appended]
        )

    def _payload_rows(
        self, kind: type
    ) -> Iterator[tuple[str, str, int, str | None, int | None, bytes, bytes]]:
        for chain, (digest, salt, body) in (it for it in self._payloads if type(it[1]) is kind):
            base, shared, stored = None, None, body
            if it := self.differences.get(digest):
                base, shared, stored = it.base[:PREFIX], it.shared, it.frame
            elif _WORTH_COMPRESSING <= len(body) <= PAYLOADS.most_bytes:
                stored = PAYLOADS.compress(body)
            yield chain, digest[:PREFIX], len(body), base, shared, salt, stored

    def _unsequenced(self, figures: Mapping[str, object]) -> Iterator[tuple[str, str, str, int, str, str]]:
        by_tenant = defaultdict[str, list[records.Entry]](list)
        for chain, entry in self.entries:
            by_tenant[chain.tenant].append(entry)
        for tenant, entries in by_tenant.items():
            kinds = [it.event_type for it in entries]
            found = tags.of_the_log({it.principal for it in entries}, set(kinds))
            counts = orjson.dumps(activity.measures(kinds, entries), default=str).decode()
            added = orjson.dumps(figures.get(tenant, ()), default=str).decode()
            yield tenant, " ".join(found), segments.encode(self._places[tenant]), len(entries), counts, added
