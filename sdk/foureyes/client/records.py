"""The client's part that reads records."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from foureyes import limits
from foureyes.client.calls import Calls
from foureyes.errors import NotFound
from foureyes.records import EventType, Record
from foureyes.values import (
    Summary,
)
from foureyes_protos import records_pb2, runs_pb2

_TAIL_POLL_SECONDS = 0.25


class Records(Calls):
    async def story(self, run_id: str, *, follow: bool = True) -> AsyncIterator[Record]:
        """The run's request, its agents' messages, its outputs, gates and votes, up to its ending."""
        request = self._message(records_pb2.ReadStoryRequest, run_id=run_id)
        while True:
            page = await self._connection.call(self._connection.records.ReadStory, request)
            for each in page.records:
                yield (record := Record(each.line, each.salt, each.body))
                if record.event_type == EventType.RUN_FINISHED:
                    return
            request.after_seq = page.last_seq
            if not (page.more or follow):
                return
            if not page.more:
                changed = {"until": runs_pb2.Wait.UNTIL_CHANGED, "seq": page.last_seq}
                await self._waiter.wait(self._message(runs_pb2.Wait, run_id=run_id, **changed))

    async def records(self, *run_ids: str, payloads: bool = True) -> AsyncIterator[Record]:
        """The chain of each run in turn, with its business data unless `payloads` is false."""
        remaining, after = list(dict.fromkeys(run_ids)), 0
        while remaining:
            asked = remaining[: limits.BATCH_ITEMS]
            request = self._message(
                records_pb2.ReadRunsRequest, run_ids=asked, after_seq=after, payloads=payloads
            )
            page = await self._connection.call(self._connection.records.ReadRuns, request)
            records = [Record(each.line, each.salt, each.body) for each in page.records]
            for record in records:
                yield record
            if page.more:
                remaining, after = remaining[asked.index(records[-1].run_id or "") :], records[-1].seq
            else:
                remaining, after = remaining[len(asked) :], 0

    async def tail(
        self, start: int = 0, end: int | None = None, *, follow: bool = False, payloads: bool = False
    ) -> AsyncIterator[Record]:
        """The tenant's log in order, from position `start` (negative: from its end) up to `end`."""
        if start < 0:
            start = max(0, (await self._read_log(0, 0, False)).log_size + start)
        while end is None or start < end:
            page = await self._read_log(start, 5_000 if end is None else min(5_000, end - start), payloads)
            for position, each in enumerate(page.records, start):
                yield Record(each.line, each.salt, each.body, position)
            start += len(page.records)
            if not follow:
                end = page.log_size if end is None else min(end, page.log_size)
            if not page.records:
                if start < page.log_size:
                    raise NotFound(
                        f"The log has no record at position {start}, though it is longer than that."
                    )
                await asyncio.sleep(_TAIL_POLL_SECONDS if follow else 0)

    async def _read_log(self, start: int, limit: int, payloads: bool) -> records_pb2.RecordPage:
        request = self._message(records_pb2.ReadLogRequest, start=start, limit=limit, payloads=payloads)
        return await self._connection.call(self._connection.records.ReadLog, request)

    async def summarize(self, summaries: Sequence[Summary], *, worker: str) -> None:
        """For the audit agent: close these runs' chains."""
        items = [
            records_pb2.Summary(
                run_id=it.run_id, length=it.length, head=it.head, fault=it.fault or "", body=it.body
            )
            for it in summaries
        ]
        request = self._message(records_pb2.SummarizeRequest, worker=worker, summaries=items)
        await self._connection.call(self._connection.records.Summarize, request)
