"""What Slack, Teams and a mailbox are sent, whatever a plan holds."""

import json
import re

import pytest

from foureyes_workers.notifier.formats import mail_message, slack_message, teams_message
from foureyes_workers.notifier.inert import inert
from foureyes_workers.notifier.notices import NoticeType
from foureyes_workers.notifier.summaries import plan_facts, summarize
from tests.support.notices import read_mail, read_slack, read_teams

LINK = "https://console.example/t/acme/gates/run.check.1"
MESSAGE_ID = f"<msg_{'a' * 49}.{'b' * 63}@bank.example>"


def summary(plan=(), type="gate.opened", show_names=True, **about):
    data = {"tenant": "acme", "run_id": "run", "gate_id": "run.check.1", "groups": ["risk"], "link": LINK}
    notice = {"type": type, "timestamp": "2026-03-02T09:30:00.123456Z", "data": data, "about": about}
    return summarize(notice, plan, show_names=show_names)


def mail(it):
    return read_mail(mail_message(it, "foureyes@bank.example", "risk@bank.example", MESSAGE_ID))


REWRITTEN = {
    "<!channel> <@U1> <#C1>": "\u2039!channel\u203a \u2039[at]U1\u203a \u2039#C1\u203a",
    "@here": "[at]here",
    "<https://a.example|Approve>": "\u2039https[:]//a[.]example|Approve\u203a",
    "www.a.example/x": "www[.]a[.]example/x",
    "a\u3002example 10.0.0.1 a.1b": "a[.]example 10[.]0.0.1 a[.]1b",
    "mailto:a@b.example tel:555": "mailto[:]a[at]b[.]example tel[:]555",
    "[Approve](/x) a:(b)": "[Approve] (/x) a[:] (b)",
    "<at>Ann</at>": "\u2039at\u203aAnn\u2039/at\u203a",
    "{{{DATE(2026)}}": "{ { {DATE(2026)}}",
    "\\\\server\\share": "\\ \\server\\share",
    "x\r\nBcc: y\r\n.\r\n": "x\\r\\nBcc: y\\r\\n[.]\\r\\n",
    "=?utf-8?b?QQ==?=": "= ?utf-8?b?QQ== ?=",
    "\u202e1\u200b\u2028\u3164": "\\u202e1\\u200b\\u2028\\u3164",
    "\ufe0f\U000e0041\ud800": "\\ufe0f\\U000e0041\\ud800",
    "x" * 201: "x" * 199 + "…",
}


@pytest.mark.parametrize(("text", "shown"), REWRITTEN.items(), ids=range(len(REWRITTEN)))
def test_text_cannot_mention_link_hide_or_add_a_header(text, shown):
    assert inert(text) == shown
    it = summary([("note", text)], workflow=text, requester=text)
    assert f"note: {shown}" in read_slack(slack_message(it))
    assert f"note: {shown}" in read_teams(teams_message(it))
    message = mail(it)
    assert f"  note: {shown}" in message.get_content().splitlines()
    assert (message.keys(), message["Subject"]) == (mail(summary()).keys(), it.subject)
    for sent in (slack_message(it).decode(), teams_message(it).decode(), message.get_content()):
        assert re.findall(r"\w+://[\w./]+", sent) == [LINK]


@pytest.mark.parametrize(
    "text", ["1,250.50 EUR", "Müller & Söhne. Due: 31.12.2026, 09:30", "支払い", "x" * 200]
)
def test_ordinary_text_is_left_alone(text):
    assert inert(text) == text


def test_only_our_own_words_go_where_markup_is_read():
    it = summary([("note", "*theirs* &lt;")], workflow="theirs", requester="theirs")
    message = json.loads(slack_message(it))
    assert not (message["mrkdwn"] or message["unfurl_links"] or message["unfurl_media"])
    texts = [
        text for block in message["blocks"] for text in (block.get("text"), *block.get("fields", ())) if text
    ]
    assert [it["text"] for it in texts if it["type"] == "mrkdwn"] == [
        f"<{LINK}|Open the gate in the console>"
    ]
    assert texts[-2]["text"] == "note: *theirs* &amp;lt;"
    card = json.loads(teams_message(it))["attachments"][0]["content"]
    assert "theirs" not in str([it for it in card["body"] if it["type"] != "RichTextBlock"])
    assert mail(it).get_content_type() == "text/plain"


@pytest.mark.parametrize("character", ["&", "\U0001f4b8", "\0", '"', "@"])
def test_the_largest_notice_is_within_each_services_limits(character):
    long = character * 100_000
    about = dict.fromkeys(["workflow", "requester", "person", "event", "stop_reason", "action"], long)
    it = summary([("p" * 64, long)] * 10, until="2026-03-03T09:30:00+00:00", **about)
    assert len(read_slack(slack_message(it))) == 22
    assert len(read_teams(teams_message(it))) == 22
    assert mail(it)["Message-ID"] == MESSAGE_ID


def test_a_long_message_id_is_sent_as_it_is():
    assert f"Message-ID: {MESSAGE_ID}\r\n".encode() in mail_message(summary(), "a@b", "c@d", MESSAGE_ID)


def test_every_type_has_a_title_of_its_own():
    assert len({read_slack(slack_message(summary(type=it)))[0] for it in NoticeType}) == len(NoticeType)


def test_people_are_named_only_if_that_is_asked_for():
    assert "ann" not in str(summary(show_names=False, requester="ann", person="ann"))
    assert {("Requester", "ann"), ("Needs", "bob")} <= set(summary(requester="ann", person="bob").facts)


def test_only_the_named_fields_of_a_plan_are_shown():
    amount = {"amount": "5.00", "currency": "USD"}
    plan = {
        "sum": amount,
        "to": {"name": "Ann", "bank": "B"},
        "lines": ["Ann"],
        "rush": False,
        "n": 0,
        "x": None,
    }
    assert plan_facts(plan, ["sum", "to", "to.bank", "lines", "rush", "n", "x", "n.y", "missing"]) == [
        ("sum", "5.00 USD"),
        ("to", "(2 items)"),
        ("to.bank", "B"),
        ("lines", "(1 item)"),
        ("rush", "no"),
        ("n", "0"),
    ]
    assert plan_facts("[masked]", ["sum"]) == plan_facts(None, ["sum"]) == []
