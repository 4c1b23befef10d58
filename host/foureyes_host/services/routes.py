"""Every RPC behind the same guard: authenticate, check the role, and record a refusal."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any

import structlog
from google.protobuf.descriptor import MethodDescriptor

from foureyes.errors import FoureyesError
from foureyes_host.access import RULES
from foureyes_host.core import Core
from foureyes_host.database import explain
from foureyes_host.services.admin import Keys, Workflows
from foureyes_host.services.call import Call
from foureyes_host.services.dead_letters import DeadLetters
from foureyes_host.services.gates import Gates
from foureyes_host.services.records import Records
from foureyes_host.services.runs import Runs
from foureyes_host.services.workers import Workers
from foureyes_protos import admin_pb2, records_pb2, runs_pb2, workers_pb2

_log = structlog.get_logger()

Headers = Iterable[tuple[str, str | bytes]]

_SERVICES: Mapping[Any, Iterable[Callable[[Core], object]]] = {
    runs_pb2: (Runs, Gates, DeadLetters),
    records_pb2: (Records,),
    admin_pb2: (Workflows, Keys),
    workers_pb2: (Workers,),
}


class Route:
    """One RPC. Its only errors are `FoureyesError`s."""

    def __init__(self, core: Core, service: object, method: MethodDescriptor) -> None:
        self.method = method
        self._core = core
        self._roles = RULES[method.name]
        self._handler = getattr(service, method.name)

    async def unary(self, request: Any, headers: Headers) -> Any:
        async with self._guard(headers) as call:
            return await self._handler(request, call)

    async def stream(self, requests: AsyncIterator[Any], headers: Headers) -> AsyncGenerator[Any, None]:
        async with self._guard(headers) as call, aclosing(self._handler(requests, call)) as responses:
            async for response in responses:
                yield response

    @asynccontextmanager
    async def _guard(self, headers: Headers) -> AsyncIterator[Call]:
        named = dict(headers)
        token = str(named.get("authorization", "")).removeprefix("Bearer ")
        try:
            caller = await self._core.authenticator.authenticate(token)
            try:
                caller.require(self._roles, self.method.name)
                yield Call(caller, token, named)
            except FoureyesError as error:
                await self._core.note_refusal(caller, self.method.name, error)
                raise
        except Exception as error:
            if (told := explain(error)) is None:
                _log.error("call.failed", call=self.method.name, exc_info=error)
            raise told or FoureyesError("The host failed on this. Its log has the cause.") from None


def routes(core: Core) -> Iterator[Route]:
    for module, kinds in _SERVICES.items():
        services = {type(service).__name__: service for service in (kind(core) for kind in kinds)}
        for name, descriptor in module.DESCRIPTOR.services_by_name.items():
            for method in descriptor.methods:
                yield Route(core, services[name], method)
