"""One OpenTelemetry trace for each run. Its ids derive from the run's, so no context has to travel.

Spans hold names, ids and counts, and never business data or an error's message. The provider is not made the
global one, as AutoGen would then export whole messages through it.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision

from foureyes.telemetry.spans_over_grpc import GrpcSpanExporter


class _Ids(RandomIdGenerator):
    chosen: trace.SpanContext | None = None

    def generate_trace_id(self) -> int:
        return self.chosen.trace_id if self.chosen else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self.chosen.span_id if self.chosen else super().generate_span_id()


class RunTracer:
    def __init__(self, service: str, is_grpc: bool) -> None:
        self._ids = _Ids()
        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or service})
        self._provider = TracerProvider(resource=resource, id_generator=self._ids, shutdown_on_exit=False)
        exporter = GrpcSpanExporter() if is_grpc else OTLPSpanExporter()
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("foureyes")

    def close(self) -> None:
        self._provider.shutdown()

    def _root(self, run_id: str) -> trace.SpanContext:
        """The trace's id is the run's, with zeros before it. Every process samples it alike."""
        trace_id, span_id = int(run_id, 16), int.from_bytes(hashlib.sha256(run_id.encode()).digest()[:8])
        decision = self._provider.sampler.should_sample(Context(), trace_id, "run").decision
        return trace.SpanContext(
            trace_id, span_id, True, trace.TraceFlags(decision is Decision.RECORD_AND_SAMPLE)
        )

    def start_root(self, run_id: str, name: str, **options: Any) -> trace.Span:
        self._ids.chosen = self._root(run_id)
        try:
            return self._tracer.start_span(name, Context(), **options)
        finally:
            self._ids.chosen = None

    def start_in(self, run_id: str, name: str, **options: Any) -> trace.Span:
        root = trace.set_span_in_context(trace.NonRecordingSpan(self._root(run_id)))
        return self._tracer.start_span(name, root, **options)

    @contextmanager
    def current(self, span: trace.Span) -> Iterator[None]:
        """Ends it too. A program's own spans go under it meanwhile."""
        with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            try:
                yield
            except BaseException as error:
                span.set_status(trace.StatusCode.ERROR, type(error).__name__)
                raise
