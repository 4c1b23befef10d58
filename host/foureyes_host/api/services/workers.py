"""A runtime's stream: its operations become commands, and their outcomes and its deliveries go back."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import orjson

from foureyes import limits
from foureyes.errors import FoureyesError, Overloaded, Refused, RemoteError, Unavailable
from foureyes.net import wire
from foureyes_host.access import check_name
from foureyes_host.api import operations
from foureyes_host.api.call import Call
from foureyes_host.api.outbox import frames, until_read
from foureyes_host.api.services.heartbeats import Heartbeats, renew_all
from foureyes_host.api.services.pacing import Pacing
from foureyes_host.audit import sealing
from foureyes_host.commit.batch import Command
from foureyes_host.commit.watches import Watch
from foureyes_host.core import Core
from foureyes_host.messages import sending
from foureyes_host.queue.dispatcher import RuntimeStream
from foureyes_host.queue.reports import AttemptReport
from foureyes_host.queue.values import Lease, Outgoing
from foureyes_host.store.queries import Row
from foureyes_host.store.sends import Reply
from foureyes_protos import common_pb2, workers_pb2

_ACK_SECONDS = 0.05
_PAUSE_SECONDS = 2
_UNCOMMITTED_BYTES = 8 * limits.MIB
"""Past this, a stream is read slowly, so that its large results wait with the worker."""
_UNSENT_BYTES = 8 * limits.MIB
"""Past this, it is handed nothing more, so that its large deliveries wait in the database."""


class Workers:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def Connect(
        self, requests: AsyncIterator[workers_pb2.WorkerFrame], call: Call
    ) -> AsyncIterator[workers_pb2.HostFrame]:
        stream = _Stream(self._core, call)
        try:
            yield workers_pb2.HostFrame(lease_ms=int(self._core.settings.lease_seconds * 1000))
            beside = (
                stream.receive(requests),
                stream.guard(),
                stream.heartbeats.renew(),
                stream.pacing.release(),
            )
            async for frame in frames(stream.wake, stream.take, workers_pb2.HostFrame(), *beside):
                if lost := call.caller.tenants - await stream.tenants():
                    kept = [it for it in frame.deliveries if it.lease.tenant not in lost]
                    frame.ClearField("deliveries")
                    frame.deliveries.extend(kept)
                yield frame
        finally:
            stream.close()

    async def RenewLeases(self, stall: workers_pb2.Stall, call: Call) -> common_pb2.Empty:
        await renew_all(self._core, call.caller, _worker_name(call), stall)
        return common_pb2.Empty()


def _worker_name(call: Call) -> str:
    worker = str(call.headers.get(wire.WORKER_HEADER, ""))
    check_name(worker, "worker name", rf"[!-~]{{1,{limits.NAME_CHARS}}}")
    return worker


class _Stream:
    def __init__(self, core: Core, call: Call) -> None:
        self._core = core
        self._call = call
        self._serves_steps = bool(call.caller.stages)
        self._session = RuntimeStream(call.caller, _worker_name(call), self._deliver, self._lose)
        self.heartbeats = Heartbeats(core, self._session)
        self.pacing = Pacing(core.overload)
        self._deliveries: deque[Outgoing] = deque()
        self._unsent_bytes = 0
        self._acks: deque[workers_pb2.Ack] = deque()
        self._lost: list[Lease] = []
        self._replies: set[Watch] = set()
        self._refusals: set[asyncio.Task[None]] = set()
        self._uncommitted: dict[int, int] = {}
        """The size of each operation whose command is under way."""
        self._outage: Unavailable | None = None
        self._is_outdated = asyncio.Event()
        self.wake = asyncio.Event()
        core.roster.note(self._session)

    async def tenants(self) -> frozenset[str]:
        """Those that its key has now. Raises if that has been revoked."""
        tenants = (await self._core.authenticator.authenticate(self._call.token)).tenants
        if tenants != self._call.caller.tenants:
            self._is_outdated.set()
        return tenants

    async def guard(self) -> None:
        """Ends the stream once a tenant has joined or left its key. The worker then connects again."""
        while not self._is_outdated.is_set():
            with suppress(TimeoutError):  # each frame is checked too, so the time is only for silence
                await asyncio.wait_for(self._is_outdated.wait(), self._core.authenticator.idle_seconds)
            await self.tenants()
        await self._hand_over()

    async def receive(self, requests: AsyncIterator[workers_pb2.WorkerFrame]) -> None:
        async for frame in requests:
            if await self.tenants() != self._call.caller.tenants:
                break
            self._session.unanswered.clear()
            if frame.heartbeat:
                self.heartbeats.hear(map(operations.lease, frame.heartbeat))
            for operation in frame.operations:
                self._start(operation)
            self._session.credit = min(self._session.credit + frame.credit, limits.WORKER_CONCURRENCY)
            self._core.hand_out()
            await until_read(self._acks)
            await self.pacing.until_room()
            await self._pause_until(lambda: sum(self._uncommitted.values()) <= _UNCOMMITTED_BYTES)
        await self._hand_over()

    async def _hand_over(self) -> None:
        """The runtime is moving to another stream. A delivery that it never got would wait out its lease."""
        dispatcher, sent = self._core.dispatcher, asyncio.Event()
        dispatcher.close(self._session)
        dispatcher.unsent.after(sent.set)
        await self._pause_until(lambda: sent.is_set() and not self._uncommitted)

    async def _pause_until(self, condition: Callable[[], bool]) -> None:
        """For a small part of a lease at most, since no heartbeat is heard meanwhile."""
        deadline = time.monotonic() + min(self._core.settings.lease_seconds / 6, _PAUSE_SECONDS)
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    def take(self) -> workers_pb2.HostFrame | None:
        if self._outage:
            # Ending the stream makes the runtime send all that is unacknowledged again, in its order.
            raise self._outage
        if not (self._deliveries or self._acks or self._lost):
            return None
        frame, size = workers_pb2.HostFrame(), 0
        while self._deliveries and size < limits.FRAME_BYTES and len(frame.deliveries) < limits.BATCH_ITEMS:
            operations.fill(frame.deliveries.add(), delivery := self._deliveries.popleft())
            size += delivery.size
        self._unsent_bytes -= size
        if self._session.is_congested and self._unsent_bytes <= _UNSENT_BYTES:
            self._session.is_congested = False
            self._core.hand_out()
        if not self._deliveries:  # nothing overtakes a delivery
            frame.acks.extend(wire.take_frame(self._acks))
            frame.lost.extend(workers_pb2.Lease(**it._asdict()) for it in self._lost)
            self._lost = []
        return frame

    def close(self) -> None:
        self._core.dispatcher.close(self._session)
        self._core.roster.note(self._session)
        for watch in self._replies:
            self._core.reply_watches.remove(watch)

    def _deliver(self, delivery: Outgoing) -> None:
        self._deliveries.append(delivery)
        self._session.unanswered.add(delivery.lease.delivery_id)
        self._unsent_bytes += delivery.size
        self._session.is_congested = self._unsent_bytes > _UNSENT_BYTES
        self.wake.set()

    def _lose(self, lease: Lease) -> None:
        self._lost.append(lease)
        self.wake.set()

    def _start(self, operation: workers_pb2.Operation) -> None:
        id, kind = operation.id, operation.WhichOneof("kind") or ""
        try:
            command = operations.command_of(self._session, kind, operation)
            if isinstance(command, AttemptReport):
                self._report(id, kind, command)
            elif isinstance(command, sending.Publish) and command.is_request:
                self._core.start_run(command).add_done_callback(partial(self._committed, id, kind))
            elif isinstance(command, sending.Publish | sending.CallAgent | sending.CancelCall):
                self.pacing.in_turn(command.tenant, command.size, partial(self._submit, id, kind, command))
            else:
                self._submit(id, kind, command)
        except Overloaded as error:  # the tenant's limit, which must not hold up the stream's results
            if kind == "note":  # but a later note must not be taken first
                raise Unavailable(str(error)) from None
            self._acknowledge(workers_pb2.Ack(id=id, error=wire.to_error(error)))
        except FoureyesError as error:
            self._refuse(id, kind, error)
        else:
            self._uncommitted[id] = command.size

    def _submit(self, id: int, kind: str, command: Command[Any]) -> None:
        """Its refusal is an answer like any other, since `pacing` may call this later."""
        try:
            answer = self._core.commits.submit(command)
        except Overloaded as error:
            (answer := asyncio.Future()).set_exception(error)
        answer.add_done_callback(partial(self._committed, id, kind))

    def _report(self, id: int, kind: str, report: AttemptReport) -> None:
        core, session, tenant = self._core, self._session, report.tenant

        def committed(answer: asyncio.Future[Any]) -> None:
            session.uncommitted[tenant] -= 1
            if session.uncommitted[tenant] == session.credit:
                core.hand_out()
            self._committed(id, kind, answer)

        if kind in ("result", "failure"):
            self.heartbeats.note_ended(report.lease)
        loop = core.audit_commits if report.lease.delivery_id.startswith(sealing.PREFIX) else core.commits
        loop.submit(report).add_done_callback(committed)
        session.uncommitted[tenant] += 1

    def _committed(self, id: int, kind: str, answer: asyncio.Future[Any]) -> None:
        self._uncommitted.pop(id, None)
        error = answer.exception()
        if isinstance(error, FoureyesError):
            self._refuse(id, kind, error)
        elif kind == "result" and self._serves_steps:
            self._acknowledge_later(id)
        elif kind == "offer":
            self._offer(id, answer.result())
        elif kind == "call":
            self._await_reply(id, answer.result())
        else:
            ack, result = workers_pb2.Ack(id=id), answer.result()
            match kind:
                case "is_idle":
                    ack.is_idle = result
                case "get_state":
                    ack.state.version, ack.state.body = result
            self._acknowledge(ack)

    def _offer(self, id: int, queues: frozenset[str]) -> None:
        """A runtime that is stopping hangs up at the acknowledgement, so that must follow every delivery."""
        core = self._core
        core.dispatcher.offer(self._session, queues)
        core.roster.note(self._session)
        core.poll.hurry()
        core.dispatcher.unsent.after(partial(self._acknowledge, workers_pb2.Ack(id=id)))

    def _refuse(self, id: int, kind: str, error: FoureyesError) -> None:
        ack = workers_pb2.Ack(id=id, error=wire.to_error(error))
        if isinstance(error, Unavailable):
            self._outage = error
            self.wake.set()
        elif isinstance(error, Refused):
            task = asyncio.create_task(self._core.note_refusal(self._session.caller, kind, error))
            self._refusals.add(task)
            task.add_done_callback(self._refusals.discard)
            task.add_done_callback(lambda _: self._acknowledge(ack))
        else:
            self._acknowledge(ack)

    def _acknowledge(self, ack: workers_pb2.Ack) -> None:
        self._acks.append(ack)
        self.wake.set()

    def _acknowledge_later(self, id: int) -> None:
        """A step's worker does not wait on this, so it may go with the next delivery and save a frame."""
        if not self._acks:
            asyncio.get_running_loop().call_later(_ACK_SECONDS, self.wake.set)
        self._acks.append(workers_pb2.Ack(id=id))

    def _await_reply(self, id: int, send_id: str) -> None:
        def look(row: Row | None) -> bool:
            if row is not None:
                self._replies.discard(watch)
                self._acknowledge(_reply(id, Reply.from_json(row["reply"]), row["body"]))
            return row is not None

        watch = Watch(send_id, look)
        if self._session.is_open:
            self._replies.add(watch)
            self._core.reply_watches.add(watch)


def _reply(id: int, reply: Reply, body: bytes) -> workers_pb2.Ack:
    if reply.failed:
        error = orjson.loads(body)
        return workers_pb2.Ack(
            id=id, error=wire.to_error(RemoteError(error["message"])), error_type=error["type"]
        )
    if reply.digest is None:
        return workers_pb2.Ack(id=id)
    message = workers_pb2.Message(type_name=reply.type_name, content_type=reply.content_type, body=body)
    return workers_pb2.Ack(id=id, reply=message)
