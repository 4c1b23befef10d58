"""A run waits for a typed event, which is used once and never lost."""

import asyncio
from datetime import date, datetime, timedelta

import pytest
from pydantic import AnyUrl, BaseModel

from foureyes import App, Conflict, Event, InvalidInput, NotFound, Refused, limits
from tests.cases.office import PAPER, Claim, Paper, workflow

SEEN = {"text": "[masked]"}


def waiting(skills, *, branch=True, gate=False):
    flow = workflow()
    if gate:
        flow.gate("first", subject=flow.request, group="risk")
    paper = flow.wait(PAPER)
    flow.step(skills.echo, name="read")
    if branch:
        flow.end("no_paper", after=paper.on("expired"))
    return flow


async def send(office, text="Here.", **options):
    to = {} if "run_id" in options else {"reference": "case=17"}
    return await office.maker.send("paper", Paper(text=text), **to | options)


async def used(office):
    await office.maker.result(office.run_id)
    return (await office.client("auditor", unmask=True).get_run(office.run_id)).output["text"]


async def test_a_run_waits_with_no_worker_and_says_for_what_and_until_when(office, skills):
    run = await office.start(waiting(skills))
    [wait], [listed] = run.waits, await office.maker.list_runs(workflow="case")
    assert (run.state, wait.kind, wait.awaited, listed.waits) == ("waiting", "event", "paper", run.waits)
    assert datetime.fromisoformat(wait.until) - datetime.fromisoformat(run.created_at) == timedelta(days=14)
    assert not await office.local._core.database.run("SELECT FROM deliveries WHERE run_id > ''")

    receipt = await send(office, run_id=run.run_id)
    assert (receipt.outcome, receipt.run_id, await used(office)) == ("delivered", run.run_id, "Here.")
    assert await office.ending() == ("completed", SEEN)
    assert [it.payload for it in await office.records("event.received")] == [SEEN]


async def test_w1_an_event_that_comes_before_its_wait_is_kept_and_its_sender_cannot_approve(office, skills):
    await office.start(waiting(skills, gate=True))
    await office.client("checker1").send("paper", Paper(text="Early."), reference="CASE = 17")
    with pytest.raises(Refused, match="had a hand"):
        await office.vote()
    await office.vote("checker2")
    assert await used(office) == "Early."
    await office.ending()


async def test_w1_an_event_that_comes_before_its_run_is_kept_for_thirty_days(office, skills):
    await office.publish(waiting(skills))
    await send(office, "Too early.", reference="case=18")
    await office.local.advance(days=2)
    assert (await send(office, "Early.", key="k")).outcome == "kept"
    assert (await send(office, "Early.", key="k")).is_repeat
    await office.local.advance(days=29)
    await office.local._core.forget()

    await office.start()
    assert await used(office) == "Early."
    again = await send(office, "Early.", key="k")
    assert (again.outcome, again.run_id, again.is_repeat) == ("delivered", office.run_id, True)
    await office.ending()
    assert (await office.start(case="18")).state == "waiting"
    told = [it.event_type async for it in office.auditor.tail() if it.fields["chain"] == "messages/acme"]
    assert [it for it in told if it.startswith("event.")] == ["event.kept", "event.kept", "event.dropped"]


async def test_w1_a_kept_event_goes_to_a_run_whose_step_finds_the_reference(office, skills):
    flow = workflow(references={"case": "draft.case"})
    flow.step(skills.draft)
    flow.wait(PAPER)
    await office.publish(flow)
    await send(office, "Early.")
    await office.start()
    assert await used(office) == "Early."


async def test_w2_an_event_that_comes_twice_is_used_once(office, skills):
    flow = workflow()
    flow.wait(PAPER)
    flow.wait(PAPER, name="second")
    run = await office.start(flow)
    first = await asyncio.gather(
        *(send(office, key="k") for _ in range(3)), send(office, key="k", run_id=run.run_id)
    )
    assert sorted(it.is_repeat for it in first) == [False, True, True, True]
    with pytest.raises(Conflict, match="used for another such event"):
        await send(office, "Something else.", key="k")
    assert [it.step_id.split(".")[1] for it in (await office.rest()).waits] == ["second"]
    await send(office, "Another.")
    assert await used(office) == "Another."
    await office.ending()


async def test_w2_after_its_reminders_and_its_expiry_an_event_is_recorded_as_late(office, skills):
    await office.start(waiting(skills))
    await office.local.advance(days=13.9)
    assert (await office.rest()).state == "waiting"
    assert [it.data["number"] for it in await office.records("wait.reminded")] == [1, 2]
    await office.local.advance(days=0.1)
    assert (await send(office)).outcome == "late"
    assert (await office.ending())[0] == "no_paper"
    assert [it.principal for it in await office.records("event.late")] == ["acme/maker"]


async def test_w2_an_event_that_no_run_could_take_is_refused_to_its_sender(office, skills):
    run = await office.start(waiting(skills))
    for to in ({"run_id": run.run_id}, {"reference": "case=17"}, {"reference": "case=none"}):
        with pytest.raises(InvalidInput, match="is not valid"):
            await office.maker.send("paper", {"txt": "A slip."}, **to)
        with pytest.raises(NotFound, match="event 'papers'"):
            await office.maker.send("papers", {"text": "A slip."}, **to)
    with pytest.raises(InvalidInput, match="either to a run"):
        await send(office, run_id=run.run_id, reference="case=17")
    with pytest.raises(NotFound, match="no run"):
        await office.local.client("globex/maker").send("paper", Paper(text="Ours."), run_id=run.run_id)
    assert (await office.rest()).seq == run.seq


