"""What the compose file promises, read from the file. test_running.py starts it."""

import re

import pytest
import yaml

from foureyes_api.settings import ApiSettings
from foureyes_console.settings import ConsoleSettings
from foureyes_examples.samples import app
from foureyes_host.settings import HostSettings
from tests.deploy import cluster
from tests.deploy.files import COMPOSE, DEPLOY, ROOT, output_of
from tests.support.compose_file import read_services
from tests.support.image import context_files, instructions

SERVICES = read_services(COMPOSE)
ROLES = [*app.roles, "audit"]
HOSTS = {"host1", "host2"}
JOBS = {"secrets", "migrate", "setup"}


def mounts(service):
    return {it.source: it.target for it in SERVICES[service].mounts}


def holders(volume):
    return {service for service in SERVICES if volume in mounts(service)}


def given(setting):
    return {
        name for name, it in SERVICES.items() if any(setting in key for key in it.keys.get("environment", {}))
    }


def members(network):
    return {name for name, it in SERVICES.items() if network in it.networks}


@pytest.mark.slow
def test_docker_compose_accepts_the_file():
    text = COMPOSE.read_text()
    if output_of("docker-compose", "version", "--short").startswith("1."):
        text = text.replace("\nname: foureyes\n", "\n")  # which is newer than Debian 12's
    options = ["--file", "-", "--profile", "notifier", "--profile", "observability"]
    listed = output_of("docker-compose", *options, "config", "--services", input=text, cwd=DEPLOY)
    assert set(listed.split()) == SERVICES.keys()


@pytest.mark.slow
def test_the_signed_file_gives_only_the_apply_worker_a_trust_file(tmp_path):
    (base := tmp_path / "compose.yaml").write_text(COMPOSE.read_text().replace("\nname: foureyes\n", "\n"))
    options = ["--file", base, "--file", "compose.signed.yaml", "config"]
    services = yaml.safe_load(output_of("docker-compose", *options, cwd=DEPLOY))["services"]
    assert [name for name, it in services.items() if "trust.txt" in str(it)] == ["apply"]
    assert {"FOUREYES_TRUST_FILE", "FOUREYES_TOKEN_FILE"} < services["apply"]["environment"].keys()


def test_every_setting_is_one_that_its_program_reads():
    """A misspelt setting that has a default would stop nothing."""
    packages = ("agents", "cli", "examples", "sdk", "workers")
    source = "".join(file.read_text() for it in packages for file in (ROOT / it).rglob("*.py"))
    common = set(re.findall(r"\b(?:FOUREYES|SAMPLE_BANK|OPENAI)_[A-Z_]+", source))
    suffixes = ("", "_BASE_URL", "_API_KEY", "_TIMEOUT", "_MAX_TOKENS", "_REASONING_EFFORT", "_PARAMETERS")
    models = {f"FOUREYES_MODEL{it}" for it in suffixes}
    classes = {"host": HostSettings, "console": ConsoleSettings, "api": ApiSettings}
    users = [(name, it.keys.get("environment", {})) for name, it in SERVICES.items()]
    for name, settings in [*users, *((name, cluster.settings(name)) for name in cluster.PODS)]:
        if kind := classes.get(name.rstrip("12")):
            known = {f"FOUREYES_{field.upper()}" for field in kind.model_fields}
            known |= {"FOUREYES_TLS_CA", "FOUREYES_PLAINTEXT", "FOUREYES_ADDRESS", "FOUREYES_TOKEN_FILE"}
        else:
            known = common | models | {it.replace("_", f"_{name.upper()}_", 1) for it in models}
        others = (
            "POSTGRES_",
            "OPENAI_BASE_URL",
            "PGPASSFILE",
            "SSL_CERT_FILE",
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            "OTEL_EXPORTER_OTLP_PROTOCOL",
            "APP",
        )
        assert {it for it in settings if not it.startswith(others)} <= known, name


def test_every_role_has_a_service_that_scales_and_a_key_that_no_other_worker_gets():
    for role in ROLES:
        assert SERVICES[role].option("--role") == role
        assert SERVICES[role].keys.keys().isdisjoint({"ports", "container_name"})
        assert holders(f"{role}-key") == {role, "setup"}
        assert mounts("setup")[f"{role}-key"] == f"/keys/{role}"
        assert SERVICES[role].grace_seconds > 30


def test_everyone_who_calls_a_host_knows_both():
    assert given("FOUREYES_ADDRESS") == {*ROLES, "setup", "console", "api", "notifier"}
    for name in given("FOUREYES_ADDRESS"):
        assert SERVICES[name].environment["FOUREYES_ADDRESS"] == "host1:50051,host2:50051"


