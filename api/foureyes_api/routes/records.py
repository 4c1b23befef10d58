"""What auditors read: records, the state of the log, and bundles."""

from functools import partial
from typing import Annotated

from pydantic import Field
from starlette.responses import Response

from foureyes import Client
from foureyes.client.values import Log
from foureyes.net.web import attachment
from foureyes.text.times import read_moment
from foureyes_api.operation import BYTES, Body, Moment, Name, operation
from foureyes_api.replies import USUAL_LIMIT, Limit, Page, Place, Record, page_of_records

_Payloads = Annotated[bool, Field(description="With the business data.")]


class Export(Body):
    """With no run and no period, it is the whole log."""

    run_id: Name = ""
    since: Moment = ""
    until: Moment = ""
    payloads: _Payloads = True
    extending: Name = ""
    """The text of an earlier checkpoint, from which the bundle must hold a proof."""


@operation("GET", "/runs/{run_id}/records")
async def list_run_records(
    client: Client, run_id: str, payloads: _Payloads = True, cursor: Place = "", limit: Limit = USUAL_LIMIT
) -> Page[Record]:
    """A run's records, in order."""
    after = int(cursor or 0)
    page = await page_of_records(client.records(run_id, payloads=payloads, after=after), limit)
    if not page.items:
        await client.get_run(run_id)  # which says so if there is no such run
    return page


@operation("GET", "/records")
async def search_records(
    client: Client,
    principal: Name = "",
    event_type: Name = "",
    since: Moment = "",
    until: Moment = "",
    cursor: Place = "",
    limit: Limit = USUAL_LIMIT,
) -> Page[Record]:
    """The tenant's log in order, without business data. A cursor is a position in it."""
    found = client.search(
        principal=principal,
        event_type=event_type,
        since=read_moment(since, "'since'"),
        until=read_moment(until, "'until'"),
        start=int(cursor or 0),
    )
    return await page_of_records(found, limit)


@operation("GET", "/log")
async def get_log(client: Client) -> Log:
    """How long the tenant's log is, and how much of it is sealed."""
    return await client.get_log()


@operation("POST", "/exports", media_type=BYTES)
async def export_bundle(client: Client, body: Export) -> Response:
    """A bundle for `foureyes verify`, as a zip file, once its records are sealed. The export is recorded."""
    write = partial(
        client.export,
        run_id=body.run_id or None,
        since=read_moment(body.since, "'since'"),
        until=read_moment(body.until, "'until'"),
        payloads=body.payloads,
        extending=body.extending or None,
    )
    return await attachment("bundle.zip", write)
