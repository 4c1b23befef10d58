"""What a bundle shows of schedules."""

from datetime import UTC, datetime

import pytest

from foureyes import verify
from tests.support.bundles import forged
from tests.support.payments import one_step


def edit(event_type, data, at=-1, **fields):
    def change(records):
        record = [it for it in records if it["event_type"] == event_type][at]
        record.update(fields, data=record["data"] | data)
        return records

    return change


def drop(event_type):
    return lambda records: [it for it in records if it["event_type"] != event_type]


def last_run(data, **fields):
    return edit("run.submitted", data, at=-2, **fields)  # the very last is the removal's


FORGED_RUNS = {
    "a time with two runs": last_run({"parent": "schedule/nightly@2027-03-01T02:30:00Z"}),
    "a time before those agreed": last_run({"parent": "schedule/nightly@2027-02-01T02:30:00Z"}),
    "a time that had not come": last_run({"parent": "schedule/nightly@2027-03-09T02:30:00Z"}),
    "no such schedule": last_run({"parent": "schedule/weekly@2027-03-03T02:30:00Z"}),
    "another requester": last_run({}, principal="acme/operator"),
    "its seconder not an author": last_run({"authors": ["acme/admin"]}),
    "during a pause": drop("schedule.resumed"),
    "after its removal": edit("schedule.removed", {}, ts="2027-03-03T00:00:00.000000Z"),
}


@pytest.fixture
async def history(office, tmp_path):
    """A backfill, a pause, a run and a removal. Gives the bundle."""
    await office.system.deploy(one_step())
    await office.set(backfill_from=(since := datetime(2027, 3, 1, tzinfo=UTC)))
    await office.operator.backfill("nightly", since=since, reason="The first.")
    await office.operator.pause_schedule("nightly", reason="Year end.")
    await office.go_to("2027-03-02T02:30")
    await office.operator.resume_schedule("nightly", reason="Done.")
    await office.go_to("2027-03-03T02:30")
    await office.admin2.second(await office.admin.remove_schedule("nightly", reason="Over."), reason="Yes.")
    assert [(await office.maker.result(it.run_id)).stop_reason for it in await office.runs()] == [
        "completed"
    ] * 2
    await (await office.system.client("acme/auditor")).export(path := tmp_path / "all.zip")
    return path


def failures(office, path, change=None):
    witness = office.system.witness
    verdict = verify(forged(path, witness, change) if change else path, (witness / "witness.pub").read_text())
    return [(it.check, it.rule) for it in verdict.failures]


async def test_scheduled_runs_verify_and_replay_and_a_change_made_alone_does_not_verify(office, history):
    auditor = await office.system.client("acme/auditor")
    assert failures(office, history) == []
    assert [(await auditor.replay(it.run_id)).identical for it in await office.runs()] == [True, True]
    for event_type in ("schedule.set", "schedule.removed"):
        alone = edit(event_type, {"seconded_by": ["acme/admin"]})
        assert failures(office, history, alone) == [("controls", "four_eyes")]


async def test_a_run_that_its_schedule_could_not_have_started_does_not_verify(office, history):
    found = {name: failures(office, history, change) for name, change in FORGED_RUNS.items()}
    assert found == {name: [("controls", "schedule")] for name in FORGED_RUNS}


async def test_one_run_is_explained_and_verified_with_its_schedule(office, history):
    auditor, [_, run] = await office.system.client("acme/auditor"), await office.runs()
    told = " ".join(it.text for it in await auditor.explain(run.run_id))
    assert "It came from the schedule 'nightly', for 2027-03-03T02:30:00Z." in told
    await auditor.export(path := history.with_name("one.zip"), run_id=run.run_id)
    assert failures(office, path) == []
