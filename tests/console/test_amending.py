"""Lowering and editing a plan, shared approvals and undoing, as pages."""

import pytest

from foureyes import StepFailed, usd
from tests.cases.office import PAUSE, Claim
from tests.console.cases import HOSTILE, Secret, as_shown, every_page_is_inert, id_of, is_inert
from tests.support.console import soup, texts, words
from tests.support.system import until


async def edit(person, shown, **typed):
    action, sent = as_shown(shown, "/amend")
    named = {id_of(shown, title): text for title, text in typed.items()}
    return await person.post(action, data=sent | named | {"reason": HOSTILE})


@pytest.mark.slow
async def test_lowering_is_told_truly_and_nothing_else_passes_for_it(cases, visitor):
    await cases.deploy("refund")
    page = await cases.start("refund", amount=usd(9_000))
    gate, (first, second, third) = await cases.gate_page(), [await visitor(f"acme/checker{n}") for n in "123"]
    shown = await third.get(gate)
    assert texts(shown, "#effects li") == ["pay", "book", "blind"] and "with no new vote" in words(shown)
    await first.send_form(gate, "vote", choice="approve", reason="As it is.")
    seq = (await cases.run.wait()).seq
    for choice, amount, told in [
        ("lower", "5.000", "'Amount' must be written as"),
        ("lower", "9000", "below 9,000.00 USD"),
        ("lower", "9500", "below 9,000.00 USD"),
        ("lower", "0", "above zero"),
        ("lower", "€50", "must be in USD"),
        ("lower", HOSTILE[:50], "'Amount' must"),
        ("lower", "", "Type the lower amount"),
        ("approve", "50", "You typed a lower amount"),
    ]:
        refused = await second.send_form(gate, "vote", choice=choice, reason="Less.", lower0=amount)
        kept = as_shown(refused, "/vote")[1]
        assert told in words(refused) and (kept["lower0"], kept["reason"]) == ([amount], ["Less."])
    assert (await cases.run.wait()).seq == seq

    lowered = await second.send_form(gate, "vote", choice="lower", reason=HOSTILE, lower0="$5,000")
    assert "still needs 1 more approval. Earlier approvals no longer count." in words(lowered)
    action, stale = as_shown(shown, "/vote")
    for late in ({"choice": "approve"}, {"choice": "lower", "lower0": "10"}):
        shown = await third.post(action, data=stale | late | {"reason": "Fine."})
        assert "The plan was changed after your page loaded" in words(shown) and is_inert(shown)
    assert texts(shown, "#decision .vote > b") == ["acme/checker2"]
    assert texts(shown, "#amendments .change > div") == ["From9,000.00 USD", "To5,000.00 USD"]
    assert "approval of acme/checker1 became void" in words(shown)
    assert texts(await first.get("/t/acme/inbox"), ".task b")[0].startswith("amount: 5,000.00 USD")

    lowered = await third.send_form(gate, "vote", choice="lower", reason="Less yet.", lower0="900.50")
    assert "it is approved as lowered" in words(lowered)
    assert (await cases.run.result()).stop_reason == "refunded" and cases.skills.done[0].endswith(" 900")
    closed = await first.get(gate.replace("gates", "steps"))
    assert texts(closed, "#amendments .after") == ["To5,000.00 USD", "To900.50 USD"]
    assert await every_page_is_inert(first, page)


@pytest.mark.slow
async def test_someone_over_their_limit_may_lower_and_the_requester_may_not(system, cases, visitor):
    await cases.deploy("refund")
    limits = {"people": {"acme/checker": [{"amount": "60", "currency": "USD"}]}}
    await system.set_rules({"owners": {"tests": "acme/admin"}, "limits": limits})
    await cases.start("refund")
    gate, checker, maker = await cases.gate_page(), await visitor("acme/checker"), await visitor("acme/maker")
    assert not soup(await maker.get(gate)).select("#lower, [href$='/edit']")
    assert texts(await checker.get(gate), "#decision button[value]") == [
        "Request changes",
        "Reject",
        "Lower and approve",
    ]
    for amount, told in (("61", "The plan was not changed"), ("60", "approved as lowered")):
        assert told in words(
            await checker.send_form(gate, "vote", choice="lower", reason="So.", lower0=amount)
        )


@pytest.mark.long
async def test_an_edit_changes_only_what_was_typed_and_never_approves(cases, visitor):
    await cases.deploy("refund")
    await cases.start("refund")
    before, checker, other = (
        await cases.gate(),
        await visitor("acme/checker1"),
        await visitor("acme/checker2"),
    )
    shown = await checker.get(f"{await cases.gate_page()}/edit")
    assert "An edit approves nothing" in words(shown) and is_inert(shown) and "\u202e" not in shown.text
    for typed, told in [
        ({}, "changed nothing"),
        ({"Amount": "500"}, "changed nothing"),
        ({"Amount": "400"}, "counts as your approval"),
        ({"Amount": "20000"}, "Nobody could approve"),
        ({"Pay at": "soon"}, "'Pay at' must be written as"),
    ]:
        assert told in words(await edit(checker, shown, **typed))
    assert (await cases.gate()).digest == before.digest

    assert "It approves nothing: you are now an author" in words(
        await edit(checker, shown, Case="18", Amount="400")
    )
    after = await cases.gate()
    assert after.subject == before.subject | {"case": "18", "amount": {"amount": "400.00", "currency": "USD"}}
    assert "Nothing changed. That gate had closed" in words(await edit(checker, shown, Case="19"))
    seen = await other.get(await cases.gate_page())
    assert "acme/checker1 edited it, which approved nothing" in words(seen) and is_inert(seen)
    assert (texts(seen, "#amendments h3"), texts(seen, "#decision .vote")) == (["Case", "Amount"], [])
    assert not soup(await checker.get(await cases.gate_page())).select("#lower, [href$='/edit']")


