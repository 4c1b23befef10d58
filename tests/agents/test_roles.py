import pytest
from pydantic import BaseModel

from foureyes import App, Decision, Stale, StepContext
from tests.support.payments import Payments, one_step, submit


@pytest.fixture
def host_settings():
    return {"lease_seconds": 600}


async def lose_the_answer(ctx):
    if ctx.attempt == 1:
        raise ConnectionError("the bank's answer was lost")


async def dead_letters(system):
    return await (await system.client("acme/operator")).list_dead_letters()


async def test_an_effect_that_may_have_run_is_looked_up_and_not_repeated(system):
    payments = Payments()
    payments.on_pay = lose_the_answer
    await system.deploy(payments.app, without=["audit"])

    run = await submit(system, "5")
    assert (run.stop_reason, run.output, len(payments.paid)) == ("approved", "found", 1)


async def test_an_effect_without_a_lookup_that_may_have_run_waits_for_a_person(system):
    payments = Payments(lookup=False)
    payments.on_pay = lose_the_answer
    await system.deploy(payments.app, without=["audit"])

    run = await submit(system, "5")
    [dead] = await dead_letters(system)
    assert (run.state, dead.cause, len(payments.paid)) == ("blocked", "unknown_outcome", 1)

    operator = await system.client("acme/operator")
    await operator.redrive(dead.id)
    assert (await operator.wait(run.run_id)).stop_reason == "approved"
    assert [key for key, _ in payments.paid] == [dead.id, dead.id]


async def test_an_effect_whose_world_has_moved_ends_the_run_stale(system):
    async def moved(ctx):
        raise Stale("The balance has changed.")

    payments = Payments()
    payments.on_pay = moved
    await system.deploy(payments.app, without=["audit"])

    run = await submit(system, "5")
    assert (run.stop_reason, run.output["message"]) == ("stale", "The balance has changed.")
    assert (len(payments.paid), await dead_letters(system)) == (1, [])


async def test_an_output_that_misses_its_type_is_a_dead_letter_at_once(system):
    class Answer(BaseModel):
        ok: bool
        text: str = ""

    mutated = Answer(ok=True)
    mutated.ok = "NOT OK"
    outputs = {"none": None, "mutated": mutated, "surrogate": Answer(ok=True, text="\ud800")}
    outputs["huge"] = Answer(ok=True, text="x" * 5_000_000)

    async def answer(ctx: StepContext, name: str) -> Answer:
        return outputs[name]

    await system.deploy(one_step(answer), without=["audit"])
    runs = await (await system.client("acme/maker")).submit_many("job", outputs)
    assert [(await run.wait()).state for run in runs] == ["blocked"] * 4
    assert [it.attempts for it in await dead_letters(system)] == [1] * 4


async def test_a_redeployed_worker_cannot_use_a_tool_that_the_definition_does_not_list(system):
    app, calls = App(), []

    @app.tool
    async def peek(ctx: StepContext) -> None:
        calls.append(ctx.run_id)

    @app.skill(role="triage", tools=[peek])
    async def work(ctx: StepContext, text: str) -> str:
        await ctx.call(peek)
        return text

    await system.publish(one_step())
    await system.add_worker(app, "triage")
    run = await (await (await system.client("acme/maker")).submit("job", "text")).wait()
    assert (run.state, calls) == ("blocked", [])
    assert [it.data["tool"] for it in await system.events(run.run_id, "tool.refused")] == ["peek"]


async def test_a_skill_cites_by_its_parameters_whatever_the_workflow_calls_its_nodes(system):
    app = App()

    @app.skill(role="execute")
    async def count(ctx: StepContext, text: str) -> dict[str, int]:
        return {"length": len(text)}

    @app.skill(role="triage")
    async def judge(ctx: StepContext, request: dict[str, int], text: str) -> Decision:
        return Decision(citations=["request.length", "text", "counted"])

    flow = app.workflow("job", owner="tests")
    flow.step(judge, sees=[flow.step(count, name="counted"), flow.request])
    await system.deploy(app, without=["audit"])
    run = await (await (await system.client("acme/maker")).submit("job", "text")).wait()
    assert run.output == {"citations": ["counted.length", "request", "counted"]}
