"""What the notifier and AgentChat's stream say of waits, amendments and undoing."""

import json

import pytest

from foureyes import ChildRun, RunHandle, usd
from foureyes_agents import stream_run
from foureyes_workers.notifier.notices import classify, classify_undo, notice_of
from tests.cases.office import DETAILS, PAPER, PAUSE, Paper, workflow
from tests.cases.test_amendments import amendable
from tests.cases.test_undoing import NO_ADDRESS, approved, shared
from tests.support.system import until


async def notices(office):
    """Of all but changes to the controls, each as its type and what is particular to it."""
    await office.local.settle()
    records, dead, undoing, told = [it async for it in office.auditor.tail()], {}, set(), []
    for at, record in enumerate(records):
        for type in filter(None, [classify(records, at, dead), classify_undo(records, at, undoing)]):
            if record.run_id in (None, office.run_id):
                data = json.loads(notice_of(type, record, "").body)["data"]
                assert (f"/forms/{data.get('step_id')}" in data["link"]) == ("person" in data)
                told.append((type, {key: data[key] for key in data.keys() - {"tenant", "run_id", "link"}}))
    return told


async def streamed(office):
    *messages, _ = [it async for it in stream_run(RunHandle(office.run_id, office.maker))]
    return [f"{it.source}: {it.to_text()}" for it in messages]


@pytest.mark.long
async def test_forms_reminders_expiries_and_stray_events_are_told_with_no_payload(office):
    (child := workflow("inner")).wait(PAUSE)
    flow = workflow()
    flow.wait(DETAILS)
    flow.wait(ChildRun(child), sees=flow.request)
    flow.wait(PAUSE)
    flow.wait(PAPER)
    await office.publish(child)
    [form] = (await office.start(flow)).waits
    await office.maker.send("paper", Paper(text="Astray."), reference="case=18")
    await office.client("checker1").fill(form.step_id, Paper(text="So."))
    await office.local.advance(hours=2)
    [paper] = (await office.rest()).waits
    await office.local.advance(days=35)
    await office.maker.send("paper", Paper(text="Late."), run_id=office.run_id)
    await office.local._core.forget()

    first, *_, last = (it.data["until"] for it in await office.records("wait.opened"))
    assert await notices(office) == [
        ("form.opened", {"step_id": form.step_id, "until": first, "groups": ["risk"], "person": None}),
        *[("wait.reminded", {"step_id": paper.step_id, "until": last, "event": "paper"})] * 2,
        ("wait.expired", {"step_id": paper.step_id}),
        ("run.finished", {"stop_reason": "expired"}),
        ("event.late", {"event": "paper"}),
        ("event.dropped", {"event": "paper"}),
    ]
    _, asked, answer, started, ended, _, slept, *rest = await streamed(office)
    assert asked == f"details: It waits for a form from risk, until {first}."
    assert ("[masked]" in answer, "completed" in ended) == (True, True)
    assert [started, slept, *rest] == [
        "inner: It waits for a run of 'inner'.",
        "pause: The wait is over.",
        f"paper: It waits for the event 'paper', until {last}.",
        "paper: The wait has expired.",
    ]


async def test_an_amendment_is_told_and_only_the_stream_has_its_plan(office, skills):
    await office.start(amendable(skills))
    gate = await office.gate()
    await office.vote(amend={"amount": usd(40)})
    [amended] = [it for it in await streamed(office) if "The plan is" in it]
    assert amended.startswith("acme/checker1: The plan is lowered, to {") and '"40.00"' in amended
    told = "gate.amended", {"gate_id": gate.gate_id, "groups": ["risk"], "is_lowered": True}
    assert (await notices(office))[1] == told


async def test_a_failure_that_sets_off_an_undo_at_once_blocks_nothing(office, skills):
    await office.start(shared(skills))
    await office.operator.halt(skill="write", reason="Wait.")
    await office.vote()
    await until(lambda: len(skills.done) == 2)
    await office.local.advance(days=2)
    await office.operator.unhalt(skill="write", reason="Go.")
    undone = [it.split("'")[1] for it in await streamed(office) if it.endswith("is being undone.")]
    assert undone == ["book", "pay"]
    assert [type for type, _ in await notices(office)] == ["gate.opened", "undo.started", "run.finished"]


async def test_an_undo_that_fails_after_a_lookup_is_told_as_blocking_too(office, skills):
    skills.faults = {"write": NO_ADDRESS, "unpay": NO_ADDRESS}
    await approved(office)
    step = {"step_id": f"{office.run_id}.pay_undo.1"}
    assert (await notices(office))[1:] == [
        ("undo.started", {}),
        ("run.blocked", step),
        ("undo.failed", step),
    ]


async def test_an_effect_whose_outcome_no_lookup_can_tell_blocks_its_run(office, skills):
    skills.faults["blind"] = NO_ADDRESS
    await approved(office, last="blind")
    assert (await notices(office))[1:] == [("run.blocked", {"step_id": f"{office.run_id}.last.1"})]
