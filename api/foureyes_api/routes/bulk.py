"""Acting on all the runs that a filter finds."""

from typing import Annotated

from pydantic import BeforeValidator

from foureyes import BulkPreview, BulkResult, Client
from foureyes.client.previews import Act, read_preview
from foureyes.text.times import read_moment
from foureyes_api.operation import Moment, Name, Reason, operation
from foureyes_api.replies import Page


class BulkAct(Reason):
    preview: Annotated[BulkPreview, BeforeValidator(read_preview)]
    """As it was given, or with only some of its runs."""


@operation("GET", "/bulk/preview")
async def preview_bulk(
    client: Client,
    act: Act,
    workflow: Name = "",
    state: Name = "",
    stop_reason: Name = "",
    principal: Name = "",
    reference: Name = "",
    since: Moment = "",
    until: Moment = "",
    from_step: Name = "",
    current: bool = False,
) -> BulkPreview:
    """What an act would do to each run that the filters find. It needs at least one, and changes nothing."""
    return await client.preview_bulk(
        act,
        workflow=workflow,
        state=state,
        stop_reason=stop_reason,
        principal=principal,
        reference=reference,
        since=read_moment(since, "'since'"),
        until=read_moment(until, "'until'"),
        from_step=from_step,
        current=current,
    )


@operation("POST", "/bulk")
async def apply_bulk(client: Client, body: BulkAct) -> Page[BulkResult]:
    """Act on exactly the runs of a preview, and say what became of each. It is safe to send again."""
    return Page(await client.apply_bulk(body.preview, reason=body.reason))
