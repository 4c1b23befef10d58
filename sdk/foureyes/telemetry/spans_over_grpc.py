"""OTLP over gRPC. OpenTelemetry's own exporter needs a later grpcio than AutoGen allows."""

import os
from collections.abc import Sequence
from pathlib import Path

import grpc
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.util.re import parse_env_headers

from foureyes.telemetry import logs

_SECONDS = 10


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(
        f"OTEL_EXPORTER_OTLP_{name}", ""
    )


class GrpcSpanExporter(SpanExporter):
    def __init__(self) -> None:
        scheme, _, address = _setting("ENDPOINT").rstrip("/").rpartition("://")
        if scheme == "http" or (not scheme and _setting("INSECURE").lower() == "true"):
            self._channel = grpc.insecure_channel(address)
        else:
            files = map(_setting, ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE"))
            credentials = grpc.ssl_channel_credentials(
                *(Path(it).read_bytes() if it else None for it in files)
            )
            self._channel = grpc.secure_channel(address, credentials)
        self._export = TraceServiceStub(self._channel).Export  # type: ignore[no-untyped-call]
        self._headers = tuple(parse_env_headers(_setting("HEADERS"), liberal=True).items())

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        try:
            self._export(encode_spans(spans), metadata=self._headers, timeout=_SECONDS)
        except grpc.RpcError as error:
            logs.get_logger().warning("traces.dropped", spans=len(spans), status=error.code().name)
            return SpanExportResult.FAILURE
        return SpanExportResult.SUCCESS

    def shutdown(self) -> None:
        self._channel.close()
