"""A client for each token, so that a caller's requests share one connection and one stream of waits."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from foureyes import Client, limits
from foureyes.errors import Overloaded, Unauthenticated

_PATIENCE_SECONDS = 1
"""Enough to move to another host. A caller that is put off for longer is told when to come back."""
_IDLE_CLIENTS, _IDLE_SECONDS = 200, 60


@dataclass
class _Shared:
    client: Client
    is_known: bool = False
    """Whether the host accepted the token when it was last asked. It checks every call in any case."""
    sizes: list[int] = field(default_factory=list)
    """Of the body of each request that is open."""


class Clients:
    def __init__(self, address: str) -> None:
        self._address = address
        self._shared: dict[tuple[str, bool], _Shared] = {}
        self._idle_since: dict[tuple[str, bool], float] = {}
        """The oldest comes first."""

    @asynccontextmanager
    async def of(self, token: str, *, unmask: bool, size: int, is_urgent: bool) -> AsyncIterator[Client]:
        """For one request, which will hold `size` bytes. The host has accepted the token by then."""
        if not token:  # a client would look for a token, and a signing key, in this process's environment
            raise Unauthenticated("There is no token.")
        if (key := (token, unmask)) not in self._shared:
            client = Client(self._address, token, patience=_PATIENCE_SECONDS, unmask=unmask)
            self._shared[key] = _Shared(client)
        shared = self._shared[key]
        if not is_urgent:
            _admit(shared.sizes, size)
        self._idle_since.pop(key, None)
        shared.sizes.append(size)
        try:
            if not shared.is_known:
                await shared.client.whoami()
                shared.is_known = True
            yield shared.client
        except Unauthenticated:
            shared.is_known = False
            raise
        finally:
            shared.sizes.remove(size)
            if not shared.sizes:
                await self._release(key)

    async def _release(self, key: tuple[str, bool]) -> None:
        now, unwanted = time.monotonic(), []
        if self._shared[key].is_known:
            self._idle_since[key] = now
        else:
            unwanted.append(self._shared.pop(key))
        for oldest, since in list(self._idle_since.items()):
            if len(self._idle_since) <= _IDLE_CLIENTS and now - since < _IDLE_SECONDS:
                break
            del self._idle_since[oldest]
            unwanted.append(self._shared.pop(oldest))
        await asyncio.gather(*(it.client.close() for it in unwanted))

    async def aclose(self) -> None:
        await asyncio.gather(*(it.client.close() for it in self._shared.values()))


def _admit(sizes: list[int], size: int) -> None:
    if len(sizes) >= limits.HTTP_OPEN_REQUESTS:
        raise Overloaded(f"This token has {limits.HTTP_OPEN_REQUESTS:,} requests open, which is the limit.")
    if sum(sizes) + size > limits.HTTP_OPEN_BYTES:
        most = limits.HTTP_OPEN_BYTES // limits.MIB
        raise Overloaded(f"The bodies of this token's open requests would be over the limit of {most} MiB.")
