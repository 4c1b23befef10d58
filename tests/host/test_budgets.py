"""Tokens and cost are reserved before each model call."""

import asyncio

import pytest
from pydantic import BaseModel

from foureyes import App, Bounds, StepContext, usd
from foureyes.records import EventType
from tests.support.payments import QUICK
from tests.support.scripted_model import ScriptedModel, says


@pytest.fixture
def host_settings():
    """A token costs a cent going in, and two coming out."""
    return {"lease_seconds": 600, "prices": {"scripted": {"input": 10_000, "output": 20_000}}}


class Spenders:
    """Parallel steps. Each makes a call that may use 100 tokens, for $1.50, and uses 30, for $0.40."""

    def __init__(self, count, bounds=None, *, model="scripted", calls=1, **options):
        self.calling = self.most_at_once = self.calls = 0
        self.failures = []
        self.app = app = App()

        @app.skill(role="execute")
        async def spend(ctx: StepContext) -> None:
            for _ in range(calls):
                hold = await ctx.reserve(model, 50, 50)
                self.calling, self.calls = self.calling + 1, self.calls + 1
                self.most_at_once = max(self.most_at_once, self.calling)
                await asyncio.sleep(0.1)
                self.calling -= 1
                if self.failures:
                    raise self.failures.pop()
                facts = {"model": model, "hold": hold, "prompt_tokens": 20, "completion_tokens": 10}
                await ctx.note(EventType.MODEL_CALLED, facts, {})

        flow = app.workflow("job", owner="tests", bounds=bounds)
        for number in range(count):
            flow.step(spend, name=f"spend{number}", after=[], retry=QUICK, **options)

    async def run(self, system):
        await system.deploy(self.app, without=["audit"])
        return await (await (await system.client("acme/maker")).submit("job", "text")).wait()


async def spent(system, run):
    return [(it.data["tokens"], it.data["cost"]) for it in await system.events(run.run_id, "budget.spent")]


@pytest.mark.long
@pytest.mark.parametrize(
    ("bounds", "stop_reason"),
    [(Bounds(tokens=199), "max_tokens"), (Bounds(cost=usd("2.99")), "budget_exceeded")],
)
async def test_parallel_steps_cannot_overspend_together(system, bounds, stop_reason):
    spenders = Spenders(8, bounds)
    run = await spenders.run(system)
    assert (run.stop_reason, spenders.most_at_once) == (stop_reason, 1)
    assert await spent(system, run) == [(30, "0.4")] * 4


async def test_steps_run_side_by_side_as_far_as_the_budget_covers_them(system):
    spenders = Spenders(4, Bounds(tokens=250))
    run = await spenders.run(system)
    assert (run.stop_reason, spenders.most_at_once, spenders.calls) == ("completed", 2, 4)


async def test_a_step_has_a_bound_of_its_own(system):
    spenders = Spenders(1, calls=5, max_cost=usd("2.00"))
    run = await spenders.run(system)
    assert (run.stop_reason, spenders.calls) == ("step_budget_exceeded", 2)


async def test_a_call_that_is_never_accounted_for_counts_in_full(system):
    spenders = Spenders(1, Bounds(tokens=1000))
    spenders.failures.append(ConnectionError())
    assert await spent(system, await spenders.run(system)) == [(100, "1.5"), (30, "0.4")]


async def test_a_model_with_no_price_is_not_called_under_a_bound_on_cost(system):
    spenders = Spenders(1, Bounds(cost=usd(100)), model="unpriced")
    assert ((await spenders.run(system)).state, spenders.calls) == ("blocked", 0)
    [dead] = await (await system.client("acme/operator")).list_dead_letters()
    assert "'unpriced' has no price in USD" in dead.error


class Answer(BaseModel):
    text: str


@pytest.mark.parametrize(
    ("tokens", "stop_reason", "calls"), [(100_000, "completed", 1), (100, "max_tokens", 0)]
)
async def test_a_roles_model_is_metered_with_no_code_in_the_skill(
    system, monkeypatch, tokens, stop_reason, calls
):
    app = App()

    @app.skill(role="execute", prompt="Answer.")
    async def answer(ctx: StepContext, question: str) -> Answer:
        return await ctx.ask(Answer, question=question)

    app.workflow("job", owner="tests", bounds=Bounds(tokens=tokens)).step(answer)
    with ScriptedModel(says({"text": "Yes."})) as model:
        for name, value in model.environment().items():
            monkeypatch.setenv(name, value)
        await system.deploy(app)
        run = await (await (await system.client("acme/maker")).submit("job", "Well?")).result()

    assert (run.stop_reason, len(model.requests)) == (stop_reason, calls)
    assert await spent(system, run) == [(18, "0.25")] * calls
    costs = [it.data["cost"] for it in await system.events(run.run_id, "model.called")]
    assert costs == [{"amount": "0.25", "currency": "USD"}] * calls
