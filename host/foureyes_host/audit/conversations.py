"""What a step that has actions said and did, for whoever may read its gates. Prompts are left out."""

from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from typing import Any, NamedTuple

import orjson

from foureyes import limits
from foureyes.ids import node_name
from foureyes.records import MALFORMED, EventType, Record
from foureyes.workflow.graph import Graph
from foureyes_host.audit.reading import PAGE, Stored, with_payloads
from foureyes_host.store.blocks import Line, event_type_in, find_lines
from foureyes_host.store.integrity import WITHHELD
from foureyes_host.store.queries import Queries

_OWN = frozenset(
    [
        EventType.MODEL_CALLED,
        EventType.AGENT_MESSAGE,
        EventType.TOOL_STARTED,
        EventType.TOOL_FINISHED,
        EventType.TOOL_REFUSED,
        EventType.ACTION_REQUESTED,
        EventType.ACTION_ANSWERED,
        EventType.STEP_REWOUND,
    ]
)
_OF_ACTIONS = frozenset(
    [
        EventType.GATE_OPENED,
        EventType.GATE_AMENDED,
        EventType.GATE_CLOSED,
        EventType.STEP_SCHEDULED,
        EventType.STEP_COMPLETED,
        EventType.STEP_OVERRIDDEN,
        EventType.STEP_STALE,
        EventType.STEP_CANCELLED,
        EventType.EFFECT_SETTLED,
    ]
)
_TOLD = _OWN | _OF_ACTIONS


class _Told(NamedTuple):
    line: Line
    step: str
    """The step whose conversation it is in."""
    call: int


class Excerpt(NamedTuple):
    records: list[Stored]
    is_cut: bool


async def read_page(
    db: Queries, graph: Graph, run_id: str, step_id: str, after: int
) -> tuple[list[Stored], int]:
    """Of one step or of all, and the `seq` to go on from, or 0."""
    lines = list[Line]()
    async for it in _told(db, graph, run_id, lambda step: step_id in ("", step)):
        if it.line[1] > after:
            lines.append(it.line)
        if len(lines) == PAGE:
            break
    page, size = list[Stored](), 0
    async for seq, record in _spoken(db, lines):
        page.append(record)
        if (size := size + _size(record)) >= limits.FRAME_BYTES:
            return page, seq
    return page, lines[-1][1] if len(lines) == PAGE else 0


class Excerpts:
    """For the gates of one run, whose chain is read only once."""

    def __init__(self, db: Queries, graph: Graph, run_id: str, steps: Collection[str]) -> None:
        self._told = _told(db, graph, run_id, steps.__contains__)
        self._db = db
        self._by_step = defaultdict[str, list[_Told]](list)
        self._latest: dict[str, Excerpt] = {}

    async def latest(self, step: str) -> Excerpt:
        if step not in self._latest:
            self._latest[step] = await self._excerpt([it.line for it in await self._of(step)])
        return self._latest[step]

    async def action(self, step: str, call: int) -> Excerpt:
        return await self._excerpt([it.line for it in await self._of(step) if it.call == call])

    async def _of(self, step: str) -> list[_Told]:
        async for it in self._told:
            self._by_step[it.step].append(it)
        return self._by_step[step]

    async def _excerpt(self, lines: Sequence[Line]) -> Excerpt:
        """A payload is left out whole, since masking could miss what a cut had split."""
        kept, size, is_cut = deque[Stored](), 0, len(lines) > limits.GATE_RECORDS
        async for _, record in _spoken(self._db, lines[-limits.GATE_RECORDS :]):
            if len(record[2] or b"") > limits.BRIEF_BYTES:
                record, is_cut = (record[0], None, None), True
            kept.append(record)
            size += _size(record)
            while size > limits.GATE_CONVERSATION_BYTES:
                size, is_cut = size - _size(kept.popleft()), True
        return Excerpt([*kept], is_cut)


async def _told(
    db: Queries, graph: Graph, run_id: str, is_wanted: Callable[[str], bool]
) -> AsyncIterator[_Told]:
    actors = {name for name, it in graph.traits.items() if it.actions}
    asked: dict[str, tuple[str, int]] = {}  # by the id of an action's gate, and of its effect
    if not actors:
        return
    async for line in find_lines(db, run_id, lambda it: event_type_in(it) in _TOLD):
        try:
            kind, data = (record := Record(line[2])).event_type, record.data
            own = data.get("step") or data["gate"]
            if kind in _OWN and node_name(own) in actors and is_wanted(own):
                found = own, data.get("call", 0)
            elif kind == EventType.GATE_OPENED and "asked_by" in data and is_wanted(data["asked_by"]):
                found = asked[own] = data["asked_by"], data["call"]
            elif kind == EventType.STEP_SCHEDULED and data.get("gate") in asked:
                found = asked[own] = asked[data["gate"]]
            elif kind in _OF_ACTIONS and own in asked:
                found = asked[own]
            else:
                continue
        except MALFORMED:
            continue
        yield _Told(line, *found)


async def _spoken(db: Queries, lines: Sequence[Line]) -> AsyncIterator[tuple[int, Stored]]:
    """In place of a model's or an agent's payload comes a list of what it said, which has no salt."""
    while lines:
        records = await with_payloads(db, lines)
        for (_, seq, _), (line, salt, body) in zip(lines, records, strict=False):
            kind = event_type_in(line)
            is_speech = kind in (EventType.MODEL_CALLED, EventType.AGENT_MESSAGE)
            if not (is_speech and body) or (salt, body) == WITHHELD:
                yield seq, (line, salt, body)
            elif words := _words(kind, orjson.loads(body)):
                yield seq, (line, b"", orjson.dumps(words))
        lines = lines[len(records) :]


def _words(kind: str, payload: Any) -> list[str]:
    """A worker wrote the payload, so it may have any form."""
    match payload:
        case {"reply": dict(reply)} if kind == EventType.MODEL_CALLED:
            said = [reply.get("thought"), reply.get("content")]
        case {"text": text} if kind == EventType.AGENT_MESSAGE:
            said = [text]
        case _:
            said = []
    return [it for it in said if isinstance(it, str) and it.strip()]


def _size(record: Stored) -> int:
    return len(record[0]) + len(record[2] or b"")
