"""The log: how far it is sealed, searching it, replay and export."""

from functools import partial

from starlette.responses import Response

from foureyes.client.values import Log
from foureyes.errors import InvalidInput
from foureyes.evidence.notes import Checkpoint, text_of
from foureyes.net.web import attachment
from foureyes.records import EventType, Record
from foureyes_console.outcomes import outcomes_of
from foureyes_console.visit import Visit, action, page

_PAGE = 100
_OF_ONE_RUN = 200
_FILTERS = ("principal", "event_type", "workflow", "stop_reason", "reference", "since", "until")


@page("/audit")
async def search(visit: Visit) -> Response:
    log = await visit.client.get_log()
    try:
        return _show(visit, log, *await (_found(visit) if _is_search(visit) else _latest(visit, log)))
    except InvalidInput as error:
        return _show(visit, log, [], None, error)


def _is_search(visit: Visit) -> bool:
    return any(map(visit.request.query_params.get, _FILTERS))


def _show(
    visit: Visit, log: Log, records: list[Record], more: str | None, problem: InvalidInput | None = None
) -> Response:
    found = {"records": records, "more": more, "is_search": _is_search(visit)}
    return visit.show(
        "audit", problem, log=log, warnings=_warnings(log), event_types=sorted(EventType), **found
    )


def _warnings(log: Log) -> list[str]:
    """As the latest checkpoint has it. Only `foureyes verify` checks the signature."""
    try:
        breaks = Checkpoint.parse(text_of(log.checkpoint)).breaks if log.checkpoint else ()
    except InvalidInput as error:
        return [f"The latest checkpoint {error}. Export a bundle, and verify it."]
    return [f"The log has a break. {it.account}" for it in breaks]


async def _latest(visit: Visit, log: Log) -> tuple[list[Record], str | None]:
    end = min(visit.number("end") or log.size, log.size)
    start = max(end - _PAGE, 0)
    return [it async for it in visit.client.tail(start, end)][::-1], visit.here(end=start) if start else None


async def _found(visit: Visit) -> tuple[list[Record], str | None]:
    """A page, and the address of the next. Those that come run by run are paged between runs."""
    records: list[Record] = []
    async for record in visit.client.search(
        principal=visit.text("principal").lower(),
        event_type=visit.text("event_type"),
        workflow=visit.text("workflow"),
        stop_reason=visit.text("stop_reason").lower().replace(" ", "_"),
        reference=visit.text("reference"),
        since=visit.moment("since"),
        until=visit.moment("until"),
        start=visit.number("position"),
        before=visit.text("before"),
    ):
        if len(records) >= _PAGE and record.position is not None:
            return records, visit.here(position=record.position)
        if len(records) >= _PAGE and record.run_id != records[-1].run_id:
            return records, visit.here(before=records[-1].run_id)
        records.append(record)
    return records, None


@page("/runs/{run}/records")
async def of_run(visit: Visit) -> Response:
    after, run = visit.number("after"), await visit.client.get_run(visit.part("run"))
    records: list[Record] = []
    async for record in visit.client.records(run.run_id):
        if record.seq > after + _OF_ONE_RUN:
            break
        records += [record] * (record.seq > after)
    return visit.show("records", run=run, records=records)


@page("/runs/{run}/replay")
async def replay(visit: Visit) -> Response:
    made = await visit.client.replay(visit.part("run"), until=visit.number("at") or None)
    story = visit.client.story(made.run_id, follow=False, spawned=False)
    return visit.show(
        "replay", replay=made, outcomes=outcomes_of([it async for it in story if it.seq <= made.seq])
    )


@action("/export")
async def export(visit: Visit) -> Response:
    run_id, since, until = visit.text("run"), visit.moment("since"), visit.moment("until")
    scope = "".join(f"-{word}-{it:%Y%m%dT%H%M}" for word, it in (("from", since), ("before", until)) if it)
    scope += "-live" * (is_live := bool(visit.text("live")))
    write = partial(
        visit.client.export,
        run_id=run_id or None,
        since=since,
        until=until,
        payloads=not visit.text("no_payloads"),
        live=is_live,
        patience=20,
    )
    return await attachment(f"foureyes-{visit.tenant}-{run_id or 'log'}{scope}.zip", write)
