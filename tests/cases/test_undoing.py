"""One approval covers several effects, and the earlier are undone when a later one has surely failed."""

import pytest

from foureyes import Conflict, Retry, Stale, StepFailed
from tests.cases.office import workflow
from tests.evidence.test_controls import drop, edit, of
from tests.support.system import until

APPLIED, UNDONE = ["pay ann 500", "book ann 500"], ["unbook ann 500", "unpay ann 500"]
NO_ADDRESS = StepFailed("They have no address.")


def shared(skills, last="write", undo_on_failure=True, **options):
    flow = workflow(**options)
    flow.gate("check", subject=flow.request, group="risk", expires="1d", undo_on_failure=undo_on_failure)
    flow.step(skills.pay)
    flow.step(skills.book, same_approval=True)
    flow.step(getattr(skills, last), name="last", same_approval=True, retry=Retry(attempts=2, backoff="1ms"))
    return flow


async def approved(office, **options):
    await office.start(shared(office.skills, **options))
    await office.vote()
    return await office.rest()


def move(event_type, at, before):
    def change(records):
        record, other = of(records, event_type)[at], of(records, event_type)[before]
        records.remove(record)
        records.insert(records.index(other), record)
        return records

    return change


def again(at, step):
    def change(records):
        record = of(records, "effect.started")[at]
        copy = {**record, "data": {**record["data"], "step": f"{record['run_id']}.{step}"}}
        records.insert(records.index(of(records, "run.finished")[0]), copy)
        return records

    return change


async def test_one_approval_runs_its_effects_in_order_and_the_approver_is_told(office, skills):
    await office.start(shared(skills))
    gate = await office.gate()
    assert (gate.effects, gate.undo_on_failure) == (("pay", "book", "write"), True)
    await office.vote()
    assert (await office.ending())[0] == "completed"
    assert skills.done == [*APPLIED, "write ann 500"]

    def another_plan(records):
        of(records, "effect.started")[-1]["data"]["digest"] = of(records, "step.completed")[0][
            "payload_digest"
        ]
        return records

    undo = {"step": f"{office.run_id}.book_undo.1", "undoes": f"{office.run_id}.book.1"}
    office.check_forgeries(
        {
            "an effect twice": (again(0, "pay.2"), "reused"),
            "a later effect twice": (again(1, "book.2"), "reused"),
            "out of order": (move("effect.started", 2, 0), "order"),
            "before the last had ended": (drop("step.completed", 1), "order"),
            "another plan": (another_plan, "changed_plan"),
            "an undo with no failure": (edit("effect.started", data=undo), "undo"),
        }
    )


@pytest.mark.long
@pytest.mark.parametrize(
    "fault", [NO_ADDRESS, Stale("They have no address."), OSError("They have no address.")]
)
async def test_a_failure_for_good_undoes_the_earlier_effects_in_reverse(office, skills, fault):
    skills.faults["write"] = fault
    await approved(office, rollback_on_failure=True)
    stop_reason, output = await office.ending()
    assert (stop_reason, output["message"], skills.done) == (
        "undone",
        "They have no address.",
        APPLIED + UNDONE,
    )
    assert (await office.operator.list_dead_letters(), await office.records("rollback.refused")) == ([], [])
    told = " ".join(it.text for it in await office.auditor.explain(office.run_id))
    assert ("not as its plan assumed" in told) == isinstance(fault, Stale) != ("had not been applied" in told)
    with pytest.raises(Conflict, match="begun to undo"):
        await office.operator.redrive(f"{office.run_id}.last.1")
    with pytest.raises(Conflict, match="no applied effect left"):
        await office.operator.roll_back(office.run_id, reason="Again.")


async def test_each_forgery_of_an_undo_fails_by_its_rule(office, skills):
    skills.faults["write"] = NO_ADDRESS
    await approved(office)
    await office.ending()
    office.check_forgeries(
        {
            "while the outcome is unknown": (drop("step.stale"), "undo"),
            "in the wrong order": (move("effect.started", -1, -2), "undo"),
            "twice": (again(-1, "pay_undo.2"), "undo"),
            "of another effect": (edit("effect.started", data={"undoes": f"{office.run_id}.book.1"}), "undo"),
            "in a run that was cancelled": (edit("run.stopping", data={"stop_reason": "cancelled"}), "undo"),
            "with no approval": (drop("vote.cast"), "quorum"),
            "the failed effect after all": (again(2, "last.1"), "order"),
        }
    )


async def test_an_effect_that_raises_after_it_was_applied_undoes_nothing(office, skills):
    skills.faults_after["write"] = NO_ADDRESS
    await approved(office)
    assert ((await office.ending())[0], skills.done) == ("completed", [*APPLIED, "write ann 500"])


@pytest.mark.long
async def test_an_unknown_outcome_blocks_until_two_operators_settle_it(office, skills):
    skills.faults["blind"] = NO_ADDRESS
    assert (await approved(office, last="blind")).state == "blocked"
    [letter] = await office.operator.list_dead_letters()
    assert (letter.cause, skills.done) == ("unknown_outcome", APPLIED)
    change = await office.operator.settle(letter.id, applied=False, reason="The post room has nothing.")
    await office.client("operator2").second(change, reason="I looked too.")
    assert ((await office.ending())[0], skills.done) == ("undone", APPLIED + UNDONE)


