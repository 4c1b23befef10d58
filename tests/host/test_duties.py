"""Who may decide, up to what amount, and on what grounds."""

import json

import pytest
from pydantic import BaseModel

from foureyes import App, Conflict, Escalation, Money, Quota, Refused, StepContext, usd
from tests.support.payments import Payments, gate_of, settled, submit, vote


class Transfer(BaseModel):
    amount: Money
    country: str


async def transfer(system, amount=500, country="US", *, without=(), **gate):
    """The gate of a run whose request is its plan."""
    app = App()

    @app.effect()
    async def send(ctx: StepContext, plan: Transfer) -> str:
        return "sent"

    flow = app.workflow("transfer", owner="tests", input=Transfer)
    flow.gate("check", subject=flow.request, group="risk", amount="request.amount", **gate)
    flow.step(send)
    await system.deploy(app, without=["audit", *without])
    run = await (await system.client("acme/maker")).submit(
        "transfer", {"amount": usd(amount), "country": country}
    )
    return await gate_of(system, await run.wait())


async def person(system, name, *groups):
    return await system.new_key(name, ["checker"], groups=groups)


ABROAD = [
    Quota(group="legal", when="subject.country != 'US'"),
    Quota(group="risk", quorum=2, when="subject.amount.USD > 100000"),
]


@pytest.mark.parametrize(
    ("amount", "country", "seats"),
    [(1000, "US", {"risk": 1}), (1000, "FR", {"risk": 1, "legal": 1}), ("1000.01", "US", {"risk": 2})],
)
async def test_a_threshold_on_any_field_adds_people(system, amount, country, seats):
    assert (await transfer(system, amount, country, also=ABROAD)).seats == seats


async def test_a_member_of_two_groups_takes_one_place_and_whichever_is_needed(system):
    gate = await transfer(system, country="FR", also=ABROAD)
    both, risk = await person(system, "both", "legal", "risk"), await person(system, "ann", "risk")
    assert (await vote(system, None, gate, token=both)).state == "waiting"
    await vote(system, None, gate, token=risk)
    assert (await settled(system, gate)).stop_reason == "completed"


async def test_two_of_one_group_do_not_stand_for_another(system):
    gate = await transfer(system, country="FR", also=ABROAD)
    assert [(await vote(system, f"acme/checker{n}", gate)).state for n in (1, 2)] == ["waiting"] * 2


async def test_a_person_approves_only_within_the_lowest_limit_that_applies_and_the_vote_records_it(system):
    euros = Money(amount="9999", currency="EUR")
    people = {"acme/checker1": usd("499.99"), "acme/checker2": euros, "acme/checker3": usd(9_999)}
    await system.set_rules({"limits": {"people": people, "groups": {"risk": usd(500)}}})
    gate = await transfer(system)
    for who in ("acme/checker1", "acme/checker2"):
        assert "above the approval limit" in (await (await system.client(who)).list_gates())[0].objection
        with pytest.raises(Refused, match="above the approval limit"):
            await vote(system, who, gate)
    await vote(system, "acme/checker3", gate)

    [cast] = await system.events(gate.run_id, "vote.cast")
    assert (cast.data["roles"], cast.data["version"]) == (["checker"], gate.version)
    assert cast.data["limits"] == {"risk": [{"amount": "500.00", "currency": "USD"}]}


async def test_an_agent_over_its_roles_limit_is_replaced_by_a_person(system, payments):
    await system.set_rules({"limits": {"roles": {"approve": usd(20)}}})
    assert (await submit(system, "20")).stop_reason == "approved"
    run = await submit(system, "20.01")
    assert (await gate_of(system, run)).seats == {"risk": 1}
    [opened] = await system.events(run.run_id, "gate.opened")
    assert opened.data["over_limit"] == [f"{run.run_id}.review.1"]


@pytest.mark.parametrize("is_swept_first", [False, True])
async def test_a_gate_escalates_to_another_group_and_still_expires(system, is_swept_first):
    gate = await transfer(system, quorum=2, expires="24h", escalate=Escalation(after="4h", to="board"))
    director = await person(system, "director", "board")
    with pytest.raises(Refused):
        await vote(system, None, gate, token=director)

    if is_swept_first:
        await system.host.skip(hours=4)
    else:
        system.host.core.database.clock_offset += Escalation(after="4h", to="x").after
    await vote(system, None, gate, token=director)
    assert (await gate_of(system, gate)).escalated_to == "board"
    await system.host.skip(hours=20)
    assert (await settled(system, gate)).stop_reason == "expired"
    assert len(await system.events(gate.run_id, "gate.escalated")) == 1


