"""A run's story as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from pydantic import Field
from starlette.responses import Response, StreamingResponse

from foureyes import Client
from foureyes.errors import FoureyesError, InvalidInput
from foureyes.records import Record
from foureyes_api.operation import EVENTS, operation
from foureyes_api.problems import problem_of
from foureyes_api.replies import as_json, shown

_QUIET_SECONDS = 15
"""After so long with no event, a comment keeps proxies from closing the stream."""

_EventId = Annotated[int, Field(ge=0, description="The `id` of the last event that arrived.")]


@operation("GET", "/runs/{run_id}/progress", media_type=EVENTS)
async def follow_run(client: Client, run_id: str, last_event_id: _EventId = 0) -> Response:
    """The run's story, as server-sent events, until it has finished.

    Each event's `data` is a `Record`, and its `id` that record's `seq`. If the stream cannot go on, its last
    event is named `problem`, and its `data` is a `Problem`.
    """
    run = await client.get_run(run_id)
    if last_event_id > run.seq:
        raise InvalidInput(f"Last-Event-ID is past the run's last record, which is {run.seq}.")
    is_open = run.state != "finished"
    story = client.story(run_id, follow=is_open, after=last_event_id)
    first = None if is_open else await anext(story, None)
    if not (is_open or first):
        return Response(status_code=204)  # which tells an EventSource not to connect again
    return StreamingResponse(_events(first, story), media_type=EVENTS, headers={"X-Accel-Buffering": "no"})


async def _events(first: Record | None, story: AsyncIterator[Record]) -> AsyncIterator[str]:
    if first:
        yield _event(first)
    while True:
        coming = asyncio.ensure_future(anext(story, None))
        try:
            while not (await asyncio.wait([coming], timeout=_QUIET_SECONDS))[0]:
                yield ":\n\n"
            record = coming.result()
        except FoureyesError as error:
            yield f"event: problem\ndata: {as_json(problem_of(error))}\n\n"
            return
        finally:
            coming.cancel()
        if record is None:
            return
        yield _event(record)


def _event(record: Record) -> str:
    return f"id: {record.seq}\ndata: {as_json(shown(record))}\n\n"
