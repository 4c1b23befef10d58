"""The hosts that an address lists, as one channel that goes to the first of them that can serve.

A host commits most quickly the runs that it committed last. So callers with the same list should be on the
same host, and go back together when an earlier one returns.
"""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from foureyes.errors import FoureyesError
from foureyes.net import wire

_CHECK_SECONDS, _ANSWER_SECONDS = 1.0, 2.0
_CHECKS_TO_RETURN = 3
"""In a row, so that a host which keeps failing does not draw callers back each time."""


class Hosts:
    """As much of `grpc.aio.Channel` as the generated stubs use."""

    def __init__(self, address: str, open_channel: Callable[[str], grpc.aio.Channel]) -> None:
        self._order = wire.split_address(address)
        self._open_channel = open_channel
        self._channels: dict[str, grpc.aio.Channel] = {}
        self._checking: asyncio.Task[None] | None = None
        self._returned = asyncio.Event()
        self.current = self._order[0]
        self.failed: set[str] = set()
        """Since any last answered."""

    def __len__(self) -> int:
        return len(self._order)

    def leave(self, address: str) -> None:
        """Many calls may fail on one host, and only the first moves on. Any thread may call this."""
        self.failed.add(address)
        if address == self.current:
            self.current = self._order[(self._order.index(address) + 1) % len(self)]

    async def until_moved(self, address: str) -> None:
        """Tells a stream to this host when to follow the calls back to another."""
        while self.current == address:
            await self._returned.wait()

    def unary_unary(self, path: str, **codecs: Any) -> Callable[..., Any]:
        return self._method(lambda channel: channel.unary_unary(path, **codecs))

    def stream_stream(self, path: str, **codecs: Any) -> Callable[..., Any]:
        return self._method(lambda channel: channel.stream_stream(path, **codecs))

    def _method(self, bind: Callable[[grpc.aio.Channel], Callable[..., Any]]) -> Callable[..., Any]:
        bound: dict[str, Callable[..., Any]] = {}

        def call(*arguments: Any, **options: Any) -> Any:
            if (address := self.current) not in bound:
                bound[address] = bind(self._channel(address))
            if address != self._order[0] and (self._checking is None or self._checking.done()):
                self._checking = asyncio.create_task(self._go_back())
            return bound[address](*arguments, **options)

        return call

    def _channel(self, address: str) -> grpc.aio.Channel:
        """It is opened at its first use, as it belongs to the running event loop."""
        if address not in self._channels:
            self._channels[address] = self._open_channel(address)
        return self._channels[address]

    def _earlier(self) -> list[str]:
        return self._order[: self._order.index(self.current)]

    async def _go_back(self) -> None:
        passed: dict[str, int] = {}
        while earlier := self._earlier():
            await asyncio.sleep(_CHECK_SECONDS)
            ready = await asyncio.gather(*map(self._is_ready, earlier))
            passed = {it: passed.get(it, 0) + 1 for it in itertools.compress(earlier, ready)}
            if steady := [it for it in self._earlier() if passed.get(it, 0) >= _CHECKS_TO_RETURN]:
                self.current, passed = steady[0], {}
                self._returned.set()
                self._returned.clear()

    async def _is_ready(self, address: str) -> bool:
        try:
            check = health_pb2_grpc.HealthStub(self._channel(address)).Check  # type: ignore[attr-defined]
            answer = await check(health_pb2.HealthCheckRequest(), timeout=_ANSWER_SECONDS)
        except (grpc.aio.AioRpcError, FoureyesError):
            return False
        return bool(answer.status == answer.SERVING)

    async def close(self) -> None:
        if self._checking is not None:
            self._checking.cancel()
        for channel in list(self._channels.values()):
            await wire.close_channel(channel)
