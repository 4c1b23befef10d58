"""What was typed into a form comes back to it, for its own author, and is never sent for them."""

import secrets

import httpx
import pytest
from pydantic import BaseModel

from foureyes import App, File, Money, StepContext
from foureyes_console import form_markup
from foureyes_console.form_reading import DRAFT_FILE_BYTES
from tests.console.cases import HOSTILE, as_shown, is_inert
from tests.support.console import serving, soup, words
from tests.support.payments import Payments, gate_of, submit, vote

REASON = "Ann Lee's payslips support it."
LONG = secrets.token_urlsafe(6_000)
"""No cookie holds it."""


async def send(person, shown, action, files=None, /, **typed):
    address, fields = as_shown(shown, action)
    return await person.post(address, data=fields | typed, files=files)


async def press(person, shown, title, **typed):
    """Sends the form that has this button."""
    form = soup(shown).find("button", string=title).find_parent("form")
    hidden = {it["name"]: it["value"] for it in form.select("input[type=hidden]")}
    return await person.post(form["action"], data=hidden | typed)


async def sign_in(person, shown, key):
    """And goes on, if the draft needs a button for that."""
    answer = await press(person, shown, "Sign in with a key", key=key)
    is_held = "Your form is kept" in words(answer)
    return await press(person, answer, "Go on, with what you typed") if is_held else answer


@pytest.fixture
async def gate(system):
    await system.deploy(Payments().app, without=["audit"])
    return await gate_of(system, await submit(system))


@pytest.fixture
async def opened(gate, visitor):
    """A checker, and the gate's page as they have it open."""
    checker = await visitor("acme/checker1")
    return checker, await checker.get(f"/t/acme/gates/{gate.gate_id}")


@pytest.mark.long
async def test_a_vote_sent_after_signing_out_comes_back_unsent_whatever_its_length(system, gate, opened):
    (checker, page), key, addresses = opened, await system.token("acme/checker1"), []

    async def note(request):
        addresses.append(str(request.url))

    checker.event_hooks["request"].append(note)
    for reason in (REASON, HOSTILE, LONG):
        checker.cookies.clear()
        asked = await send(checker, page, "/vote", choice="approve", reason=reason)
        assert asked.status_code == 401 and "Nothing was sent" in words(asked)
        assert "payslips" not in asked.text + str(asked.headers)
        asked = await press(checker, asked, "Sign in with a key", key="mistyped")
        back = await sign_in(checker, asked, key)
        assert (back.url, soup(back).textarea.text) == (page.url, reason) and is_inert(back)
        assert "Nothing was sent" in words(back) and (await gate_of(system, gate)).approvers == ()
    assert not any("payslips" in it or "_draft" in it for it in addresses)
    assert soup(await checker.get(page.url)).textarea.text == "", "it comes back once"
    await send(checker, back, "/vote", choice="approve")
    assert (await gate_of(system, gate)).approvers == ("acme/checker1",)


@pytest.mark.long
async def test_a_draft_is_shown_to_nobody_else_and_still_reaches_its_author(system, gate, opened):
    checker, page = opened
    own, other = await system.token("acme/checker1"), await system.token("acme/checker2")
    namesake = await system.new_key("acme/checker1", ["checker"], ["globex"], ["risk"])
    for reason in (REASON, f"{REASON} {LONG}"):
        checker.cookies.clear()
        shown = await send(checker, page, "/vote", choice="approve", reason=reason)
        for key in (namesake, other):
            shown = await sign_in(checker, shown, key)
            assert shown.status_code == 403 and "opened by someone else" in words(shown)
        seen = [
            shown,
            await checker.get(page.url),
            await press(checker, shown, "I have signed in, in another tab"),
            await send(checker, page, "/vote", choice="approve", reason=reason),
        ]
        assert not any("payslips" in it.text for it in seen)
        assert soup(await sign_in(checker, seen[-1], own)).textarea.text == reason
    assert (await gate_of(system, gate)).approvers == ()


