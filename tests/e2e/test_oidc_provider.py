"""Sign-in against npm's oidc-provider, through the real command and the console."""

import asyncio
import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import httpx
import pytest

from tests.cli.shell import COMMAND, answer, assert_one_sentence, run
from tests.support.console import Visitor, serving, words
from tests.support.payments import Payments, gate_of, settled, submit

pytestmark = pytest.mark.slow

RESOURCE = "urn:foureyes:test"


@pytest.fixture
def issuer(tmp_path):
    if not shutil.which("node") and not os.environ.get("CI"):
        pytest.skip("node is not installed")
    folder = shutil.copytree(Path(__file__).parent / "oidc_provider", tmp_path / "provider")
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    with subprocess.Popen(["node", "provider.js"], cwd=folder, stdout=subprocess.PIPE, text=True) as node:
        try:
            yield next(line.strip() for line in node.stdout if line.startswith("http://"))
        finally:
            node.terminate()


@pytest.fixture
def host_settings(issuer):
    return {"lease_seconds": 600, "oidc_issuer": issuer, "oidc_audience": RESOURCE}


def browse(url, name):
    """Send each page's form: the code, its confirmation, the password and the consent."""
    with httpx.Client(follow_redirects=True, trust_env=False) as browser:
        page = browser.get(url)
        for _ in range(6):
            if not (form := re.search(r'<form[^>]* action="([^"]+)"', page.text)):
                break
            fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))
            if fields.get("prompt") == "login":
                fields |= {"login": name, "password": "any"}
            page = browser.post(page.url.join(unescape(form[1])), data=fields)
        assert "Sign-in Success" in page.text, page.text


def log_in(issuer, name):
    arguments = ["login", "--issuer", issuer, "--client-id", "foureyes-cli", "--resource", RESOURCE]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *arguments], **pipes) as login:
        try:
            prompt = login.stderr.readline()
            assert prompt.startswith("Open "), prompt
            browse(prompt.split()[1], name)
            return login.communicate(timeout=30)
        finally:
            login.kill()


async def test_a_person_signs_in_by_the_device_flow_votes_and_signs_out(
    system, issuer, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("FOUREYES_ADDRESS", system.host.address)
    await system.deploy(Payments().app, without=["audit"])
    rule = {"claim": "groups", "value": "risk", "roles": ["checker"], "groups": ["risk"]}
    await system.set_rules({"sign_in": [rule]})
    waiting = await submit(system, "500")
    gate = await gate_of(system, waiting)

    said, complaint = await asyncio.to_thread(log_in, issuer, "Checker@acme.example")
    assert complaint == "" and "checker@acme.example" in said
    [file] = (tmp_path / "config").rglob("*.json")
    first = json.loads(file.read_text())
    file.write_text(json.dumps(first | {"renew_at": 0}))

    await asyncio.to_thread(answer, f"gates approve {gate.gate_id} --digest {gate.digest} --reason Checked")
    assert (await settled(system, waiting)).stop_reason == "approved"
    assert [it.principal for it in await system.events(waiting.run_id, "vote.cast")] == [
        "checker@acme.example"
    ]
    refreshed = json.loads(file.read_text())
    assert refreshed["access_token"] != first["access_token"]

    assert (await asyncio.to_thread(answer, "logout"))["was_signed_in"]
    assert not file.exists()
    file.write_text(json.dumps(refreshed | {"renew_at": 0}))
    assert_one_sentence(await asyncio.to_thread(run, "whoami"), 1, "invalid_grant")


async def test_a_person_follows_a_link_signs_in_to_the_console_and_votes(system, issuer, tmp_path):
    await system.deploy(Payments().app, without=["audit"])
    rule = {"claim": "groups", "value": "risk", "roles": ["checker"], "groups": ["risk"]}
    await system.set_rules({"sign_in": [rule]})
    gate = await gate_of(system, waiting := await submit(system, "500"))
    settings = {"oidc_issuer": issuer, "console_client_id": "foureyes-console", "oidc_resource": RESOURCE}
    async with serving(system.host.address, tmp_path, **settings) as url, Visitor(url) as person:
        page = await person.get("/sign-in/provider", params={"next": f"/t/acme/gates/{gate.gate_id}"})
        for fields in (
            {"prompt": "login", "login": "ann@acme.example", "password": "any"},
            {"prompt": "consent"},
        ):
            page = await person.post(page.url, data=fields)
        assert "You may approve" in words(page)
        await person.send_form(page.url, "/vote", choice="approve", reason="Checked.")
    assert [it.principal for it in await system.events(waiting.run_id, "vote.cast")] == ["ann@acme.example"]
