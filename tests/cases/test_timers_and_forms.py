"""A run waits for a time, or for a person's typed answer."""

from datetime import UTC, datetime, timedelta

import pytest

from foureyes import Conflict, Form, InvalidInput, NotFound, Refused, Timer
from foureyes.engine.events import Expired
from tests.cases.office import DETAILS, PAUSE, Paper, workflow
from tests.support.engine import Engine, graph_of


async def test_timers_wait_for_a_duration_and_until_a_time_that_a_step_gave(office, skills):
    flow = workflow()
    flow.step(skills.draft)
    flow.wait(PAUSE)
    flow.wait(Timer("due", until="draft.pay_at"))
    flow.step(skills.echo)
    pay_at = datetime.now(UTC) + timedelta(days=40)
    await office.start(flow, pay_at=pay_at)
    await office.local.advance(minutes=59)
    assert [it.step_id.split(".")[1] for it in (await office.rest()).waits] == ["pause"]
    await office.local.advance(minutes=1)
    assert [datetime.fromisoformat(it.until) for it in (await office.rest()).waits] == [pay_at]
    await office.local.advance(days=40)
    stop_reason, output = await office.ending()
    assert (stop_reason, output["payee"]) == ("completed", "ann")


@pytest.mark.parametrize(
    ("value", "until"),
    [
        ("2030-03-01T09:00:00+01:00", "2030-03-01T08:00:00+00:00"),
        ("2030-03-01 08:00Z", "2030-03-01T08:00:00+00:00"),
        ("2030-03-01", "2030-03-01T00:00:00+00:00"),
        ("P2D", "2030-01-03T00:00:00+00:00"),
        ("1999-01-01", "2030-01-01T00:00:00+00:00"),
        *[
            (it, None)
            for it in ("2030-03-01T09:00:00", "01/03/2030", "9999-01-01", "P9999999Y", "", None, 5, {})
        ],
    ],
)
def test_a_time_that_could_mean_several_things_ends_the_run(value, until):
    engine = Engine(graph_of({"kind": "timer", "name": "due", "until": "request.at"}), {"at": value})
    if until:
        assert engine.step("due").until == until
    else:
        assert (engine.run.stop_reason, "is not a time with its offset" in engine.run.detail) == (
            "failed",
            True,
        )


async def test_a_form_is_in_its_groups_inbox_and_whoever_fills_it_in_cannot_approve(office, skills):
    flow = workflow()
    flow.step(skills.draft)
    details = flow.wait(DETAILS)
    flow.gate("check", subject=details, group="risk")
    await office.start(flow)
    checker = office.client("checker1")
    [form], [as_maker] = await checker.list_forms(mine=True), await office.maker.list_forms(office.run_id)
    assert (form.prompt, form.schema["required"], form.subject["payee"]) == (
        "What did they say?",
        ["text"],
        "ann",
    )
    assert (form.objection, await office.maker.list_forms(mine=True)) == (None, [])
    with pytest.raises(Refused, match=as_maker.objection):
        await office.maker.fill(form.form_id, Paper(text="Mine."))
    with pytest.raises(InvalidInput, match="'text' must be text"):
        await checker.fill(form.form_id, {"text": 7})
    with pytest.raises(NotFound):
        await office.local.client("globex/checker1").fill(form.form_id, Paper(text="Ours."))

    await checker.fill(form.form_id, Paper(text="They paid twice."))
    with pytest.raises(Conflict, match="filled in already"):
        await office.client("checker2").fill(form.form_id, Paper(text="They did not."))
    assert await checker.list_forms() == []
    with pytest.raises(Refused, match="had a hand"):
        await office.vote()
    await office.vote("checker2")
    assert await office.ending() == ("completed", {"text": "[masked]"})


async def test_a_form_that_expires_is_a_branch_and_takes_no_late_answer(office, skills):
    flow = workflow(sensitive=["payee"])
    asked = flow.wait(Form("asked", Paper, person="requester", expires="3d"))
    flow.end("answered")
    flow.wait(Form("boss", Paper, person="acme/operator"), after=asked.on("expired"))
    await office.start(flow)
    [form] = await office.maker.list_forms(mine=True)
    assert (form.person, form.is_masked, form.request["payee"], form.subject["payee"]) == (
        "acme/maker",
        True,
        "[masked]",
        "[masked]",
    )
    office.local._core.database.clock_offset += timedelta(days=3)  # with no sweep
    with pytest.raises(Conflict, match="has expired"):
        await office.maker.fill(form.form_id, Paper(text="Sorry."))
    assert [it.name for it in await office.operator.list_forms(mine=True)] == ["boss"]
    await office.operator.cancel(office.run_id, reason="Enough.")
    assert await office.operator.list_forms() == []
    assert (await office.ending())[0] == "cancelled"


async def test_forms_are_listed_a_page_at_a_time(office):
    flow = workflow()
    flow.wait(DETAILS)
    runs = [(await office.start(flow if not it else "case")).run_id for it in range(3)]
    first = await office.client("checker1").list_forms(mine=True, limit=2)
    rest = await office.client("checker1").list_forms(mine=True, after=first[-1].form_id)
    assert [it.run_id for it in (*first, *rest)] == runs


async def test_the_test_kits_clock_stops_at_each_time_on_its_way(office):
    flow = workflow()
    pause = flow.wait(PAUSE)
    flow.loop(pause, to=pause, when="request.payee == 'ann'", max_rounds=5)
    await office.start(flow)
    await office.local.advance(hours=3.5)
    assert [it.round for it in (await office.rest()).steps] == [1, 2, 3, 4]


def test_reminders_that_fall_due_during_an_outage_are_one():
    engine = Engine(graph_of({"kind": "event", "name": "news", "remind": "1d"}))
    engine.now += timedelta(days=3.5)
    assert [it.event_type for it in engine.apply(Expired("news", 1)).entries] == ["wait.reminded"]
    assert engine.step("news").due_at == engine.now + timedelta(days=0.5)


@pytest.mark.long
@pytest.mark.parametrize("whom", [{"group": "rsik"}, {"person": "acme/nobody"}, {"person": "acme/auditor"}])
async def test_a_run_warns_of_a_form_that_nobody_can_fill_in(office, whom):
    flow = workflow()
    flow.wait(Form("lost", Paper, **whom))
    flow.wait(DETAILS, after=[])
    [warning] = (await office.start(flow)).warnings
    assert warning.startswith("Nobody can fill in the form 'lost'") and all(
        it in warning for it in whom.values()
    )
