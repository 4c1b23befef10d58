"""An approver lowers a named amount and approves it. Any other edit is reviewed and approved by others."""

import pytest

from foureyes import Conflict, InvalidInput, Money, Refused, Tiers, usd
from tests.actions.test_forgeries import then
from tests.cases.office import TIERS, workflow
from tests.evidence.test_controls import drop, edit, of


def amendable(skills, name="case", **options):
    flow = workflow(name)
    plan = flow.step(skills.draft, name="plan")
    flow.review(skills.judge, subject=plan)
    options = {"tiers": Tiers("plan.amount", TIERS), "may_lower": ["plan.amount"]} | options
    flow.gate("check", subject=plan, group="risk", **options)
    flow.step(skills.pay)
    flow.step(skills.echo, sees=[plan])
    return flow


async def test_lowering_voids_earlier_votes_counts_as_an_approval_and_leaves_the_review(office, skills):
    await office.start(amendable(skills), amount=usd(9_000))
    first = await office.gate()
    await office.vote("checker1")
    await office.vote("checker2", amend={"amount": {"amount": "5000"}})
    again = {"digest": first.digest, "reason": "In order.", "amend": {"amount": usd(5_000)}}
    assert (await office.client("checker2").vote(first.gate_id, "approve", **again)).unchanged
    with pytest.raises(Conflict, match="not of the plan at this gate"):
        await office.client("checker3").vote(first.gate_id, "approve", **again)
    gate = await office.gate()
    assert (gate.may_lower, gate.approvers, gate.quorum) == (("amount",), ("acme/checker2",), 2)
    assert (gate.amended_by, gate.original, gate.subject["amount"]["amount"]) == (
        "acme/checker2",
        first.subject,
        "5000.00",
    )
    with pytest.raises(Conflict, match="not of the plan at this gate"):
        await office.client("checker3").vote(
            first.gate_id, "approve", digest=first.digest, reason="As it was."
        )
    await office.vote("checker1")

    _, output = await office.ending()
    assert (skills.done, len(skills.reviewed), output["amount"]["amount"]) == (["pay ann 5000"], 1, "5000.00")
    [amended], [drafted, *_] = await office.records("gate.amended"), await office.records("step.completed")
    assert (drafted.payload, amended.payload) == (first.subject, gate.subject)
    assert (await office.auditor.get_step(f"{office.run_id}.pay.1")).inputs[0].value == gate.subject


async def test_a_plan_that_is_lowered_to_a_tier_of_nobody_has_its_lowerers_approval(office, skills):
    await office.local.set_rules(
        {"limits": {"people": {"acme/checker1": [{"amount": "60", "currency": "USD"}]}}}
    )
    await office.start(amendable(skills), amount=usd(9_000))
    with pytest.raises(Refused, match="approval limit"):
        await office.vote(amend={"amount": usd(61)})
    await office.vote(amend={"amount": usd(50)})
    await office.ending()
    [closed] = await office.records("gate.closed")
    assert (skills.done, closed.data["approvers"]) == (["pay ann 50"], ["acme/checker1"])


