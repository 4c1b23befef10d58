"""Signing in, and what keeps other sites out."""

import asyncio
import base64
import hashlib
import time

import httpx
import pytest

from foureyes import InvalidInput
from foureyes_console.settings import ConsoleSettings
from foureyes_console.site import Site
from tests.support.console import Visitor, serving, soup, words
from tests.support.issuer import new_key
from tests.support.payments import Payments, gate_of, submit


async def test_every_answer_forbids_framing_and_inline_code_and_no_page_is_cached(visitor):
    maker = await visitor("acme/maker")
    for path in ("/sign-in", "/t/acme/runs", "/nowhere", "/t/acme/runs/none", "/static/live.js"):
        headers = (await maker.get(path)).headers
        policy = headers["content-security-policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
        assert headers["cache-control"] == ("no-cache" if "static" in path else "no-store")


async def test_a_stranger_is_sent_to_sign_in_and_then_back_but_never_elsewhere(system, visitor):
    stranger, key = await visitor(), await system.token("acme/maker")
    answer = await stranger.send_form("/t/acme/runs?state=paused", "/sign-in", key=key)
    assert answer.url.raw_path == b"/t/acme/runs?state=paused"
    for back in ("//other.invalid", "/\\other.invalid", "https://other.invalid/t/x"):
        answer = await stranger.post("/sign-in", data={"key": key, "next": back}, follow_redirects=False)
        assert answer.headers["location"] == "/"


async def test_only_a_persons_live_key_signs_in(system, visitor, monkeypatch):
    monkeypatch.setenv("FOUREYES_TOKEN", await system.token("acme/admin"))
    stranger = await visitor()
    for form, status in (
        ({}, 401),
        ({"key": "wrong"}, 401),
        ({"sample": "acme/admin"}, 401),
        ({"key": await system.token("worker/apply")}, 403),
    ):
        assert (await stranger.post("/sign-in", data=form)).status_code == status
    assert not stranger.cookies


async def test_a_session_ends_with_its_key_its_time_or_signing_out(system, visitor, monkeypatch):
    revoked, left, old, altered = [await visitor(f"acme/maker{number}") for number in range(4)]
    await (await system.client("acme/admin")).revoke_key(
        (await (await system.client("acme/maker0")).whoami()).key_id
    )
    assert "You have been signed out" in words(await revoked.get("/t/acme/runs"))
    await left.post("/sign-out")
    next(iter(altered.cookies.jar)).value = "A" * 200
    for it in (left, altered):
        assert (await it.get("/t/acme/runs")).url.path == "/sign-in"
    later = time.time() + 8 * 3600 + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert (await old.get("/t/acme/runs")).url.path == "/sign-in"


async def test_over_https_the_cookie_is_secure_and_hides_the_key(system, tmp_path):
    key, site = await system.token("acme/maker"), "console.example"
    async with (
        serving(system.host.address, tmp_path, console_url=f"https://{site}") as url,
        Visitor(url) as one,
    ):
        one.follow_redirects = False
        answer = await one.post(
            "/sign-in", data={"key": key}, headers={"Host": site, "Origin": f"https://{site}"}
        )
        assert (await one.get("/sign-in")).headers["location"] == f"https://{site}"
    cookie = answer.headers["set-cookie"]
    assert cookie.startswith("__Host-") and {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie.split("; "))
    assert key not in cookie and "strict-transport-security" in answer.headers


@pytest.mark.long
async def test_a_vote_needs_this_origin_and_this_sessions_token(system, visitor):
    await system.deploy(Payments().app)
    gate, checker = await gate_of(system, run := await submit(system)), await visitor("acme/checker1")
    page, vote = (
        f"/t/acme/gates/{gate.gate_id}",
        {"choice": "approve", "reason": "Fine.", "digest": gate.digest},
    )
    own, other = [
        soup(await it.get(page)).find("input", {"name": "csrf"})["value"]
        for it in (checker, await visitor("acme/checker2"))
    ]
    for csrf, origin in (
        ("", None),
        (other, None),
        ("é", None),
        (own, "https://other.invalid"),
        (own, "null"),
    ):
        answer = await checker.post(
            f"{page}/vote", data=vote | {"csrf": csrf}, headers={"Origin": origin} if origin else {}
        )
        assert answer.status_code == 403
    assert (await checker.get(f"{page}/vote", params=vote | {"csrf": own})).status_code == 404
    assert (await gate_of(system, run)).approvers == ()
    await checker.post(f"{page}/vote", data=vote | {"csrf": own})
    assert (await gate_of(system, run)).approvers == ("acme/checker1",)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"console_listen": "0.0.0.0:8080"}, "without TLS"),
        ({"console_url": "http://console.example"}, "must be an https URL"),
        ({"console_url": "https://console.example/path"}, "FOUREYES_CONSOLE_URL is not valid"),
        ({"console_url": "https://console.example", "console_samples_file": "any"}, "loopback only"),
        ({"console_client_id": "console"}, "FOUREYES_OIDC_ISSUER"),
        ({"console_secret_file": None}, "FOUREYES_CONSOLE_SECRET_FILE is not set"),
    ],
)
def test_unsafe_settings_are_refused(settings, cause):
    with pytest.raises(InvalidInput, match=cause):
        ConsoleSettings.load(**{"console_secret_file": "any", **settings})


