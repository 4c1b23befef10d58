"""Reading the records, and the audit agent's summaries."""

import asyncio

from foureyes import limits
from foureyes.codec import payloads
from foureyes.errors import InvalidInput
from foureyes.records import EventType
from foureyes_host.access import RULES
from foureyes_host.api.call import Call
from foureyes_host.api.services.search import find_records
from foureyes_host.core import Core
from foureyes_host.runs.interventions import no_such_run
from foureyes_host.runs.submit import Summarize
from foureyes_host.store.catalog import read_definition
from foureyes_host.store.ledger import chain_id
from foureyes_host.store.queries import Row
from foureyes_protos import common_pb2, records_pb2

PAGE = 2_000
"""About a frame of usual records. A query reads this many before it can tell how many fit."""
LAST_POSITION = 2**62
_STORY = [
    EventType.RUN_SUBMITTED,
    EventType.RUN_PAUSED,
    EventType.RUN_RESUMED,
    EventType.RUN_CANCELLED,
    EventType.RUN_FINISHED,
    EventType.ROLLBACK_STARTED,
    EventType.PAYLOADS_ERASED,
    EventType.AGENT_MESSAGE,
    EventType.EFFECT_STARTED,
    EventType.EFFECT_RETURNED,
    EventType.EFFECT_SETTLED,
    EventType.STEP_COMPLETED,
    EventType.STEP_OVERRIDDEN,
    EventType.STEP_DEAD,
    EventType.STEP_REDRIVEN,
    EventType.STEP_STALE,
    EventType.GATE_OPENED,
    EventType.GATE_ESCALATED,
    EventType.GATE_CLOSED,
    EventType.VOTE_CAST,
]


def is_full(rows: list[Row]) -> bool:
    """Whether more records may follow this page. Each row ends with a line, a salt and a body."""
    size = sum([len(row[-3]) + len(row[-1] or b"") for row in rows])
    return len(rows) == PAGE or size >= limits.FRAME_BYTES


def _page(rows: list[Row]) -> records_pb2.RecordPage:
    page = records_pb2.RecordPage()
    add = page.records.add
    for row in rows:
        if row[-1] is None:
            add().line = row[-3]
        else:
            add(line=row[-3], salt=row[-2], body=row[-1])
    return page


class Records:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.database

    async def ReadRuns(self, request: records_pb2.ReadRunsRequest, call: Call) -> records_pb2.RecordPage:
        tenant, run_ids = call.tenant(request.tenant), list(request.run_ids)
        if len(run_ids) > limits.BATCH_ITEMS:
            raise InvalidInput(f"One call may read at most {limits.BATCH_ITEMS:,} runs.")
        after = min(request.after_seq, LAST_POSITION)
        found = await self._db.fetch("existing_runs", tenant, run_ids)
        existing = {id for id, workflow in found if call.caller.may_see(tenant, workflow)}
        if missing := set(run_ids) - existing:
            raise no_such_run(min(missing))
        chains = [chain_id("controls", tenant)] if request.controls else run_ids
        rows = await self._db.fetch("read_runs", chains, after, request.payloads, PAGE, limits.FRAME_BYTES)
        page = _page(rows)
        page.more = is_full(rows)
        return page

    async def ReadStory(self, request: records_pb2.ReadStoryRequest, call: Call) -> records_pb2.RecordPage:
        tenant, run_id = call.tenant(request.tenant), request.run_id
        run = await self._db.row("run_to_read", tenant, run_id)
        if run is None or not call.caller.may_see(tenant, run["workflow"]):
            raise no_such_run(run_id)
        span = run_id, min(request.after_seq, LAST_POSITION), run["seq"]
        rows = await self._db.fetch(
            "read_story", *span, _STORY, request.without_spawned, PAGE, limits.FRAME_BYTES
        )
        page = _page(rows)
        page.more = is_full(rows)
        page.last_seq = rows[-1]["seq"] if page.more else max(run["seq"], request.after_seq)
        return page

    async def ReadLog(self, request: records_pb2.ReadLogRequest, call: Call) -> records_pb2.RecordPage:
        tenant, start = call.tenant(request.tenant), min(request.start, LAST_POSITION)
        if request.payloads:
            call.caller.for_call(RULES["ReadRuns"], "ReadLog with payloads").tenant(tenant)
        size = await self._db.value("log_size", tenant) or 0
        end = min(start + min(request.limit, PAGE), size)
        rows = await self._db.fetch("read_log", tenant, start, end, request.payloads, limits.FRAME_BYTES)
        lines = [row[0] for row in rows]
        whole = lines.index(None) if None in lines else len(lines)
        page = _page(rows[:whole]) if request.payloads else records_pb2.RecordPage(lines=lines[:whole])
        page.log_size = size
        return page

    async def SearchLog(
        self, request: records_pb2.SearchLogRequest, call: Call
    ) -> records_pb2.SearchLogResponse:
        return await find_records(self._db, call.tenant(request.tenant), request)

    async def ReadDefinition(
        self, request: records_pb2.ReadDefinitionRequest, call: Call
    ) -> records_pb2.Definition:
        tenant = call.tenant(request.tenant)
        run = await self._db.row("run_to_read", tenant, request.run_id)
        if run is None or not call.caller.may_see(tenant, run["workflow"]):
            raise no_such_run(request.run_id)
        return records_pb2.Definition(body=await read_definition(self._db, run["version"]))

    async def Summarize(self, request: records_pb2.SummarizeRequest, call: Call) -> common_pb2.Empty:
        tenant, principal = call.tenant(request.tenant), call.caller.principal
        for it in request.summaries:
            payloads.check_size(it.body, "summary", limits.SUMMARY_BYTES)
            if max(len(request.worker), len(it.head), len(it.fault)) > limits.NAME_CHARS:
                raise InvalidInput(
                    f"A summary's worker, head and fault have at most {limits.NAME_CHARS} characters."
                )
        await asyncio.gather(
            *(
                self._core.audit_commits.submit(
                    Summarize(
                        principal, request.worker, tenant, it.run_id, it.length, it.head, it.fault, it.body
                    ),
                    tenant,
                )
                for it in request.summaries
            )
        )
        return common_pb2.Empty()
