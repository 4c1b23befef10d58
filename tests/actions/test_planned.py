"""A planned step gets its skill's actions, at gates that its worker can tighten and cannot loosen."""

import json

import pytest

from foureyes import Conflict, Escalation, InvalidInput
from foureyes_protos import workers_pb2 as pb
from tests.host.test_planner import draft, gate, plan, step
from tests.support.payments import echo, gate_of, settled, vote
from tests.support.scripted_model import ScriptedModel
from tests.support.wires import Wires, wire

GATED = {"pay": {"group": "risk", "quorum": 2}}
CLERK = draft(step("clerk"))
TO_INTERNS = Escalation(after="1ms", to="interns")


@pytest.fixture
def deploy(system, monkeypatch):
    async def start(wires, *, gated=GATED, published=None, roles=("execute", "apply")):
        wires.code = lambda ctx: ctx.act(wires.pay, wire(50))
        if published:
            await system.publish(published.app)
        await system.set_rules({"planning": {"gated": gated}})
        for role in roles:
            await system.add_worker(wires.app, role)
        await system.add_worker(None, "plan")
        return model

    with ScriptedModel(respond=lambda _: CLERK) as model:
        for name, value in model.environment("plan").items():
            monkeypatch.setenv(name, value)
        yield start


def action_in(approval):
    [action] = [it for it in approval.subject["definition"]["nodes"] if it["kind"] == "action"]
    return action


@pytest.mark.long
@pytest.mark.parametrize("published", [None, Wires()])
async def test_a_planned_action_is_shown_and_needs_the_rules_people_in_every_tier(system, deploy, published):
    model = await deploy(wires := Wires(), published=published)
    planning = await plan(system)
    assert "It asks people for pay by itself" in json.dumps(model.requests[0].messages)
    approval = await gate_of(system, planning)
    assert approval.subject["outline"][1].startswith("clerk may ask for pay, each time at a gate for risk")
    assert approval.subject["outline"][1].endswith("with at least 2 of risk")
    action = action_in(approval)
    assert (action["input_schema"]["required"], action["undo"]) == (["to", "amount"], True)

    await vote(system, "acme/checker", approval)
    maker = await system.client("acme/maker")
    run = await maker.wait((await maker.result(planning.run_id)).output["run_id"])
    asked = await gate_of(system, run)
    await vote(system, "acme/checker", asked)
    assert (asked.seats, wires.paid) == ({"risk": 2}, {})
    await vote(system, "acme/checker2", asked)
    assert ((await settled(system, run)).output, list(wires.paid.values())) == ("paid ann", [wire(50)])


@pytest.mark.parametrize(
    ("deployed", "cause"),
    [
        ({"gated": {}}, "which is not under `planning.gated`"),
        ({"roles": ["execute"]}, "version 1 is not the latest that 'apply' has offered"),
    ],
)
async def test_a_skill_whose_effect_cannot_be_planned_is_not_offered_or_used(system, deploy, deployed, cause):
    model = await deploy(wires := Wires(), **deployed)
    with pytest.raises(Conflict, match=f"'clerk' may ask for the effect 'pay', .*{cause}"):
        await plan(system)

    wires.app.skill(role="triage")(echo)
    await system.add_worker(wires.app, "triage")
    run = await plan(system)
    assert "clerk" not in json.dumps(model.requests[0].messages)
    assert run.stop_reason == "max_rounds" and cause in run.output["justification"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("advertised", "lack"),
    [({"group": "interns"}, "the group 'risk'"), ({"tiers": None}, "tiers on `subject.amount`")],
)
async def test_a_worker_cannot_advertise_its_way_under_the_guard(system, deploy, advertised, lack):
    await deploy(Wires(**advertised), published=Wires())
    cause = (await plan(system)).output["justification"]
    assert "weaker than what 'wires' sets for the effect 'pay'" in cause and lack in cause


@pytest.mark.parametrize(
    ("published", "kept"), [(None, None), (Wires(), None), (Wires(escalate=TO_INTERNS), "interns")]
)
async def test_a_planned_action_escalates_only_as_the_guard_does(system, deploy, published, kept):
    await deploy(Wires(escalate=TO_INTERNS), published=published)
    approval = action_in(await gate_of(system, await plan(system)))["approval"]
    assert approval.get("escalate", {}).get("to") == kept


async def test_a_plan_is_not_started_once_a_stricter_guard_is_published(system, deploy):
    await deploy(Wires())
    planning = await plan(system)
    await system.publish(Wires(expires="1h").app)
    await system.set_rules({"planning": {"gated": GATED}})
    await vote(system, "acme/checker", await gate_of(system, planning))
    run = await settled(system, planning)
    assert run.stop_reason == "stale" and "an expiry within 1:00:00" in run.output["message"]


async def test_actions_keep_clear_of_the_drafts_names_and_count_against_its_steps(system, deploy):
    model = await deploy(Wires())
    nodes = [
        step("pay", skill="clerk"),
        gate("pay_action_gate", "pay"),
        step("clerk", "pay_action_gate", "pay"),
    ]
    model.script(draft(*nodes, max_steps=4), draft(*nodes, max_steps=5))
    approval = await gate_of(system, await plan(system))
    assert "3 nodes and 1 actions of two steps each" in json.dumps(model.requests[-1].messages)
    listed = [it.get("actions") for it in approval.subject["definition"]["nodes"]]
    assert listed == [["pay_action_action"], None, ["pay_action_action"], None]


async def test_an_action_that_is_not_valid_is_refused_when_it_is_advertised(system):
    with pytest.raises(InvalidInput, match=r"An action of the skill 'clerk' is not valid: .*group"):
        await system.add_worker(Wires(group="Not A Name").app, "execute")
    worker = await system.raw_worker("execute", None)
    for action in (b"{", b"[]", b"{}"):
        skill = pb.Skill(role="execute", name="clerk", version=1, actions=[action])
        assert await worker.do(offer=pb.Offer(agent_types=["execute"], skills=[skill])) != "ok"
    assert await (await system.client("acme/admin")).list_skills() == []
