"""Each service refuses, in one sentence, a setting that could never work."""

import json
import os
import socket

import pytest

from foureyes import InvalidInput
from foureyes.net.environment import check_database_url
from foureyes_host.settings import HostSettings
from tests.cli.shell import assert_one_sentence, run

WORKER = "worker --role audit --witness-dir witness"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "secret").write_text("s" * 40)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{held.getsockname()[1]}"
        sound = {
            "DATABASE_URL": f"postgresql://{closed}/db",
            "ADDRESS": closed,
            "TOKEN": "key",
            "CONSOLE_LISTEN": closed,
            "CONSOLE_URL": f"http://{closed}",
            "CONSOLE_SECRET_FILE": "secret",
            "NOTIFIER_CONFIG": "missing.yaml",
            "NOTIFIER_DIR": "state",
        }

        def start(line, settings):
            named = {f"FOUREYES_{name}": value for name, value in (sound | settings).items()}
            return run(line, env=os.environ | named, cwd=tmp_path, timeout=80)

        yield start


@pytest.mark.slow
@pytest.mark.parametrize(
    ("service", "settings", "said"),
    [
        ("host", {"LEASE_SECONDS": "soon"}, "FOUREYES_LEASE_SECONDS is not valid"),
        ("host", {"DATABASE_URL": "postgresql://localhost:hunter2/x@localhost/db"}, "percent-encode"),
        (WORKER, {"ADDRESS": "127.0.0.1:port"}, "not HOST:PORT"),
        (WORKER, {"TLS_CA": "missing.pem"}, "FOUREYES_TLS_CA is not a PEM file"),
        (f"{WORKER} --ready-file missing/ready", {}, "--ready-file needs a folder"),
        ("console", {"TLS_CA": "missing.pem"}, "FOUREYES_TLS_CA is not a PEM file"),
        ("console", {"CONSOLE_SECRET_FILE": "missing"}, "FOUREYES_CONSOLE_SECRET_FILE cannot be read"),
        ("api", {"API_LISTEN": "0.0.0.0:8082"}, "will not listen"),
        ("notifier", {"ADDRESS": "127.0.0.1"}, "not HOST:PORT"),
        ("notifier", {}, "missing.yaml cannot be read"),
    ],
)
def test_a_bad_setting_stops_a_service_at_its_start(start, service, settings, said):
    done = start(service, settings)
    assert_one_sentence(done, 2 if "--ready-file" in service else 1, said)
    assert "hunter2" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("service", ["host", WORKER, "console", "notifier"])
def test_a_service_warns_of_a_misspelt_variable_without_its_value(start, service):
    done = start(service, {"TOKEN_FLIE": "hunter2", "DATABASE_URL": "", "ADDRESS": "none"})
    warning = json.loads(done.stderr.splitlines()[0])
    assert (warning["event"], warning["variable"]) == ("settings.unknown", "FOUREYES_TOKEN_FLIE")
    assert "Did you mean FOUREYES_TOKEN_FILE?" in warning["advice"]
    assert "hunter2" not in done.stderr


@pytest.mark.slow
def test_the_dev_stack_warns_where_its_user_is_looking(start):
    done = start("dev --app missing --port 0", {"MODLE": "small"})
    assert "FOUREYES_MODLE is set. Nothing reads it. Did you mean FOUREYES_MODEL?" in done.stderr


@pytest.mark.parametrize("setting", ["listen", "worker_listen", "metrics_listen"])
@pytest.mark.parametrize("value", ["127.0.0.1:65536", "50051"])
def test_a_port_that_is_too_high_is_not_taken_for_another(setting, value):
    with pytest.raises(InvalidInput, match=f"FOUREYES_{setting.upper()} is not valid: write it as HOST:PORT"):
        HostSettings.load(database_url="postgresql://", **{setting: value})


@pytest.mark.parametrize(
    "url",
    [
        "postgres://",
        "postgresql://me:p%40ss:word@db:5432/name?sslmode=require",
        "postgresql://me@/name?host=/run/postgresql",
        "postgresql://one:5432,[::1]:5433/name?user=me@example.com",
    ],
)
def test_every_form_of_postgres_url_is_accepted(url):
    assert check_database_url(url) is None
