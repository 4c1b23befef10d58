"""A name, an address and a key are enough for each provider."""

import time

import pytest

from foureyes.errors import InvalidInput, StepFailed
from foureyes_agents.models import ModelUnavailable, model_for
from foureyes_agents.models.dialects import first_guess
from foureyes_agents.models.settings import read_settings
from foureyes_local import Local
from tests.agents.test_model_chat import owner_of
from tests.cli.doctoring import doctor
from tests.providers.desk import OWNERS, WAYS, Owners, desk
from tests.providers.mock import Refusal, says
from tests.providers.mock_openai import Azure, Entra, Gateway, OpenAI
from tests.providers.mock_others import Anthropic, Gemini, LlamaCpp, Ollama, Vllm
from tests.support import scripted_model
from tests.support.scripted_model import Reply

PROVIDERS = [OpenAI, Gateway, Azure, Anthropic, Gemini, Ollama, Vllm, LlamaCpp]
NOBODY = says({"names": []})
AZURE_ADDRESSES = [
    "/?api-version=2024-10-21",
    "/openai?api-version=2025-04-01-preview",
    "/openai/v1?api-version=preview",
    "/openai/deployments/prod-eu-1",
    "/openai/deployments/prod-eu-1?api-version=2024-10-21",
    "/openai/responses?api-version=2025-04-01-preview",
]


@pytest.mark.long
@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_skill_and_an_agent_use_tools_and_give_a_typed_answer(serve, submit, system, provider):
    mock, app, recorded = serve(provider()), desk(), []
    for way in WAYS if provider in (OpenAI, Gemini) else ["ask", "agent"]:
        run = await (await submit(app, way)).wait()
        assert (way, run.stop_reason) == (way, "completed"), mock.refusals
        [done] = await system.events(run.run_id, "step.completed")
        assert Owners.model_validate_json(done.body).names == list(OWNERS.values())
        recorded += [it.data for it in await system.events(run.run_id, "model.called")]

    assert sum(it["prompt_tokens"] + it["completion_tokens"] for it in recorded) == mock.spent
    # What a refusal teaches is learnt once.
    assert len(mock.refusals) == {Azure: 1, Gateway: 4}.get(provider, 0), mock.refusals


async def test_local_mode_runs_the_same_app_on_a_provider(serve, _emptied_database):
    serve(Gemini())
    model = model_for("execute")
    async with Local(desk(), database_url=_emptied_database) as local:
        local.use_model("execute", model._client)
        for way in WAYS:
            run = await local.client("acme/maker").submit(way, "Who?")
            assert (await run.wait()).stop_reason == "completed"
    await model.close()


@pytest.mark.parametrize("address", [*AZURE_ADDRESSES, "/openai/v1/"])
async def test_each_usual_address_of_azure_reaches_a_deployment_that_reasons(serve, step, address):
    azure = Azure()
    azure.address = address
    serve(azure)
    assert len((await step(tools=[owner_of]).ask(Owners)).names) == 3
    assert step.notes.facts("reasoning_tokens") == [30] * 4


@pytest.mark.parametrize(
    ("address", "name", "url", "limits"),
    [
        ("https://api.openai.com/v1", "gpt-6-sol", "/v1/responses", ["max_completion_tokens"]),
        ("https://api.openai.com/v1", "o4-mini", "/v1/chat/completions", ["max_completion_tokens"]),
        ("https://r.openai.azure.com/", "d", "/openai/v1/chat/completions", ["max_completion_tokens"]),
        ("https://r.services.ai.azure.com", "d", "/openai/v1/chat/completions", ["max_completion_tokens"]),
        (
            "http://127.0.0.1:11434/v1",
            "gpt-4",
            "/v1/chat/completions",
            ["max_tokens", "max_completion_tokens"],
        ),
    ],
)
def test_a_providers_own_address_needs_no_refusal_to_be_understood(address, name, url, limits):
    variables = {"FOUREYES_MODEL": name, "FOUREYES_MODEL_BASE_URL": address, "FOUREYES_MODEL_API_KEY": "k"}
    dialect = first_guess(read_settings("execute", variables))
    assert dialect.route.url == "/".join(address.split("/")[:3]) + url
    assert (list(dialect.limit_names), dialect.is_azure) == (limits, "azure" in address)


async def test_an_entra_token_is_kept_while_it_lasts_and_renewed_before_it_expires(serve, step, monkeypatch):
    azure = serve(Azure(), NOBODY)
    azure.entra = serve(Entra())
    start = time.time()
    for seconds in (0, 600, 3_500, 9_000):
        monkeypatch.setattr(time, "time", lambda seconds=seconds: start + seconds)
        await step().ask(Owners)
    assert [it.headers["authorization"][-1] for it in azure.requests] == ["0", "0", "1", "2"]
    assert not any("api-key" in it.headers for it in azure.requests)


