"""The compose file and the manifests at work, from the wheel that the Dockerfile installs.

One module, since the build takes most of its time.
"""

import itertools
import re
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import httpx
import pytest
import yaml

import foureyes
from foureyes.client.blocking import BlockingClient
from tests.cli.new_app import deploy_new_app
from tests.deploy import cluster
from tests.deploy.files import COMPOSE, DEPLOY, ROOT, program
from tests.e2e.evidence import limits_set, pid_of, select
from tests.e2e.rig import request_for
from tests.support.blocking import until
from tests.support.compose import Compose
from tests.support.compose_file import read_services
from tests.support.image import DeploymentFault, Image

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

GATED = 50_000
_accounts = map(str, itertools.count(10_000))


class Office:
    """People with keys from the first administrators, who call the hosts from outside."""

    def __init__(self, stack, address, exits):
        self.stack, self.address, self._exits = stack, address, exits
        admin, second = (
            self._client(stack.run("setup", "cat", f"/keys/admin/{it}")) for it in ("token", "token2")
        )

        def person(name):
            role = name.rstrip("12")
            groups = ["risk"] if role == "checker" else []
            key = admin.create_key(f"acme/{name}", [role], groups=groups, tenants=["acme"])
            if key.change:
                second.second(key.change, reason="A new colleague.")
            return self._client(key.token)

        self.maker, self.operator, self.auditor = map(person, ("maker", "operator", "auditor"))
        self.checkers = [person("checker1"), person("checker2")]

    def _client(self, token):
        return self._exits.enter_context(BlockingClient(self.address, token, tenant="acme"))

    def ask(self, limit=GATED):
        account = next(_accounts)
        return self.maker.submit("limit-change", request_for(account, limit)), account

    def limits(self, account):
        return limits_set(SimpleNamespace(folder=self.stack.volume("bank-data")), account)

    def approve(self, run_id, account):
        assert self.maker.wait(run_id).state == "waiting"
        assert self.limits(account) == []
        [gate] = self.maker.list_gates(run_id)
        for checker in self.checkers:
            checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="Confirmed.")
        assert self.maker.result(run_id).stop_reason == "approved"
        assert self.limits(account) == [Decimal(GATED)]

    def verified(self, bundle):
        """The runs whose effects an export of the whole log proves."""
        self.auditor.export(bundle)
        [agent] = self.stack.containers["audit"]
        status, said = agent.execute("cp", "/witness/witness.pub", "/tmp/witness.pub")
        assert status == 0, said
        runs = []
        verdict = foureyes.verify(bundle, (agent.root / "tmp/witness.pub").read_text(), on_run=runs.append)
        assert verdict.ok, verdict.failures
        return {it.run_id for it in runs if it.effects}


@contextmanager
def office_of(stack, address):
    with ExitStack() as exits, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FOUREYES_TLS_CA", str(stack.volume("ca") / "ca.pem"))
        yield Office(stack, address, exits)


@pytest.fixture(scope="module")
def images():
    return {}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, images):
    with Compose(COMPOSE, tmp_path_factory.mktemp("compose"), images=images) as stack:
        stack.up()
        yield stack


@pytest.fixture(scope="module")
def _office(stack):
    with office_of(stack, f"{stack.address(50051)},{stack.address(50052)}") as office:
        yield office


@pytest.fixture
def office(stack, _office):
    """With whatever an earlier test left dead started again."""
    for name, containers in list(stack.containers.items()):
        if stack.services[name].health_check and not all(it.is_running for it in containers):
            stack.up(name, needs=False)
    return _office


def test_the_services_run_the_installed_wheel_and_see_only_their_own_keys(stack):
    [worker] = stack.containers["triage"]
    _, location = worker.execute("python", "-c", "import foureyes; print(foureyes.__file__)")
    assert "/opt/foureyes/lib/" in location
    _, files = worker.execute("find", "-L", "/keys", "/witness", "-type", "f", "-printf", "%P ")
    assert sorted(files.split()) == ["ca/ca.pem", "triage/token"]
    assert not any(
        "may_alter_records" in stack.containers[it][0].log.read_text() for it in ("host1", "host2")
    )


def test_the_console_signs_a_person_in_through_the_hosts(stack):
    with httpx.Client(
        base_url=f"http://{stack.address(8080)}", follow_redirects=True, trust_env=False
    ) as web:
        page = web.get("/")
        fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))
        fields["key"] = stack.run("setup", "cat", "/keys/admin/token").strip()
        page = web.post("/sign-in", data=fields, headers={"Origin": str(web.base_url).rstrip("/")})
    assert "ops/admin" in page.raise_for_status().text