@pytest.mark.long
@pytest.mark.parametrize(
    ("early", "outcome", "stop_reason"), [(60, "delivered", "completed"), (0, "late", "expired")]
)
async def test_w3_an_event_and_the_expiry_in_one_instant_have_one_winner(
    office, skills, early, outcome, stop_reason
):
    await office.start(waiting(skills, branch=False))
    office.local._core.database.clock_offset += timedelta(days=14, seconds=-early)  # with no sweep
    assert (await send(office)).outcome == outcome
    await office.local.advance(days=1)
    assert (await office.ending())[0] == stop_reason
    assert len(await office.records("wait.closed")) == 1
    assert not await office.local._core.database.run("SELECT FROM timers")


async def test_w4_a_reference_of_two_open_runs_is_refused_and_names_them(office, skills):
    other = workflow("other")
    other.gate("check", subject=other.request, group="risk")
    await office.start(other)
    first, second = await office.start(waiting(skills)), await office.start()
    with pytest.raises(Conflict, match=f"{first.run_id} and {second.run_id}"):
        await send(office)
    await office.operator.cancel(second.run_id, reason="A double.")
    assert (await send(office)).run_id == first.run_id


async def test_a_loop_asks_again_and_takes_the_events_in_their_order(office, skills):
    flow = workflow()
    flow.gate("first", subject=flow.request, group="risk")
    paper = flow.wait(Event("paper", Paper))
    flow.loop(paper, to=paper, when="paper.text != 'Signed.'", max_rounds=5)
    flow.step(skills.echo, sees=[paper.all()])
    await office.start(flow)
    for text in ("Blank.", "Smudged.", "Signed."):
        await send(office, text)
    await office.vote()
    await office.ending()
    run = await office.client("auditor", unmask=True).get_run(office.run_id)
    assert [it["text"] for it in run.output] == ["Blank.", "Smudged.", "Signed."]


async def test_a_run_keeps_only_so_many_events(office, skills, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_EVENTS", 2)
    await office.start(waiting(skills, gate=True))
    for reference in ("case=17", "case=none"):
        for _ in range(2):
            await send(office, reference=reference)
        with pytest.raises(Conflict, match="2 events"):
            await send(office, reference=reference)


async def test_erasure_leaves_nothing_of_a_runs_events_and_a_later_one_brings_nothing_back(office, skills):
    run = await office.start(waiting(skills))
    await send(office, key="k")
    await office.ending()
    await office.erase(reference="case=17")
    database = office.local._core.database
    assert not await database.run("SELECT FROM events")
    assert (await send(office, run_id=run.run_id)).outcome == "late"
    assert not await database.run("SELECT FROM payloads WHERE chain = $1", run.run_id)
    assert not await database.run("SELECT FROM events")


@pytest.mark.long
async def test_a_run_and_its_event_that_reach_two_hosts_at_once_always_meet(system):
    flow = workflow()
    flow.wait(PAPER)
    (app := App()).add_workflow(flow)
    await system.publish(app)
    one, other = (
        await system.client("acme/maker"),
        await system.client("acme/maker", host=await system.add_host()),
    )

    async def race(case):
        run, _ = await asyncio.gather(
            one.submit("case", Claim(case=case)),
            other.send("paper", Paper(text=case), reference=f"case={case}"),
        )
        return run.run_id

    runs = [await race(str(case)) for case in range(10)]
    runs += await asyncio.gather(*(race(str(case)) for case in range(10, 40)))
    assert {(await one.get_run(it)).stop_reason for it in runs} == {"completed"}


class Visit(BaseModel):
    on: date
    at: datetime | None = None
    link: AnyUrl | None = None


async def test_w2_a_date_that_no_step_could_read_does_not_use_up_the_wait(office):
    flow = workflow()
    flow.wait(Event("visit", Visit))
    await office.start(flow)
    for visit in ({"on": "31/12/2030"}, {"on": "2030-02-30"}, {"on": "2030-12-31", "at": "noon"}):
        for reference in ("case=17", "case=none"):
            with pytest.raises(InvalidInput, match="is not valid"):
                await office.maker.send("visit", visit, reference=reference)
    lenient = {"on": "2030-12-31", "at": "2030-12-31 09:00", "link": "https://bücher.example/a b"}
    await office.maker.send("visit", lenient, reference="case=17")
    assert await office.ending() == ("completed", lenient)


async def test_a_late_event_that_is_sent_again_reaches_the_run_that_has_replaced_its_own(office, skills):
    first = await office.start(waiting(skills))
    await office.operator.cancel(first.run_id, reason="They will apply again.")
    assert [(await send(office, key="k")).is_repeat for _ in range(2)] == [False, True]
    second = await office.start()
    receipts = [await send(office, key="k") for _ in range(2)]
    assert [(it.outcome, it.run_id) for it in receipts] == [("delivered", second.run_id)] * 2
    assert (await used(office), len(await office.records("event.late", first.run_id))) == ("Here.", 1)


async def test_an_event_that_has_no_run_can_be_held_and_erased(office, skills):
    await office.publish(waiting(skills))
    await send(office)
    hold = await office.auditor.place_hold(reference="case=17", reason="A suit.")
    with pytest.raises(Conflict, match="legal hold"):
        await office.erase(reference="case=17")
    released = await office.client("admin").release_hold(hold.hold_id, reason="Settled.")
    await office.client("admin2").second(released, reason="Yes.")
    await office.erase(reference="case=17")
    assert not await office.local._core.database.run("SELECT FROM events UNION ALL SELECT FROM kept_events")
