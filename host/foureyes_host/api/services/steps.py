"""One step or gate in full, with what it saw and its own records; and settling an effect's outcome."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from foureyes import limits
from foureyes.engine.state import StepState
from foureyes.errors import NotFound
from foureyes.ids import StepId
from foureyes.records import EventType, Record
from foureyes.skills.history import HISTORY
from foureyes.workflow.parts import REQUEST, SUBJECT, View
from foureyes_host.api.call import Call
from foureyes_host.api.services.dead_letters import propose_override
from foureyes_host.api.services.leases import held_step
from foureyes_host.api.services.records import as_page, visible_run
from foureyes_host.audit.conversations import read_page
from foureyes_host.audit.reading import first_page, with_payloads
from foureyes_host.core import Core
from foureyes_host.store.archives import Archives
from foureyes_host.store.blocks import LAST_SEQ, event_type_in, find_lines
from foureyes_host.store.integrity import was_erased
from foureyes_host.store.queries import Queries
from foureyes_host.store.rebuilding import read_payloads
from foureyes_host.store.steps import step_from_row
from foureyes_protos import common_pb2, records_pb2, steps_pb2

_FOR_AUDITORS = [it for it in EventType if it.startswith(("model.", "tool.", "value."))]
"""Their payloads hold prompts, and what tools fetched from outside the run."""


class _Seen(NamedTuple):
    source: str
    digests: list[str]
    is_list: bool = False


class Steps:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.archives

    async def SettleEffect(self, request: steps_pb2.SettleEffectRequest, call: Call) -> common_pb2.Change:
        return await propose_override(self._core, request, call, request.applied)

    async def ReadHistory(self, request: steps_pb2.ReadHistoryRequest, call: Call) -> records_pb2.RecordPage:
        step = await held_step(self._db, call, call.tenant(request.tenant), request.lease)
        after, mark = min(request.after_seq, LAST_SEQ), f'"step":"{step.id}"'.encode()

        def is_own(line: bytes) -> bool:
            return mark in line and event_type_in(line) in HISTORY

        own = (
            line
            for first, last in step.stretches
            if last > after
            async for line in find_lines(self._db, step.run_id or "", is_own, max(first - 1, after), last)
        )
        lines, has_more = await first_page(own)
        page = as_page(await with_payloads(self._db, lines))
        page.more = has_more or len(page.records) < len(lines)
        return page

    async def ReadConversation(
        self, request: steps_pb2.ReadConversationRequest, call: Call
    ) -> records_pb2.RecordPage:
        run_id = request.run_id
        run = await visible_run(self._db, call, request.tenant, run_id)
        graph = await self._core.catalog.graph(self._db, run["version"])
        records, last = await read_page(self._db, graph, run_id, request.step_id, request.after_seq)
        page = as_page(records)
        page.more, page.last_seq = bool(last), last
        return page

    async def GetStep(self, request: steps_pb2.GetStepRequest, call: Call) -> steps_pb2.StepPage:
        tenant, id = call.tenant(request.tenant), StepId.parse(request.step_id)
        withheld = [] if "auditor" in call.caller.grant_in(tenant).roles else _FOR_AUDITORS
        run = await self._db.row("run_to_read", tenant, id.run_id) if id else None
        if not (
            id
            and run
            and call.caller.may_see(tenant, run["workflow"])
            and (rows := await self._db.get_steps([id]))
        ):
            raise NotFound(f"There is no step {request.step_id[:120]!r}.")
        graph = await self._core.catalog.graph(self._db, run["version"])
        gate, static = graph.gates.get(id.name.partition("-")[0]), graph.static.get(id.name)
        field = "gate" if gate and '"kept_from":' not in rows[0]["more"] else "step"
        mark = f'"{field}":"{id}"'.encode()
        own = find_lines(self._db, id.run_id, lambda line: mark in line, min(request.after_seq, LAST_SEQ))
        lines, has_more = await first_page(own)
        records = await with_payloads(self._db, lines, withheld)
        page = steps_pb2.StepPage(run_id=id.run_id)
        if has_more or len(records) < len(lines):
            page.next_seq = lines[len(records) - 1][1]
        for line, salt, body in records:
            record = Record(line)
            # An effect's records name its gate too.
            if (record.data.get("step") or record.data.get("gate")) != str(id):
                continue
            page.records.add(line=line, salt=salt, body=body)
            if record.event_type == EventType.STEP_SCHEDULED:
                sees = static.sees if static else None
                seen = await _seen(self._db, id, sees, record.data)
                page.inputs.extend(await _inputs(self._db, tenant, id.run_id, seen))
            elif record.event_type == EventType.WAIT_OPENED and record.data["digest"]:
                seen = [_Seen(static.sources[0] if static else SUBJECT, [record.data["digest"]])]
                page.inputs.extend(await _inputs(self._db, tenant, id.run_id, seen))
            elif record.event_type == EventType.GATE_OPENED and gate:
                seen = [_Seen(gate.subject, [record.data["digest"]])]
                page.inputs.extend(await _inputs(self._db, tenant, id.run_id, seen))
        return page


async def _seen(
    db: Archives, id: StepId, sees: Sequence[str | View] | None, scheduled: Mapping[str, Any]
) -> list[_Seen]:
    """The record names each output once, by its step. The definition says how they were grouped."""
    digests: dict[str, str] = scheduled["inputs"]
    if sees is None:  # a spawned step
        return [_Seen(key.partition(".")[0], [digest]) for key, digest in digests.items()]
    keys = [*(key for key in digests if key != REQUEST), f"{id.name}.{id.round - 1}"]
    ids = list(filter(None, (StepId.parse(f"{id.run_id}.{key}") for key in keys)))
    steps = {it.key: it for it in map(step_from_row, await db.get_steps(ids))}
    since = steps[keys[-1]].seen if keys[-1] in steps else 0
    shown = [
        StepState(REQUEST, 0, 0, "done", output=digest)
        if key == REQUEST
        else steps[key].changed(output=digest)
        for key, digest in digests.items()
    ]
    shown.sort(key=lambda it: it.order)
    seen = [
        _Seen(source.step, _viewed(shown, source, since), True)
        if isinstance(source, View)
        else _Seen(source, [it.output or "" for it in shown if it.name == source][-1:])
        for source in sees
    ]
    return [*seen, _Seen("feedback", [scheduled["feedback"]])] if scheduled.get("feedback") else seen


def _viewed(shown: list[StepState], view: View, since: int) -> list[str]:
    digests = [
        it.output or ""
        for it in shown
        if view.step == ((it.root or "").partition(".")[0] if view.spawned else it.name)
        and view.type in (None, it.type_name)
        and (it.order >= since or not view.unseen)
    ]
    return digests[-view.last :] if view.last else digests[: view.first]


async def _inputs(db: Queries, tenant: str, run_id: str, seen: list[_Seen]) -> list[steps_pb2.StepInput]:
    # Single values go first, so that a long list cannot crowd them out of the frame.
    wanted = [digest for it in sorted(seen, key=lambda it: it.is_list) for digest in it.digests]
    wanted = list(dict.fromkeys(wanted))
    found = await read_payloads(db, [(run_id, it) for it in wanted], limits.FRAME_BYTES)
    bodies = {digest: it.body for digest, it in zip(wanted, found, strict=False)}
    altered = {digest for digest, body in bodies.items() if digest and body is None}
    if altered and await was_erased(db, run_id):
        altered.clear()
    inputs = []
    for source, digests, is_list in seen:
        kept = [bodies[digest] or b"null" for digest in takewhile(bodies.__contains__, digests)]
        value = b"[%b]" % b",".join(kept) if is_list else b"".join(kept)
        inputs.append(
            steps_pb2.StepInput(
                tenant=tenant,
                run_id=run_id,
                source=source,
                value=b"" if value == b"null" else value,
                is_cut=len(kept) < len(digests),
                is_altered=not altered.isdisjoint(digests),
            )
        )
    return inputs
