"""Once a person has asked for changes or overridden a step, no gate passes by itself."""

from pathlib import Path

import pytest

from foureyes import Refused, StepFailed
from foureyes.evidence.bundle import Bundle
from tests.evidence.test_controls import drop, edit, of
from tests.support.payments import gate_of, settled, vote
from tests.support.two_effects import TwoEffects, ask, ask_for, override_plan


@pytest.fixture
def desk(bare_desk):
    return bare_desk


@pytest.fixture
async def refunds(desk):
    await desk.system.deploy((refunds := TwoEffects()).app, without=["audit"])
    return refunds


async def approve_both(system, run):
    for _ in range(2):
        gate = await gate_of(system, await settled(system, run))
        assert gate.seats == {"risk": 1}
        await vote(system, "acme/checker2", gate)
    assert (await settled(system, run)).stop_reason == "completed"


def unapproved(records):
    """As a host would have written it that let the low tier pass by itself."""
    for record in of(records, "gate.opened")[-2:]:
        record["data"].update(seats={}, quorum=0)
        del record["data"]["needs_person"]
    return drop("vote.cast")(drop("vote.cast")(records))


def unmarked(records):
    del of(records, "run.submitted")[-1]["data"]["edition"]
    return unapproved(records)


async def test_a_checker_cannot_talk_a_plan_down_into_the_tier_that_needs_nobody(desk, refunds):
    system = desk.system
    assert (await ask(system, "90")).stop_reason == "completed"
    run = await ask_for(system, await ask(system, "5000"), "90")
    assert (run.state, len(refunds.bank)) == ("waiting", 2)
    with pytest.raises(Refused, match="asked for changes"):
        await vote(system, "acme/checker1", await gate_of(system, run))
    await approve_both(system, run)

    path = await desk.export()
    assert (desk.verify(path).ok, (await desk.auditor.replay(run.run_id)).identical) == (True, True)
    assert "because a person had asked for changes" in await desk.told(run)
    assert desk.failures(path, unapproved) == [("controls", "four_eyes")]
    assert desk.failures(path, unmarked) == [("controls", "four_eyes")]
    assert desk.failures(path, edit("vote.cast", principal="acme/checker1")) == [
        ("controls", "self_approval")
    ]
    assert desk.failures(path, edit("vote.cast", principal="acme/auditor")) == [("controls", "quorum")]
    assert desk.failures(path, edit("run.submitted", data={"edition": 99})) == [("integrity", "format")]


@pytest.mark.long
async def test_two_operators_cannot_override_their_way_past_every_checker(desk, refunds):
    refunds.before["plan"] = StepFailed("The model is away.")
    run = await override_plan(desk.system, await ask(desk.system))
    assert (run.state, refunds.bank) == ("waiting", {})
    await approve_both(desk.system, run)

    path = await desk.export(run_id=run.run_id)
    assert (desk.verify(path).ok, (await desk.auditor.replay(run.run_id)).identical) == (True, True)
    assert desk.failures(await desk.export(), unapproved) == [("controls", "four_eyes")]


def test_the_first_edition_s_sample_holds_gates_that_passed_by_themselves_after_people_stepped_in():
    """test_replay.py checks that it still verifies and replays."""
    with Bundle(Path(__file__).with_name("histories") / "edition-1.zip") as bundle:
        told = [
            it.data.get("choice", it.data.get("quorum", it.event_type))
            for it in bundle.records()
            if it.event_type in ("vote.cast", "step.overridden", "gate.opened")
        ]
    assert told == [2, "request_changes", 0, 0, 1, "approve", "step.overridden", 0, 0, 0, 0]
