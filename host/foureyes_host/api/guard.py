"""Every RPC behind the same guard: authenticate, check the role, record a refusal, and mask the answer."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any

from google.protobuf.descriptor import MethodDescriptor

from foureyes.errors import FoureyesError, Refused
from foureyes.telemetry import logs
from foureyes_host.access import RULES, UNMASK
from foureyes_host.api.call import Call
from foureyes_host.api.disclosure import disclose
from foureyes_host.core import Core
from foureyes_host.store.database import explain

_log = logs.get_logger()

Headers = Iterable[tuple[str, str | bytes]]


class Route:
    """One RPC. Its only errors are `FoureyesError`s."""

    def __init__(self, core: Core, service: object, method: MethodDescriptor) -> None:
        self.method = method
        self._core = core
        self._roles = RULES[method.name]
        self._handler = getattr(service, method.name)

    async def unary(
        self, read: Callable[[], Awaitable[Any]], headers: Headers, admits_workers: bool = True
    ) -> Any:
        """The request is read only once its caller is admitted, so that a stranger's costs no memory."""
        async with self._guard(headers, admits_workers) as call:
            request = await read()
            with self._core.pushback.holding(request.ByteSize()):
                response = await self._handler(request, call)
            await disclose(self._core, call, self.method.name, response)
            return response

    async def stream(
        self, requests: AsyncIterator[Any], headers: Headers, admits_workers: bool = True
    ) -> AsyncGenerator[Any, None]:
        async with (
            self._guard(headers, admits_workers) as call,
            aclosing(self._handler(requests, call)) as responses,
        ):
            async for response in responses:
                await disclose(self._core, call, self.method.name, response)
                yield response

    @asynccontextmanager
    async def _guard(self, headers: Headers, admits_workers: bool) -> AsyncIterator[Call]:
        named = dict(headers)
        token = _token(named)
        try:
            caller = await self._core.authenticator.authenticate(token)
            try:
                if not admits_workers and caller.stages:
                    raise Refused(
                        f"{caller.principal} is a worker, and must come to the workers' listener with a TLS "
                        "client certificate. Correct FOUREYES_ADDRESS."
                    )
                call = Call(caller.for_call(self._roles, self.method.name), token, named)
                if call.unmasks and UNMASK not in caller.roles:
                    raise Refused(
                        f"{caller.principal} may not see personal data unmasked, which needs the role "
                        f"{UNMASK}."
                    )
                with self._core.pushback.call(caller):
                    yield call
            except FoureyesError as error:
                await self._core.note_refusal(caller, self.method.name, error)
                raise
        except Exception as error:
            if (told := explain(error)) is None:
                _log.error("call.failed", call=self.method.name, exc_info=error)
            raise told or FoureyesError("The host failed on this. Its log has the cause.") from None


def _token(headers: Mapping[str, str | bytes]) -> str:
    """AutoGen's own runtime can set no header but its user agent."""
    if "authorization" in headers:
        return str(headers["authorization"]).removeprefix("Bearer ")
    match = re.search(r"\bfoureyes-key/(\S+)", str(headers.get("user-agent", "")))
    return match[1] if match else ""
