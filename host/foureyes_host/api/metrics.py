"""The endpoint that Prometheus scrapes."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from http import HTTPStatus
from typing import NamedTuple

from prometheus_client import Metric, generate_latest

from foureyes.errors import InvalidInput, Unavailable
from foureyes.net import transport
from foureyes_host.api.measures import Measures
from foureyes_host.core import Core
from foureyes_host.settings import HostSettings

_SECONDS = 10
_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class _Scrape(NamedTuple):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def _tls(settings: HostSettings, host: str) -> ssl.SSLContext | None:
    if settings.tls_cert and settings.tls_key:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        return context
    if not transport.may_be_plain(host):
        raise InvalidInput(
            f"The host will not serve metrics on {settings.metrics_listen} without TLS. Set "
            "FOUREYES_TLS_CERT and FOUREYES_TLS_KEY, or FOUREYES_PLAINTEXT=true if something else "
            "encrypts this network."
        )
    return None


@asynccontextmanager
async def serving_metrics(core: Core, settings: HostSettings) -> AsyncIterator[str | None]:
    """Gives the address, if the settings ask for one."""
    if not settings.metrics_listen:
        yield None
        return
    measures = Measures(core)
    core.observers.append(measures.count)
    turn = asyncio.Lock()  # a scrape needs no key, so all of them together get one database connection

    async def respond(head: bytes) -> tuple[HTTPStatus, bytes]:
        if not head.startswith((b"GET /metrics ", b"GET /metrics?")):
            return HTTPStatus.NOT_FOUND, b"There is only GET /metrics.\n"
        try:
            async with turn:
                return HTTPStatus.OK, generate_latest(_Scrape(await measures.read()))
        except Unavailable as error:
            return HTTPStatus.SERVICE_UNAVAILABLE, f"{error}\n".encode()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with asyncio.timeout(_SECONDS):
                status, body = await respond(await reader.readuntil(b"\r\n\r\n"))
                headers = f"Content-Type: {_TEXT}\r\nContent-Length: {len(body)}\r\nConnection: close"
                writer.write(f"HTTP/1.1 {status.value} {status.phrase}\r\n{headers}\r\n\r\n".encode() + body)
                await writer.drain()

    host, _, port = settings.metrics_listen.rpartition(":")
    try:
        server = await asyncio.start_server(answer, host.strip("[]"), int(port), ssl=_tls(settings, host))
    except (OSError, OverflowError):
        raise Unavailable(
            f"The host cannot listen on {settings.metrics_listen}. Free that port, or set "
            "FOUREYES_METRICS_LISTEN."
        ) from None
    with closing(server):
        yield f"{host}:{server.sockets[0].getsockname()[1]}"
