"""A reply's limit holds, and all its tokens are counted."""

import pytest

from foureyes import Bounds, usd
from foureyes.errors import StepFailed
from tests.agents.test_model_chat import owner_of
from tests.providers.desk import Owners, desk
from tests.providers.mock import Refusal, says
from tests.providers.mock_openai import OpenAI
from tests.providers.mock_others import Gemini, LlamaCpp, Ollama, Vllm
from tests.support.scripted_model import Reply

NOBODY = {"names": []}


@pytest.fixture
def host_settings():
    prices = {"input": 1_000, "cached_input": 100, "output": 10_000}
    return {"lease_seconds": 600, "prices": {OpenAI.name: prices, Gemini.name: prices}}


@pytest.mark.parametrize("thinking", [0, 10_000])
async def test_a_runaway_reply_from_ollama_stays_within_the_budget(serve, submit, thinking):
    ollama = serve(Ollama(), says(NOBODY, tokens=10_000, thinking=thinking))
    run = await (await submit(desk(Bounds(tokens=3_000)), "ask")).wait()
    assert run.stop_reason == "max_tokens"
    assert 0 < ollama.spent <= 3_000


async def test_a_complaint_about_the_limits_size_never_removes_the_limit(serve, step):
    ollama = serve(Ollama(), says(NOBODY, tokens=10_000))
    ollama.script(ollama.error(Refusal("max_tokens must be at most 512.")))
    with pytest.raises(StepFailed):
        await step().ask(Owners)
    assert ollama.spent == 0


@pytest.mark.parametrize(("provider", "cached", "cost"), [(OpenAI, 60, "0.446"), (Gemini, None, "0.5")])
async def test_reasoning_and_cached_tokens_are_recorded_spent_and_priced(
    serve, submit, system, provider, cached, cost
):
    serve(provider(), says(NOBODY))
    run = await (await submit(desk(Bounds(cost=usd(100))), "ask")).result()
    [call], [spent] = [await system.events(run.run_id, it) for it in ("model.called", "budget.spent")]
    counts = [call.data.get(f"{it}_tokens") for it in ("prompt", "cached", "completion", "reasoning")]
    assert counts == [100, cached, 40, 30]
    assert (spent.data["tokens"], spent.data["cost"], call.data["cost"]["amount"]) == (140, cost, cost)


@pytest.mark.parametrize("provider", [OpenAI, Gemini, Ollama, Vllm, LlamaCpp])
async def test_the_default_limit_grows_for_a_model_that_thinks_past_it(serve, step, provider):
    serve(provider(), says(NOBODY, thinking=5_000))
    assert await step().ask(Owners) == Owners(names=[])
    assert step.notes.facts("outcome") == ["truncated", "answered"]
    assert step.notes.facts("completion_tokens") == [1_024, 5_010]


async def test_the_default_limit_grows_when_it_cuts_a_tool_call_short(serve, step):
    serve(OpenAI(), says(NOBODY)).script(
        Reply(
            {
                "output": [
                    {"type": "function_call", "call_id": "1", "name": "owner_of", "arguments": '{"acc'}
                ],
                "incomplete_details": {"reason": "max_output_tokens"},
                "usage": {
                    "input_tokens": 9,
                    "output_tokens": 1_024,
                    "output_tokens_details": {"reasoning_tokens": 1_020},
                },
            }
        )
    )
    await step(tools=[owner_of]).ask(Owners)
    assert step.notes.facts("outcome") == ["truncated", "answered"]


async def test_a_limit_that_was_set_never_grows(serve, step):
    serve(OpenAI(), says(NOBODY, thinking=5_000), max_tokens=1_024)
    with pytest.raises(StepFailed, match="Raise FOUREYES_MODEL_MAX_TOKENS"):
        await step().ask(Owners)
    assert step.notes.facts("completion_tokens") == [1_024] * 3


async def test_one_runs_long_thought_does_not_stop_the_next_run_at_its_budget(serve, submit):
    openai, app = serve(OpenAI(), says(NOBODY, thinking=5_000)), desk(Bounds(tokens=10_000))
    assert (await (await submit(app, "ask")).wait()).stop_reason == "max_tokens"
    openai.mind = says(NOBODY)
    assert (await (await submit(app, "ask")).wait()).stop_reason == "completed"


@pytest.mark.long
@pytest.mark.parametrize(("end", "outcome"), [("length", "truncated"), ("content_filter", "filtered")])
async def test_an_agents_unfinished_typed_reply_is_named_and_the_step_is_not_retried(
    serve, submit, system, end, outcome
):
    serve(OpenAI(), says(NOBODY, thinking=0, end=end))
    app, operator = desk(), await system.client("acme/operator")
    for way in ("agent", "team"):
        run = await (await submit(app, way)).wait()
        assert [it.data["outcome"] for it in await system.events(run.run_id, "model.called")] == [outcome] * 4
    dead = await operator.list_dead_letters()
    assert [(it.attempts, f"last outcome: {outcome}" in it.error) for it in dead] == [(1, True)] * 2
