"""Whether to trace. The exporter is slow to import, so that waits until it is wanted."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from foureyes.errors import InvalidInput

if TYPE_CHECKING:
    from foureyes.telemetry.tracing import RunTracer

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")


@contextmanager
def run_tracer(service: str) -> Iterator["RunTracer | None"]:
    if (protocol := trace_protocol()) is None:
        yield None
        return
    from foureyes.telemetry.tracing import RunTracer

    with closing(RunTracer(service, protocol == "grpc")) as tracer:
        yield tracer


def trace_protocol() -> str | None:
    """`None` if tracing is off. Raises `InvalidInput` for settings that cannot work."""
    setting = next(filter(os.environ.get, _ENDPOINTS), None)
    if setting is None or _choice(["OTEL_TRACES_EXPORTER"], "otlp", "none") == "none":
        return None
    protocol = _choice(_PROTOCOLS, "http/protobuf", "grpc")
    if protocol != "grpc" and not os.environ[setting].startswith(("http://", "https://")):
        raise InvalidInput(
            f"{setting} must be the URL of an OTLP/HTTP receiver, such as http://collector:4318. "
            "For gRPC, set OTEL_EXPORTER_OTLP_PROTOCOL=grpc."
        )
    return protocol


def _choice(variables: Sequence[str], *choices: str) -> str:
    """The first of `choices` is the default."""
    variable = next(filter(os.environ.get, variables), variables[0])
    chosen = os.environ.get(variable, "").strip().lower() or choices[0]
    if chosen not in choices:
        raise InvalidInput(f"{variable} must be {' or '.join(choices)}.")
    return chosen
