"""Forms, events, timers and child runs, as pages."""

import pytest

from tests.console.cases import HOSTILE, as_shown, every_page_is_inert, id_of, is_inert
from tests.support.console import soup, words


@pytest.mark.long
async def test_a_form_goes_from_the_inbox_to_a_typed_answer_and_loses_nothing_on_the_way(
    system, cases, visitor
):
    await cases.deploy("asking")
    page = await cases.start("asking")
    checker, maker = await visitor("acme/checker"), await visitor("acme/maker")
    [task] = soup(inbox := await checker.get("/t/acme/inbox")).select(".task")
    assert "due by" in task.text and "Nothing waits" not in words(inbox) and is_inert(inbox)
    for other in (maker, await visitor("acme/admin")):
        assert "Nothing waits for you" in words(await other.get("/t/acme/inbox"))
    assert "You may not fill it in. This form is for the group" in words(await maker.get(task["href"]))
    shown = await checker.get(task["href"])
    assert (
        "Case [masked]" in words(shown) and "cannot approve in this run" in words(shown) and is_inert(shown)
    )

    async def send(last, typed, files=None, **more):
        action, sent = as_shown(last, "/fill")
        named = {id_of(last, title): text for title, text in typed.items()}
        return await checker.post(action, data=sent | named | more, files=files)

    typed = {
        "Account": HOSTILE,
        "Count": "1,200",
        "Loss": "1.200",
        "Currency": "usd",
        "Is known": "false",
        "Channel": soup(shown).select("option")[-1]["value"],
        "Seen on": "2026-02-30",
        "Called at": "2026-01-31T17:00",
        "What": "A hat",
        "Price": "5",
        "Floor": "-1",
        "Extra": "{",
        "Opens": "09:30",
        "Rate": "0.10",
    }
    receipt = {id_of(shown, "Receipt"): ("<b id=injected>.txt", b"paid")}
    refused = await send(shown, typed, receipt, **{id_of(shown, "card"): '"card"'})
    faults = [it.text.split("'")[1] for it in soup(refused).select(".fault")]
    assert faults == ["Loss", "Seen on", "Items, No. 1, Price", "Address, Street", "Address, Floor", "Extra"]
    assert (refused.status_code, is_inert(refused), "at least 0" in words(refused)) == (400, True, True)

    typed = {"Loss": "$1,200.50", "Seen on": "2026-02-03", "Floor": "", "Extra": '{"a": 1}'}
    longer = await send(refused, typed, more="field7", field7_0_1_currency="EUR")
    assert len(soup(longer).select("[name^=field7_][name$=_currency]")) == 2 and not soup(longer).select(
        ".fault"
    )
    assert "Your answer is recorded" in words(done := await send(longer, {}))
    answer = (await system.events(cases.run.run_id, "wait.closed"))[0].payload
    assert (answer.pop("receipt")["size"], answer.pop("channel"), answer.pop("account")) == (
        4,
        HOSTILE,
        HOSTILE,
    )
    assert answer == {
        "count": 1200,
        "loss": {"amount": "1200.50", "currency": "USD"},
        "is_known": False,
        "seen_on": "2026-02-03",
        "called_at": "2026-01-31T17:00:00+00:00",
        "items": [{"what": "A hat", "price": {"amount": "5.00", "currency": "EUR"}}],
        "witness": None,
        "extra": {"a": 1},
        "opens": "09:30:00",
        "rate": "0.10",
        "signs": ["card"],
    }
    assert soup(done).select_one("[data-node=answered]")["data-state"] == "reached"
    assert "Nothing changed. That form had closed" in words(await send(longer, {}))
    assert await every_page_is_inert(checker, page)


@pytest.mark.slow
async def test_a_form_is_unmasked_on_record_and_its_expiry_is_drawn_as_the_way_taken(system, cases, visitor):
    await cases.deploy("asking")
    page = await cases.start("asking")
    reader = await visitor(token=await system.new_key("acme/reader", ["auditor", "unmask"]))
    form = soup(await reader.get(page)).find("a", string="Open the form")["href"]
    assert "Case 17" in words(await reader.send_form(form, r"statement\.1", unmask="1"))
    assert "data.unmasked" in [it.event_type for it in await system.log()]

    await system.host.skip(days=3)
    ended = soup(await reader.get(form))
    states = {it["data-node"]: it["data-state"] for it in ended.select("[data-node]")}
    assert states == {"statement": "expired", "answered": "", "unanswered": "reached"}
    assert ([it.text for it in ended.select(".way")], len(ended.select(".line.taken"))) == (["expired"], 1)
    for other in (f"{page}/replay", ended.select_one("#step-list td a")["href"]):
        assert "Expired" in [it.text for it in soup(await reader.get(other)).select(".badge")]


@pytest.mark.slow
async def test_a_run_says_what_it_waits_for_takes_its_event_once_and_leads_to_its_child(
    system, cases, visitor
):
    await cases.deploy("refund", "waiting")
    page, maker = await cases.start("waiting"), await visitor("acme/maker")

    async def waits():
        await cases.run.wait()
        listed, own = [await maker.get(it) for it in ("/t/acme/runs?workflow=waiting", page)]
        [line], [note] = (soup(it).select("[data-wait]") for it in (listed, own))
        assert line.text.removeprefix("Waits") in note.text and await every_page_is_inert(maker, page)
        return note

    note = await waits()
    assert "the event paper until" in note.text
    assert not soup(await (await visitor("acme/auditor")).get(page)).select("[data-wait] a")
    (action, sent), (_, other) = [as_shown(await maker.get(note.a["href"]), "/send") for _ in range(2)]
    assert "'Text' is empty" in words(await maker.post(action, data=sent))
    for told in ("The run has your event", "Nothing changed. You had sent"):
        assert told in words(await maker.post(action, data=sent | {"field0": HOSTILE}))
    assert "on record as late" in words(await maker.post(action, data=other | {"field0": "Again."}))
    assert (await maker.get(f"{page}/events/none")).status_code == 404

    assert "a timer until" in (await waits()).text
    await system.host.skip(hours=1)
    child = await maker.get((await waits()).a["href"])
    assert soup(child).select_one("#head p").text.startswith("refund · ")
    assert soup(child).select_one("#parent a")["href"] == page


@pytest.mark.slow
async def test_an_event_that_is_no_object_has_inputs_too(cases, visitor):
    await cases.deploy("counting")
    page, maker = await cases.start("counting"), await visitor("acme/maker")
    rows = {"field_rows": "3", "field0": "4", "field2": "6"}
    await maker.send_form(f"{page}/events/counts", "/send", **rows)
    assert (await cases.run.result()).output == [4, 6]