def principal_at(url, stack, verify=True):
    key = {"Authorization": f"Bearer {stack.run('setup', 'cat', '/keys/admin/token').strip()}"}
    return httpx.get(f"{url}/v1/me", headers=key, verify=verify, trust_env=False).json()["principal"]


def test_the_api_passes_a_key_on_to_the_hosts(stack):
    assert principal_at(f"http://{stack.address(8082)}", stack) == "ops/admin"


def test_a_second_replica_of_a_role_takes_a_request_through_its_gate(stack, office):
    stack.up("execute", scale={"execute": 2}, needs=False)
    first, second = stack.containers["execute"]
    first.stop()
    run_id, account = office.ask()
    office.approve(run_id, account)
    [step] = select(office.auditor.records(run_id), "step.completed", "plan")
    assert pid_of(step) == second.process.pid
    stack.up("execute", scale={"execute": 1}, needs=False)


def test_work_goes_on_without_either_host_and_a_second_up_keeps_everything(stack, office, tmp_path):
    def secrets():
        return {
            file: file.read_bytes()
            for it in ("*-key/*", "*-tls/*", "ca/*", "*/*.pub")
            for file in stack.volume("").glob(it)
        }

    before, first = secrets(), office.ask()
    stack.containers["host1"][0].kill()
    office.approve(*first)

    second = office.ask()
    stack.containers["postgres"][0].stop()
    stack.up()
    stack.containers["host2"][0].kill()
    office.approve(*second)
    stack.up("host2", needs=False)

    assert secrets() == before and len(before) > 15
    assert office.verified(tmp_path / "bundle.zip") >= {first[0], second[0]}


def test_a_rolling_restart_under_load_loses_nothing(stack, office, tmp_path):
    """Requests trickle in throughout. Each process is also stopped in a burst, for which a client waits."""
    asked, done = [], threading.Event()

    def trickle():
        while not done.wait(0.25) and len(asked) < 2_000:
            asked.append(office.ask(8_000))

    with ThreadPoolExecutor(8) as threads:
        calls = [threads.submit(trickle)]
        try:
            for name in ("host1", "host2", "triage", "execute", "approve", "apply", "audit"):
                accounts = list(itertools.islice(_accounts, 30))
                runs = office.maker.submit_many("limit-change", [request_for(it, 8_000) for it in accounts])
                asked.extend(zip(runs, accounts, strict=True))
                calls.append(threads.submit(office.maker.result, runs[-1]))
                stack.replace(name)
        finally:
            done.set()
    for call in calls:
        call.result()

    for run_id, account in asked:
        assert office.maker.result(run_id).stop_reason == "approved"
        assert office.limits(account) == [Decimal(8_000)]
    assert office.operator.list_dead_letters() == []
    assert office.verified(tmp_path / "bundle.zip") >= {run_id for run_id, _ in asked}


def test_prometheus_scrapes_both_hosts_over_tls_and_finds_the_gauges_of_its_alerts(stack, office, tmp_path):
    office.maker.wait(office.ask()[0])
    service = read_services(COMPOSE)["prometheus"]
    places = {"/config": tmp_path, "/keys/ca": stack.volume("ca"), "/prometheus": tmp_path / "data"}
    assert {it.target for it in service.mounts} == places.keys()

    def here(text):
        text = re.sub(r"(host\d):(\d+)", lambda it: stack.address_of(it[1], int(it[2])), text)
        text = text.replace("0.0.0.0:9090", address).replace("15s", "1s")
        return re.sub(f"(?<=[= ])({'|'.join(places)})", lambda it: str(places[it[0]]), text)

    def query(expression):
        with suppress(httpx.HTTPError):
            answer = httpx.get(
                f"http://{address}/api/v1/query", params={"query": expression}, trust_env=False
            )
            return answer.raise_for_status().json()["data"]["result"]

    address = stack.address_of("prometheus", 9090)
    for file in (DEPLOY / service.mounts[0].source).iterdir():
        (tmp_path / file.name).write_text(here(file.read_text()))
    with subprocess.Popen([program("prometheus"), *map(here, service.command)]) as server:
        try:
            until(lambda: query('sum(up{job="foureyes"}) == 2'))
            gates = len(office.checkers[0].list_gates())
            assert query(f'count(foureyes_open_gates{{tenant="acme"}} == {gates}) == 2')
        finally:
            server.kill()

    trust = ssl.create_default_context(cafile=stack.volume("ca") / "ca.pem")
    page = httpx.get(f"https://{stack.address_of('host1', 9464)}/metrics", verify=trust, trust_env=False).text
    watched = set(re.findall(r"foureyes_\w+", (tmp_path / "alerts.yaml").read_text()))
    assert watched <= set(re.findall(r"# TYPE (\w+)", page))


