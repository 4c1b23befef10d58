"""The bank's HTTP interface.

    GET /healthz
    GET /{tenant}/accounts/{account}
    PUT /{tenant}/accounts/{account}/daily-limit    {"new": MONEY, "expect": MONEY}, and Idempotency-Key
    GET /{tenant}/changes/{key}
    GET /{tenant}/ledger
    POST /{tenant}/postings                         {"run_id": ID, "entries": [ENTRY]}, and Idempotency-Key
    GET /{tenant}/postings/{key}
    GET /{tenant}/refunds                           all, or those of ?dispute_id=ID
    GET /{tenant}/letters
    POST /{tenant}/refunds                          {"dispute_id", "account", "amount"}, and Idempotency-Key
    POST /{tenant}/reversals                        {"refund_key"}, and Idempotency-Key
    POST /{tenant}/letters                          {"account", "text"}, and Idempotency-Key
    GET /{tenant}/orders/{key}                      any of those three

A refusal has a `Bank-Error` header with its code, and the body `{"error": CODE, "message": SENTENCE}`.
"""

import hmac
from functools import partial
from typing import TypeVar, get_args
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from foureyes.errors import Conflict, FoureyesError, InvalidInput, NotFound, Stale, Unauthenticated
from foureyes_examples.bank.protocol import LimitRequest, Order, PostingRequest, fits_header
from foureyes_examples.bank.store import Store, limit_after

_Body = TypeVar("_Body", bound=BaseModel)

_MAX_CHANGE_BYTES = 4096
_MAX_ORDER_BYTES = 16 * 1024
_MAX_POSTING_BYTES = 96 * 1024 * 1024
_STATUS: dict[type[Exception], int] = {
    InvalidInput: 400,
    Unauthenticated: 401,
    NotFound: 404,
    Conflict: 409,
    Stale: 412,
}


def create_app(store: Store, token: str | None) -> Starlette:
    """Reads are open. With a `token`, a write must bear it."""

    async def health(request: Request) -> JSONResponse:
        return JSONResponse({"status": "ok"})

    async def get_account(request: Request) -> JSONResponse:
        account = _part(request, "account")
        changes = await run_in_threadpool(store.changes, _part(request, "tenant"), account)
        limit = limit_after(changes).model_dump(mode="json")
        return JSONResponse(
            {
                "account": account,
                "daily_limit": limit["amount"],
                "currency": limit["currency"],
                "changes": [change.model_dump(mode="json") for change in changes],
            }
        )

    async def set_limit(request: Request) -> JSONResponse:
        _authenticate(request, token)
        tenant, account, key = _part(request, "tenant"), _part(request, "account"), _key(request)
        body = await _body(request, LimitRequest, _MAX_CHANGE_BYTES)
        change = await run_in_threadpool(store.set_limit, tenant, account, body, key)
        return JSONResponse(change.model_dump(mode="json"))

    async def get_change(request: Request) -> JSONResponse:
        change = await run_in_threadpool(store.find_change, _part(request, "tenant"), _part(request, "key"))
        if change is None:
            raise NotFound("No change has this key.")
        return JSONResponse(change.model_dump(mode="json"))

    def get_ledger(request: Request) -> JSONResponse:
        return JSONResponse(
            [
                {"run_id": posting.run_id, **entry.model_dump(mode="json")}
                for posting in store.ledger(_part(request, "tenant"))
                for entry in posting.entries
            ]
        )

    async def post(request: Request) -> JSONResponse:
        _authenticate(request, token)
        key = _key(request)
        body = await _body(request, PostingRequest, _MAX_POSTING_BYTES)
        posting = await run_in_threadpool(store.post, _part(request, "tenant"), body, key)
        return JSONResponse(posting.model_dump(mode="json"))

    def get_posting(request: Request) -> JSONResponse:
        posting = store.find_posting(_part(request, "tenant"), _part(request, "key"))
        if posting is None:
            raise NotFound("No posting has this key.")
        return JSONResponse(posting.model_dump(mode="json"))

    def get_refunds(request: Request) -> JSONResponse:
        refunds = store.refunds(_part(request, "tenant"), request.query_params.get("dispute_id"))
        return JSONResponse([it.model_dump(mode="json") for it in refunds])

    def get_letters(request: Request) -> JSONResponse:
        return JSONResponse([it.model_dump(mode="json") for it in store.letters(_part(request, "tenant"))])

    async def carry_out(kind: type[Order], request: Request) -> JSONResponse:
        _authenticate(request, token)
        key = _key(request)
        order = await _body(request, kind, _MAX_ORDER_BYTES)
        done = await run_in_threadpool(store.carry_out, _part(request, "tenant"), order, key)
        return JSONResponse(done.model_dump(mode="json"))

    def get_order(request: Request) -> JSONResponse:
        done = store.find_order(_part(request, "tenant"), _part(request, "key"))
        if done is None:
            raise NotFound("No order has this key.")
        return JSONResponse(done.model_dump(mode="json"))

    # `:path` matches the empty string too, which is then an account or key that does not exist.
    routes = [
        Route("/healthz", health),
        Route("/{tenant}/accounts/{account:path}/daily-limit", set_limit, methods=["PUT"]),
        Route("/{tenant}/accounts/{account:path}", get_account),
        Route("/{tenant}/changes/{key:path}", get_change),
        Route("/{tenant}/ledger", get_ledger),
        Route("/{tenant}/postings", post, methods=["POST"]),
        Route("/{tenant}/postings/{key:path}", get_posting),
        Route("/{tenant}/refunds", get_refunds),
        Route("/{tenant}/letters", get_letters),
        *(
            Route(f"/{{tenant}}/{it.kind}", partial(carry_out, it), methods=["POST"])
            for it in get_args(Order)
        ),
        Route("/{tenant}/orders/{key:path}", get_order),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(_route_before_decoding)],
        exception_handlers=dict.fromkeys(_STATUS, _refusal),
    )


def _route_before_decoding(app: ASGIApp) -> ASGIApp:
    """Otherwise a quoted slash inside a name would act as a separator."""

    async def routed(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope = {**scope, "path": scope["raw_path"].decode("latin-1")}
        await app(scope, receive, send)

    return routed


def _part(request: Request, name: str) -> str:
    return unquote(request.path_params[name])


def _authenticate(request: Request, token: str | None) -> None:
    offered = request.headers.get("Authorization", "")
    if token is not None and not hmac.compare_digest(offered.encode(), f"Bearer {token}".encode()):
        raise Unauthenticated("A change needs the bank's token. Set SAMPLE_BANK_TOKEN for the apply worker.")


def _key(request: Request) -> str:
    key = request.headers.get("Idempotency-Key", "")
    if not fits_header(key):
        raise InvalidInput("A change needs an Idempotency-Key of 1 to 512 visible ASCII characters.")
    return key


async def _body(request: Request, kind: type[_Body], limit: int) -> _Body:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise InvalidInput(f"The body is over {limit} bytes.")
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the body"
        raise InvalidInput(f"The change is malformed at {where}: {first['msg']}.") from None


async def _refusal(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, FoureyesError)
    body = {"error": error.code, "message": str(error)}
    return JSONResponse(body, _STATUS[type(error)], headers={"Bank-Error": error.code})
