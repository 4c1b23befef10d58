"""A gate's rounds, what each vote will do, votes that change nothing, and a gate as it once stood."""

import pytest

from foureyes import usd
from foureyes_cli.commands.gates import print_gate
from tests.cases.office import Claim
from tests.console.cases import HOSTILE, as_shown, is_inert
from tests.support.console import soup, texts, words
from tests.support.payments import Payments, gate_of, settled, submit, vote


@pytest.fixture
async def gate(system):
    """The first of two rounds. It needs two checkers."""
    await system.deploy(Payments().app, without=["audit"])
    return await gate_of(system, await submit(system))


def page_of(gate):
    return f"/t/acme/gates/{gate.gate_id}"


async def next_round(system, gate):
    return await gate_of(system, await settled(system, gate))


@pytest.mark.long
async def test_a_gate_tells_its_round_who_sent_it_back_and_what_each_vote_does(system, gate, visitor, capsys):
    first, second = await visitor("acme/checker1"), await visitor("acme/checker2")
    shown = await first.get(page_of(gate))
    assert texts(shown, "#round") == ["Round 1 of 2"] and not texts(shown, "#sent-back")
    assert "no longer approve in this run" in texts(shown, "#if-sent-back")[0]
    assert texts(shown, "#if-rejected")[0].startswith("The run ends for good")
    for choice, amount, told in [
        ("approve", "900", "You typed an amount"),
        ("request_changes", "9.000", "'Amount to ask for' must be written as"),
        ("request_changes", "0", "must be above zero"),
        ("request_changes", "5000", "is what the plan has now, 5,000.00 USD"),
        ("request_changes", "9,000", "is more than the plan's 5,000.00 USD"),
    ]:
        refused = await first.send_form(page_of(gate), "vote", choice=choice, reason="Less.", amount=amount)
        kept = as_shown(refused, "/vote")[1]
        assert told in words(refused) and (kept["amount"], kept["reason"]) == ([amount], ["Less."])
    await first.send_form(page_of(gate), "vote", choice="request_changes", reason=HOSTILE, amount="$2,600")

    last = await next_round(system, gate)
    assert last.subject["feedback"] == f"{HOSTILE}\n\nAmount asked for: 2,600.00 USD"
    operator = await system.client("acme/operator")
    await operator.pause(gate.run_id, reason="A sanctions hit.")
    await operator.halt(skill="pay", reason="The bank is down.")
    shown = await second.get(page_of(last))
    assert texts(shown, "#round .badge") == ["Round 2, the last"] and is_inert(shown)
    assert texts(shown, "#decision button[value]") == ["Approve", "Reject"]
    assert "acme/checker1 asked for changes" in (told := texts(shown, "#sent-back")[0]) and "2,600.00" in told
    assert "acme/operator paused it" in (told := texts(shown, "#paused")[0]) and "A sanctions hit." in told
    assert texts(shown, "#halted b") == ["Its run is halted."]

    print_gate(
        await gate_of(system, gate), story=[it async for it in operator.story(gate.run_id, follow=False)]
    )
    printed = capsys.readouterr().out
    for text in ("round: 2, the last", "by: acme/checker1", "2,600.00", "is paused.", "is halted."):
        assert text in printed


async def test_a_proposal_cannot_be_sent_back(system, visitor):
    change = await (await system.client("acme/admin")).set_rules({"concurrency": 5})
    await (await system.client("acme/operator")).halt(reason="It stops no change to the controls.")
    shown = await (await visitor("acme/admin2")).get(page_of(change))
    assert texts(shown, "#decision button[value]") == ["Approve", "Reject"]
    assert not texts(shown, "#round, #halted")


@pytest.mark.long
async def test_a_vote_that_changes_nothing_says_so_and_keeps_its_reason(system, gate, visitor):
    first, late = await visitor("acme/checker1"), await visitor("acme/checker3")
    forms = {it: as_shown(await it.get(page_of(gate)), "/vote") for it in (first, late)}

    async def send(person, choice, reason):
        action, sent = forms[person]
        answer = await person.post(action, data=sent | {"choice": choice, "reason": reason})
        assert not answer.is_client_error or soup(answer).textarea.text == reason
        return answer

    assert "Your approval is recorded" in words(await send(first, "approve", "In order."))
    for choice, why in (("approve", "its first reason stands"), ("reject", "a vote is final")):
        [alert] = texts(await send(first, choice, "On second thoughts."), "main > [role=alert]:not([hidden])")
        assert alert.startswith("Nothing changed.") and why in alert

    await vote(system, "acme/checker2", gate, "request_changes", reason="Say which month.")
    last = await next_round(system, gate)
    shown = await send(late, "approve", "Long thought.")
    assert "Nothing changed. That gate had closed" in words(shown) and "Say which month." in words(shown)
    assert texts(shown, "#past .badge, #past a") == ["Changes requested", "Open round 2", "Open the run"]
    action, sent = as_shown(shown, last.gate_id)
    kept = as_shown(await late.post(action, data=sent), "/vote")[1]
    assert (kept["reason"], kept["digest"]) == (["Long thought."], [last.digest])


