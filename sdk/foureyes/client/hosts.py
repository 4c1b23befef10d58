"""The hosts that an address names, as one channel that stays with a host until that one fails."""

import random
from collections.abc import Callable
from typing import Any

import grpc

from foureyes.net import wire


class Hosts:
    """As much of `grpc.aio.Channel` as the generated stubs use. The order is random, to spread the load."""

    def __init__(self, address: str, open_channel: Callable[[str], grpc.aio.Channel]) -> None:
        addresses = wire.split_address(address)
        self._order = random.sample(addresses, len(addresses))
        self._open_channel = open_channel
        self._channels: dict[str, grpc.aio.Channel] = {}
        self.failed: set[str] = set()
        """Since any last answered."""

    @property
    def current(self) -> str:
        return self._order[0]

    def __len__(self) -> int:
        return len(self._order)

    def leave(self, address: str) -> None:
        """Many calls may fail on one host, and only the first moves on."""
        self.failed.add(address)
        if address == self.current:
            self._order.append(self._order.pop(0))

    def unary_unary(self, path: str, **codecs: Any) -> Callable[..., Any]:
        return self._method(lambda channel: channel.unary_unary(path, **codecs))

    def stream_stream(self, path: str, **codecs: Any) -> Callable[..., Any]:
        return self._method(lambda channel: channel.stream_stream(path, **codecs))

    def _method(self, bind: Callable[[grpc.aio.Channel], Callable[..., Any]]) -> Callable[..., Any]:
        bound: dict[str, Callable[..., Any]] = {}

        def call(*arguments: Any, **options: Any) -> Any:
            if (address := self.current) not in bound:
                if address not in self._channels:  # only now, as it belongs to the running event loop
                    self._channels[address] = self._open_channel(address)
                bound[address] = bind(self._channels[address])
            return bound[address](*arguments, **options)

        return call

    async def close(self) -> None:
        for channel in list(self._channels.values()):
            await channel.close(None)
