"""One request by a signed-in person, to one tenant."""

import hmac
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from foureyes import Client
from foureyes.client.values import Halt, Key
from foureyes.errors import FoureyesError, InvalidInput, NotFound, Refused, Unauthenticated
from foureyes.text.times import read_moment
from foureyes_console.problems import status_of
from foureyes_console.sessions import Session
from foureyes_console.site import FORM_BYTES, Site, read_form

# Both travel in a reply's headers, of which a proxy reads only so much.
_RETURN_CHARS = 2_000
_NOTICE_BYTES = 800


@dataclass
class Prompt(Exception):
    """Ends a request with what its page's script must ask of a passkey. If it is empty, nothing."""

    content: dict[str, Any]


@dataclass
class Visit:
    site: Site
    request: Request
    session: Session
    me: Key
    tenant: str
    client: Client
    form: FormData = field(default_factory=FormData)
    halts: Sequence[Halt] = ()

    def has(self, *roles: str) -> bool:
        """Only for choosing what to offer. The host decides what is allowed."""
        return any(role in self.me.roles for role in roles)

    @property
    def is_unmasked(self) -> bool:
        return "unmask" in self.form

    def halts_of(self, workflow: str | None, skill: str | None) -> list[Halt]:
        """Those that have exactly this scope, oldest first."""
        return [it for it in self.halts if (it.workflow, it.skill) == (workflow or None, skill or None)]

    def has_missed(self, times: Sequence[str]) -> bool:
        """Whether a halt or a pause came after the last that the form's page showed."""
        return bool(times) and self.text("seen") not in ("", times[-1])

    def part(self, name: str) -> str:
        return str(self.request.path_params[name])

    def text(self, name: str) -> str:
        """Of the form, or else of the query."""
        value = self.form.get(name, self.request.query_params.get(name, ""))
        return value.replace("\r\n", "\n").strip() if isinstance(value, str) else ""

    def number(self, name: str) -> int:
        text = self.text(name) or "0"
        if not (text.isdecimal() and len(text) < 16):
            raise InvalidInput(f"'{name}' must be a whole number.")
        return int(text)

    def moment(self, name: str) -> datetime | None:
        return read_moment(self.text(name), f"'{name}'")

    def url(self, *parts: str, **query: object) -> str:
        return _with_query("/".join(["/t", *(quote(it, safe="") for it in (self.tenant, *parts))]), query)

    def here(self, **changes: object) -> str:
        return _with_query(quote(self.request.scope["path"]), {**self.request.query_params, **changes})

    def show(self, template: str, problem: FoureyesError | None = None, /, **context: Any) -> Response:
        if isinstance(problem, Unauthenticated):
            raise problem
        notice, status = self.site.notice.read(self.request), status_of(problem) if problem else 200
        response = self.site.render(
            self.request, template, status, visit=self, notice=notice, problem=problem, **context
        )
        self.site.notice.write(self.request, response, None)
        return response

    def go(self, url: str, notice: str | None = None) -> Response:
        return _redirect(self.site, self.request, url, notice)

    def go_unchanged(self, url: str, why: str) -> Response:
        return self.go(url, f"Nothing changed. {why}")


Handler = Callable[[Visit], Awaitable[Response]]


def page(path: str) -> Callable[[Handler], Route]:
    """It changes nothing. A POST asks for it unmasked, which is recorded, so no link may do that."""
    return _route(path, ["GET", "POST"], FORM_BYTES)


def action(path: str, *, most_bytes: int = FORM_BYTES) -> Callable[[Handler], Route]:
    return _route(path, ["POST"], most_bytes)


def _route(path: str, methods: list[str], most_bytes: int) -> Callable[[Handler], Route]:
    def route(handler: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            site: Site = request.app.state.site
            kept = site.sessions.find(request)
            try:
                session, me = await identify(site, request, kept)
                try:
                    response = await _answer(handler, site, request, session, me, most_bytes)
                except Unauthenticated:  # its token lapsed just now. Every form is safe to send twice
                    session, me = await identify(site, request, session)
                    response = await _answer(handler, site, request, session, me, most_bytes)
            except Unauthenticated as error:
                response = _to_sign_in(site, request, kept and f"You have been signed out. {error}")
            finally:
                await request.close()
            site.sessions.update_cookie(request, response)
            return response

        return Route("/t/{tenant}" + path, endpoint, methods=methods)

    return route


async def identify(site: Site, request: Request, session: Session | None) -> tuple[Session, Key]:
    """Asks the host, at every request. A session whose token has lapsed comes back with a new one."""
    if session is None:
        raise Unauthenticated("Sign in first.")
    try:
        return session, await _whoami(site, session)
    except Unauthenticated:
        if not (site.provider and session.refresh):
            raise
    session = await site.sessions.renew(request, session, site.provider)
    return session, await _whoami(site, session)


async def _whoami(site: Site, session: Session) -> Key:
    if not session.token:
        raise Unauthenticated("The console has restarted, or another replica holds your session.")
    async with site.client(session.token) as client:
        return await client.whoami()


async def _answer(
    handler: Handler, site: Site, request: Request, session: Session, me: Key, most_bytes: int
) -> Response:
    named = request.path_params["tenant"]
    tenant = named if named in me.tenants else me.tenants[0]
    visit = Visit(site, request, session, me, tenant, site.client(session.token, tenant))
    try:
        if request.method == "POST":
            form = await read_form(request, most_bytes)
            if not hmac.compare_digest(str(form.get("csrf")).encode(), session.csrf.encode()):
                raise Refused("This form belongs to an earlier sign-in. Go back, reload it and try again.")
            visit.form = form
            visit.client = site.client(session.token, tenant, unmask=visit.is_unmasked)
        visit.halts = await visit.client.list_halts()
        if named != tenant:
            raise NotFound("There is no such page.")
        return await handler(visit)
    except Prompt as prompt:
        return JSONResponse(prompt.content)
    except FoureyesError as error:
        return visit.show("problem", error)
    finally:
        await visit.client.close()


def _to_sign_in(site: Site, request: Request, notice: str | None) -> Response:
    back = _with_query(quote(request.scope["path"]), dict(request.query_params))
    url = _with_query("/sign-in", {"next": back * (request.method == "GET")})
    return _redirect(site, request, url if len(url) <= _RETURN_CHARS else "/sign-in", notice)


def _redirect(site: Site, request: Request, url: str, notice: str | None) -> Response:
    response = RedirectResponse(url, 303)
    site.notice.write(request, response, notice and notice.encode()[:_NOTICE_BYTES].decode(errors="ignore"))
    return response


def _with_query(path: str, query: dict[str, Any]) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path
