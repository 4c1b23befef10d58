"""One authenticated channel to a host, and when a call on it is tried again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, TypeVar

import grpc

from foureyes import wire
from foureyes.errors import FoureyesError, Unauthenticated, Unavailable
from foureyes_protos import (
    admin_pb2_grpc,
    files_pb2_grpc,
    overview_pb2_grpc,
    records_pb2_grpc,
    runs_pb2_grpc,
    steps_pb2_grpc,
)

_Response = TypeVar("_Response")

_CALL_SECONDS = 60


class Connection:
    def __init__(
        self,
        address: str,
        token: str,
        patience: float,
        open_channel: Callable[[str], grpc.aio.Channel] = wire.open_channel,
        renew: Callable[[], str | None] | None = None,
        unmask: bool = False,
    ) -> None:
        self.address = address
        self._token = token
        self._renew = renew
        self._asks = [(wire.UNMASK_HEADER, "true")] * unmask
        self._patience = patience
        self._open_channel = open_channel
        self._channel: grpc.aio.Channel | None = None
        self._has_answered = False

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self._token}"), *self._asks)

    @property
    def channel(self) -> grpc.aio.Channel:
        """Opened on first use, because a channel belongs to the event loop that is running then."""
        self._channel = self._channel or self._open_channel(self.address)
        return self._channel

    # The stubs' async types exist only for the type checker, which cannot see that the channel is async.
    @cached_property
    def runs(self) -> "runs_pb2_grpc.RunsAsyncStub":
        return runs_pb2_grpc.RunsStub(self.channel)

    @cached_property
    def steps(self) -> "steps_pb2_grpc.StepsAsyncStub":
        return steps_pb2_grpc.StepsStub(self.channel)

    @cached_property
    def overview(self) -> "overview_pb2_grpc.OverviewAsyncStub":
        return overview_pb2_grpc.OverviewStub(self.channel)

    @cached_property
    def gates(self) -> "runs_pb2_grpc.GatesAsyncStub":
        return runs_pb2_grpc.GatesStub(self.channel)

    @cached_property
    def dead_letters(self) -> "runs_pb2_grpc.DeadLettersAsyncStub":
        return runs_pb2_grpc.DeadLettersStub(self.channel)

    @cached_property
    def halts(self) -> "runs_pb2_grpc.HaltsAsyncStub":
        return runs_pb2_grpc.HaltsStub(self.channel)

    @cached_property
    def seals(self) -> "records_pb2_grpc.SealsAsyncStub":
        return records_pb2_grpc.SealsStub(self.channel)

    @cached_property
    def retention(self) -> "admin_pb2_grpc.RetentionAsyncStub":
        return admin_pb2_grpc.RetentionStub(self.channel)

    @cached_property
    def files(self) -> "files_pb2_grpc.FilesAsyncStub":
        return files_pb2_grpc.FilesStub(self.channel)

    @cached_property
    def records(self) -> "records_pb2_grpc.RecordsAsyncStub":
        return records_pb2_grpc.RecordsStub(self.channel)

    @cached_property
    def workflows(self) -> "admin_pb2_grpc.WorkflowsAsyncStub":
        return admin_pb2_grpc.WorkflowsStub(self.channel)

    @cached_property
    def keys(self) -> "admin_pb2_grpc.KeysAsyncStub":
        return admin_pb2_grpc.KeysStub(self.channel)

    @cached_property
    def subscriptions(self) -> "admin_pb2_grpc.SubscriptionsAsyncStub":
        return admin_pb2_grpc.SubscriptionsStub(self.channel)

    async def call(
        self, method: Callable[..., Awaitable[_Response]], request: Any, *, idempotent: bool = True
    ) -> _Response:
        since = time.monotonic()
        while True:
            try:
                response = await method(request, metadata=self.metadata, timeout=_CALL_SECONDS)
            except grpc.aio.AioRpcError as failure:
                error = wire.error_of(failure, self.address)
                if not (idempotent or isinstance(error, Unauthenticated)):
                    raise error from None
                await self.bear_with(error, since)
            else:
                self.answered()
                return response

    def answered(self) -> None:
        self._has_answered = True

    async def bear_with(self, error: FoureyesError, since: float) -> None:
        """Pause before another try, or raise. A host that has never answered is not waited for."""
        if isinstance(error, Unauthenticated) and self._renew:
            refused = self._token
            renewed = await asyncio.to_thread(self._renew)
            self._token = renewed or refused
            if self._token != refused and time.monotonic() - since < self._patience:
                return
        waited = time.monotonic() - since
        if not (isinstance(error, Unavailable) and self._has_answered and waited < self._patience):
            raise error from None
        await asyncio.sleep(min(0.05 + waited / 2, 1.0))

    async def close(self) -> None:
        if self._channel is not None:
            await self._channel.close(None)
