"""An authenticated way to the hosts, and when and where a call is tried again."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import grpc

from foureyes.client.hosts import Hosts
from foureyes.errors import FoureyesError, Overloaded, Unauthenticated, Unavailable
from foureyes.net import wire
from foureyes_protos import (
    admin_pb2_grpc,
    backtests_pb2_grpc,
    common_pb2,
    files_pb2_grpc,
    oversight_pb2_grpc,
    overview_pb2_grpc,
    people_pb2_grpc,
    records_pb2_grpc,
    runs_pb2_grpc,
    schedules_pb2_grpc,
    signers_pb2_grpc,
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
        self._token = token
        self._renew = renew
        self._asks = [(wire.UNMASK_HEADER, "true")] * unmask
        self._patience = patience
        self._hosts = Hosts(address, open_channel)
        self.channel = cast(grpc.aio.Channel, self._hosts)
        self._has_answered = False

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self._token}"), *self._asks)

    @property
    def address(self) -> str:
        """Of the host that a call made now goes to."""
        return self._hosts.current

    # The stubs' async types exist only for the type checker, which cannot see that the channel is async.
    @cached_property
    def runs(self) -> "runs_pb2_grpc.RunsAsyncStub":
        return runs_pb2_grpc.RunsStub(self.channel)

    @cached_property
    def steps(self) -> "steps_pb2_grpc.StepsAsyncStub":
        return steps_pb2_grpc.StepsStub(self.channel)

    @cached_property
    def backtests(self) -> "backtests_pb2_grpc.BacktestsAsyncStub":
        return backtests_pb2_grpc.BacktestsStub(self.channel)

    @cached_property
    def signers(self) -> "signers_pb2_grpc.SignersAsyncStub":
        return signers_pb2_grpc.SignersStub(self.channel)

    @cached_property
    def oversight(self) -> "oversight_pb2_grpc.OversightAsyncStub":
        return oversight_pb2_grpc.OversightStub(self.channel)

    @cached_property
    def people(self) -> "people_pb2_grpc.PeopleAsyncStub":
        return people_pb2_grpc.PeopleStub(self.channel)

    @cached_property
    def sharing(self) -> "people_pb2_grpc.SharingAsyncStub":
        return people_pb2_grpc.SharingStub(self.channel)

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

    @cached_property
    def forks(self) -> "runs_pb2_grpc.ForksAsyncStub":
        return runs_pb2_grpc.ForksStub(self.channel)

    @cached_property
    def waits(self) -> "runs_pb2_grpc.WaitsAsyncStub":
        return runs_pb2_grpc.WaitsStub(self.channel)

    @cached_property
    def schedules(self) -> "schedules_pb2_grpc.SchedulesAsyncStub":
        return schedules_pb2_grpc.SchedulesStub(self.channel)

    async def call(
        self, method: Callable[..., Awaitable[_Response]], request: Any, *, idempotent: bool = True
    ) -> _Response:
        since = time.monotonic()
        if not idempotent:
            await self.find_host()
        while True:
            address = self.address
            try:
                response = await method(request, metadata=self.metadata, timeout=_CALL_SECONDS)
            except grpc.aio.AioRpcError as failure:
                error = self.failed_at(address, wire.error_of(failure, address))
                if not (idempotent or isinstance(error, Unauthenticated)):
                    raise error from None
                await self.bear_with(error, since)
            else:
                self.answered()
                return response

    async def find_host(self) -> None:
        """Before a call that cannot be made again, so that it is not spent on a host that is down."""
        if len(self._hosts) > 1:
            await self.call(self.keys.WhoAmI, common_pb2.Empty())

    async def until_moved(self, address: str) -> None:
        """Until calls have gone back from that host to one that is earlier in the list."""
        await self._hosts.until_moved(address)

    def answered(self) -> None:
        self._has_answered = True
        self._hosts.failed.clear()

    def failed_at(self, address: str, error: FoureyesError) -> FoureyesError:
        """Leave that host, if this error says that it cannot serve. One that pushes back is not left."""
        if isinstance(error, Overloaded):
            self.answered()
        elif isinstance(error, Unavailable):
            self._hosts.leave(address)
        return error

    async def bear_with(self, error: FoureyesError, since: float) -> None:
        """Pause before another try, or raise. Hosts that have never answered get one try each."""
        if isinstance(error, Unauthenticated) and self._renew:
            refused = self._token
            renewed = await asyncio.to_thread(self._renew)
            self._token = renewed or refused
            if self._token != refused and time.monotonic() - since < self._patience:
                return
        waited = time.monotonic() - since
        may_come_back = self._has_answered and waited < self._patience
        is_first_round = not self._has_answered and len(self._hosts.failed) < len(self._hosts)
        if not (isinstance(error, Unavailable) and (may_come_back or is_first_round)):
            raise error from None
        await asyncio.sleep(pause_after(waited))

    async def close(self) -> None:
        await self._hosts.close()


def pause_after(waited: float) -> float:
    """It grows to a second, and is spread so that those refused together do not return together."""
    return min(0.05 + waited / 2, 1.0) * random.uniform(0.5, 1)
