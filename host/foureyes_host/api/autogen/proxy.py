"""Speaks the host's own protocol for one stock runtime: it holds the leases, and acknowledges."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial

from autogen_ext.runtimes.grpc.protos import agent_worker_pb2 as stock

from foureyes import limits
from foureyes.client.connection import Connection
from foureyes.client.link import Link
from foureyes.errors import FoureyesError, InvalidInput, LeaseLost, RecordedRefusal, Refused
from foureyes.ids import new_id
from foureyes_host.api.autogen import translate
from foureyes_host.store.directory import Subscription
from foureyes_protos import workers_pb2

_Operation = workers_pb2.Operation

_PREFETCH = 64
_UNCONFIRMED_PUBLISHES, _UNCONFIRMED_BYTES = 256, 8 * limits.MIB
_MESSAGE_BYTES = 4 * limits.MIB
"""gRPC's default limit. A stock runtime that is sent more goes deaf."""
_QUIET_SECONDS = 0.25
"""A stock runtime routes each event again by its own subscriptions, and decodes it by its own serializers.
It extends both only after the host has answered, so nothing is handed over until its registrations pause."""


class Proxy:
    def __init__(self, connection: Connection, refuse: Callable[[Refused], Awaitable[None]]) -> None:
        self._link = Link(connection, f"stock:{new_id()}", self, math.inf)
        self._refuse = refuse
        self._types: list[str] = []
        self._subscriptions: dict[str, Subscription] = {}
        self._quiet_at = 0.0
        self._arrived: deque[workers_pb2.Delivery] = deque()
        self._held: dict[tuple[str, int], workers_pb2.Lease] = {}
        self._asked: dict[str, workers_pb2.Lease] = {}
        """The calls that it has been sent and has not answered, by request id."""
        self._calling: dict[str, workers_pb2.Send] = {}
        self._responses: deque[stock.Message] = deque()
        self._unconfirmed: dict[asyncio.Task[None], int] = {}
        """With the size of each one's operation."""
        self._wake = asyncio.Event()
        self.is_attached = False

    @property
    def room(self) -> int:
        """Calls under way take none of the prefetch, since their handlers may be waiting on further calls."""
        if not self.is_attached:
            return 0
        return min(_PREFETCH - len(self._arrived), limits.WORKER_CONCURRENCY - len(self._held))

    @property
    def leases(self) -> Collection[workers_pb2.Lease]:
        return self._held.values()

    def receive(self, delivery: workers_pb2.Delivery) -> None:
        self._held[_key(delivery.lease)] = delivery.lease
        self._arrived.append(delivery)
        self._wake.set()

    def lose(self, lease: workers_pb2.Lease) -> None:
        self._held.pop(_key(lease), None)
        self._asked = {id: each for id, each in self._asked.items() if each != lease}

    async def register(self, agent_type: str) -> None:
        self._types.append(agent_type)
        try:
            await self._change(_Operation(offer=workers_pb2.Offer(agent_types=self._types)))
        except FoureyesError:
            self._types.remove(agent_type)
            raise

    async def subscribe(self, it: workers_pb2.Subscription) -> None:
        await self._change(_Operation(subscribe=it))
        self._subscriptions[it.id] = Subscription(it.agent_type, it.topic_type, it.is_prefix)

    async def unsubscribe(self, id: str) -> None:
        own = self._subscriptions.get(id)
        await self._change(
            _Operation(unsubscribe=workers_pb2.Subscription(id=id, **(own._asdict() if own else {})))
        )
        self._subscriptions.pop(id, None)

    async def _change(self, operation: _Operation) -> None:
        self._quiet_at = math.inf
        try:
            await self._link.perform(operation)
        except Refused as error:
            raise RecordedRefusal(str(error)) from None
        finally:
            self._quiet_at = time.monotonic() + _QUIET_SECONDS

    async def converse(self, requests: AsyncIterator[stock.Message]) -> AsyncGenerator[stock.Message, None]:
        self.is_attached = True
        link, reader = self._link.open(), asyncio.create_task(self._read(requests))
        for task in (link, reader):
            task.add_done_callback(lambda _: self._wake.set())
        try:
            while not (link.done() or reader.done()):
                self._wake.clear()
                if self._responses:
                    yield self._responses.popleft()
                elif not self._arrived:
                    await self._wake.wait()
                elif time.monotonic() < self._quiet_at:
                    await asyncio.sleep(0.01)
                elif message := await self._prepare(delivery := self._arrived.popleft()):
                    yield message
                    if message.HasField("cloudEvent"):  # it is written, and no more can be known
                        self._report(
                            delivery.lease, _Operation(result=workers_pb2.Result(lease=delivery.lease))
                        )
            (link if link.done() else reader).result()
        finally:
            self.is_attached = False
            reader.cancel()

    async def _prepare(self, delivery: workers_pb2.Delivery) -> stock.Message | None:
        self._link.nudge()
        lease = delivery.lease
        if _key(lease) not in self._held:
            return None
        try:
            if delivery.ByteSize() > _MESSAGE_BYTES - 1024:
                raise InvalidInput("The message is larger than AutoGen's runtime accepts.")
            return await self._event(delivery) if delivery.HasField("topic") else self._request(delivery)
        except LeaseLost:
            self.lose(lease)
        except FoureyesError as error:
            self._report(lease, translate.failure(lease, str(error), retryable=False))
        return None

    async def _event(self, delivery: workers_pb2.Delivery) -> stock.Message | None:
        lease, topic = delivery.lease, delivery.topic.type
        takers = {it.agent_type for it in self._subscriptions.values() if it.matches(topic)}.intersection(
            self._types
        )
        if delivery.recipient.type not in takers:
            reason = f"This runtime has not subscribed '{delivery.recipient.type}' to '{topic}'."
            self._report(lease, translate.failure(lease, reason, retryable=True))
            return None
        event = translate.event_for(delivery)
        if len(takers) > 1:
            await self._link.perform(
                _Operation(take_siblings=workers_pb2.TakeSiblings(lease=lease, agent_types=takers))
            )
        return event

    def _request(self, delivery: workers_pb2.Delivery) -> stock.Message:
        """Its handler is shown the request's id as the message's, so that is used where it is free."""
        is_free = (
            delivery.message_id and delivery.message_id not in self._asked and delivery.lease.attempt == 1
        )
        request_id = delivery.message_id if is_free else new_id()
        self._asked[request_id] = delivery.lease
        return translate.request_for(delivery, request_id)

    async def _read(self, requests: AsyncIterator[stock.Message]) -> None:
        async for message in requests:
            if message.HasField("cloudEvent"):
                self._confirm(_Operation(publish=translate.publish_from(message.cloudEvent)))
            elif message.HasField("request"):
                self._call(message.request)
            elif lease := self._asked.pop(message.response.request_id, None):
                self._report(lease, translate.report_from(message.response, lease))
            while (
                len(self._unconfirmed) >= _UNCONFIRMED_PUBLISHES
                or sum(self._unconfirmed.values()) > _UNCONFIRMED_BYTES
            ):
                await asyncio.wait(self._unconfirmed, return_when=asyncio.FIRST_COMPLETED)

    def _call(self, request: stock.RpcRequest) -> None:
        if len(self._calling) >= limits.WORKER_CONCURRENCY:
            return self._respond(translate.error_for("Too many calls are under way.", request.request_id))
        send = translate.call_from(request)
        self._link.request(_Operation(call=send)).add_done_callback(
            partial(self._answered, send.id, request.request_id)
        )
        self._calling[send.id] = workers_pb2.Send(id=send.id, target=send.target)
        return None

    def _answered(self, send_id: str, request_id: str, answer: asyncio.Future[workers_pb2.Ack]) -> None:
        del self._calling[send_id]
        if error := answer.exception():
            return self._respond(translate.error_for(str(error), request_id))
        response = translate.response_for(answer.result(), request_id)
        if response.ByteSize() > _MESSAGE_BYTES:
            response = translate.error_for("The reply is larger than AutoGen's runtime accepts.", request_id)
        return self._respond(response)

    def _respond(self, response: stock.Message) -> None:
        self._responses.append(response)
        self._wake.set()

    def _report(self, lease: workers_pb2.Lease, operation: _Operation) -> None:
        self._held.pop(_key(lease), None)
        self._confirm(operation)

    def _confirm(self, operation: _Operation) -> None:
        answer = self._link.request(operation)

        async def see_through() -> None:
            with suppress(FoureyesError):
                error = (await answer).error
                # Its protocol has no way to tell it, so the records do. A `Refused` is in them already.
                if operation.HasField("publish") and error.code not in ("", Refused.code):
                    await self._refuse(Refused(error.message))

        task = asyncio.create_task(see_through())
        self._unconfirmed[task] = operation.ByteSize()
        task.add_done_callback(self._unconfirmed.pop)

    async def close(self) -> None:
        """Commit what it has published, hand back what it had not taken or answered, and cancel its calls."""
        with suppress(FoureyesError, TimeoutError):
            async with asyncio.timeout(10):
                await self._link.perform(_Operation(offer=workers_pb2.Offer()))
                for lease in list(self._held.values()):
                    self._report(lease, translate.failure(lease, "Its runtime disconnected.", retryable=True))
                for send in self._calling.values():
                    self._confirm(_Operation(cancel_call=send))
                if self._unconfirmed:
                    await asyncio.wait(self._unconfirmed)
        await self._link.close()


def _key(lease: workers_pb2.Lease) -> tuple[str, int]:
    return lease.delivery_id, lease.attempt