async def test_an_approval_lapses_if_its_effect_has_not_started_in_time(system):
    gate = await transfer(system, expires="1h", without=["apply"])
    await vote(system, "acme/checker", gate)
    await system.host.skip(hours=1)
    applier = await system.raw_worker("apply", "send")
    assert await applier.do(start_effect=await applier.take()) == "lease_lost"
    assert (await settled(system, gate)).stop_reason == "expired"


async def test_a_gate_that_nobody_can_pass_says_so(system):
    await system.set_rules({"limits": {"people": {"acme/checker2": usd(1)}}})
    await system.token("acme/checker1"), await system.token("acme/checker2")
    await system.new_key("acme/maker", ["checker"], groups=["risk"])
    gate = await transfer(system, quorum=2)
    assert "Nobody can pass this gate yet. It needs 2 of 'risk'" in gate.obstacle
    await system.token("acme/checker3")
    assert (await gate_of(system, gate)).obstacle is None


async def test_whoever_amended_a_plan_cannot_approve_it(system, payments):
    run = await submit(system, "500")
    await vote(system, "acme/checker1", await gate_of(system, run), "request_changes", reason="Add a note.")
    gate = await gate_of(system, await settled(system, run))
    with pytest.raises(Refused, match="asked for changes"):
        await vote(system, "acme/checker1", gate)
    await vote(system, "acme/checker2", gate)
    assert (await settled(system, run)).stop_reason == "approved"


async def test_an_agent_has_no_vote_and_cannot_be_given_one(system, payments):
    gate = await gate_of(system, await submit(system, "500"))
    for agent in ("worker/approve", "acme/runtime"):
        with pytest.raises(Refused):
            await vote(system, agent, gate, tenant="acme")
        with pytest.raises(Conflict, match="a person's roles and an agent's"):
            await person(system, agent, "risk")


REVIEW = {"decision": "approve", "justification": "", "required_changes": []}


async def at_review(system, token=None):
    """A run of `pay` whose plan has been made with this key, and a reviewer that holds its next step."""
    payments = Payments()
    await system.deploy(payments.app, without=["execute", "approve", "apply", "audit"])
    run = await (await system.client("acme/maker")).submit("pay", {"amount": "50"})
    planner = await system.raw_worker("execute", "plan", token=token)
    plan = {"amount": {"amount": "50.00", "currency": "USD"}, "note": "", "round": 1, "feedback": None}
    await planner.succeed(await planner.take(), json.dumps(plan).encode())
    return run, payments


async def errors(system):
    return [(it.cause, it.error) for it in await (await system.client("acme/operator")).list_dead_letters()]


async def test_a_principal_that_proposed_cannot_review(system):
    token = await system.new_key("bot", ["worker:execute", "worker:approve"])
    run, _ = await at_review(system, token)
    reviewer = await system.raw_worker("approve", "review", token=token)
    await reviewer.succeed(await reviewer.take(), json.dumps({**REVIEW, "citations": ["plan"]}).encode())
    [(cause, error)] = await errors(system)
    assert (cause, "bot had a hand in this plan, and so cannot review it" in error) == ("refused", True)
    assert await system.events(run.run_id, "gate.opened") == []


async def test_a_principal_that_proposed_cannot_apply_even_with_another_key(system):
    run, payments = await at_review(system, await system.new_key("bot", ["worker:execute"]))
    await system.add_worker(payments.app, "approve")
    applier = await system.raw_worker("apply", "pay", token=await system.new_key("bot", ["worker:apply"]))
    assert await applier.do(start_effect=await applier.take()) == "refused"
    assert await system.events(run.run_id, "effect.started") == []


@pytest.mark.long
@pytest.mark.parametrize(
    ("citations", "cause"),
    [
        ([], "must cite an input"),
        (["request"], "'request' points at nothing"),
        (["plan.fee"], "points at nothing"),
    ],
)
async def test_a_decision_that_cites_what_it_was_not_shown_does_not_count(system, citations, cause):
    await at_review(system)
    reviewer = await system.raw_worker("approve", "review")
    await reviewer.succeed(await reviewer.take(), json.dumps({**REVIEW, "citations": citations}).encode())
    [(_, error)] = await errors(system)
    assert cause in error


async def test_the_host_refuses_and_records_a_tool_that_the_step_does_not_list(system):
    await system.deploy(Payments().app, without=["execute", "audit"])
    run = await (await system.client("acme/maker")).submit("pay", {"amount": "50"})
    worker = await system.raw_worker("execute", "plan")
    lease = await worker.take()
    answers = [
        await worker.note(lease, "tool.started", json.dumps({"tool": tool}).encode(), position)
        for position, tool in enumerate(["balance", "wire_money"], 1)
    ]
    assert answers == ["ok", "refused"]
    assert [it.data["tool"] for it in await system.events(run.run_id, "tool.refused")] == ["wire_money"]
