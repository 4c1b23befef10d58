"""Finding runs and records."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from uuid import UUID

from foureyes import limits
from foureyes.errors import InvalidInput
from foureyes.ids import id_prefix, is_id
from foureyes.records import CHANGE, MALFORMED, Record, check_event_type
from foureyes_host.access import Caller
from foureyes_host.audit.reading import scan_log
from foureyes_host.store import tags
from foureyes_host.store.archives import as_listed, packed, profiles_between
from foureyes_host.store.database import Database
from foureyes_host.store.queries import Queries, Row
from foureyes_protos import records_pb2, runs_pb2

LAST_ID = "~"
"""Sorts after every id."""
_STATES = ("running", "waiting", "paused", "blocked", "finished")
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
_LOOKED_AT = 5_000


def parse_time(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        if not text or (moment := datetime.fromisoformat(text)).tzinfo:
            return min(max(moment.astimezone(UTC), _EARLIEST), _LATEST) if text else None
    raise InvalidInput(f"{text[:70]!r} is not an RFC 3339 time with an offset.")


async def find_runs(
    database: Database, caller: Caller, request: runs_pb2.ListRunsRequest, size: int
) -> list[Row]:
    tenant = caller.tenant(request.tenant)
    if request.state and request.state not in _STATES:
        raise InvalidInput(f"A run's state is one of: {', '.join(_STATES)}.")
    if request.after and not is_id(request.after):
        raise InvalidInput(f"{request.after[:70]!r} is not a run's id. Give the last one of the page before.")
    # Changes to the controls are listed only when they are asked for, or are all that the caller may see.
    workflow = request.workflow or ("" if caller.may_see(tenant, "") else CHANGE)
    if not caller.may_see(tenant, workflow):
        return []
    rarest_first = [
        request.reference and tags.reference(request.reference),
        request.state in tags.NEEDS_A_PERSON and tags.state(request.state),
        request.stop_reason and tags.stop(request.stop_reason),
        request.principal and tags.by(request.principal),
        workflow and tags.workflow(workflow),
    ]
    since, until = parse_time(request.since) or _EARLIEST, parse_time(request.until)
    before = min(request.after or LAST_ID, id_prefix(until + timedelta(seconds=1)) if until else LAST_ID)
    filters = (
        tenant,
        before,
        id_prefix(since),
        since,
        until or _LATEST,
        request.state,
        "" if workflow else CHANGE,
        size,
    )
    wanted = [it for it in rarest_first if it]
    live = await (
        database.fetch("search_runs", *filters, wanted) if wanted else database.fetch("list_runs", *filters)
    )
    if request.state not in ("", "finished"):
        return live
    first = live[-1]["id"] if len(live) == size else id_prefix(since)
    last = min(before, id_prefix(until)) if until else before
    archived = await _archived_runs(database, tenant, wanted, packed(first), packed(last), size)
    found = {it["id"]: it for it in (*live, *map(as_listed, archived))}
    return [found[id] for id in sorted(found, reverse=True)[:size]]


async def _archived_runs(
    db: Queries, tenant: str, wanted: list[str], first: UUID, before: UUID, size: int
) -> list[Row]:
    """The newest that have these tags. It reads no archive."""
    reference = next((it for it in wanted if it.startswith("ref:")), None)
    among = await profiles_between(db, tenant, [it for it in wanted if it != reference], first, before)
    if among and reference:
        return await db.fetch("search_archived_runs", *among, size, tenant, reference)
    return await db.fetch("list_archived_runs", *among, size) if among else []


async def positions(
    db: Queries, tenant: str, since: datetime | None, until: datetime | None, size: int
) -> tuple[int, int]:
    """A range of the log that holds every record of a period."""
    start = await db.value("first_position_since", tenant, since) if since else 0
    end = await db.value("last_position_before", tenant, until) if until else size
    for first, last in await db.fetch("archived_period", tenant, since, until) if since or until else ():
        start, end = start if first is None else first, end or last
    # A commit's segment has the time of its last record, which may be just after the period.
    if until and (late := await db.row("segment_at", tenant, end or 0)):
        end = late["start"] + late["size"]
    return min(size if start is None else start, size), min(end or 0, size)


async def find_records(
    db: Queries, tenant: str, request: records_pb2.SearchLogRequest
) -> records_pb2.SearchLogResponse:
    """It looks at a bounded part of the log, so a page may be empty and still have a next."""
    if request.event_type:
        check_event_type(request.event_type)
    since, until = parse_time(request.since), parse_time(request.until)
    start, end = await positions(db, tenant, since, until, await db.value("log_size", tenant) or 0)
    start = max(start, min(request.start, end))
    spans = [(start, end)]
    if wanted := tags.of_the_log([request.principal], [request.event_type]):
        rows = await db.fetch("search_tiles", tenant, wanted, start - start % tags.TILE, end)
        spans = [(max(it["start"], start), min(it["start"] + tags.TILE, end)) for it in rows]
        is_all = len(rows) < 100
        newest = await db.row("last_archive", tenant)
        if newest and start < (stop := newest["stop"]):  # the next archive with these tags is a page
            it = await db.row("search_archives", tenant, wanted, start)
            spans = [(max(it["start"], start), min(it["stop"], end))] if it else [(stop, stop)]
            spans, is_all = (spans, False) if spans[0][0] < end else ([], True)
        end = end if is_all else -1
    page, room = records_pb2.SearchLogResponse(), _LOOKED_AT
    for first, last in spans:
        page.next = min(last, first + room)
        position = first
        async for line in scan_log(db, tenant, first, page.next):
            if line and _matches(Record(line), request, since or _EARLIEST, until or _LATEST):
                page.found.add(line=line, position=position)
            position += 1
        if (room := room - (position - first)) <= 0 or len(page.found) >= limits.BATCH_ITEMS:
            page.more = True
            return page
    page.more = end < 0
    return page


def _matches(record: Record, request: records_pb2.SearchLogRequest, since: datetime, until: datetime) -> bool:
    try:
        is_in_time = since <= datetime.fromisoformat(record.ts) < until
        return (
            is_in_time
            and request.principal in ("", record.principal)
            and request.event_type in ("", record.event_type)
        )
    except MALFORMED:
        return True  # a damaged record might have
