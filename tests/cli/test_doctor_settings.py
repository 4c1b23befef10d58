"""The doctor, on variables, files and a model's server."""

import json
import re
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from foureyes_agents.auditing.witness import Witness
from foureyes_cli.doctor.settings import check as settings_check
from foureyes_cli.inputs import variables
from tests.cli.doctoring import doctor

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("FOUREYES_ADRESS", "FOUREYES_ADDRESS"),
        ("FOUREYES_DB_URL", "FOUREYES_DATABASE_URL"),
        ("FOUREYES_TOKENFILE", "FOUREYES_TOKEN_FILE"),
        ("FOUR_EYES_TLS_CA", "FOUREYES_TLS_CA"),
        ("foureyes_token", "FOUREYES_TOKEN"),
        ("FOUREYES_MODEL_URL", "FOUREYES_MODEL_BASE_URL"),
        ("FOUREYES_RISK_DESK_MODEL_APIKEY", "FOUREYES_RISK_DESK_MODEL_API_KEY"),
        ("FOUREYES_TRIAGE_MODLE", "FOUREYES_TRIAGE_MODEL"),
        ("FOUREYES_COLOUR", None),
    ],
)
def test_the_name_that_was_meant_is_suggested(written, meant):
    assert list(variables.unknown({written: "x"})) == [(written, meant)]


def test_what_kubernetes_sets_for_a_service_is_not_unknown():
    links = {"FOUREYES_HOST_SERVICE_HOST": "10.0.0.1", "FOUREYES_HOST_PORT_50051_TCP_PROTO": "tcp"}
    assert list(variables.unknown({**links, "FOUREYES_HOST_PORT": "tcp://10.0.0.1:50051"})) == []


def test_no_variable_that_the_source_names_is_unknown():
    text = "".join(path.read_text() for path in ROOT.glob("*/foureyes*/**/*.py"))
    named = set(re.findall(r"\bFOUREYES_[A-Z_]*[A-Z]\b(?![*{])", text))
    assert "FOUREYES_TOKEN_FILE" in named
    prefixes = {"FOUREYES_TLS", "FOUREYES_TLS_CLIENT"}
    assert list(variables.unknown(dict.fromkeys(named - prefixes, "x"))) == []


@pytest.mark.parametrize(
    ("settings", "status", "said"),
    [
        ({"tokn": "hunter2"}, "broken", "FOUREYES_TOKN: .*Rename it to FOUREYES_TOKEN"),
        ({"colour": "hunter2"}, "warning", "FOUREYES_COLOUR: Nothing reads it"),
        ({"token": "hunter2", "token_file": "x"}, "warning", "is ignored"),
        ({"plaintext": "yes"}, "broken", "neither true nor false"),
        ({"lease_seconds": "soon"}, "broken", "host: FOUREYES_LEASE_SECONDS is not valid"),
        ({"listen": "0.0.0.0:50051"}, "broken", "without TLS"),
        ({"api_listen": "0.0.0.0:8082"}, "broken", "The API will not listen"),
        ({"console_listen": "127.0.0.1:8080"}, "broken", "FOUREYES_CONSOLE_SECRET_FILE is not set"),
        ({"notifier_config": __file__ + "x"}, "broken", "notifier: .*cannot be read"),
        ({"tls_ca": __file__}, "broken", "FOUREYES_TLS_CA is not a PEM file"),
        ({"tls_client_cert": __file__}, "broken", "Set both"),
        ({"approve_model": "m"}, "broken", "has no key for OpenAI"),
        ({"model": "m", "model_base_url": "hunter2"}, "broken", "must be an http"),
        ({"OPENAI_API_KEY": "hunter2"}, "skipped", "was not asked, as no variable names it"),
    ],
)
async def test_a_bad_setting_is_explained_and_no_secret_is_shown(settings, status, said):
    report = await doctor(**settings)
    report.assert_only(status, said, "settings", "certificate", "model")
    assert "hunter2" not in str(report)


@pytest.mark.parametrize("address", ["host", "host:", "host:99999", "http://host:1", "me:hunter2@host:1"])
async def test_a_malformed_address_is_not_contacted_or_shown(address):
    report = await doctor(address=address)
    report.assert_only("broken", "HOST:PORT")
    assert "hunter2" not in str(report)


async def test_a_name_that_cannot_be_looked_up_is_told():
    (await doctor(address="no..name:50051")).assert_only("broken", "does not resolve")


async def test_each_fault_of_the_witness_folder_is_told_and_nothing_is_written(tmp_path):
    folder, other = tmp_path / "witness", tmp_path / "other"

    async def assert_found(status, said):
        before = {it: it.stat().st_mtime_ns for it in tmp_path.rglob("*")}
        (await doctor(witness_dir=folder)).assert_only(status, said, "witness")
        assert {it: it.stat().st_mtime_ns for it in tmp_path.rglob("*")} == before

    await assert_found("warning", "no memory of any log")
    with closing(Witness(folder)), closing(Witness(other)):
        await assert_found("ok", "has a key")
    (other / "witness.pub").replace(folder / "witness.pub")
    await assert_found("broken", "lacks the key that signs")
    (folder / "witness.key").write_text("short")
    await assert_found("broken", "damaged")
    (folder / "witness.key").unlink()
    await assert_found("broken", "witness.key cannot be read")
    folder = folder / "witness.pub"
    await assert_found("broken", "not a folder")


class Models(BaseHTTPRequestHandler):
    def do_GET(self):
        is_known = self.headers["Authorization"] == "Bearer hunter2"
        self.send_response(404 if self.path != "/v1/models" else 200 if is_known else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"data": [{"id": "small"}]}).encode())

    def log_message(self, *_):
        pass


@pytest.mark.slow
async def test_a_models_server_is_asked_with_the_roles_own_key():
    async def assert_found(status, said, **changes):
        settings = {"triage_model": "small", "model_base_url": url + "/v1", "model_api_key": "hunter2"}
        report = await doctor(**settings | changes)
        report.assert_only(status, said, "model")
        assert "hunter" not in str(report)

    with HTTPServer(("127.0.0.1", 0), Models) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            await assert_found("ok", "triage: Its server lists small")
            await assert_found("broken", "refuses the key", triage_model_api_key="hunter3")
            await assert_found("warning", "does not list large.*small", triage_model="large")
            await assert_found("warning", "HTTP 404.*/v1", model_base_url=url)
        finally:
            server.shutdown()
        server.socket.shutdown(2)  # It keeps the port, and takes no more connections.
        await assert_found("broken", "cannot be reached")


def test_a_trace_setting_that_would_stop_a_worker_is_named(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    assert "must be http/protobuf or grpc" in str(list(settings_check()))
