import ssl

import httpx
import pytest
import trustme
from prometheus_client.parser import text_string_to_metric_families

from foureyes.errors import InvalidInput, Unavailable
from foureyes_host.metrics import serving_metrics
from tests.support.payments import one_step
from tests.support.system import until


def serving(system, address="127.0.0.1:0", **settings):
    core = system.host.core
    return serving_metrics(
        core.settings.model_copy(update={"metrics_listen": address, **settings}), core.database
    )


async def test_the_lag_of_sealing_and_an_alarm_are_metrics(system):
    await system.deploy(one_step(), without=["audit"])
    auditor = await system.client("acme/auditor")
    async with serving(system) as address, httpx.AsyncClient(trust_env=False) as http:

        async def scrape():
            families = text_string_to_metric_families((await http.get(f"http://{address}/metrics")).text)
            return {
                it.name: it.value for each in families for it in each.samples if it.labels["tenant"] == "acme"
            }

        async def sealed():
            return (await scrape())["foureyes_unsealed_records"] == 0

        size = (await auditor.get_log()).size
        assert size and await scrape() == {"foureyes_unsealed_records": size, "foureyes_audit_alarm": 0}
        await system.add_worker(None, "audit")
        await until(sealed)
        assert 0 <= (await scrape())["foureyes_last_seal_age_seconds"] < 30
        await system.sql("UPDATE logs SET alarm = 'rewritten'")
        assert (await scrape())["foureyes_audit_alarm"] == 1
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
