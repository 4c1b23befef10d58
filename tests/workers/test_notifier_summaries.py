"""Notices for people, between a real host and a chat or a mail server on loopback."""

import asyncio
import json
from dataclasses import replace
from typing import Annotated

import pytest
from pydantic import BaseModel

from foureyes import App, Client, Form, Sensitive, usd
from foureyes.errors import Unavailable
from tests.cases.office import DETAILS, Claim, Paper
from tests.support.notices import MailServer, RealMailServer, chat_answer, plans_key, read_slack, read_teams
from tests.support.payments import Payments, gate_of, submit
from tests.support.system import until
from tests.workers import test_notifier as base
from tests.workers.test_notifier import CONSOLE, QUICK

receiver, config, token, notifier, aside = base.receiver, base.config, base.token, base.notifier, base.aside

OPENED = {"events": ["gate.opened"]}
FIELDS = OPENED | {"plan_fields": {"pay": ["amount", "note"]}}
SLACK = FIELDS | {"format": "slack"}


@pytest.fixture
async def paying(system, receiver):
    receiver.answer = chat_answer
    await system.deploy(Payments().app)


@pytest.fixture
def passed(system, tmp_path):
    """Waits for the cursor to pass the last gate, so that a restart does not tell it again."""

    async def wait():
        *_, last = (it.position for it in await system.log() if it.event_type == "gate.opened")
        [cursor] = tmp_path.glob("state/*/acme/cursor.json")
        await until(lambda: json.loads(cursor.read_text())["position"] > last)

    return wait


def entry(server):
    return {"format": "email", "url": server.url, "starttls": False, "from": "no@bank.example"}


@pytest.fixture
async def smtp():
    async with RealMailServer().listening() as server:
        yield server


@pytest.fixture
async def faulty():
    async with MailServer().listening() as server:
        yield server


async def test_slack_and_teams_take_a_masked_summary_and_refuse_a_webhook(
    system, paying, notifier, receiver, aside
):
    teams = FIELDS | {"format": "teams", "show_names": True}
    async with notifier(key=await plans_key(system), slack=SLACK, teams=teams, slack_webhook=OPENED):
        run = await submit(system, "5000", "<!channel> ask ann@example.com")
        posts = {it.path: it for it in await receiver.got(3)}
        await until(aside)
    assert [it.parts[-4] for it in aside()] == ["slack_webhook"]
    gate = await gate_of(system, run)
    link = f"{CONSOLE}/t/acme/gates/{gate.gate_id}"
    lines = [
        "A plan needs approval",
        "Tenant: acme",
        "Workflow: pay",
        "Step: check",
        "Requester: acme/maker",
        "Needs: 2 of risk",
        f"Deadline: {gate.expires_at[:16].replace('T', ' ')} UTC",
        f"Run: {run.run_id}",
        "From the plan",
        "amount: 5000.00 USD",
        "note: \u2039!channel\u203a ask [e-mail]",
    ]
    assert read_teams(posts["/teams"].body) == [*lines, link]
    lines.remove("Requester: acme/maker")
    assert read_slack(posts["/slack"].body) == [*lines, f"<{link}|Open the gate in the console>"]


async def test_a_key_without_the_role_tells_all_but_the_plan_and_never_asks(
    system, paying, notifier, receiver
):
    async with notifier(slack=SLACK):
        await submit(system)
        [post] = await receiver.got(1)
    assert {"Workflow: pay", "Needs: 2 of risk"} <= set(read_slack(post.body))
    assert b"5000.00" not in post.body
    assert "call.refused" not in [it.event_type for it in await system.log()]


@pytest.mark.long
@pytest.mark.parametrize("fault", ["fails", "hangs"])
async def test_a_notice_goes_without_a_plan_that_cannot_be_had(
    system, paying, notifier, receiver, monkeypatch, fault
):
    async def list_gates(*_, **__):
        if fault == "hangs":
            await asyncio.Event().wait()
        raise Unavailable("The host is away.")

    monkeypatch.setattr(Client, "list_gates", list_gates)
    async with notifier(replace(QUICK, plan=0.01), await plans_key(system), slack=SLACK):
        await submit(system)
        [post] = await receiver.got(1)
    assert "Needs: 2 of risk" in read_slack(post.body)
    assert b"From the plan" not in post.body


async def test_a_notice_is_set_aside_without_its_plan_and_sent_again_with_it(
    system, paying, notifier, receiver, aside, passed
):
    key, receiver.answer = await plans_key(system), lambda post: "404 Not Found"
    async with notifier(key=key, slack=SLACK):
        await submit(system, "5000", "rent")
        await passed()
    [file] = aside()
    assert not any(it in file.read_text() for it in ("5000.00", "rent", "acme/maker"))
    (damaged := file.with_name("msg_0.json")).write_text("{")
    receiver.answer = chat_answer
    async with notifier(key=key, slack=SLACK):
        await until(lambda: aside() == [damaged])
    assert receiver.posts[-1].body == receiver.posts[0].body
    assert "note: rent" in read_slack(receiver.posts[-1].body)


