"""What the console and the HTTP API share: their server, its socket, and sending a file."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response
from starlette.types import ASGIApp

from foureyes.errors import Unavailable
from foureyes.text.escaping import escape


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn cancels the requests that outlast its grace, and would exit before they could say so."""
        await super().shutdown(sockets)
        if self.server_state.tasks and not self.force_exit:
            await asyncio.wait(self.server_state.tasks, timeout=1)


def server(application: ASGIApp, tls_cert: Path | None, tls_key: Path | None) -> uvicorn.Server:
    config = uvicorn.Config(
        application,
        ssl_certfile=tls_cert,
        ssl_keyfile=tls_key,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",  # its lines would hold searches, and errors' messages
        server_header=False,
        timeout_keep_alive=75,  # past a proxy's usual 60 s, or it would send on a closing connection
        timeout_graceful_shutdown=2,
        h11_max_incomplete_event_size=128 * 1024,
    )
    return _Server(config)


def listener(who: str, listen: str) -> socket.socket:
    host, _, port = listen.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host.strip("[]"), int(port)), family=family)
    except (OSError, OverflowError) as error:
        raise Unavailable(f"{who} cannot listen on {listen}: {error}.") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


async def attachment(name: str, write: Callable[[Path], Awaitable[object]]) -> Response:
    """A file that the SDK has written, and so checked, in full.

    Never with a type that a browser would show, since a run's file can be anyone's HTML.
    """
    folder = TemporaryDirectory(prefix="foureyes-download-")
    try:
        await write(path := Path(folder.name, "file"))
    except BaseException:
        folder.cleanup()
        raise
    return FileResponse(
        path,
        filename=escape(name),
        media_type="application/octet-stream",
        background=BackgroundTask(folder.cleanup),
    )