async def test_a_colleagues_masked_reason_can_be_unmasked(system, gate, visitor):
    reader = await visitor(token=await system.new_key("ann", ["checker", "unmask"], groups=["risk"]))
    assert not texts(await reader.get(page_of(gate)), "[name=unmask]")
    await vote(system, "acme/checker1", gate, reason="I wrote to bob@example.com.")
    shown = await reader.get(page_of(gate))
    button = soup(shown).select_one("button[name=unmask]")
    assert "bob@" not in shown.text and button["form"] == "vote"
    typed = {"unmask": "1", "reason": "Half a thought", "amount": "900"}
    shown = await reader.post(button["formaction"], data=as_shown(shown, "/vote")[1] | typed)
    kept = as_shown(shown, "/vote")[1]
    assert "bob@example.com" in words(shown) and all(kept[name] == [it] for name, it in typed.items())


@pytest.mark.long
async def test_each_voter_is_shown_to_have_seen_the_plan_and_the_votes_of_their_moment(cases, visitor):
    await cases.deploy("refund")
    await cases.start("refund", amount=usd(9_000))
    system, pages = cases.system, []

    async def decide(who, reason, choice="approve", amend=None):
        gate = await cases.gate()
        client = await system.client(f"acme/{who}")
        await client.vote(gate.gate_id, choice, digest=gate.digest, reason=reason, amend=amend)
        pages.append(page_of(gate))

    await decide("checker", "Another case.", amend={"case": "18"})
    await decide("checker1", "As it is.")
    await decide("checker2", "Less.", amend={"amount": usd(5_000)})
    await decide("checker3", HOSTILE)
    await cases.run.result()

    maker, seen = await visitor("acme/maker"), {}
    for page in dict.fromkeys(pages):
        for link in soup(await maker.get(page)).select("#decision nav a[href*='at=']"):
            shown = await maker.get(link["href"])
            assert is_inert(shown) and not soup(shown).select("main form")
            [who] = texts(shown, "#past b")
            plan = texts(shown, "#plan dd")
            seen[who.split()[-3]] = plan[0], plan[2], texts(shown, "#decision .vote .text")
    assert seen == {
        "acme/checker": ("17", "9,000.00 USD", []),
        "acme/checker1": ("18", "9,000.00 USD", []),
        "acme/checker2": ("18", "9,000.00 USD", ["As it is."]),
        "acme/checker3": ("18", "5,000.00 USD", ["Less."]),
    }
    closed = await maker.get(pages[-1])
    assert texts(closed, "#past .badge, #amendments .after") == ["Approved", "To18", "To5,000.00 USD"]
    assert "Reasoning at judge" in words(closed) and "5,000.00 USD" in texts(closed, "#now")[0]
    assert (await maker.get(pages[-1].replace("check.2", "check.3"))).status_code == 404


@pytest.mark.long
async def test_an_actions_closed_gate_has_the_conversation_as_far_as_it_had_come(cases, visitor):
    async def code(ctx):
        await ctx.act(cases.skills.pay, Claim(payee="ann"))
        await ctx.act(cases.skills.pay, Claim(payee="zoe"))

    cases.skills.code = code
    await cases.deploy("agent")
    await cases.start("agent", payee="nobody")
    await vote(cases.system, "acme/checker", first := await cases.gate())
    await cases.gate()
    shown = await (await visitor("acme/auditor")).get(page_of(first))
    assert len(texts(shown, "#conversation .action")) == 1 and "zoe" not in words(shown)


@pytest.mark.long
async def test_a_higher_amount_is_asked_for_once_it_is_confirmed(system, gate, visitor):
    checker = await visitor("acme/checker1")
    typed = {"choice": "request_changes", "reason": "More.", "amount": "9,000"}
    assert soup(await checker.send_form(page_of(gate), "vote", **typed)).select("#vote input[name=more]")
    await checker.send_form(page_of(gate), "vote", **typed, more="on")
    assert (await next_round(system, gate)).subject["feedback"].endswith("9,000.00 USD")


@pytest.mark.long
async def test_a_checker_is_told_when_a_request_for_changes_would_leave_too_few(system, gate, visitor):
    first = await visitor("acme/checker1")
    assert not texts(await first.get(page_of(gate)), "#left-short"), "it cannot be passed even with them"
    await system.token("acme/checker2")
    await vote(system, "acme/checker2", gate)
    assert texts(await first.get(page_of(gate)), "#left-short")[0].startswith("Without you, too few")
    await system.token("acme/checker3")
    assert not texts(await first.get(page_of(gate)), "#left-short")


async def test_nobody_is_needed_for_a_round_that_cannot_come(system, gate):
    checker = await system.client("acme/checker1")
    await system.token("acme/checker2")
    assert [it.needs_caller for it in await checker.list_gates()] == [True]
    await vote(system, "acme/checker3", gate, "request_changes")
    await next_round(system, gate)
    assert [(it.round, it.obstacle, it.needs_caller) for it in await checker.list_gates()] == [
        (2, None, False)
    ]
