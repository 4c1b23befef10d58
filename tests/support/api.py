"""The HTTP API in the test's own process, and its callers."""

import asyncio
import socket
from contextlib import asynccontextmanager

import httpx

from foureyes_api.server import server
from foureyes_api.settings import ApiSettings


@asynccontextmanager
async def serving(address, **settings):
    """Gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listen = f"127.0.0.1:{listener.getsockname()[1]}"
        async with server(ApiSettings.load(address=address, api_listen=listen, **settings)) as web:
            task = asyncio.create_task(web._serve([listener]))  # `serve` would take over the signals
            try:
                yield f"http://{listen}"
            finally:
                web.should_exit = web.force_exit = True
                await task


def caller(url, token=None, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.AsyncClient(base_url=url, headers=headers, timeout=60, trust_env=False, **options)
