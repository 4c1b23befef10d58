"""An effect's guard holds between actions and gates, and an action's gate has all of a gate's controls."""

import pytest

from foureyes import App, Conflict, Escalation, Quota, Refused, Tiers, usd
from tests.support.wires import Wire, Wires, wire

QUORUMS = {usd(100): 0, usd(1_000): 1, usd(10_000): 2}
LEGAL = Quota(group="legal", when="subject.to != 'ann'")
TO_BOARD = Escalation(after="4h", to="board")
STRICT = {"group": "risk", "quorums": QUORUMS, "also": [LEGAL], "expires": "24h", "escalate": TO_BOARD}
WEAKER = {
    "the group 'risk'": {"group": "interns"},
    "2 up to": {"quorums": {usd(100): 0, usd(10_000): 1}},
    "and none above": {"quorums": {**QUORUMS, usd(20_000): 2}},
    "1 of 'legal' when": {"also": []},
    "approval limits on `subject.amount`": {"amount": "fee"},
    "an expiry within": {"expires": "25h"},
    "no other escalation": {"escalate": Escalation(after="1h", to="board")},
}


def by_action(quorums, **options):
    return Wires(tiers=Tiers("amount", quorums), **options).app


def by_gate(quorums, amount=None, **options):
    app = App()
    flow = app.workflow("fixed", owner="platform", input=Wire)
    tiers, amount = Tiers("request.amount", quorums), amount and f"request.{amount}"
    flow.gate("check", subject=flow.request, tiers=tiers, amount=amount, **options)
    flow.step(Wires().pay)
    return app


@pytest.mark.long
@pytest.mark.parametrize(("first", "other"), [(by_gate, by_action), (by_action, by_gate)])
async def test_an_action_and_a_gate_are_held_to_each_others_guard(system, first, other):
    async def publish(app):
        if change := await admin.publish_workflow(*app.definitions()):
            await second.second(change, reason="Read.")

    await system.publish(guarding := first(**STRICT))
    admin, second = [await system.client(f"acme/admin{it}") for it in ("", 2)]
    for lack, weaker in WEAKER.items():
        with pytest.raises(
            Conflict, match=f"what '{guarding.workflows[0].name}' sets for the effect 'pay'"
        ) as it:
            await publish(other(**STRICT | weaker))
        assert lack in str(it.value)
    await publish(other(**STRICT))

    tighter = STRICT | {"expires": "5h"}
    with pytest.raises(Conflict, match="It needs an expiry within 5:00:00"):
        await publish(first(**tighter))
    await publish(other(**tighter))
    await publish(first(**tighter))


async def ask_for(desk, wires, plan):
    await desk.start(lambda ctx: ctx.act(wires.pay, plan))
    [gate] = await desk.gates()
    return gate


@pytest.mark.long
@pytest.mark.parametrize("wires", [Wires(), Wires(tiers=None, amount="amount")])
async def test_an_action_is_approved_only_within_the_approvers_limit(desk, wires):
    await desk.local.set_rules(
        {"limits": {"people": {"acme/checker1": usd("499.99")}, "groups": {"risk": usd(500)}}}
    )
    await ask_for(desk, wires, wire(500))
    with pytest.raises(Refused, match="above the approval limit"):
        await desk.vote()
    assert not wires.paid
    await desk.vote(by="checker2")
    assert await desk.ending() == ("completed", "paid ann")


@pytest.mark.parametrize("wires", [Wires(also=[LEGAL])])
async def test_a_quota_adds_people_to_an_action_by_its_arguments(desk, wires):
    await desk.local.add_identity("acme/lawyer", ["checker"], groups=["legal"])
    assert (await ask_for(desk, wires, wire(500))).seats == {"risk": 1}
    assert (await ask_for(desk, wires, wire(50, "bob"))).seats == {"legal": 1}
    assert (await ask_for(desk, wires, wire(500, "bob"))).seats == {"risk": 1, "legal": 1}
    for checker in ("checker1", "checker2"):
        await desk.vote(by=checker)
    assert ((await desk.run.wait()).state, wires.paid) == ("waiting", {})
    await desk.vote(by="lawyer")
    assert await desk.ending() == ("completed", "paid bob")


@pytest.mark.long
@pytest.mark.parametrize("wires", [Wires(escalate=TO_BOARD)])
async def test_an_actions_gate_escalates_and_the_other_group_then_takes_a_place(desk, wires):
    await desk.local.add_identity("acme/director", ["checker"], groups=["board"])
    await ask_for(desk, wires, wire(5_000))
    await desk.local.advance(hours=3)
    with pytest.raises(Refused, match="not a checker in the group 'risk'"):
        await desk.vote(by="director")
    await desk.local.advance(hours=1)
    assert [it.escalated_to for it in await desk.gates()] == ["board"]
    await desk.vote(by="director")
    assert not wires.paid
    await desk.vote()
    assert await desk.ending() == ("completed", "paid ann")
    assert len(await desk.events("gate.escalated")) == 1
