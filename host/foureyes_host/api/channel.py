"""A connection to a host in the same process. Calls pass the same guard as those over gRPC."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing
from typing import Any, cast

import grpc

from foureyes.client.connection import Connection
from foureyes.errors import FoureyesError
from foureyes.net import wire
from foureyes_host.api.guard import Headers, Route


def connect_within(routes: Iterable[Route], token: str, unmask: bool = False) -> Connection:
    channel = _Channel(routes)
    return Connection(
        "this process", token, math.inf, lambda _: cast(grpc.aio.Channel, channel), unmask=unmask
    )


def _as_status(error: FoureyesError) -> grpc.aio.AioRpcError:
    code, details, trailers = wire.status_of(error)
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata(*trailers), details)


class _Channel:
    """As much of `grpc.aio.Channel` as the generated stubs use."""

    def __init__(self, routes: Iterable[Route]) -> None:
        self._routes = {f"/{it.method.containing_service.full_name}/{it.method.name}": it for it in routes}

    def unary_unary(self, path: str, **_: object) -> Callable[..., Awaitable[Any]]:
        async def call(request: Any, *, metadata: Headers, timeout: float | None = None) -> Any:
            async def read() -> Any:
                return request

            try:
                return await self._routes[path].unary(read, metadata)
            except FoureyesError as error:
                raise _as_status(error) from None

        return call

    def stream_stream(self, path: str, **_: object) -> Callable[..., "_Stream"]:
        return lambda requests=None, *, metadata: _Stream(self._routes[path], requests, metadata)

    async def close(self, _grace: float | None) -> None:
        """Its streams are closed by those who opened them."""


class _Stream:
    """The host's side runs in a task of its own, so that cancelling the stream cleans up there."""

    def __init__(self, route: Route, requests: AsyncIterator[Any] | None, headers: Headers) -> None:
        self._written: asyncio.Queue[Any] = asyncio.Queue(1)
        self._responses: asyncio.Queue[Any] = asyncio.Queue(1)
        self._server = asyncio.create_task(self._serve(route, requests or self._read(), headers))

    async def _read(self) -> AsyncIterator[Any]:
        while True:
            yield await self._written.get()

    async def _serve(self, route: Route, requests: AsyncIterator[Any], headers: Headers) -> None:
        try:
            async with aclosing(route.stream(requests, headers)) as responses:
                async for response in responses:
                    await self._responses.put(response)
            await self._responses.put(StopAsyncIteration())
        except FoureyesError as error:
            await self._responses.put(_as_status(error))

    async def write(self, request: Any) -> None:
        await self._written.put(request)

    def cancel(self) -> None:
        self._server.cancel()

    def __aiter__(self) -> "_Stream":
        return self

    async def __anext__(self) -> Any:
        response = await self._responses.get()
        if isinstance(response, Exception):
            raise response
        return response
