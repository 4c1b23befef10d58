"""What the verifier and the apply worker make of a host that lies about a fork."""

import pytest

from foureyes import Tiers, usd
from tests.cases.office import TIERS, workflow
from tests.evidence.test_controls import drop, edit, of
from tests.forks.desk import paying


def without(field):
    def change(records):
        del of(records, "run.submitted")[-1]["data"][field]
        return records

    return change


def _kept_later(records):
    of(records, "step.kept")[0]["ts"] = records[-1]["ts"]
    return records


def _kept_another(records):
    other = of(records, "vote.cast")[-1]["payload_digest"]
    of(records, "run.submitted")[-1]["payload_digest"] = other
    return records


def _on_the_old_approval(records):
    first, second = of(records, "effect.started")
    second["data"]["gate"] = first["data"]["gate"]
    return records


@pytest.mark.long
async def test_the_verifier_holds_a_fork_to_its_runs_authors_effects_and_outputs(desk, skills):
    first = await desk.start(paying(skills), amount=usd(50))
    await desk.ending()
    await desk.fork("judge")
    await desk.vote()
    await desk.ending()
    assert desk.verdict.cautions == []
    fork, desk.run_id, effect = desk.run_id, first.run_id, f"{first.run_id}.pay.1"
    undone = edit("run.forked", data={"undone": [effect]})
    desk.check_forgeries(
        {
            "nobody approved the repeat": (drop("vote.cast"), "four_eyes"),
            "the first was not shown": (edit("gate.opened", data={"earlier": []}), "repeat"),
            "the first was forgotten": (without("applied"), "repeat"),
            "the first is said to be undone": (lambda it: undone(without("applied")(it)), "repeat"),
            "it rides on the old approval": (_on_the_old_approval, "no_approval"),
            "it rides on the old review": (drop("step.completed", -2), "no_review"),
            "the forker approved": (edit("vote.cast", principal="acme/operator"), "self_approval"),
            "the forker is no author": (
                edit("run.submitted", data={"authors": ["worker/execute"]}),
                "self_approval",
            ),
            "a worker is no author": (
                edit("run.submitted", data={"authors": ["acme/operator"]}),
                "self_approval",
            ),
            "the author applied it": (edit("effect.started", principal="worker/execute"), "self_approval"),
            "another requester": (edit("run.submitted", principal="acme/runtime"), "self_approval"),
            "a maker forked it": (edit("run.forked", principal="acme/maker"), "fork"),
            "nobody forked it": (drop("run.forked"), "fork"),
            "it is not a fork": (without("forked_from"), "fork"),
            "a step was kept later": (_kept_later, "fork"),
            "another request": (_kept_another, "changed_plan"),
            "two runs were open": (drop("run.finished", 0), "repeat"),
        }
    )
    await desk.auditor.export(desk.folder / "one.zip", run_id=fork)
    verdict = desk.verify("one.zip")
    assert verdict.ok and f"What 1 fork inherited is the host's word, first {fork}" in verdict.warnings[-1]


async def test_the_verifier_sees_a_rejection_that_a_fork_has_dropped(desk, skills):
    first = await desk.start(paying(skills))
    await desk.vote(choice="reject")
    await desk.publish(paying(skills, tiers={usd(1_000): 0}))
    await desk.fork(current=True)
    await desk.vote()
    await desk.ending()
    desk.run_id, forgotten = first.run_id, edit("run.submitted", -1, data={"needs_person": False})
    desk.check_forgeries(
        {
            "nobody approved": (drop("vote.cast"), "four_eyes"),
            "and it was not needed": (lambda it: forgotten(drop("vote.cast")(it)), "four_eyes"),
        }
    )


async def test_the_verifier_needs_a_person_before_a_repeat_that_has_no_gate(desk, skills):
    flow = workflow()
    draft = flow.step(skills.draft)
    flow.gate("check", subject=draft, group="risk", tiers=Tiers("draft.amount", TIERS))
    flow.step(skills.notify, sees=[draft], needs_approval=False)
    await desk.start(flow, amount=usd(50))
    await desk.fork("notify")
    await desk.vote()
    await desk.ending()
    desk.check_forgeries(
        {
            "nobody approved": (drop("vote.cast"), "repeat"),
            "the forker approved": (edit("vote.cast", principal="acme/operator"), "repeat"),
            "an outsider approved": (edit("vote.cast", principal="acme/auditor"), "repeat"),
        }
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("lie", "told"), [("alone", "nobody signed for a repeat"), ("forker", "a hand in starting")]
)
async def test_an_apply_worker_refuses_a_repeat_that_no_other_person_signed(
    desk, skills, monkeypatch, lie, told
):
    both = await desk.local.add_identity("acme/both", ["operator", "checker"], groups=["risk"])
    await desk.local.require_signatures()
    first = await desk.start(paying(skills), amount=usd(50))
    if lie == "alone":
        monkeypatch.setattr("foureyes.engine.gates.earlier_at", lambda *_: {})
    else:
        monkeypatch.setattr("foureyes.engine.eligibility.Panel.objection", lambda *_: None)
    desk.run_id = (await both.fork(first.run_id, from_step="check", reason="Again.")).run_id
    if lie == "forker":
        await desk.vote("both")
    assert (await desk.rest()).state == "blocked"
    [letter] = await desk.operator.list_dead_letters()
    assert told in letter.error and skills.done == ["pay ann 50"]