async def test_an_amendment_that_nobody_could_approve_is_refused_and_changes_nothing(office, skills):
    run = await office.start(amendable(skills))
    for amend, cause in [
        ({"amount": usd(0)}, "above zero"),
        ({"amount": usd(-5)}, "above zero"),
        ({"amount": Money(amount="5", currency="EUR")}, "in its currency"),
        ({"amount": usd(10_001)}, "the top tier"),
        ({"amount": {"amount": "1.001"}}, "decimal places"),
        ({"amount": 5}, "'amount' must be an object"),
        ({"ammount": usd(5)}, "no field `ammount`"),
        ({"amount": usd(5), "payee": "[masked]"}, "`payee` would become"),
        ([], "it must be an object"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            await office.vote(amend=amend)
    with pytest.raises(InvalidInput, match="Only an approval"):
        await office.vote(choice="reject", amend={"amount": usd(5)})
    assert (await office.rest()).seq == run.seq
    with pytest.raises(Refused, match="requester"):
        await office.vote("maker", amend={"amount": usd(5)})

    await office.vote(amend={"amount": {"amount": "500"}, "payee": "ann"})
    await office.ending()
    assert (skills.done, await office.records("gate.amended")) == (["pay ann 500"], [])


@pytest.mark.long
@pytest.mark.parametrize(
    ("amend", "paid"),
    [({"amount": usd(600)}, "pay ann 600"), ({"amount": usd(50), "payee": "bob"}, "pay bob 50")],
)
async def test_any_other_edit_is_reviewed_again_and_needs_someone_else(office, skills, amend, paid):
    await office.start(amendable(skills))
    await office.vote(amend=amend)
    gate = await office.gate()
    assert (gate.approvers, gate.quorum, gate.amended_by, skills.done) == ((), 1, "acme/checker1", [])
    assert skills.reviewed[1].model_dump(mode="json") == gate.subject
    with pytest.raises(Refused, match="had a hand"):
        await office.vote()
    await office.vote("checker2")
    await office.ending()
    assert skills.done == [paid]


async def test_an_edit_of_the_request_passes_the_gates_before_it_again(office, skills):
    flow = workflow()
    flow.gate("first", subject=flow.request, group="risk")
    flow.gate("second", subject=flow.request, group="risk")
    flow.step(skills.pay)
    flow.gate("third", subject=flow.request, group="risk")
    await office.start(flow)
    await office.vote("checker1")
    await office.vote("checker2", amend={"amount": usd(5)})  # which this gate does not name
    assert (await office.gate()).gate_id.endswith(".first.2")
    await office.vote("checker1")
    await office.vote("checker3")
    with pytest.raises(Conflict, match="'pay' has begun"):
        await office.vote(amend={"payee": "bob"})
    await office.vote()
    await office.ending()
    assert skills.done == ["pay ann 5"]


async def test_no_approver_can_amend_a_change_to_the_controls(office):
    change = await office.client("admin").set_rules({"retention_days": 900})
    with pytest.raises(Refused, match="cannot be changed"):
        await office.client("admin2").vote(
            change.gate_id,
            "approve",
            digest=change.digest,
            reason="Less.",
            amend={"rules": {"retention_days": 0}},
        )


async def test_a_workflow_cannot_let_an_amount_be_lowered_that_the_effects_guard_does_not(office, skills):
    await office.publish(amendable(skills, may_lower=[]))
    with pytest.raises(Conflict, match=r"when `subject\.amount` is lowered"):
        await office.publish(amendable(skills, "looser"))


def call_it_lowered(records):
    """The editor's own approval is then all that the edited plan gets."""
    amended, [edited, *_] = of(records, "gate.amended")[0], of(records, "vote.cast")
    amended["data"]["is_lowered"], edited["data"]["choice"] = True, "approve"
    return records


def pay_the_plan_before(records):
    of(records, "effect.started")[0]["data"]["digest"] = of(records, "gate.amended")[-1]["data"]["replaces"]
    return records


def keep_a_void_vote(records):
    _, void, _, last = of(records, "vote.cast")
    records[records.index(last)] = void
    return records


def raise_it_instead(records):
    """The two amendments' plans change places, so that the second goes up."""
    first, second = (it["payload_digest"] for it in of(records, "gate.amended"))
    swap = {first: second, second: first}
    for it in records:
        it["payload_digest"] = swap.get(it["payload_digest"], it["payload_digest"])
        it["data"].update(
            {
                key: swap.get(it["data"][key], it["data"][key])
                for key in {"digest", "replaces"} & it["data"].keys()
            }
        )
    return records


def skip_the_second_review(records):
    again = [it for it in of(records, "step.completed") if "choice" in it["data"]][-1]
    return [it for it in records if it is not again]


async def test_each_forgery_of_an_amendment_fails_by_its_rule(office, skills):
    await office.start(amendable(skills), amount=usd(9_000))
    await office.vote("checker1", amend={"payee": "bob"})
    await office.vote("checker2")
    await office.vote("checker3", amend={"amount": usd(5_000)})
    await office.vote("checker2")
    await office.ending()
    forgeries = {
        "an edit passed off as a lowering": (call_it_lowered, "changed_plan"),
        "a raise passed off as a lowering": (raise_it_instead, "changed_plan"),
        "the plan before it was lowered": (pay_the_plan_before, "changed_plan"),
        "no record of the amendment": (drop("gate.amended"), "changed_plan"),
        "a void vote counted": (keep_a_void_vote, "changed_plan"),
        "the editor's own approval": (edit("vote.cast", principal="acme/checker1"), "self_approval"),
        "lowered by the requester": (edit("gate.amended", principal="acme/maker"), "self_approval"),
        "edited by an outsider": (edit("gate.amended", 0, principal="acme/operator"), "self_approval"),
        "no second review": (skip_the_second_review, "no_review"),
        "a lower tier": (
            then(edit("gate.amended", data={"seats": {"risk": 1}}), drop("vote.cast")),
            "quorum",
        ),
    }
    office.check_forgeries(forgeries)
