"""The pages of the rules."""

import pytest
from pydantic import BaseModel

from foureyes.workflow.parts import Data
from foureyes.workflow.rules import Rules
from foureyes_console.rule_topics import TOPICS
from tests.console.administering import Form, agree
from tests.support.console import soup, words

PEOPLE = "[id='limits.people']"
FULL = {
    "concurrency": 5,
    "owners": {"payments": "acme/admin"},
    "limits": {
        "people": {"ann": [{"amount": "1000", "currency": it} for it in ("USD", "KWD")], "bob": []},
        "groups": {"risk": {"amount": "25000.5", "currency": "EUR"}},
    },
    "erase_after": "1500ms",
    "sign_in": [
        {"claim": "groups", "value": " Risk \u202e<b>", "roles": ["maker", "checker"], "groups": ["risk"]}
    ],
    "planning": {"gated": {"pay": {"quorum": 2}}, "ceilings": {"cost": {"amount": "5", "currency": "JPY"}}},
}


def dollars(amount):
    return [{"amount": f"{amount}.00", "currency": "USD"}]


@pytest.fixture
async def admin(visitor):
    return await visitor("acme/admin")


def test_every_rule_has_an_input():
    def paths(model: type[BaseModel], above=""):
        for name, field in model.model_fields.items():
            is_group = isinstance(field.default, Data)
            yield from paths(type(field.default), f"{above}{name}.") if is_group else [above + name]

    assert {part.path for it in TOPICS.values() for part in it.parts} == {*paths(Rules)} - {"format"}


@pytest.mark.long
async def test_the_rules_read_in_words_and_an_untouched_form_changes_nothing(system, admin, visitor):
    await system.set_rules(FULL)
    page = await (maker := await visitor("acme/maker")).get("/t/acme/rules/limits")
    assert "The most that ann may approve 1,000.00 USD or 1,000.000 KWD" in words(page)
    assert "The most that bob may approve nothing" in words(page) and not soup(page).main.select(".button")
    assert "Nobody who has access is called ann, bob." in words(await admin.get("/t/acme/rules"))
    for topic in TOPICS:
        form = await Form.at(admin, f"rules/{topic}", "propose")
        assert "The rules are so already" in words(await form.send()), topic
    csrf = soup(await maker.get("/t/acme/keys")).find("input", attrs={"name": "csrf"})["value"]
    sent = {"csrf": csrf, "concurrency": "x", "x-value": "1"}
    assert (await maker.post("/t/acme/rules/load/propose", data=sent)).status_code == 403


@pytest.mark.long
async def test_each_kind_of_input_makes_the_proposal_that_was_typed(system, admin):
    claim = {"Claim": "groups", "Has the value": "Risk", "checker": True, "A checker's groups": "risk, fx"}
    gated = {"Skill": "Pay", "Approved by": "fx", "How many of them": "3"}
    for topic, typed, expected in [
        (
            "limits",
            {"Person": "Ann", "Up to": "1,200", "Currency": "usd"},
            {"people": {"ann": dollars(1200)}},
        ),
        ("offices", {"Office": "payments", "Held by": "acme/admin"}, {"payments": "acme/admin"}),
        (
            "sign-in",
            claim,
            [{"claim": "groups", "value": "Risk", "roles": ["checker"], "groups": ["risk", "fx"]}],
        ),
        ("retention", {"Erase a finished": "400"}, "P1Y35D"),
        ("load", {"The most steps": "1,000"}, 1000),
        ("planning", gated, {"approval": {"group": "risk", "quorum": 3}}),
    ]:
        form = (await Form.at(admin, f"rules/{topic}", "propose")).fill(typed)
        if topic == "planning":
            form.fill({"How many": "2"}, "fieldset")
        assert "Proposed." in words(await form.send()), topic
        [section] = (await agree(system))["rules"].values()
        assert section == (section | expected if isinstance(expected, dict) else expected)
    assert section["gated"] == {"Pay": {"group": "fx", "quorum": 2}}


@pytest.mark.long
async def test_a_refused_form_says_why_and_keeps_every_row(admin):
    for typed, why in [
        ({"Person": "ann", "Up to": "lots", "Currency": "USD"}, "'Up to' must be written as 1200"),
        ({"Person": "ann", "Up to": "€5", "Currency": "USD"}, "'Up to' must be in USD"),
        ({"Person": "ann", "Up to": "5"}, "'Up to' needs its currency"),
        ({"Person": "ann", "Up to": "-5", "Currency": "USD"}, "'Up to' cannot be below zero"),
        ({"Person": "ann"}, "'Up to' is empty"),
        ({"Group": '"><b>'}, "'Group' must start with a small letter"),
    ]:
        refused = await (await Form.at(admin, "rules/limits", "propose")).fill(typed).send()
        assert refused.status_code == 400 and why in words(refused)
        again = Form(admin, refused, "propose")
        assert {label: again.control(label)["value"] for label in typed} == typed

    row = {"Person": "ann", "Up to": "5", "Currency": "USD"}
    longer = await (await Form.at(admin, "rules/limits", "propose")).fill(row).send(more="limits.people")
    twice = await Form(admin, longer, "propose").fill(row, PEOPLE, 1).send()
    assert "There are two rows for ann in USD" in words(twice)


async def test_a_form_changes_only_its_own_rows_however_many_there_are_and_whoever_came_first(system, admin):
    people = {f"p{it:03}": dollars(it + 1) for it in range(200)}
    await system.set_rules({"limits": {"people": people}})
    form = await Form.at(admin, "rules/limits?find=p19", "propose")
    form.fill({"Up to": "7"}, PEOPLE).fill({"Remove": True}, PEOPLE, 1)
    await system.set_rules({"limits": {"people": (people := people | {"p192": dollars(9)})}})
    await form.send()
    del people["p191"]
    assert (await agree(system))["rules"]["limits"]["people"] == people | {"p190": dollars(7)}

    form = (await Form.at(admin, "rules/limits?find=p000", "propose")).fill({"Up to": "7"}, PEOPLE)
    await system.set_rules({"limits": {"people": people | {"p000": dollars(8)}}})
    clash = await form.send()
    assert clash.status_code == 409 and "a row of 'People' that you changed too" in words(clash)
    assert [Form(admin, clash, "propose").control("Up to", PEOPLE, at)["value"] for at in (0, 1)] == [
        "8.00",
        "7",
    ]
    form = Form(admin, clash, "propose")
    assert "There are two rows for p000" in words(await form.send())

    await system.set_rules({"limits": {"people": people}})
    assert (await form.fill({"Remove": True}, PEOPLE).send()).status_code == 409
