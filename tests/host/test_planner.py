"""A model drafts a workflow. The host and the tenant's rules decide what comes of it."""

import json

import pytest

from foureyes import App, Conflict, File, InvalidInput, Refused, StepContext
from foureyes.records import HOST_ROLES
from tests.support.payments import gate_of, one_step, vote
from tests.support.scripted_model import ScriptedModel, says

RULES = {
    "planning": {
        "gated": {"refund": {"group": "risk", "quorum": 2}, "email": {}},
        "ceilings": {"steps": 10, "tokens": 5000, "time": "1h"},
    }
}


def step(name, after=None, sees=None, **fields):
    place = {"after": [after] if after else [], "sees": [sees or after or "request"]}
    return {"name": name, "kind": "step", "skill": name, **place, **fields}


def gate(name, after, sees=None):
    return {**step(name, after, sees), "kind": "gate", "skill": None}


def draft(*nodes, **fields):
    return says({"reason": "It does the job.", "nodes": nodes, **fields})


LOOK, CHECK, REFUND = step("look_up"), gate("check", "look_up"), step("refund", "check", "look_up")
GOOD = draft(LOOK, CHECK, REFUND, max_tokens=1000)


class Shop:
    def __init__(self):
        self.done = []
        self.app = app = App()

        @app.skill(role="execute")
        async def look_up(ctx: StepContext, text: str) -> str:
            """Finds an order."""
            return f"order for {text}"

        @app.skill(role="execute")
        async def weigh(ctx: StepContext, file: File) -> int:
            return file.size

        async def act(ctx: StepContext, order: str) -> str:
            self.done.append(order)
            return "done"

        app.skill(role="execute", name="email")(act)
        app.effect(name="refund")(act)
        app.effect(name="wipe")(act)


@pytest.fixture
async def shop(system, monkeypatch):
    shop = Shop()
    await system.deploy(shop.app)
    await system.set_rules(RULES)
    with ScriptedModel() as shop.model:
        for name, value in shop.model.environment("plan").items():
            monkeypatch.setenv(name, value)
        await system.add_worker(None, "plan")
        yield shop


async def plan(system, **options):
    return await (await (await system.client("acme/maker")).plan("Refund order 7.", **options)).wait()


async def test_a_plan_runs_only_once_approved_and_with_the_gates_that_the_rules_set(system, shop):
    shop.model.script(GOOD)
    planning, maker = await plan(system), await system.client("acme/maker")
    asked = json.dumps(shop.model.requests[0].messages)
    assert ("Finds an order." in asked, "Refund order 7." in asked, "wipe" in asked) == (True, True, False)

    approval = await gate_of(system, planning)
    definition = approval.subject["definition"]
    assert definition["bounds"] == {"steps": 10, "tokens": 1000, "time": "PT1H"}
    assert [it["kind"] for it in definition["nodes"]] == ["step", "gate", "effect"]
    with pytest.raises(Refused, match="requester"):
        await vote(system, "acme/maker", approval)
    assert len(await maker.list_runs()) == 1

    await vote(system, "acme/checker", approval)
    run = await maker.wait((await maker.result(planning.run_id)).output["run_id"])
    assert (run.requester, run.version) == ("acme/maker", approval.subject["version"])
    check = await gate_of(system, run)
    await vote(system, "acme/checker", check)
    assert shop.done == []
    await vote(system, "acme/checker2", check)
    assert (await maker.result(run.run_id)).stop_reason == "completed"
    assert shop.done == ["order for Refund order 7."]


