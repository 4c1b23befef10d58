"""The console says what an act did, and reloading a page never does it again."""

import pytest

from foureyes import Client, Receipt
from tests.support.console import soup, words
from tests.support.payments import gate_of
from tests.support.refunds import Renamed, refunds, waiting_refund, warned

HALT = "/t/acme/operations/halt"


async def halt(operator, reason):
    return await operator.send_form(HALT, "/halt", scope="tenant", confirmed="on", reason=reason)


async def send_later(person, page, action):
    """Loads the page now, and gives a function that sends its form."""
    form = soup(await person.get(page)).find("form", action=lambda it: it.endswith(action))
    hidden = {it["name"]: it["value"] for it in form.select("input[type=hidden]")}
    return lambda **fields: person.post(form["action"], data=hidden | fields)


async def test_a_halts_receipt_is_a_page_of_its_own_that_only_its_owner_reads(system, visitor):
    operator, client = await visitor("acme/operator"), await system.client("acme/operator2")
    receipt = await halt(operator, "A drill.")
    assert (receipt.request.method, soup(receipt).h1.text) == ("GET", "The halt is on")
    assert soup(await halt(operator, "A drill.")).h1.text == "Nothing changed"

    await client.unhalt(reason="Over.")
    assert soup(await operator.get(receipt.url)).h1.text == "The halt has since been lifted"
    assert await client.list_halts() == []
    assert (await (await visitor("acme/operator2")).get(receipt.url)).status_code == 404
    for forged in ("", "x", "%C3%A9"):
        assert (await operator.get(f"/t/acme/receipt?of={forged}")).status_code == 404


@pytest.mark.long
async def test_whoever_lifts_a_halt_has_been_shown_every_reason(system, visitor):
    first, second = await visitor("acme/operator1"), await visitor("acme/operator2")
    await halt(first, "A drill.")
    lift = await send_later(first, HALT, "/unhalt")
    await halt(second, "Real fraud.")

    refused = await lift(reason="The drill is over.")
    assert "Nothing changed. It was halted again" in words(refused)
    [form] = soup(refused).select("form[action$='/unhalt']")
    assert [(it.b.text, it.q.text) for it in form.select(".note")] == [
        ("acme/operator1", "A drill."),
        ("acme/operator2", "Real fraud."),
    ]
    lift = await send_later(first, HALT, "/unhalt")
    assert "lifted. It had been set by acme/operator1, acme/operator2." in words(await lift(reason="Both."))
    assert "Nothing changed. There was no halt to lift." in words(await lift(reason="Both."))


@pytest.mark.long
async def test_an_act_on_a_run_that_has_moved_on_says_what_it_found(system, visitor):
    run, other = await waiting_refund(system), await system.client("acme/operator2")
    operator, page = await visitor("acme/operator1"), f"/t/acme/runs/{run.run_id}"
    await operator.send_form(page, "/act", action="pause", reason="A query.")
    act = await send_later(operator, page, "/act")
    assert "Nothing changed. You had paused" in words(await act(action="pause", reason="A query."))
    await other.pause(run.run_id, reason="A sanctions hit.")

    refused = await act(action="resume", reason="Answered.")
    assert soup(refused).h1.text == "order 1 Paused"
    assert [it.text for it in soup(refused).select("#actions q")] == ["A query.", "A sanctions hit."]
    act = await send_later(operator, page, "/act")
    assert "paused by acme/operator1, acme/operator2." in words(await act(action="resume", reason="Both."))
    assert "Nothing changed. The run was not paused." in words(await act(action="resume", reason="Both."))

    gate = await gate_of(system, run)
    reject = await send_later(await visitor("acme/checker"), f"/t/acme/gates/{gate.gate_id}", "/vote")
    assert "is recorded" in words(await reject(choice="reject", reason="No."))
    assert "Nothing changed. You had cast" in words(await reject(choice="reject", reason="No."))
    late = await act(action="cancel", reason="Too late.")
    assert (late.request.method, soup(late).h1.text) == ("GET", "Nothing changed")
    assert "The run had ended already, as rejected" in words(late)


async def test_the_gate_and_its_run_warn_of_code_that_no_longer_fits(system, visitor):
    run, checker = await waiting_refund(system), await visitor("acme/checker")
    await system.add_worker(refunds(Renamed), "apply")
    [warning] = await warned(system, run, "no longer fits")
    for page in (f"runs/{run.run_id}", f"gates/{(await gate_of(system, run)).gate_id}"):
        assert [it.text for it in soup(await checker.get(f"/t/acme/{page}")).select(".note.bad")] == [warning]


async def test_a_receipt_of_many_effects_lists_the_least_certain_in_a_short_address(
    system, visitor, monkeypatch
):
    effects = {f"{'r' * 26}.{'n' * 63}.{n}": "unknown" if n == 499 else "already_applied" for n in range(500)}

    async def halt_with_effects(*_, **__):
        return Receipt("unknown", 0, effects)

    monkeypatch.setattr(Client, "halt", halt_with_effects)
    receipt = await halt(await visitor("acme/operator"), "A drill.")
    assert len(str(receipt.url)) < 8_000
    assert soup(receipt).select_one("a.id").text.endswith(".499") and "leaves out 460 more" in words(receipt)
