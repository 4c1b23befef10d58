import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest

from foureyes import SigningKey
from foureyes.errors import InvalidInput, Unauthenticated
from foureyes.net import discovery
from foureyes_cli import device_flow, sign_ins
from foureyes_cli.client_command import CommonOptions, client_command
from foureyes_cli.commands.login import login

ADDRESS = "127.0.0.1:1"


@pytest.fixture
def issuer(issuer, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return issuer


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(device_flow.time, "sleep", taken.append)
    return taken


def sign_in(issuer, *answers):
    issuer.answers = list(answers)
    return device_flow.sign_in(ADDRESS, issuer.url, {"client_id": "cli"}, "openid", lambda *_: None)


def test_polling_waits_for_the_person_and_slows_down_when_told(issuer, pauses):
    token, pending = issuer.token(), {"error": "authorization_pending"}
    assert (
        sign_in(issuer, pending, {"error": "slow_down"}, pending, {"access_token": token}).access_token
        == token
    )
    assert pauses == [0.1, 0.1, 5.1, 5.1]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"error": "access_denied"}, "access_denied"),
        ({"error": "expired_token"}, "expired_token"),
        ({"error": "invalid_scope"}, r"invalid_scope\)\. Check the client's id, the scope"),
        ({"access_token": "opaque"}, "--resource or --audience"),
    ],
)
def test_a_sign_in_that_fails_says_why(issuer, pauses, answer, cause):
    with pytest.raises(Unauthenticated, match=cause):
        sign_in(issuer, answer)


def test_a_provider_that_names_another_issuer_is_sent_nothing(issuer):
    issuer.document["issuer"] += "/other"
    with pytest.raises(InvalidInput, match="calls itself"):
        sign_in(issuer)
    assert issuer.posts == []


def test_tokens_are_private_go_only_to_their_host_and_yield_to_a_key(issuer, pauses, tmp_path, monkeypatch):
    token = issuer.token()
    sign_ins.keep(sign_in(issuer, {"access_token": token}))
    assert [file.stat().st_mode & 0o777 for file in tmp_path.rglob("*.json")] == [0o600]
    assert CommonOptions(address=ADDRESS).credentials() == (ADDRESS, token)
    assert CommonOptions(address="127.0.0.1:2").credentials() == ("127.0.0.1:2", None)
    monkeypatch.setenv("FOUREYES_TOKEN", "a key")
    assert CommonOptions(address=ADDRESS).credentials() == (ADDRESS, None)


def test_someone_who_has_signed_in_signs_with_their_own_key(issuer, pauses, tmp_path, monkeypatch):
    sign_ins.keep(sign_in(issuer, {"access_token": issuer.token()}))
    (key := SigningKey.generate()).save(tmp_path / "key")
    monkeypatch.setenv("FOUREYES_SIGNING_KEY", str(tmp_path / "key"))
    held = []

    @client_command
    async def command(cli):
        held.append(cli.client._signing_key.public)

    command(**asdict(CommonOptions(address=ADDRESS)))
    assert held == [key.public]


def test_commands_at_the_same_time_spend_a_refresh_token_once(issuer, pauses):
    spent, fresh = issuer.token(iat=int(time.time()), exp=int(time.time()) - 1), issuer.token()
    sign_ins.keep(sign_in(issuer, {"access_token": spent, "refresh_token": "once"}, {"access_token": fresh}))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(sign_ins.token_for, [ADDRESS] * 4)) == {fresh}
    assert [form["refresh_token"] for _, form in issuer.posts if "refresh_token" in form] == ["once"]


def test_entra_v2_is_asked_for_the_audience_by_scope_alone(issuer, pauses):
    url = issuer.document["issuer"] = f"{issuer.url}/tenant/v2.0"
    issuer.answers = [{"error": "access_denied"}]
    with pytest.raises(Unauthenticated, match="access_denied"):
        login(url, "cli", audience="app", resource="api://app", address=ADDRESS)
    [(_, asked), (_, polled)] = issuer.posts
    assert asked == {"client_id": "cli", "scope": "openid email offline_access profile api://app/.default"}
    assert polled.keys() == {"client_id", "grant_type", "device_code"}


def test_a_scope_that_names_the_api_is_kept_and_other_providers_get_what_was_given():
    entra, scope = "https://id.example/tenant/v2.0", "openid profile api://app/use"
    assert discovery.token_request(entra, scope, "app", "") == (scope, {})
    assert discovery.token_request("https://id.example/", "openid", "a", "") == ("openid", {"audience": "a"})