BAD = {
    "must name one of the skills": draft(step("invent")),
    "'wipe' must name one of the skills": draft(LOOK, CHECK, step("wipe", "check", "look_up")),
    "the cycle": draft(step("look_up", "again", "request"), step("again", "look_up", skill="look_up")),
    "does not compile": draft(step("look_up", when="request ==")),
    "at least 1 item": draft(),
    "above the ceiling of 5000": draft(LOOK, max_tokens=5001),
    "above the ceiling of 10": draft(LOOK, max_steps=11),
    "its bound on steps is 2": draft(LOOK, CHECK, REFUND, max_steps=2),
    "`max_cost` must be null": draft(LOOK, max_cost="lots"),
    "which 'weigh' would take as `file`": draft(step("weigh")),
    "is not what 'weigh' takes": draft(LOOK, step("weigh", "look_up")),
    "must see 1": draft({**LOOK, "sees": []}),
    "'refund' needs a gate": draft(LOOK, step("refund", "look_up")),
    "'email' needs a gate": draft(step("email")),
    "'early' needs a gate": draft(step("early", skill="refund"), gate("check", "early")),
    "'other' needs a gate": draft(LOOK, CHECK, step("other", "check", "request", skill="refund")),
    "'beside' needs a gate": draft(LOOK, CHECK, step("beside", "look_up", skill="refund")),
    "each needs its own": draft(LOOK, CHECK, REFUND, step("email", "check", "look_up")),
    "name is taken": draft(LOOK, CHECK, REFUND, step("check", "look_up", skill="look_up")),
}


@pytest.mark.long
async def test_a_plan_that_is_invalid_or_dodges_a_gate_goes_back_to_the_model_with_the_cause(system, shop):
    for cause, bad in BAD.items():
        shop.model.script(bad, GOOD)
        approval = await gate_of(system, await plan(system))
        assert cause in json.dumps(shop.model.requests[-1].messages)
        assert [it["name"] for it in approval.subject["definition"]["nodes"]] == [
            "look_up",
            "check",
            "refund",
        ]
    assert shop.done == []


async def test_a_gate_that_is_skipped_lets_nothing_through(system, shop):
    shop.model.script(draft(LOOK, {**CHECK, "when": "false"}, step("email", "check", "look_up")))
    planning, maker = await plan(system), await system.client("acme/maker")
    await vote(system, "acme/checker", await gate_of(system, planning))
    run = await maker.result((await maker.result(planning.run_id)).output["run_id"])
    assert (run.stop_reason, shop.done) == ("no_route", [])


async def test_the_model_gets_a_bounded_number_of_tries(system, shop):
    shop.model.respond = lambda _: draft(step("refund"))
    run = await plan(system)
    assert (run.stop_reason, len(shop.model.requests)) == ("max_rounds", 4)
    assert "needs a gate" in run.output["justification"]


async def test_a_person_can_send_a_plan_back_or_reject_it(system, shop):
    shop.model.script(GOOD, draft(LOOK))
    planning, maker = await plan(system), await system.client("acme/maker")
    await vote(
        system, "acme/checker", await gate_of(system, planning), "request_changes", reason="Only look."
    )
    second = await gate_of(system, await maker.wait(planning.run_id))
    assert "Only look." in json.dumps(shop.model.requests[-1].messages)
    assert (await vote(system, "acme/checker", second, "reject")).stop_reason == "rejected"
    assert len(await maker.list_runs()) == 1


async def test_a_plan_is_not_started_if_the_rules_have_been_tightened_since_it_was_drafted(system, shop):
    shop.model.script(draft(LOOK))
    planning, maker = await plan(system), await system.client("acme/maker")
    await system.set_rules({"planning": {"gated": {"look_up": {}}}})
    await vote(system, "acme/checker", await gate_of(system, planning))
    run = await maker.result(planning.run_id)
    assert (run.stop_reason, len(await maker.list_runs())) == ("stale", 1)
    assert "rules have changed" in run.output["message"]


async def test_the_same_key_gives_the_same_planning_run(system, shop):
    shop.model.script(GOOD)
    assert (await plan(system, key="k")).run_id == (await plan(system, key="k")).run_id


async def test_with_no_model_it_says_that_it_needs_one(system):
    await system.deploy(Shop().app)
    with pytest.raises(Conflict, match="Planning needs a model"):
        await plan(system)
    with pytest.raises(InvalidInput, match="The planner needs a model"):
        await system.add_worker(None, "plan")


async def test_no_workflow_may_take_the_planners_name_or_the_hosts_roles(system):
    definition = one_step().definitions()[0]
    [node], admin = definition.nodes, await system.client("acme/admin")
    for change in (
        {"name": "plan"},
        *({"nodes": (node.model_copy(update={"role": it}),)} for it in HOST_ROLES),
    ):
        with pytest.raises(InvalidInput, match="belong to the host"):
            await admin.publish_workflow(definition.model_copy(update=change))
