"""A running step's way to its run's records, budget and files."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import Any

import orjson

from foureyes.client import decode, transfer
from foureyes.client.connection import Connection
from foureyes.errors import Busy, FoureyesError, LeaseLost
from foureyes.files import File
from foureyes.net import wire
from foureyes.records import EventType, Record
from foureyes.skills.step import Facts, Step
from foureyes_protos import steps_pb2, workers_pb2
from foureyes_workers.approvals import Approvals
from foureyes_workers.handling import Handling
from foureyes_workers.inbox import Inbox

_BUSY_SECONDS = 0.2


class HostJournal:
    def __init__(self, inbox: Inbox, connection: Connection) -> None:
        self.approvals: Approvals | None = None
        self._applying: dict[str, asyncio.Task[Any]] = {}
        self._inbox = inbox
        self._connection = connection

    def _handling(self, step: Step) -> Handling:
        handling = self._inbox.running(_lease(step))
        if handling is None:
            raise LeaseLost(f"Attempt {step.attempt} at {step.id} is over, and can record nothing more.")
        return handling

    async def note(self, step: Step, event_type: EventType, facts: Facts, payload: bytes) -> None:
        handling = self._handling(step)
        handling.notes += 1
        note = workers_pb2.Note(
            lease=_lease(step),
            position=handling.notes,
            event_type=event_type,
            facts=orjson.dumps(facts),
            payload=payload,
        )
        link, operation = self._inbox.link, workers_pb2.Operation(note=note)
        if event_type == EventType.TOOL_FINISHED and facts.get("tool") in step.tools:
            # Only a tool's start must be on record before it runs. Its end shares the step's next commit.
            handling.unconfirmed.append(link.request(operation))
        else:
            await link.perform(operation)
            handling.check_confirmed()

    async def check_approval(self, step: Step, *, has_lookup: bool) -> None:
        if self.approvals:
            await self.approvals.check(step, has_lookup=has_lookup)
            if step.key:
                await self._wait_for_turn(step.key)

    async def _wait_for_turn(self, key: str) -> None:
        """Two deliveries of one approval must not both look it up before either has applied it."""
        task = asyncio.current_task()
        assert task is not None
        while (other := self._applying.get(key)) and not other.done():
            await asyncio.wait([other])
        self._applying[key] = task
        task.add_done_callback(lambda _: self._applying.get(key) is task and self._applying.pop(key))

    async def start_effect(self, step: Step, *, is_found: bool = False) -> None:
        """The caller must await nothing between this and the effect, or the permission could go stale."""
        handling = self._handling(step)
        if is_found:
            await self._inbox.link.perform(workers_pb2.Operation(found_effect=_lease(step)))
        else:
            await self._get_permission(handling)
        handling.is_applying = True

    async def _get_permission(self, handling: Handling) -> None:
        """One that was slow to come, or that waited behind code that blocks, is asked for again."""
        link, lease, is_granted = self._inbox.link, handling.delivery.lease, False
        try:
            while True:
                asked_at = time.monotonic()
                await link.perform(workers_pb2.Operation(start_effect=lease))
                if time.monotonic() - asked_at < wire.START_SECONDS:
                    return
                is_granted = True
        except (FoureyesError, asyncio.CancelledError) as error:
            is_answered = isinstance(error, FoureyesError) and not error.retryable
            if (is_granted or not is_answered) and not handling.is_lost:
                # It is sent ahead of the attempt's failure, and nobody waits for its answer.
                returned = link.request(workers_pb2.Operation(return_start=lease))
                returned.add_done_callback(lambda it: it.cancelled() or it.exception())
            raise

    async def reserve(self, step: Step, model: str, prompt_tokens: int, completion_tokens: int) -> int:
        handling = self._handling(step)
        handling.reservations += 1
        call = workers_pb2.Reserve(
            lease=_lease(step),
            number=handling.reservations,
            model=model,
            prompt_tokens=prompt_tokens,
            completion_tokens=completion_tokens,
        )
        while True:
            try:
                await self._inbox.link.perform(workers_pb2.Operation(reserve=call))
            except Busy:
                await asyncio.sleep(_BUSY_SECONDS)
            else:
                return call.number

    async def history(self, step: Step) -> AsyncIterator[Record]:
        request, has_more = steps_pb2.ReadHistoryRequest(tenant=step.tenant, lease=_lease(step)), True
        while has_more:
            page = await self._connection.call(self._connection.steps.ReadHistory, request)
            has_more = page.more
            for record in map(decode.record, page.records):
                request.after_seq = record.seq
                yield record

    def read(self, step: Step, file: File) -> AsyncIterator[bytes]:
        return transfer.download(self._connection, step.tenant, file, _lease(step))

    async def save(self, step: Step, name: str, data: Iterable[bytes]) -> File:
        return await transfer.upload(self._connection, step.tenant, name, data, _lease(step))


def _lease(step: Step) -> workers_pb2.Lease:
    return workers_pb2.Lease(tenant=step.tenant, delivery_id=step.id, attempt=step.attempt)
