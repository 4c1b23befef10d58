"""Why operators halted or paused something. Several may have, and whoever lifts it is shown them all."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

import orjson

from foureyes import limits
from foureyes.records import MALFORMED, EventType
from foureyes_host.store.blocks import event_type_in, find_lines
from foureyes_host.store.ledger import Ledger, timestamp
from foureyes_host.store.queries import Queries
from foureyes_host.store.tenants import Halt

_UNREADABLE = "(The stored reason is missing or has been altered.)"


class Pause(NamedTuple):
    by: str
    at: str
    reason: str
    """Its digest, in the run's chain."""


_Stop = TypeVar("_Stop", Halt, Pause)


def latest_of_each(stops: Sequence[_Stop]) -> list[_Stop]:
    """Drops the oldest reasons of an operator who has given too many. The records keep them."""
    later = Counter(it.by for it in stops)
    kept = []
    for it in stops:
        later[it.by] -= 1
        if later[it.by] < limits.LISTED_REASONS:
            kept.append(it)
    return kept


async def with_reasons(ledger: Ledger, chain: str, stops: Sequence[_Stop]) -> list[tuple[_Stop, str]]:
    """Each with the text of its reason. One that cannot be read must not get in the way of a halt."""
    await ledger.load((chain, it.reason) for it in stops)
    bodies = [ledger.bodies.get(it.reason) for it in stops]
    return [
        (it, orjson.loads(body)["reason"] if body else _UNREADABLE)
        for it, body in zip(stops, bodies, strict=True)
    ]


async def load_pauses(db: Queries, ledger: Ledger, run_id: str) -> list[tuple[Pause, str]]:
    """Those since the run was last resumed, counting the records that `ledger` has yet to write."""
    kinds = EventType.RUN_PAUSED, EventType.RUN_RESUMED
    stored = find_lines(db, run_id, lambda line: event_type_in(line) in kinds)
    events = [(event_type_in(line), _pause_in(line)) async for _, _, line in stored]
    events += [
        (it.event_type, Pause(it.principal, ledger.ts, it.payload or ""))
        for chain, it in ledger.entries
        if chain.id == run_id
    ]
    pauses: list[Pause] = []
    for kind, pause in events:
        if kind == EventType.RUN_RESUMED:
            pauses.clear()
        elif kind == EventType.RUN_PAUSED:
            pauses.append(pause)
    return await with_reasons(ledger, run_id, latest_of_each(pauses))


def _pause_in(line: bytes) -> Pause:
    """A record that has been altered must not keep the run from being shown or resumed."""
    try:
        fields = orjson.loads(line)
        at = timestamp(datetime.fromisoformat(fields["ts"]))
        return Pause(str(fields["principal"]), at, bytes.fromhex(fields["payload_digest"] or "").hex())
    except MALFORMED:
        return Pause("(an altered record)", "", "")