@pytest.mark.parametrize("content", [b"", b"acme/maker=key", b"[]", b'{"acme/maker": 1}', b"\xff"])
def test_a_samples_file_of_another_form_stops_the_console_with_a_sentence(tmp_path, content):
    (file := tmp_path / "samples").write_bytes(content)
    with pytest.raises(InvalidInput, match="FOUREYES_CONSOLE_SAMPLES_FILE must hold a JSON object"):
        Site(ConsoleSettings.load(console_secret_file=file, console_samples_file=file))


class TestWithAProvider:
    @pytest.fixture
    def host_settings(self, issuer):
        return {**issuer.host_settings, "oidc_keys_seconds": 0.1}

    @pytest.fixture
    def console_settings(self, issuer):
        return {"oidc_issuer": issuer.url, "console_client_id": "console"}

    @pytest.fixture
    async def begun(self, system, visitor):
        await system.set_rules({"sign_in": [{"claim": "groups", "value": "risk", "roles": ["maker"]}]})
        person = await visitor()
        answer = await person.get("/sign-in/provider?next=/t/acme/workflows", follow_redirects=False)
        return person, httpx.URL(answer.headers["location"]).params

    async def test_a_code_is_redeemed_with_its_proof_and_a_long_token_is_kept(self, issuer, begun):
        person, asked = begun
        issuer.answers.append({"access_token": issuer.token(padding="x" * 9_000)})
        answer = await person.get(asked["redirect_uri"], params={"code": "c", "state": asked["state"]})
        assert (answer.url.path, soup(answer).summary.text) == ("/t/acme/workflows", "checker@acme.example")
        [(_, form)] = issuer.posts
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        assert (form["code"], proof.decode()) == ("c", asked["code_challenge"])
        assert [len(it.value) < 4_000 for it in person.cookies.jar] == [True]

    async def test_an_answer_that_this_browser_did_not_ask_for_is_refused(self, issuer, begun, visitor):
        person, asked = begun
        for who, state in ((await visitor(), asked["state"]), (await visitor(), ""), (person, "other")):
            answer = await who.get(asked["redirect_uri"], params={"code": "c", "state": state})
            assert (answer.status_code, issuer.posts) == (401, [])

    async def test_a_lapsed_token_is_renewed_until_the_provider_refuses(self, system, issuer, begun):
        person, asked = begun
        issuer.keys |= {"second": new_key(), "third": new_key()}
        later = issuer.token("second")
        issuer.answers += [
            {"access_token": issuer.token(), "refresh_token": "r"},
            {"access_token": later},
            {"error": "invalid_grant"},
        ]
        await person.get(asked["redirect_uri"], params={"code": "c", "state": asked["state"]})
        for withdrawn, path in (("first", "/t/acme/runs"), ("none", "/t/acme/runs"), ("second", "/sign-in")):
            issuer.keys.pop(withdrawn, None)
            await asyncio.sleep(0.15)
            system.host.core.authenticator.forget()
            assert (await person.get("/t/acme/runs")).url.path == path
        assert [form.get("refresh_token") for _, form in issuer.posts] == [None, "r", "r"]
