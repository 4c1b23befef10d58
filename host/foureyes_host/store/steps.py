"""A step's state as a row."""

from datetime import datetime
from itertools import compress
from typing import Any

import orjson

from foureyes.engine.state import GateState, StepState, Vote
from foureyes.records import MALFORMED
from foureyes_host.store.ledger import Unreadable
from foureyes_host.store.queries import Row

_COLUMNS = StepState._fields.index("gate")
_MORE = StepState._fields[_COLUMNS + 1 :]
_TIMES = ("expires_at", "escalates_at", "opened_at")
_OPTIONAL = ("opened_at", "is_reviewed", "is_amended")


def gate_from_json(text: str) -> GateState:
    gate = orjson.loads(text)
    times = {name: datetime.fromisoformat(gate[name]) for name in _TIMES if gate.get(name)}
    return GateState(**{**gate, **times, "votes": tuple(Vote(**vote) for vote in gate["votes"])})


def _gate_to_json(gate: GateState) -> str:
    votes = [{name: it for name, it in vote._asdict().items() if it is not False} for vote in gate.votes]
    fields = {name: it for name, it in gate._asdict().items() if it or name not in _OPTIONAL}
    return orjson.dumps({**fields, "votes": votes}).decode()


def step_from_row(row: Row) -> StepState:
    run_id, *fields, gate, more = row
    try:
        fields.append(gate and gate_from_json(gate))
        return StepState(*fields, **orjson.loads(more))
    except MALFORMED:
        raise Unreadable(f"The stored step {run_id}.{fields[0]}.{fields[1]} has been altered.") from None


def step_to_row(run_id: str, step: StepState) -> tuple[Any, ...]:
    # An empty list is kept: a limit with no currency is not the absence of one.
    rest = step[_COLUMNS + 1 :]
    more = dict(compress(zip(_MORE, rest, strict=True), rest))
    if step.limit is not None:
        more["limit"] = step.limit
    return run_id, *step[:_COLUMNS], step.gate and _gate_to_json(step.gate), orjson.dumps(more).decode()