@pytest.mark.slow
async def test_a_mask_is_never_written_into_a_plan(system, cases, visitor):
    await cases.deploy("secret")
    await cases.start("secret", Secret())
    token = await system.new_key("acme/reader", ["checker", "unmask"], groups=["risk"])
    checker, reader = await visitor("acme/checker"), await visitor(token=token)
    shown = await checker.get(f"{await cases.gate_page()}/edit")
    assert words(shown).count("cannot be edited while it is masked") == 2
    await edit(checker, shown, Ref="b")
    await edit(
        reader,
        await reader.send_form(f"{await cases.gate_page()}/edit", "/edit", unmask="1"),
        Holder="Ann Li",
    )
    [gate] = await (await system.client(token=token, unmask=True)).list_gates()
    assert gate.subject == Secret(ref="b", holder="Ann Li").model_dump(mode="json")
    assert "What changed cannot be shown" in words(await checker.get(await cases.gate_page()))


@pytest.mark.slow
async def test_an_actions_turn_shows_how_it_was_amended_and_a_skills_wait_is_drawn(cases, visitor):
    async def code(ctx):
        await ctx.act(cases.skills.pay, Claim())
        await ctx.wait(PAUSE)

    cases.skills.code = code
    await cases.deploy("agent")
    page = await cases.start("agent")
    gate, first, second = (
        await cases.gate_page(),
        await visitor("acme/checker1"),
        await visitor("acme/checker2"),
    )
    await edit(first, await first.get(f"{gate}/edit"), Payee=HOSTILE)
    await second.send_form(gate, "vote", choice="lower", reason="Less.", lower0="300")
    await until(lambda: cases.skills.done)
    await cases.run.wait()
    [turn] = await cases.maker.conversation(cases.run.run_id)
    assert (turn.content["payee"], turn.amended_by) == ("ann", ("acme/checker1", "acme/checker2"))
    assert turn.amended == Claim(payee=HOSTILE, amount=usd(300)).model_dump(mode="json")
    shown = await first.get(page)
    [told] = texts(shown, "#conversation .note")
    assert "amended these arguments, to" in told and "300.00 USD" in told
    assert soup(shown).select_one("[data-node=pause]")["data-state"] == "waiting"
    assert await every_page_is_inert(first, page)


@pytest.mark.slow
async def test_an_unknown_outcome_is_settled_and_an_undo_that_fails_is_loud(system, cases, visitor):
    cases.skills.faults = dict.fromkeys(("blind", "unpay"), StepFailed(HOSTILE))
    await cases.deploy("refund")
    page = await cases.start("refund")
    checker, operator, second = [await visitor(f"acme/{it}") for it in ("checker", "operator", "operator2")]
    await checker.send_form(await cases.gate_page(), "vote", choice="approve", reason="Yes.")
    await cases.run.wait()
    client, steps = await system.client("acme/operator"), f"/t/acme/steps/{cases.run.run_id}"
    await client.halt(skill="book-undo", reason="Wait.")
    proposed = await operator.send_form(f"{steps}.blind.1", "/settle", reason="It never came.")
    await second.send_form(proposed.url.path, "vote", choice="approve", reason="I looked.")
    undoing = await operator.get(page)
    assert "It is undoing its effects" in words(undoing) and texts(undoing, "#actions summary") == ["Pause"]

    await client.unhalt(skill="book-undo", reason="Go.")
    await until(client.list_dead_letters)
    stuck = await operator.get(page)
    for each in (stuck, await operator.get(f"{steps}.pay_undo.1")):
        assert texts(each, ".banner")[0].startswith("An undo has failed: pay may still be applied.")
    assert "An undo has failed" in words(await operator.get("/t/acme/operations"))
    states = {it["data-node"]: it["data-state"] for it in soup(stuck).select("[data-node]")}
    assert [states[it] for it in ("pay", "book", "book_undo", "pay_undo")] == [
        "done",
        "undone",
        "done",
        "dead",
    ]
    assert await every_page_is_inert(operator, page)

    cases.skills.faults.clear()
    await operator.send_form(f"{steps}.pay_undo.1", "/redrive", id=f"{cases.run.run_id}.pay_undo.1")
    await cases.run.result()
    ended = await operator.get(page)
    assert (texts(ended, "h1 .badge"), texts(ended, ".banner, #actions summary")) == (["Undone"], [])


@pytest.mark.slow
async def test_an_effect_that_needs_no_approval_says_so(cases, visitor):
    await cases.deploy("refund")
    page, checker = await cases.start("refund"), await visitor("acme/checker")
    await checker.send_form(await cases.gate_page(), "vote", choice="reject", reason="No.")
    await cases.run.result()
    shown = await checker.get(page)
    assert texts(shown, "[data-node=check] text")[1] == "rejected · people"
    assert texts(shown, "[data-node=notify] text")[1] == "done · no approval"
    assert texts(shown, ".way") == ["rejected or expired"]
    assert "needs no approval" in words(await checker.get(f"/t/acme/steps/{cases.run.run_id}.notify.1"))
