"""The client's part that finds runs and records."""

from collections.abc import AsyncIterator
from datetime import datetime

from foureyes import limits
from foureyes.client import decode
from foureyes.client.records import Records
from foureyes.client.values import Run
from foureyes.errors import InvalidInput
from foureyes.evidence.period import Period
from foureyes.records import Record, check_event_type
from foureyes_protos import records_pb2, runs_pb2

_RUNS_AT_ONCE = 100


class Search(Records):
    async def list_runs(
        self,
        *,
        workflow: str = "",
        state: str = "",
        stop_reason: str = "",
        principal: str = "",
        reference: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
        before: str = "",
        limit: int | None = None,
    ) -> list[Run]:
        """Newest first. `principal` is a requester or a voter. `before` is a page's last id."""
        filters = {"workflow": workflow, "state": state, "stop_reason": stop_reason, "principal": principal}
        request = self._message(
            runs_pb2.ListRunsRequest,
            **filters,
            reference=reference,
            after=before,
            **Period.of(since, until).as_fields(),
        )
        request.page_size = min(limit or limits.BATCH_ITEMS, limits.BATCH_ITEMS)
        return list(map(decode.run, await self._list(self._connection.runs.ListRuns, request, "runs", limit)))

    async def search(
        self,
        *,
        principal: str = "",
        event_type: str = "",
        workflow: str = "",
        stop_reason: str = "",
        reference: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
        start: int = 0,
        before: str = "",
    ) -> AsyncIterator[Record]:
        """Records, without payloads, in log order from the position `start`.

        With a workflow, a stop reason or a reference, they come run by run, newest first, from `before`.
        """
        is_by_run = bool(workflow or stop_reason or reference)
        if is_by_run and start:
            raise InvalidInput(
                "With a workflow, a stop reason or a reference, records come run by run and not from a "
                "position. Go on from a run instead (--before, or `before`)."
            )
        if before and not is_by_run:
            raise InvalidInput(
                "Without a workflow, a stop reason or a reference, records come in log order and not from "
                "a run. Go on from a position instead (--position, or `start`)."
            )
        if is_by_run and event_type:  # the host does not see it
            check_event_type(event_type)
        filters = {"principal": principal, "event_type": event_type, **Period.of(since, until).as_fields()}
        request = self._message(records_pb2.SearchLogRequest, start=start, **filters)
        while is_by_run:
            runs = await self.list_runs(
                workflow=workflow,
                stop_reason=stop_reason,
                reference=reference,
                until=until,
                before=before,
                limit=_RUNS_AT_ONCE,
            )
            if not runs:
                return
            async for it in self.records(*(run.run_id for run in runs), payloads=False):
                at = datetime.fromisoformat(it.ts)
                is_in_time = (since or at) <= at and not (until and at >= until)
                if is_in_time and principal in ("", it.principal) and event_type in ("", it.event_type):
                    yield it
            before = runs[-1].run_id
        while True:
            page = await self._connection.call(self._connection.records.SearchLog, request)
            for each in page.found:
                yield Record(each.line, position=each.position)
            if not page.more:
                return
            request.start = page.next
