"""What all requests share: the settings, the sessions, the cookies and the templates."""

from collections.abc import Awaitable, Callable
from typing import Any

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from foureyes import Client, limits
from foureyes.errors import InvalidInput
from foureyes_console.cookies import Seal, SealedCookie
from foureyes_console.provider import Provider
from foureyes_console.sessions import SESSION_SECONDS, Sessions
from foureyes_console.settings import ConsoleSettings
from foureyes_console.templating import templates

FORM_BYTES = 16 * limits.MIB
_PATIENCE_SECONDS = 3
_ENROLMENT_SECONDS = 7 * 86_400


class Site:
    def __init__(self, settings: ConsoleSettings) -> None:
        self.settings = settings
        self.provider = Provider(settings) if settings.console_client_id else None
        self.samples = settings.samples()
        secret, secure = settings.secret(), settings.is_secure
        self.sessions = Sessions(secret, is_secure=secure)
        self.attempt = SealedCookie("sign-in", secret, 600, is_secure=secure)
        self.notice = SealedCookie("notice", secret, 60, is_secure=secure)
        self.receipts = Seal("receipt", secret, SESSION_SECONDS)
        self.tickets = Seal("ticket", secret, 600)
        self.new_key = SealedCookie("new-key", secret, _ENROLMENT_SECONDS, is_secure=secure, lasts=True)
        self._templates = templates()

    def client(self, token: str, tenant: str = "", *, unmask: bool = False) -> Client:
        return Client(self.settings.address, token, tenant=tenant, patience=_PATIENCE_SECONDS, unmask=unmask)

    def render(self, request: Request, template: str, status: int = 200, /, **context: Any) -> Response:
        context["is_posted"] = request.method == "POST"
        return HTMLResponse(self._templates.get_template(f"{template}.html").render(context), status)


def open_page(
    path: str, method: str = "GET"
) -> Callable[[Callable[[Site, Request], Awaitable[Response]]], Route]:
    """One that needs no session."""

    def route(handler: Callable[[Site, Request], Awaitable[Response]]) -> Route:
        async def endpoint(request: Request) -> Response:
            site: Site = request.app.state.site
            response = await handler(site, request)
            site.sessions.update_cookie(request, response)
            return response

        return Route(path, endpoint, methods=[method])

    return route


async def read_form(request: Request, most: int = FORM_BYTES) -> FormData:
    if int(request.headers["content-length"]) > most:
        raise InvalidInput(f"This form may hold at most {most // limits.MIB:,} MiB.")
    try:
        return await request.form(max_part_size=FORM_BYTES)
    except HTTPException as error:
        raise InvalidInput(f"The form cannot be read: {error.detail}") from None