async def test_a_lookup_that_cannot_answer_blocks_and_a_redrive_goes_on(office, skills):
    class Outage(StepFailed):
        def __bool__(self):
            skills.faults["look up write"] = NO_ADDRESS  # from the moment that the effect is called
            return True

    skills.faults["write"] = Outage()
    assert ((await approved(office)).state, skills.done) == ("blocked", APPLIED)
    skills.faults.clear()
    await office.operator.redrive(f"{office.run_id}.last.1")
    assert ((await office.ending())[0], skills.done) == ("completed", [*APPLIED, "write ann 500"])


@pytest.mark.long
@pytest.mark.parametrize(("fault", "undo_on_failure"), [("pay", True), ("write", False)])
async def test_a_failure_with_nothing_to_undo_is_a_dead_letter(office, skills, fault, undo_on_failure):
    skills.faults[fault] = NO_ADDRESS
    assert (await approved(office, undo_on_failure=undo_on_failure)).state == "blocked"
    assert not [it for it in skills.done if it.startswith("un")]


async def test_an_approval_that_lapses_half_way_undoes_what_it_had_let_run(office, skills):
    await office.start(shared(skills))
    await office.operator.halt(skill="write", reason="Wait.")
    await office.vote()
    await until(lambda: skills.done == APPLIED)
    await office.local.advance(days=2)
    await office.operator.unhalt(skill="write", reason="Go.")
    stop_reason, output = await office.ending()
    assert (stop_reason, "lapsed" in output["message"], skills.done) == ("undone", True, APPLIED + UNDONE)


@pytest.mark.long
@pytest.mark.parametrize("fault", [StepFailed("The bank refuses."), Stale("The bank refuses.")])
async def test_an_undo_that_fails_is_a_dead_letter_which_outlives_the_approval(office, skills, fault):
    skills.faults = {"write": NO_ADDRESS, "unpay": fault}
    assert (await approved(office)).state == "blocked"
    [letter] = await office.operator.list_dead_letters()
    assert (letter.id, skills.done) == (f"{office.run_id}.pay_undo.1", [*APPLIED, UNDONE[0]])
    await office.local.advance(days=30)
    del skills.faults["unpay"]
    await office.operator.pause(office.run_id, reason="Let me look.")
    await office.operator.redrive(letter.id)
    await office.local.settle()
    assert skills.done == [*APPLIED, UNDONE[0]]
    await office.operator.resume(office.run_id, reason="Go.")
    assert ((await office.ending())[0], skills.done) == ("undone", APPLIED + UNDONE)


async def test_an_undo_can_be_given_up_and_a_later_rollback_skips_what_was_undone(office, skills):
    skills.faults = {"write": NO_ADDRESS, "unpay": NO_ADDRESS}
    await approved(office)
    receipt = await office.operator.cancel(office.run_id, reason="By hand.")
    assert {it.split(".")[1] for it in receipt.effects} == {"pay", "pay_undo"}
    assert (await office.ending())[0] == "cancelled"
    assert "with 'pay' not undone" in (await office.rest()).detail
    skills.faults.clear()
    rollback = await office.operator.roll_back(office.run_id, reason="The rest.")
    await office.vote(run_id=rollback.run_id)
    await office.ending(rollback.run_id)
    assert skills.done == APPLIED + UNDONE


async def test_the_approver_is_warned_if_no_worker_could_undo_what_the_definition_promises(office, skills):
    flow = workflow()
    flow.gate("check", subject=flow.request, group="risk", undo_on_failure=True)
    flow.step(skills.notify)
    flow.step(skills.pay, same_approval=True)
    flow._nodes["notify"]["undo"] = True  # as a file may claim
    await office.start(flow)
    assert await until(lambda: warnings(office, 1)) == ["No connected worker has apply/notify-undo@1"]


async def warnings(office, count):
    """Workers are on the roster only a moment after they connect."""
    found = [it.partition(",")[0] for it in (await office.gate()).warnings]
    return len(found) == count and found


@pytest.mark.slow
async def test_an_effect_that_may_still_be_running_is_looked_up_a_minute_later_by_any_host(office, skills):
    flow, skills.faults["write"] = workflow(), TimeoutError
    flow.gate("check", subject=flow.request, group="risk", undo_on_failure=True)
    flow.step(skills.pay)
    flow.step(skills.write, same_approval=True, timeout="4s", retry=Retry(attempts=1))
    await office.start(flow)
    await office.vote()
    await until(lambda: office.records("step.dead"))
    await office.local.advance(seconds=30)
    assert skills.done == APPLIED[:1]
    office.local._core.cache.drop([office.run_id])
    await office.local.advance(seconds=31)
    assert ((await office.rest()).stop_reason, skills.done) == ("undone", [APPLIED[0], UNDONE[1]])