async def test_a_notice_never_shows_a_later_plan_than_its_own(system, notifier, receiver):
    flow = (app := App()).workflow("case", owner="tests", input=Claim)
    flow.gate("check", subject=flow.request, group="risk", quorum=2, may_lower=["request.amount"])
    await system.deploy(app)
    key, receiver.answer = await plans_key(system), chat_answer
    slack = {
        "format": "slack",
        "events": ["gate.opened", "gate.amended"],
        "plan_fields": {"case": ["amount"]},
    }
    async with notifier(key=key, slack=slack):
        pass
    gate = await gate_of(
        system, await (await (await system.client("acme/maker")).submit("case", Claim())).wait()
    )
    checker, lower = await system.client("acme/checker"), {"amount": usd(400)}
    await checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="Less.", amend=lower)
    async with notifier(key=key, slack=slack):
        opened, amended = await receiver.got(2)
    assert b"USD" not in opened.body
    assert "amount: 400.00 USD" in read_slack(amended.body)


async def test_a_form_is_mailed_to_its_group_or_its_person(system, notifier, smtp):
    app, asked = App(), Form("details", Paper, person="acme/checker", prompt="Well?", expires="3d")
    app.workflow("of_group", owner="tests").wait(DETAILS)
    app.workflow("of_person", owner="tests").wait(asked)
    await system.deploy(app)
    recipients = {
        "groups": {"risk": ["risk@bank.example"], "board": ["board@bank.example"]},
        "people": {"acme/checker": "ann@bank.example"},
    }
    async with notifier(mail=entry(smtp) | recipients):
        maker = await system.client("acme/maker")
        runs = [await (await maker.submit(it, "text")).wait() for it in ("of_group", "of_person")]
        await until(lambda: len(smtp.mails) == 2)
    assert [(to, it["To"], it["Subject"]) for to, it in smtp.mails] == [
        ("risk@bank.example", "risk@bank.example", "A form needs an answer: acme, of_group"),
        ("ann@bank.example", "ann@bank.example", "A form needs an answer: acme, of_person"),
    ]
    for run, (_, message) in zip(runs, smtp.mails, strict=True):
        [opened] = await system.events(run.run_id, "wait.opened")
        assert f"{CONSOLE}/t/acme/forms/{opened.data['step']}" in message.get_content().splitlines()


async def test_one_refused_recipient_is_set_aside_alone_and_keeps_its_message_id(
    system, paying, notifier, faulty, aside, passed
):
    smtp = faulty
    mail = (
        entry(smtp)
        | OPENED
        | {"to": ["a@bank.example"], "groups": {"risk": ["b@bank.example", "a@bank.example"]}}
    )
    smtp.answer = lambda command: "552 full" if command == "(end of data)" and len(smtp.mails) == 2 else None
    async with notifier(mail=mail):
        await submit(system)
        await passed()
    [file] = aside()
    assert json.loads(file.read_text())["type"] == "gate.opened"
    assert "bank.example" not in file.name + file.read_text()
    async with notifier(mail=mail):
        await until(lambda: not aside())
    ids = {to: {it["Message-ID"] for each, it in smtp.mails if each == to} for to, _ in smtp.mails}
    assert ids["b@bank.example"] == {f"<{file.stem}.mail@bank.example>"} != ids["a@bank.example"]
    assert [to for to, _ in smtp.mails] == ["a@bank.example", "b@bank.example", "b@bank.example"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("reply", "attempts"), [("550 unknown", [1, 1, 1]), ("452 full", [3, 1, 3]), ("421 closing", [3, 3, 3])]
)
async def test_a_bad_mailbox_holds_up_the_others_at_most_once_until_it_mends(
    system, paying, notifier, smtp, aside, reply, attempts
):
    bad, good = "bad@bank.example", "good@bank.example"

    async def attempts_at_bad(refusals):
        smtp.refusals, smtp.asked, smtp.mails = refusals, [], []
        await submit(system)
        await until(lambda: good in dict(smtp.mails))
        return smtp.asked.count(bad)

    async with notifier(mail=entry(smtp) | OPENED | {"to": [bad, good]}):
        made = [await attempts_at_bad({bad: reply}) for _ in range(2)]
        assert await attempts_at_bad({}) == 1
        assert [*made, await attempts_at_bad({bad: reply})] == attempts
    assert len(aside()) == 3


async def test_a_mail_hides_a_sensitive_field_and_what_the_detectors_find(system, notifier, smtp):
    class Payee(BaseModel):
        name: Annotated[str, Sensitive]
        note: str

    class Plan(BaseModel):
        payee: Payee

    flow = (app := App()).workflow("case", owner="tests", input=Plan)
    flow.gate("check", subject=flow.request, group="risk")
    await system.deploy(app)
    fields = {"to": ["a@bank.example"], "plan_fields": {"case": ["payee.name", "payee.note"]}}
    async with notifier(key=await plans_key(system), mail=entry(smtp) | OPENED | fields):
        payee = Payee(name="Ann Lee", note="ann@example.com\r\nBcc: x")
        await (await system.client("acme/maker")).submit("case", Plan(payee=payee))
        await until(lambda: smtp.mails)
    [(_, message)] = smtp.mails
    shown = [it for it in message.get_content().splitlines() if it.startswith(" ")]
    assert shown == ["  payee/name: [masked]", "  payee/note: [e-mail]\\r\\nBcc: x"]


async def test_what_slack_refused_as_a_webhook_is_sent_once_the_endpoint_has_its_format(
    system, paying, notifier, receiver, aside, passed
):
    async with notifier(slack=OPENED):
        run = await submit(system)
        await passed()
    assert len(aside()) == 1
    async with notifier(slack=OPENED | {"format": "slack"}):
        await until(lambda: not aside())
    _, taken = receiver.posts
    assert {"Needs: risk", f"Run: {run.run_id}"} <= set(read_slack(taken.body))
