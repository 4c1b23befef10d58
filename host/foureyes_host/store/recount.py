"""For the migration that adds the figures of oversight: counts the records that are there already."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

import orjson

from foureyes.oversight.periods import quarter_of
from foureyes.records import MALFORMED, Entry, EventType
from foureyes_host.store import blocks, oversight
from foureyes_host.store.connections import Connection
from foureyes_host.store.oversight import Attended
from foureyes_host.store.queries import columns

_READ = """
SELECT chain, seq, count, lines, run.* FROM (
    SELECT * FROM records WHERE (chain, seq) > ($1, $2) ORDER BY chain, seq LIMIT 2000
) AS page LEFT JOIN LATERAL (SELECT tenant, workflow FROM runs WHERE id = chain LIMIT 1) AS run ON true
ORDER BY chain, seq
"""
_ADD = """
INSERT INTO oversight (tenant, is_day, start, workflow, person, measure, amount)
SELECT * FROM unnest(
    $1::text[], $2::boolean[], $3::timestamptz[], $4::text[], $5::text[], $6::text[], $7::numeric[]
)
ON CONFLICT (tenant, is_day, start, workflow, person, measure)
DO UPDATE SET amount = oversight.amount + excluded.amount
"""
_UPDATE_GATE = """
UPDATE steps SET gate = gate || $4::text::jsonb WHERE run_id = $1 AND name = $2 AND round = $3
"""
_READ_TYPES = oversight.COUNTED | {EventType.GATE_AMENDED, EventType.STEP_COMPLETED}


class _Run:
    """Finds, in a run's records, what the engine now notes of a gate."""

    def __init__(self, id: str) -> None:
        self.id = id
        self.open_gates: dict[str, Attended] = {}
        self._approved: set[str] = set()
        """The digests of the plans that reviews have approved, and of those plans once lowered."""
        self._previous: str | None = None

    def read(self, line: bytes) -> Iterator[tuple[datetime, oversight.Figure]]:
        kind = blocks.event_type_in(line)
        previous, self._previous = self._previous, kind
        if kind not in _READ_TYPES or (kind == EventType.STEP_COMPLETED and b'"choice"' not in line):
            return
        with suppress(*MALFORMED):  # an altered line, which the audit agent and the verifier report
            fields = orjson.loads(line)
            entry = Entry(EventType(kind), fields["data"], fields["principal"])
            time = datetime.fromisoformat(fields["ts"])
            gate = self._follow(entry, fields["payload_digest"], time)
            if kind in oversight.COUNTED:
                yield from ((quarter_of(time), it) for it in oversight.figures(entry, previous, gate, time))

    def _follow(self, entry: Entry, payload: str, time: datetime) -> Attended | None:
        """Gives the gate that the record is about, if that needs people."""
        data, gates = entry.data, self.open_gates
        match entry.event_type:
            case EventType.STEP_COMPLETED if data["choice"] == "approve":
                self._approved.add(data["digest"])
            case EventType.GATE_OPENED if data["seats"]:
                gates[data["gate"]] = Attended(time, data["digest"] in self._approved, "spot_check" in data)
            case EventType.GATE_AMENDED:
                gates[data["gate"]].is_amended = True
                if data["is_lowered"] and data["replaces"] in self._approved:
                    self._approved.add(payload)
            case EventType.GATE_CLOSED:
                return gates.pop(data["gate"], None)
        return gates.get(str(data.get("gate")))


async def recount(connection: Connection) -> None:
    """A page at a time, so that its memory does not follow the size of the database."""
    run, place = _Run(""), ("", 0)
    while rows := await connection.fetch(_READ, *place):
        sums = defaultdict[tuple[str, bool, datetime, str, str, str], int | Decimal](int)
        for chain, seq, count, stored, tenant, workflow in rows:
            if chain != run.id:
                await _update_open_gates(connection, run)
                run = _Run(chain)
            for line in blocks.unpack(chain, seq, count, stored) if workflow else ():
                for start, (person, measure, amount) in run.read(line):
                    sums[tenant, False, start, workflow, person, measure] += amount
                    sums[tenant, True, start.replace(hour=0, minute=0), workflow, person, measure] += amount
        if sums:
            await connection.execute(_ADD, *columns((*key, amount) for key, amount in sums.items()))
        place = rows[-1][:2]
    await _update_open_gates(connection, run)


async def _update_open_gates(connection: Connection, run: _Run) -> None:
    for id, it in run.open_gates.items():
        _, name, round = id.split(".")
        noted = {"opened_at": it.opened_at, "is_reviewed": it.is_reviewed, "is_amended": it.is_amended}
        await connection.execute(_UPDATE_GATE, run.id, name, int(round), orjson.dumps(noted).decode())