def test_the_notifier_starts_once_its_volume_has_a_file_of_endpoints(stack):
    stack.services["notifier"] = read_services(COMPOSE)["notifier"]
    hook = {
        "url": f"http://{stack.address_of('nobody', 80)}",
        "secret_file": "chat.secret",
        "tenants": ["globex"],
    }
    (stack.volume("notifier-data") / "notifier.yaml").write_text(yaml.dump({"endpoints": {"chat": hook}}))
    (stack.volume("notifier-data") / "chat.secret").write_text("whsec_" + "A" * 44)
    try:
        stack.up("notifier", needs=False)
        [notifier] = stack.containers.pop("notifier")
        notifier.stop()
        assert notifier.process.returncode == 0
    finally:
        del stack.services["notifier"]


@pytest.mark.parametrize(
    ("service", "right", "wrong", "fault"),
    [
        ("approve", "--role approve", "--rol approve", "exited with status 2"),
        ("approve", "command: foureyes", "command: foureye", "has no program"),
        ("approve", "/keys/approve/token", "/keys/apply/token", "FOUREYES_TOKEN_FILE cannot be read"),
        ("approve", "approve-key:", "aprove-key:", "does not exist"),
        ("approve", "- workers", "- bank", "shares no network with host1"),
        ("audit", "witness:/witness", "witness:/witnes", "owns no such folder"),
        ("console", "FOUREYES_PLAINTEXT", "FOUREYES_PLAIN", "will not listen"),
        ("secrets", "- console-secret:/keys/console\n", "", "wrote to /keys/console/secret"),
    ],
)
def test_a_mistake_in_a_service_is_noticed(stack, service, right, wrong, fault):
    original = stack.services[service]
    text = yaml.dump(original.keys, width=200)
    assert right in text
    stack.services["mistaken"] = replace(
        original, name="mistaken", keys=yaml.safe_load(text.replace(right, wrong))
    )
    try:
        with pytest.raises(DeploymentFault, match=fault):
            stack.up("mistaken", needs=False)
    finally:
        del stack.services["mistaken"]
        for container in stack.containers.pop("mistaken"):
            container.kill()


@pytest.mark.parametrize(
    "step", ["COPY requirements/dev.lock .", "COPY --from=build /opt/four /opt", "RUN cd /source"]
)
def test_a_wrong_path_in_a_dockerfile_is_noticed(step, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM python:3 AS build\nFROM python:3\n{step}\n")
    with pytest.raises(DeploymentFault, match=step.split()[0]):
        Image.build(tmp_path / "Dockerfile", ROOT, tmp_path)


def test_the_pods_commands_settings_mounts_and_probes_work(tmp_path, images):
    (tmp_path / "compose.yaml").write_text(yaml.dump(cluster.as_compose()))
    with Compose(tmp_path / "compose.yaml", tmp_path, images=images) as pods:
        pods.up()
        with office_of(pods, pods.address_of("host", 50051)) as office:
            run_id, account = office.ask()
            office.approve(run_id, account)
            assert run_id in office.verified(tmp_path / "bundle.zip")
        trust = ssl.create_default_context(cafile=pods.volume("ca") / "ca.pem")
        assert principal_at(f"https://{pods.address_of('api', 8082)}", pods, trust) == "ops/admin"
        for name in cluster.PODS:
            for probe in cluster.probes(name).values():
                assert pods.containers[name][0].execute(*probe) == (0, "")

        [host], probes = pods.containers["host"], cluster.probes("host")
        pods.containers["postgres"][0].kill()
        until(lambda: host.execute(*probes["readinessProbe"])[0])
        assert host.execute(*probes["livenessProbe"]) == (0, "")


def test_a_new_apps_compose_file_takes_a_refund_through_its_gate_to_the_ledger(tmp_path, images):
    deploy_new_app(tmp_path, images)
