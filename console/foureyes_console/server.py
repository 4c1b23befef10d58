"""The web application, and its server."""

import socket
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from foureyes.errors import FoureyesError, NotFound, Unavailable
from foureyes.telemetry import logs
from foureyes_console.guard import HEALTH, Guard
from foureyes_console.pages import (
    audit,
    gates,
    inbox,
    inputs,
    operations,
    receipts,
    runs,
    schedules,
    sign_in,
    start,
    steps,
    workflows,
)
from foureyes_console.problems import status_of
from foureyes_console.settings import ConsoleSettings
from foureyes_console.site import Site

_PAGES = (
    sign_in,
    inbox,
    gates,
    inputs,
    start,
    runs,
    steps,
    operations,
    receipts,
    audit,
    workflows,
    schedules,
)


def application(settings: ConsoleSettings) -> ASGIApp:
    site = Site(settings)

    async def explain(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            error = NotFound("There is no such page.")
        elif not isinstance(error, FoureyesError):
            logs.get_logger().error("console.failed", exc_info=error)
            error = FoureyesError("The console could not show this page. Its log says where it failed.")
        response = site.render(request, "problem", status_of(error), visit=None, notice=None, problem=error)
        site.sessions.update_cookie(request, response)
        return response

    routes = [
        Route(HEALTH, lambda _: PlainTextResponse("ok")),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        *(it for module in _PAGES for it in vars(module).values() if isinstance(it, Route)),
    ]
    app = Starlette(
        routes=routes, exception_handlers=dict.fromkeys([HTTPException, FoureyesError, Exception], explain)
    )
    app.state.site = site
    return Guard(app, settings.origin)


def server(settings: ConsoleSettings) -> uvicorn.Server:
    config = uvicorn.Config(
        application(settings),
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",  # its lines would hold searches, and errors' messages
        server_header=False,
        timeout_graceful_shutdown=2,
        h11_max_incomplete_event_size=128 * 1024,
    )
    return uvicorn.Server(config)


async def serve(settings: ConsoleSettings) -> None:
    """Until SIGTERM."""
    web, host = server(settings), settings.host.strip("[]")
    port, family = (
        int(settings.console_listen.rpartition(":")[2]),
        socket.AF_INET6 if ":" in host else socket.AF_INET,
    )
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise Unavailable(f"The console cannot listen on {settings.console_listen}: {error}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    logs.get_logger().info("console.ready", url=settings.origin)
    await web.serve([listener])
