"""A run is one trace, across the host's and the workers' processes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from foureyes.client.blocking import BlockingClient
from foureyes.errors import InvalidInput
from foureyes.telemetry.enabling import run_tracer
from foureyes_local.dev_stack import DevStack
from tests.e2e.rig import request_for
from tests.support.blocking import until


@pytest.fixture
def collector():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200 if self.path == "/v1/traces" else 404)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def spans_in(bodies):
    return [
        (next(it.value.string_value for it in each.resource.attributes if it.key == "service.name"), span)
        for body in list(bodies)
        for each in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in each.scope_spans
        for span in scope.spans
    ]


@pytest.mark.slow
def test_a_run_is_one_trace_with_no_business_data(collector):
    settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
    with (
        DevStack(None, env=settings) as stack,
        BlockingClient(stack.address, stack.tokens["acme/maker"]) as maker,
    ):
        run = maker.result(maker.submit("limit-change", request_for(17_351, 8_642)))

        def whole():
            spans = [it for it in spans_in(collector.bodies) if it[1].trace_id.hex() == run.run_id.zfill(32)]
            return (
                len({service for service, _ in spans}) == 5
                and any(not it.parent_span_id for _, it in spans)
                and spans
            )

        spans = until(whole)

    [root] = [span for _, span in spans if not span.parent_span_id]
    assert root.name == "run limit-change"
    assert {span.parent_span_id for _, span in spans} == {b"", root.span_id}
    assert {(service, span.name) for service, span in spans if service != "foureyes-host"} == {
        ("foureyes-triage", "step triage"),
        ("foureyes-execute", "step plan"),
        ("foureyes-approve", "step review"),
        ("foureyes-apply", "step apply"),
    }
    assert {"run.submitted", "effect.started"} <= {it.name for _, span in spans for it in span.events}
    for private in (b"transfer limit", b"8,642", b"8642.00", b'"17351"'):
        assert private not in b"".join(collector.bodies)


def test_a_failed_step_shows_its_errors_type_and_not_its_message(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    with (
        run_tracer("worker") as tracer,
        pytest.raises(KeyError),
        tracer.current(tracer.start_in("a" * 25, "step")),
    ):
        raise KeyError("Ada's account")
    [(_, span)] = spans_in(collector.bodies)
    assert span.status.message == "KeyError" and b"Ada" not in collector.bodies[0]


def test_tracing_is_off_without_an_endpoint_and_a_bad_one_is_named(monkeypatch):
    with run_tracer("host") as tracer:
        assert tracer is None
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4317")
    with pytest.raises(InvalidInput, match="OTEL_EXPORTER_OTLP_ENDPOINT"), run_tracer("host"):
        pass


def test_the_exporter_none_switches_tracing_off_though_there_is_an_endpoint(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "None")
    with run_tracer("host") as tracer:
        assert tracer is None


@pytest.mark.parametrize(
    ("variable", "value"), [("OTEL_TRACES_EXPORTER", "zipkin"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")]
)
def test_an_exporter_or_protocol_that_is_not_offered_is_refused(collector, monkeypatch, variable, value):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv(variable, value)
    with pytest.raises(InvalidInput, match=variable), run_tracer("host"):
        pass


def test_spans_go_over_grpc_with_their_headers_when_that_is_the_protocol(monkeypatch):
    bodies, headers = [], {}

    def export(body, context):
        bodies.append(body)
        headers.update(context.invocation_metadata())
        return b""

    service = grpc.method_handlers_generic_handler(
        "opentelemetry.proto.collector.trace.v1.TraceService",
        {"Export": grpc.unary_unary_rpc_method_handler(export)},
    )
    server = grpc.server(ThreadPoolExecutor(1), [service])
    monkeypatch.setenv(
        "OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    )
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20a")
    server.start()
    try:
        with run_tracer("worker") as tracer, tracer.current(tracer.start_in("a" * 25, "step")):
            pass
    finally:
        server.stop(None)
    assert [(service, span.name) for service, span in spans_in(bodies)] == [("worker", "step")]
    assert headers["authorization"] == "Bearer a"