def test_no_worker_can_reach_postgres_or_read_its_password():
    insiders = {"postgres", "migrate", "setup", *HOSTS}
    assert SERVICES["postgres"].networks == {"database"}
    assert not SERVICES["postgres"].published
    assert yaml.safe_load(COMPOSE.read_text())["networks"]["database"]["internal"]
    assert members("database") == insiders
    assert holders("database-key") | holders("host-database-key") == insiders | {"secrets"}
    assert given("DATABASE_URL") | given("PG") <= insiders


def test_the_hosts_have_a_role_of_their_own_and_cannot_act_as_the_owner():
    assert holders("database-key") == {"secrets", "postgres", "migrate"}
    role = SERVICES["migrate"].option("set-up-database")
    assert role != SERVICES["postgres"].environment["POSTGRES_USER"]
    for name in (*HOSTS, "setup"):
        assert SERVICES[name].environment["FOUREYES_DATABASE_URL"].startswith(f"postgresql://{role}@")


def test_only_the_audit_agent_has_the_volume_with_its_signing_key():
    assert holders("witness") == given("WITNESS") == {"audit"}
    assert SERVICES["audit"].environment["FOUREYES_WITNESS_DIR"] == mounts("audit")["witness"]


def test_other_secrets_go_only_to_the_services_that_use_them():
    assert holders("bank-key") == {"secrets", "bank", "apply"}
    assert holders("admin-key") == {"setup"}
    assert given("MODEL") == given("OPENAI") == {"triage", "execute", "approve"}
    assert {it.name for it in SERVICES.values() if ("ca", "/keys/ca", "rw") in it.mounts} == {"secrets"}


def test_the_hosts_and_the_bank_serve_tls_under_their_own_names():
    assert given("PLAINTEXT") == {"console", "api"}
    assert given("TLS_KEY") == {*HOSTS, "bank"}
    for server in given("TLS_KEY"):
        assert holders(f"{server}-tls") == {"secrets", server}
        assert mounts("secrets")[f"{server}-tls"] == f"/keys/{server}-tls"
        assert f"--tls {server} " in SERVICES["secrets"].keys["command"]
    assert {SERVICES[it].environment["SAMPLE_BANK_URL"] for it in given("BANK_URL")} == {"https://bank:8081"}


def test_the_console_has_no_key_and_shares_a_network_with_the_hosts_alone():
    assert mounts("console").keys() == {"ca", "console-secret"}
    assert "console" not in given("TOKEN")
    assert holders("console-secret") == {"secrets", "console"}
    assert SERVICES["console"].networks == {"console"}
    assert members("console") == {*HOSTS, "console"}


def test_the_api_has_no_secret_and_shares_a_network_with_the_hosts_alone():
    assert mounts("api").keys() == {"ca"}
    assert SERVICES["api"].networks == {"api"}
    assert members("api") == {*HOSTS, "api"}


def test_the_hosts_and_the_console_are_told_of_the_same_identity_provider():
    assert given("OIDC_ISSUER") == given("OIDC_AUDIENCE") == {*HOSTS, "console"}
    assert given("CONSOLE_CLIENT_ID") == {"console"}


def test_the_notifier_and_observability_are_optional():
    assert {name: it.keys["profiles"] for name, it in SERVICES.items() if "profiles" in it.keys} == {
        "notifier": ["notifier"],
        "collector": ["observability"],
        "prometheus": ["observability"],
    }
    assert holders("notifier-key") == {"notifier", "setup"}
    assert holders("notifier-data") == {"notifier"}
    assert members("metrics") == {*HOSTS, "prometheus"}
    for name in ("collector", "prometheus"):
        assert re.search(r":v?\d+\.\d+\.\d+$", SERVICES[name].keys["image"])


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.keys.get("ports", [])]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_every_lasting_service_is_restarted_checked_and_confined():
    assert {name for name, it in SERVICES.items() if it.keys.get("restart") != "unless-stopped"} == JOBS
    # The collector's image has no program to check with.
    assert {name for name, it in SERVICES.items() if not it.health_check} == {*JOBS, "collector"}
    for name in SERVICES.keys() - {"postgres"}:
        keys = SERVICES[name].keys
        assert keys["read_only"] and keys["mem_limit"] and keys["cap_drop"] == ["ALL"]


def test_the_image_has_two_stages_and_is_not_root():
    steps = [it for it in instructions(DEPLOY / "Dockerfile") if it[0] in ("FROM", "USER")]
    assert [verb for verb, _ in steps] == ["FROM", "FROM", "USER"]
    assert steps[-1] == ("USER", "10001:10001")


def test_no_local_secret_reaches_the_image(tmp_path):
    (tmp_path / ".dockerignore").write_text((ROOT / ".dockerignore").read_text())
    for name in (
        "sdk/a.py",
        "sdk/.env",
        "examples/x/.foureyes/keys.json",
        "deploy/ca.pem",
        "keys/admin/token",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert list(map(str, context_files(tmp_path))) == ["sdk/a.py"]