@pytest.mark.long
async def test_a_form_of_an_earlier_sign_in_comes_back_and_one_from_elsewhere_does_not(system, gate, opened):
    checker, page = opened
    await checker.post("/sign-in", data={"key": await system.token("acme/checker1")})
    back = await send(checker, page, "/vote", choice="approve", reason=REASON)
    assert "you had signed in again" in words(back) and soup(back).textarea.text == REASON

    address, fields = as_shown(page, "/vote")
    fields |= {"choice": "approve", "reason": "Planted."}
    for changes, origin in (
        ({}, "https://other.invalid"),
        ({"_source": "A" * 80}, ""),
        ({"_draft": "é"}, ""),
    ):
        headers = {"Origin": origin} if origin else {}
        answer = await checker.post(address, data=fields | changes, headers=headers)
        assert answer.status_code == 403 and "Planted" not in answer.text + (await checker.get(page.url)).text
    assert (await gate_of(system, gate)).approvers == ()


async def test_a_draft_whose_form_has_gone_is_shown_beside_what_happened(system, gate, opened):
    checker, page = opened
    checker.cookies.clear()
    asked = await send(checker, page, "/vote", choice="approve", reason=REASON)
    await vote(system, "acme/checker2", gate, "reject")
    back = await sign_in(checker, asked, await system.token("acme/checker1"))
    assert soup(back).select_one("#typed").get_text(" ") == f"Reason {REASON}"


async def test_a_draft_fills_in_its_own_form_and_no_other_and_a_refresh_does_not_take_it(
    system, gate, visitor
):
    operator = await visitor("acme/operator")
    page = await operator.get(f"/t/acme/runs/{gate.run_id}")
    operator.cookies.clear()
    await press(operator, page, "Cancel the run", action="cancel", reason=REASON)
    await operator.post("/sign-in", data={"key": await system.token("acme/operator")}, follow_redirects=False)
    assert "payslips" not in (await operator.get(page.url, headers={"Foureyes-Refresh": "1"})).text
    actions = soup(await operator.get(page.url)).select("#actions details")
    assert [(it.summary.text, it.has_attr("open"), it.textarea.text) for it in actions] == [
        ("Pause", False, ""),
        ("Cancel", True, REASON),
    ]


class Claim(BaseModel):
    amount: Money
    urgent: bool
    lines: list[str]
    receipt: File
    scans: list[File] = []


@pytest.fixture
async def claiming(system, visitor):
    app = App()

    @app.skill(role="triage")
    async def take(ctx: StepContext, claim: Claim) -> str:
        return "taken"

    app.workflow("claim", owner="tests", input=Claim).step(take)
    await system.deploy(app, without=["audit"])
    maker = await visitor("acme/maker")
    return maker, await send(maker, await maker.get("/t/acme/start/claim"), "/submit", more="field2")


CLAIM = {"field0": "12.50", "field0_currency": "EUR", "field1": "true", "field2_0": "a", "field2_1": "b"}


async def only_claim(system):
    client = await system.client("acme/maker")
    [run] = await client.list_runs()
    return (await client.get_run(run.run_id)).input


async def test_a_start_form_comes_back_with_its_rows_its_choices_and_the_files_that_fit(system, claiming):
    maker, page = claiming
    page = await send(maker, page, "/submit", {"field4": ("sent.png", b"1")})  # refused, and its file stored
    maker.cookies.clear()
    files = [("field4", ("large.png", b"x" * (DRAFT_FILE_BYTES + 1))), ("field3", ("receipt.pdf", b"\xff\0"))]
    asked = await send(maker, page, "/submit", files, **CLAIM)
    back = await sign_in(maker, asked, await system.token("acme/maker"))
    assert "Choose large.png again" in words(back) and not soup(back).select("[type=file][required]")
    assert await (await system.client("acme/maker")).list_runs() == []
    await send(maker, back, "/submit")
    claim = await only_claim(system)
    assert (claim["amount"]["amount"], claim["urgent"], claim["lines"]) == ("12.50", True, ["a", "b"])
    files = [(it["name"], it["size"]) for it in (claim["receipt"], *claim["scans"])]
    assert files == [("receipt.pdf", 2), ("sent.png", 1)]


