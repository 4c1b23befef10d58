"""The dev stack: its processes, what each may know, and how it starts and stops."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from foureyes import BlockingClient, Conflict, Unavailable
from foureyes_local.dev_stack import DevStack
from foureyes_local.postgres import PrivatePostgres
from tests.support.blocking import until

pytestmark = pytest.mark.slow

ROLES = {"triage", "execute", "approve", "apply", "audit"}

# Nothing here submits work that a model would be asked about.
SECRETS = {
    "PGPASSWORD": "database",
    "FOUREYES_TOKEN": "the caller's",
    "FOUREYES_MODEL_TIMEOUT": "7",
    "FOUREYES_TRIAGE_MODEL_TIMEOUT": "8",
    "OPENAI_ORG_ID": "org",
}

APP = """
import os
from foureyes import App, StepContext

if os.environ.get("BREAK_WORKERS"):
    raise RuntimeError("the ledger is missing")

app = App()

@app.skill(role="greeter")
async def greet(ctx: StepContext, name: str) -> str:
    return f"Hello, {name}"

app.workflow("greeting", owner="tests").step(greet)
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module", autouse=True)
def no_model():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("FOUREYES_", "OPENAI_"))]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="module")
def stack(no_model):
    with DevStack(None, env=SECRETS, console=True, api=True) as stack:
        yield stack


@pytest.fixture
def project(tmp_path):
    (tmp_path / "greeting_app.py").write_text(APP)
    yield tmp_path
    PrivatePostgres(tmp_path / ".foureyes" / "postgres").discard()


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@contextmanager
def dev(project):
    command = [sys.executable, "-m", "foureyes_cli", "dev", "--app", "greeting_app", "--port", "0"]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("is ready" in line for line in process.stdout)
            yield process, json.loads((project / ".foureyes" / "dev.json").read_text())
        finally:
            process.terminate()


def postgres_pid(project):
    return int((project / ".foureyes/postgres/cluster/data/postmaster.pid").read_text().split()[0])


def test_dev_json_is_private_and_describes_the_stack(stack):
    file = stack.folder / "dev.json"
    content = json.loads(file.read_text())
    assert file.stat().st_mode & 0o777 == 0o600
    assert content.keys() == {
        "address",
        "console_url",
        "api_url",
        "mcp_url",
        "bank_url",
        "database_url",
        "witness_key",
        "tokens",
        "pids",
        "trust_file",
        "signing_keys",
    }
    assert content["pids"].keys() == ROLES | {"host", "bank", "console", "api"}
    assert len(set(content["tokens"].values())) == 20
    with BlockingClient(content["address"], content["tokens"]["globex/runtime"]) as client:
        key = client.whoami()
    assert (key.tenants, key.roles, key.confined) == (("globex",), ("runtime",), True)


@linux_only
def test_each_process_gets_only_its_own_secrets(stack):
    environments = {
        name: Path(f"/proc/{pid}/environ").read_bytes().decode(errors="replace")
        for name, pid in stack.pids.items()
    }

    def holders(text):
        return {name for name, environment in environments.items() if text in environment}

    assert holders("PGPASSWORD") == holders("FOUREYES_DATABASE_URL") == {"host"}
    assert holders(stack.database_url) == set(), "the host has a role of its own, which cannot alter records"
    assert holders("SAMPLE_BANK_TOKEN") == {"bank", "apply"}
    assert holders("FOUREYES_MODEL") == holders("OPENAI_") == {"triage", "execute", "approve"}
    assert holders("FOUREYES_TRIAGE_MODEL") == {"triage"}
    assert holders(SECRETS["FOUREYES_TOKEN"]) == set()
    assert all(holders(stack.worker_tokens[role]) == {role} for role in ROLES)


def test_children_that_die_come_back_on_the_same_ports(stack):
    victims = {name: stack.pids[name] for name in ("host", "bank", "apply")}
    for pid in victims.values():
        os.kill(pid, signal.SIGKILL)

    def replaced():
        pids = json.loads((stack.folder / "dev.json").read_text())["pids"]
        return all(pids[name] != pid for name, pid in victims.items())

    until(replaced)
    with BlockingClient(stack.address, stack.tokens["acme/maker"]) as client:
        run_id = client.submit("limit-change", "Increase daily transfer limit for account 12345 to $6,000.")
        assert client.result(run_id).stop_reason == "approved"


def test_a_folder_or_port_in_use_is_refused_and_its_stack_is_untouched(stack):
    with pytest.raises(Conflict, match="already running"), DevStack(stack.folder):
        pass
    assert (stack.folder / "dev.json").exists()
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(Unavailable, match="in use"),
        DevStack(None, port=taken.getsockname()[1]),
    ):
        pass


def test_a_database_that_another_folder_set_up_is_refused(stack):
    with (
        pytest.raises(Conflict, match="does not hold its keys"),
        DevStack(None, database_url=stack.database_url),
    ):
        pass


def test_a_child_that_cannot_start_gives_its_reason(project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.syspath_prepend(project)
    with (
        pytest.raises(Unavailable, match=r"'greeter' could not start .*the ledger is missing"),
        DevStack(None, "greeting_app", env={"BREAK_WORKERS": "1"}),
    ):
        pass


@linux_only
def test_however_dev_ends_no_process_is_left_and_the_folder_keeps_its_data_and_keys(project):
    with dev(project) as (process, first):
        assert (first["pids"].keys(), first["bank_url"]) == (
            {"host", "greeter", "audit", "console", "api"},
            None,
        )
        with BlockingClient(first["address"], first["tokens"]["acme/maker"]) as client:
            run_id = client.result(client.submit("greeting", "Ada")).run_id
        pids = [*first["pids"].values(), postgres_pid(project)]
        process.kill()
        until(lambda: not any(map(is_alive, pids)))
        assert not (project / ".foureyes" / "dev.json").exists()

    with dev(project) as (process, second):
        assert second["tokens"] == first["tokens"]
        with BlockingClient(second["address"], first["tokens"]["acme/maker"]) as client:
            client.whoami()  # From here on, the client rides out an outage.
            os.kill(postgres_pid(project), signal.SIGKILL)
            assert client.result(client.submit("greeting", "Grace")).output == "Hello, Grace"
            assert client.get_run(run_id).output == "Hello, Ada"
        pids = [*second["pids"].values(), postgres_pid(project)]
        process.terminate()
        assert process.wait() == 0
        assert not any(map(is_alive, pids))
        assert not (project / ".foureyes" / "dev.json").exists()
