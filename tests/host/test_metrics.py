import ssl

import httpx
import pytest
import trustme
from prometheus_client.parser import text_string_to_metric_families

from foureyes import App, Retry, StepContext
from foureyes.errors import InvalidInput, StepFailed, Unavailable
from foureyes.records import EventType
from foureyes_host.api.metrics import serving_metrics
from tests.cases.office import Claim, Skills
from tests.cases.test_undoing import NO_ADDRESS, shared
from tests.support.payments import gate_of, one_step
from tests.support.system import until
from tests.support.wires import Wires, wire


def serving(system, address="127.0.0.1:0", **settings):
    core = system.host.core
    return serving_metrics(core, core.settings.model_copy(update={"metrics_listen": address, **settings}))


@pytest.fixture
async def scrape(system):
    """Gives acme's series, by their names and their other labels' values."""
    async with serving(system) as address, httpx.AsyncClient(trust_env=False) as http:

        async def read():
            families = text_string_to_metric_families((await http.get(f"http://{address}/metrics")).text)
            samples = [it for each in families for it in each.samples if it.labels.pop("tenant") == "acme"]
            return {
                " ".join([it.name.removeprefix("foureyes_"), *it.labels.values()]): it.value for it in samples
            }

        yield read


async def test_the_lag_of_sealing_and_an_alarm_are_metrics(system, scrape):
    await system.deploy(one_step(), without=["audit"])
    size = (await (await system.client("acme/auditor")).get_log()).size
    await system.host.skip(minutes=5)
    found = await scrape()
    assert size and (found["unsealed_records"], found["audit_alarm"]) == (size, 0)
    assert 300 <= found["sealing_lag_seconds"] < 400

    async def sealed():
        return (await scrape())["unsealed_records"] == 0

    await system.add_worker(None, "audit")
    await until(sealed)
    await system.sql("UPDATE seals SET alarm = 'rewritten'")
    found = await scrape()
    assert (found["sealing_lag_seconds"], found["audit_alarm"]) == (0, 1)


async def test_a_failed_undo_is_a_dead_letter_and_the_failure_that_set_it_off_is_not(system, scrape):
    skills = Skills()
    skills.faults = {"write": NO_ADDRESS, "unpay": NO_ADDRESS}
    skills.app.add_workflow(shared(skills))
    await system.deploy(skills.app)
    run = await (await system.client("acme/maker")).submit("case", Claim())
    gate, checker = await gate_of(system, await run.wait()), await system.client("acme/checker1")
    await checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="In order.")
    [dead] = [
        it.name for it in (await run.client.get_run((await run.wait()).run_id)).steps if it.state == "dead"
    ]
    assert (dead, (await scrape())["dead_letters apply"]) == ("pay_undo", 1)


async def test_backlog_retries_dead_letters_gates_and_tokens_are_metrics(system, scrape):
    app = App()

    @app.skill(role="triage")
    async def work(ctx: StepContext, text: str) -> str:
        await ctx.note(EventType.MODEL_CALLED, {"prompt_tokens": 30, "completion_tokens": 4}, {})
        if text != "good":
            raise StepFailed if text == "hopeless" else OSError
        return text

    flow = app.workflow("w", owner="o")
    flow.gate("check", subject=flow.step(work, retry=Retry(backoff="1h", max_backoff="1h")), group="risk")
    await system.publish(app)
    await (await system.client("acme/maker")).submit_many("w", ["good", "flaky", "hopeless"])
    await system.host.skip(minutes=1)
    found = await scrape()
    assert (found["backlog triage"], found["dead_letters triage"], found["open_gates"]) == (3, 0, 0)
    assert 60 <= found["oldest_wait_seconds triage"] < 160

    expected = {
        "backlog triage": 1,
        "oldest_wait_seconds triage": 0,
        "retrying triage": 1,
        "dead_letters triage": 1,
        "open_gates": 1,
        "retries_total triage": 1,
        "tokens_total prompt": 90,
        "tokens_total completion": 12,
    }

    async def as_expected():
        return expected.items() <= (await scrape()).items()

    await system.add_worker(app, "triage")
    await until(as_expected)


async def test_only_metrics_are_served_and_a_taken_port_is_named(system):
    async with serving(system) as address, httpx.AsyncClient(trust_env=False) as http:
        assert (await http.get(f"http://{address}/")).status_code == 404
        with pytest.raises(Unavailable, match="FOUREYES_METRICS_LISTEN"):
            await serving(system, address).__aenter__()


async def test_metrics_follow_the_hosts_rule_on_tls(system, tmp_path):
    with pytest.raises(InvalidInput, match="without TLS"):
        await serving(system, "0.0.0.0:0").__aenter__()
    authority, trust, pem = trustme.CA(), ssl.create_default_context(), tmp_path / "host.pem"
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    async with (
        serving(system, tls_cert=pem, tls_key=pem) as address,
        httpx.AsyncClient(verify=trust, trust_env=False) as http,
    ):
        assert "foureyes_audit_alarm" in (await http.get(f"https://{address}/metrics")).text
        with pytest.raises(httpx.TransportError):
            await http.get(f"http://{address}/metrics")


async def test_a_step_that_waits_for_an_action_is_counted_apart_from_the_backlog(system, scrape):
    wires = Wires()
    wires.code = lambda ctx: ctx.act(wires.pay, wire(500))
    await system.deploy(wires.app)
    await (await (await system.client("acme/maker")).submit("wires", "Pay.")).wait()
    found = await scrape()
    assert (found["waiting_steps execute"], found["backlog execute"], found["open_gates"]) == (1, 0, 1)