async def test_a_form_outlasts_a_host_that_is_away_and_keeps_the_key_that_makes_a_repeat_safe(
    system, claiming
):
    maker, page = claiming
    file = {"field3": ("receipt.pdf", b"1")}
    await send(maker, page, "/submit", file, **CLAIM)  # as if its answer had been lost
    await system.host.stop()
    away = await send(maker, page, "/submit", file, **CLAIM)
    await system.host.start()
    assert away.status_code == 503 and "Nothing was sent" in words(away) and "Amount 12.50" in words(away)
    await send(maker, await press(maker, away, "Back to your form"), "/submit")
    assert (await only_claim(system))["receipt"]["name"] == "receipt.pdf"


async def test_a_refused_form_keeps_each_file_once(system, claiming):
    maker, page = claiming
    page = await send(maker, page, "/submit", {"field3": ("receipt.pdf", b"1")})
    page = await send(maker, page, "/submit", {"field4": ("scan.png", b"2")})
    assert page.status_code == 400
    assert [it.has_attr("checked") for it in soup(page).select("[type=checkbox]")] == [True, True]
    await send(maker, page, "/submit", **CLAIM)
    assert [it["name"] for it in (await only_claim(system))["scans"]] == ["scan.png"]


class TestWithAProvider:
    @pytest.fixture
    def host_settings(self, issuer):
        return issuer.host_settings

    @pytest.fixture
    def console_settings(self, issuer):
        return {"oidc_issuer": issuer.url, "console_client_id": "console"}

    async def test_a_draft_comes_back_from_it_at_any_replica(
        self, system, issuer, visitor, tmp_path, console_settings
    ):
        await system.set_rules({"sign_in": [{"claim": "groups", "value": "risk", "roles": ["operator"]}]})
        person = await visitor()

        async def by_provider(link, replica=""):
            issuer.answers.append({"access_token": issuer.token()})
            asked = httpx.URL((await person.get(link, follow_redirects=False)).headers["location"]).params
            return await person.get(
                f"{replica}/sign-in/callback", params={"code": "c", "state": asked["state"]}
            )

        page = await by_provider("/sign-in/provider?next=/t/acme/operations/halt")
        for reason in (REASON, LONG):
            person.cookies.clear()
            asked = await send(person, page, "/halt", reason=reason, confirmed="on")
            link = soup(asked).find("a", string="Sign in with your organization")
            async with serving(system.host.address, tmp_path, **console_settings) as replica:
                back = await by_provider(link["href"], replica)
            assert link.has_attr("target") == (reason == LONG)
            if reason == LONG:
                back = await press(person, asked, "I have signed in, in another tab")
            assert soup(back).textarea.text == reason and soup(back).select("[name=confirmed][checked]")
        assert await (await system.client("acme/operator")).list_halts() == []


def test_a_secret_is_no_part_of_a_draft_and_a_changed_subject_makes_another_form():
    page = """<form method="post" action="/a"><input type="hidden" name="digest" value="{}">
        <input type="hidden" name="key" value="{}"><label><span>Why</span><span class="dim">In brief.</span>
        <textarea name="reason"></textarea></label>
        <input type="password" name="word"><textarea name="pasted" data-unkept></textarea></form>"""
    first, rekeyed, changed = [next(form_markup.forms_of(page.format(*it))) for it in ("a1", "a2", "b1")]
    assert first.labels == {"reason": "Why"}
    assert first.fingerprint == rekeyed.fingerprint != changed.fingerprint
