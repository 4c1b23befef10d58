"""Sessions whose tokens are long, and whose provider accepts each refresh token once."""

import asyncio
import secrets

import httpx
import pytest

from foureyes import Client
from foureyes.client.values import Receipt
from foureyes.errors import Unauthenticated
from tests.support.console import serving, soup, words
from tests.support.payments import Payments, submit

RUNS = "/t/acme/runs"


def noise(chars):
    return secrets.token_urlsafe(chars)[:chars]


@pytest.fixture
def host_settings(issuer):
    return issuer.host_settings


@pytest.fixture
def console_settings(issuer):
    return {"oidc_issuer": issuer.url, "console_client_id": "console"}


class Person:
    """Every reply's headers are checked against nginx's default buffer."""

    def __init__(self, issuer, browser):
        self._issuer, self.browser = issuer, browser
        browser.event_hooks["response"].append(self._measure)

    async def _measure(self, response):
        assert sum(len(name) + len(text) + 4 for name, text in response.headers.raw) < 4_096 - 100

    def issue(self, access=12_000, refresh=2_048, **claims):
        token = self._issuer.token(padding=noise(access * 3 // 4), **claims)
        self._issuer.answers.append({"access_token": token, "refresh_token": noise(refresh)})

    async def sign_in(self, back=RUNS, **sizes):
        self.issue(**sizes)
        sent = await self.browser.get("/sign-in/provider", params={"next": back}, follow_redirects=False)
        asked = httpx.URL(sent.headers["location"]).params
        return await self.browser.get(asked["redirect_uri"], params={"code": "c", "state": asked["state"]})

    @property
    def spent(self):
        return [form["refresh_token"] for _, form in self._issuer.posts if "refresh_token" in form]


@pytest.fixture
async def person(system, issuer, visitor):
    rule = {"claim": "groups", "value": "risk", "roles": ["maker", "operator"]}
    await system.set_rules({"sign_in": [rule]})
    return Person(issuer, await visitor())


@pytest.fixture
def lapse(monkeypatch):
    """Ends every access token that has been used so far."""
    used, lapsed, whoami = set(), set(), Client.whoami

    async def checked(client):
        token = client._connection.metadata[0]
        if token in lapsed:
            raise Unauthenticated("The token has expired.")
        used.add(token)
        return await whoami(client)

    monkeypatch.setattr(Client, "whoami", checked)
    return lambda: lapsed.update(used)


@pytest.fixture
async def replica(system, console, tmp_path, console_settings):
    """Asks a second console for a page, with a browser's cookies."""
    async with serving(system.host.address, tmp_path, **console_settings) as url:
        yield lambda person: person.browser.get(url + RUNS)


@pytest.mark.long
@pytest.mark.parametrize(("access", "refresh"), [(100, 40), (2_000, 1_000), (12_000, 2_048), (12_000, 9_000)])
async def test_requests_at_once_and_with_an_old_cookie_spend_a_refresh_token_once(
    person, lapse, access, refresh
):
    await person.sign_in(access=access, refresh=refresh)
    first = httpx.Cookies(person.browser.cookies)
    for renewals in (1, 2):
        lapse()
        person.issue(access, refresh)
        pages = await asyncio.gather(*(person.browser.get(RUNS) for _ in range(5)))
        person.browser.cookies = httpx.Cookies(first)  # as if every reply had been lost
        assert {it.url.path for it in [*pages, await person.browser.get(RUNS)]} == {RUNS}
        assert len(person.spent) == len(set(person.spent)) == renewals


async def test_a_token_that_lapses_in_the_middle_of_a_request_is_renewed(person, lapse, monkeypatch):
    await person.sign_in()
    person.issue()
    list_halts = Client.list_halts

    async def lapsing(client):
        monkeypatch.setattr(Client, "list_halts", list_halts)
        lapse()
        raise Unauthenticated("The token has expired.")

    monkeypatch.setattr(Client, "list_halts", lapsing)
    page = await person.browser.get(RUNS)
    assert (page.status_code, page.url.path, len(person.spent)) == (200, RUNS, 1)


async def test_replicas_take_turns_with_a_session_and_never_spend_an_old_token(person, lapse, replica):
    await person.sign_in()
    for _ in range(5):
        person.issue()
    for renewals in (1, 3, 5):
        for _ in range(2):
            assert (await replica(person)).url.path == (await person.browser.get(RUNS)).url.path == RUNS
        assert len(person.spent) == len(set(person.spent)) == renewals
        lapse()


async def test_a_replica_says_why_it_cannot_take_over_tokens_that_fit_in_no_cookie(person, replica):
    await person.sign_in(refresh=9_000)
    assert "another replica holds your session" in words(await replica(person))
    assert (await person.browser.get(RUNS)).url.path == RUNS


async def test_a_live_page_is_given_its_new_cookie_without_waiting_for_a_change(system, person, lapse):
    await system.deploy(Payments().app, without=["audit"])
    run = await submit(system)
    await person.sign_in()
    lapse()
    person.issue()
    answer = await person.browser.get(f"{RUNS}/{run.run_id}/change?seq=1000000", timeout=15)
    assert answer.status_code == 204 and "session" in answer.headers["set-cookie"]


async def test_a_renewal_reaches_the_browser_even_if_its_page_fails(person, lapse, replica):
    await person.sign_in()
    lapse()
    person.issue(groups=["none"])
    assert (await person.browser.get(RUNS)).url.path == "/sign-in"
    person.issue()
    assert (await replica(person)).url.path == RUNS
    assert len(set(person.spent)) == 2


async def test_long_addresses_fit_in_a_reply_beside_a_renewed_cookie(person, lapse, replica, monkeypatch):
    async def halt_with_effects(*_, **__):
        return Receipt("unknown", 0, {noise(120): "unknown" for _ in range(50)})

    monkeypatch.setattr(Client, "halt", halt_with_effects)
    assert (await person.browser.get(f"{RUNS}?q={'é' * 1_300}")).url.path == "/sign-in"
    back = f"{RUNS}?x={noise(1_980)}"
    assert (await person.sign_in(back)).url.raw_path.decode() == back
    csrf = soup(await person.browser.get("/t/acme/operations/halt")).find("input", {"name": "csrf"})["value"]
    form = {"csrf": csrf, "scope": "tenant", "confirmed": "on", "reason": "A drill."}
    lapse()
    person.issue()
    receipt = await person.browser.post("/t/acme/halt", data=form)
    assert "leaves out" in words(receipt)
    person.issue()
    assert (await replica(person)).url.path == RUNS
    assert len(set(person.spent)) == 2