async def test_a_step_with_no_entra_token_is_retried_and_its_record_says_why(serve, step, monkeypatch):
    azure, _ = serve(Azure(), NOBODY), serve(Entra())
    monkeypatch.setenv("IDENTITY_HEADER", "wrong")
    with pytest.raises(ModelUnavailable, match="Entra ID gave no token"):
        await step().ask(Owners)
    assert "No such identity" in step.notes.all[0][2]["problem"]
    assert azure.requests == []
    (await doctor()).assert_only("broken", "no token", "model")


async def test_a_prompt_that_azures_filter_refuses_is_not_sent_again(serve, step):
    azure = serve(Azure())
    azure.script(azure.error(Refusal("The prompt triggered the policy.", code="content_filter")))
    with pytest.raises(StepFailed, match="content_filter"):
        await step().ask(Owners)
    assert (step.notes.facts("outcome"), len(azure.requests)) == (["filtered"], 1)


@pytest.mark.parametrize(
    "body", [[{"error": {"message": "Too long."}}], {"error": "Too long."}, b"Too long."]
)
async def test_a_servers_reason_is_recorded_whatever_its_shape(serve, step, body):
    serve(Gemini()).script(Reply(body, 400))
    with pytest.raises(StepFailed) as failure:
        await step().ask(Owners)
    assert "Too long." in step.notes.all[0][2]["problem"]
    assert "Too long." not in str(failure.value)


async def test_a_server_that_knows_only_the_old_name_of_the_limit_is_sent_that(serve, step):
    azure = serve(Azure())
    unknown = {"detail": [{"type": "extra_forbidden", "loc": ["body", "max_completion_tokens"]}]}
    azure.script(Reply(unknown, 422), scripted_model.says({"names": []}))
    await step().ask(Owners)
    assert [it.body.get("max_tokens") for it in azure.requests] == [None, 1_024]


@pytest.mark.parametrize("provider", [OpenAI, Azure, Anthropic, Gemini])
async def test_a_wrong_key_is_named_by_the_step_and_by_the_doctor(serve, step, provider):
    serve(provider(), api_key="wrong")
    with pytest.raises(StepFailed, match="FOUREYES_MODEL_API_KEY"):
        await step().ask(Owners)
    (await doctor()).assert_only("broken", "refuses the key", "model")


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_the_doctor_passes_each_provider_and_spends_nothing(serve, provider):
    mock = serve(provider())
    (await doctor()).assert_only("ok", mock.name, "model")
    assert mock.spent == 0


@pytest.mark.parametrize("address", AZURE_ADDRESSES)
async def test_the_doctor_passes_each_address_of_azure(serve, address):
    azure = Azure()
    azure.address = address
    serve(azure)
    (await doctor()).assert_only("ok", "takes the key", "model")


async def test_effort_and_parameters_are_sent_in_the_form_of_each_protocol(serve, step):
    parameters = '{"verbosity": "low", "service_tier": "flex", "parallel_tool_calls": true}'
    azure = serve(Azure(), reasoning_effort="high", parameters=parameters)
    await step().ask(Owners)
    await step(tools=[owner_of]).ask(Owners)
    chat, responses = azure.requests[0].body, azure.requests[-1].body
    assert (chat["reasoning_effort"], chat["verbosity"], chat["service_tier"]) == ("high", "low", "flex")
    assert (responses["reasoning"], responses["text"]["verbosity"]) == ({"effort": "high"}, "low")
    assert (responses["service_tier"], responses["store"]) == ("flex", False)


async def test_an_effort_that_was_set_is_never_dropped_to_suit_a_gateway(serve, step, monkeypatch):
    gateway = serve(Gateway(), parameters='{"reasoning_effort": "high"}')
    with pytest.raises(InvalidInput, match="Use FOUREYES_MODEL_REASONING_EFFORT"):
        step()
    monkeypatch.delenv("FOUREYES_MODEL_PARAMETERS")
    monkeypatch.setenv("FOUREYES_MODEL_REASONING_EFFORT", "high")
    with pytest.raises(StepFailed, match="HTTP 400"):
        await step(tools=[owner_of]).ask(Owners)
    assert "reasoning_effort" in step.notes.all[-1][2]["problem"]
    assert gateway.spent == 0


async def test_the_default_model_uses_tools_with_only_a_key_and_its_address(serve, step, monkeypatch):
    openai = serve(OpenAI())
    for name, value in openai.environment().items():
        monkeypatch.delenv(name)
        if name != "FOUREYES_MODEL":
            monkeypatch.setenv(name.replace("FOUREYES_MODEL", "OPENAI"), value)
    openai.name = "gpt-6-luna"
    assert len((await step(tools=[owner_of]).ask(Owners)).names) == 3
    assert openai.refusals == []
