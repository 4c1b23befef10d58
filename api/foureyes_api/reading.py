"""Reading a request: nothing that is unknown, given twice or over a limit gets through."""

from collections.abc import AsyncIterator
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from foureyes import limits
from foureyes.codec import payloads
from foureyes.errors import InvalidInput, Unauthenticated
from foureyes_api.operation import HEADERS, Operation, Upload
from foureyes_api.problems import TooLarge


def token(request: Request) -> str:
    given = request.headers.getlist("authorization")
    scheme, _, rest = given[0].partition(" ") if len(given) == 1 else ("", "", "")
    if scheme.lower() != "bearer" or not rest.strip():
        raise Unauthenticated("Send one key or sign-in token, as `Authorization: Bearer TOKEN`.")
    return rest.strip()


def parameters(operation: Operation, request: Request) -> dict[str, Any]:
    known, pairs = operation.parameters.model_fields, request.query_params.multi_items()
    for name, _ in pairs:
        if name not in known or operation.place_of(name) != "query":
            raise InvalidInput(f"This call's query has no parameter {name[:70]!r}.")
    pairs += [(it, text) for it in known.keys() & HEADERS for text in request.headers.getlist(HEADERS[it])]
    given = dict(request.path_params)
    for name, text in pairs:
        if name in given:
            raise InvalidInput(f"'{HEADERS.get(name, name)}' is given twice.")
        given[name] = text
    return dict(_checked(operation.parameters, given, "parameter"))


def held_bytes(operation: Operation, request: Request) -> int:
    """How much of the body will be in memory at once. One that states too great a length is refused."""
    if operation.body is None:
        return 0
    stated = int(request.headers.get("content-length", 0))
    _check_size(operation, stated)
    if operation.body is Upload:
        return limits.FILE_PART_BYTES
    return limits.HTTP_BODY_BYTES if "transfer-encoding" in request.headers else stated


async def body(operation: Operation, request: Request) -> BaseModel | Upload:
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise InvalidInput("Send the body as it is, with no Content-Encoding.")
    parts = body_parts(operation, request)
    if operation.body is Upload:
        return parts
    value = payloads.parse(b"".join([it async for it in parts]), "body", limits.HTTP_BODY_BYTES)
    if not isinstance(value, dict):
        raise InvalidInput("The body must be a JSON object.")
    # Before the model reads it, which would describe each of a million unknown keys.
    if (unknown := next((it for it in value if it not in operation.body.model_fields), None)) is not None:
        keys = ", ".join(operation.body.model_fields)
        raise InvalidInput(f"The body has the unknown key {unknown[:70]!r}. It takes: {keys}.")
    return _checked(operation.body, value, "key")


async def body_parts(operation: Operation, request: Request) -> AsyncIterator[bytes]:
    size = 0
    async for part in request.stream():
        _check_size(operation, size := size + len(part))
        yield part


def _check_size(operation: Operation, size: int) -> None:
    most = limits.FILE_BYTES if operation.body is Upload else limits.HTTP_BODY_BYTES
    if size > most:
        raise TooLarge(f"The body is over the limit of {most:,} bytes ({most // limits.MIB:,} MiB).")


def _checked(model: type[BaseModel], given: dict[str, Any], what: str) -> BaseModel:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        name, why = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        cause = "is missing" if first["type"] == "missing" else f"is not valid: {why}"
        raise InvalidInput(f"The {what} '{HEADERS.get(name, name)}' {cause}.") from None
