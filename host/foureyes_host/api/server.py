"""The gRPC server."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from foureyes import limits
from foureyes.errors import FoureyesError, InvalidInput, Unavailable
from foureyes.net import wire
from foureyes.telemetry import logs
from foureyes_host.api.guard import Route
from foureyes_host.api.listeners import Listener, listeners
from foureyes_host.api.metrics import serving_metrics
from foureyes_host.api.routes import routes
from foureyes_host.api.sign_in.admission import SignIn
from foureyes_host.api.traces import tracing_runs
from foureyes_host.core import Core
from foureyes_host.settings import HostSettings
from foureyes_host.store.outages import HEALTH_SERVICES

_log = logs.get_logger()

LIVENESS = "liveness"
"""The health service that follows the process alone. The unnamed one also needs the database."""
_STATUS = {True: health_pb2.HealthCheckResponse.SERVING, False: health_pb2.HealthCheckResponse.NOT_SERVING}

_OPTIONS = [
    ("grpc.max_receive_message_length", limits.REQUEST_BYTES),
    ("grpc.http2.bdp_probe", 0),  # or windows grow, and gRPC buffers megabytes of each unread request
    ("grpc.max_metadata_size", wire.TOKEN_CHARS + 8192),
    ("grpc.absolute_max_metadata_size", wire.TOKEN_CHARS + 16_384),
    ("grpc.so_reuseport", 0),  # or a second host on this port would silently take half of the calls
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
]


async def _read(context: "grpc.aio.ServicerContext[Any, Any]") -> Any:
    if (request := await context.read()) is grpc.aio.EOF:
        raise InvalidInput("The call ended before its request, or that is too large.")
    return request


async def _requests(context: "grpc.aio.ServicerContext[Any, Any]") -> AsyncIterator[Any]:
    """gRPC's own iterator would keep each request in memory until the next has come."""
    with suppress(InvalidInput):
        while True:
            yield await _read(context)


def _handler(route: Route, certifies_workers: bool) -> "grpc.RpcMethodHandler[Any, Any]":
    def admits_workers(context: "grpc.aio.ServicerContext[Any, Any]") -> bool:
        """Only the workers' listener asks for a certificate, and it accepts none that it cannot verify."""
        return not certifies_workers or "x509_pem_cert" in context.auth_context()

    async def unary(_: object, context: "grpc.aio.ServicerContext[Any, Any]") -> Any:
        try:
            headers = context.invocation_metadata() or ()
            return await route.unary(partial(_read, context), headers, admits_workers(context))
        except FoureyesError as error:
            await context.abort(*wire.status_of(error))

    async def stream(_: object, context: "grpc.aio.ServicerContext[Any, Any]") -> None:
        try:
            headers, requests = context.invocation_metadata() or (), _requests(context)
            async with aclosing(route.stream(requests, headers, admits_workers(context))) as responses:
                async for response in responses:
                    await context.write(response)
        except FoureyesError as error:
            await context.abort(*wire.status_of(error))

    parse = GetMessageClass(route.method.input_type).FromString
    write = GetMessageClass(route.method.output_type).SerializeToString
    if route.method.server_streaming:
        return grpc.stream_stream_rpc_method_handler(stream, parse, write)
    return grpc.stream_unary_rpc_method_handler(unary, parse, write)  # the same on the wire, and read later


def _bind(server: grpc.aio.Server, listener: Listener) -> str:
    setting, address, credentials = listener
    try:
        port = (
            server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        )
    except RuntimeError:
        raise Unavailable(f"The host cannot listen on {address}. Free that port, or set {setting}.") from None
    return f"{address.rpartition(':')[0]}:{port}"


@asynccontextmanager
async def listening(core: Core, stop_seconds: float = 1) -> AsyncIterator[str]:
    """Serve this core. Gives the address, with the port that was picked if the setting's is 0."""
    wanted = listeners(core.settings)
    if core.settings.oidc_issuer:
        core.authenticator.sign_in = SignIn(core.settings, core.database, core.commits).admit
    server = grpc.aio.server(options=_OPTIONS)
    services: dict[str, dict[str, grpc.RpcMethodHandler[Any, Any]]] = {}
    for route in routes(core):
        services.setdefault(route.method.containing_service.full_name, {})[route.method.name] = _handler(
            route, certifies_workers=bool(core.settings.worker_listen)
        )
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(*each) for each in services.items()]
    )
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([*services, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    addresses = [_bind(server, listener) for listener in wanted]
    await checks.set(LIVENESS, _STATUS[True])
    await server.start()
    reporting = asyncio.create_task(_report_health(core, checks))
    try:
        yield addresses[0]
    finally:
        reporting.cancel()
        core.dispatcher.stop()
        await checks.enter_graceful_shutdown()
        # Streams never end by themselves, and whatever is cut short is safe to send again.
        await server.stop(stop_seconds)


async def _report_health(core: Core, checks: "health.aio.HealthServicer") -> None:
    reported = {"": True}
    while True:
        found = {service: cause not in core.database.outages for cause, service in HEALTH_SERVICES.items()}
        for service, is_well in {**found, "": core.is_ready}.items():
            if reported.get(service) != is_well:
                reported[service] = is_well
                await checks.set(service, _STATUS[is_well])
        await asyncio.sleep(1)


async def serve(settings: HostSettings) -> None:
    """Run a host until SIGTERM or SIGINT."""
    # While a thread masks, the event loop waits this long for the GIL after each system call, not 5 ms.
    sys.setswitchinterval(0.0005)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with Core(settings) as core:
        if (await core.database.fetch("may_alter_records"))[0][0]:
            _log.warning(
                "host.may_alter_records", advice="Give it a role of its own, with `migrate --host-role`."
            )
        async with tracing_runs(core), serving_metrics(core, settings) as metrics, listening(core) as address:
            _log.info(
                "host.listening",
                address=address,
                tls=bool(settings.tls_cert),
                workers=settings.worker_listen,
                metrics=metrics,
            )
            await core.run_until(stop)
    _log.info("host.stopped")
