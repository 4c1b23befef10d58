"""`ctx.openai_client`, with OpenAI's own SDK on one side and a model's server on the other."""

import asyncio
import json

import openai
import pytest
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, RequestUsage
from pydantic import BaseModel

from foureyes import App, StepContext
from foureyes.errors import StepFailed
from foureyes_agents.models import model_for
from tests.agents.test_model_chat import Notes, context, owner_of, server  # noqa: F401
from tests.support.scripted_model import calls, completion, fails, says
from tests.support.system import until

HELLO = [{"role": "user", "content": "Hello"}]
ACCOUNT = {"type": "object", "properties": {"account": {"type": "string"}}, "required": ["account"]}


def function(name, **fields):
    return {"type": "function", "function": {"name": name, **fields}}


OWNER_OF = function("owner_of", description="Who owns it.", parameters=ACCOUNT)


class Owner(BaseModel):
    name: str


@pytest.fixture
def notes():
    return Notes()


@pytest.fixture
async def attempt(server, notes):  # noqa: F811
    model = model_for("triage")
    yield lambda: context(model, notes, [owner_of]).openai_client
    await model.close()


@pytest.fixture
def model(server):  # noqa: F811
    return server


@pytest.fixture
def create(attempt):
    return lambda messages=HELLO, **more: attempt().chat.completions.create(
        model="any", messages=messages, **more
    )


async def test_the_roles_model_answers_and_the_call_is_recorded(create, model, notes):
    model.script(says("Good day."))
    reply = await create(temperature=0, max_completion_tokens=50, user="random-id", n=1, seed=None)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("Good day.", "stop")
    assert (reply.model, reply.usage.total_tokens) == ("scripted", 18)
    limits = {"max_tokens": 50, "max_completion_tokens": 50}
    assert model.requests[0].body == {"model": "scripted", "messages": HELLO, "temperature": 0, **limits}
    assert notes.facts("outcome") == ["answered"]


async def test_every_kind_of_message_reaches_the_model(create, model):
    model.script(says("Ada and Bob."))
    wanted = [{"id": it, **function("owner_of", arguments='{"account": "1"}')} for it in "ab"]
    turns = [
        {"role": "assistant", "content": "Looking.", "tool_calls": wanted},
        {"role": "tool", "tool_call_id": "b", "content": "Bob"},
        {"role": "tool", "tool_call_id": "a", "content": "Ada"},
        {"role": "assistant", "content": "Anything else?"},
    ]
    parts = [{"type": "text", "text": it} for it in ("Who", "owns it?")]
    await create(
        [
            {"role": "system", "content": "Be kind."},
            {"role": "user", "content": parts, "name": "not a name!"},
            *turns,
            {"role": "developer", "content": "Be brief."},
        ]
    )
    assert model.requests[0].messages == [
        {"role": "system", "content": "Be kind.\nBe brief."},
        {"role": "user", "content": "Who\nowns it?"},
        *turns,
    ]


ONLY = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [function("other")]}}


@pytest.mark.parametrize(
    ("choice", "sent", "offered"),
    [
        (openai.omit, "auto", ["owner_of", "other"]),
        ("none", "none", ["owner_of", "other"]),
        (function("owner_of"), "required", ["owner_of"]),
        (ONLY, "auto", ["other"]),
    ],
)
async def test_a_choice_of_tools_is_passed_on(create, model, choice, sent, offered):
    model.script(says(""))
    await create(tools=[OWNER_OF, function("other")], tool_choice=choice)
    body = model.requests[0].body
    assert (body["tool_choice"], [it["function"]["name"] for it in body["tools"]]) == (sent, offered)


async def test_a_stream_adds_up_to_the_whole_reply(attempt, create, model):
    wanted = [{"id": it, **function("owner_of", arguments=json.dumps({"account": it}))} for it in "12"]
    model.script(*[completion({"content": "Un\u2028\n\ndata: é", "tool_calls": wanted}, "tool_calls")] * 2)
    tools = [function("owner_of", parameters=ACCOUNT, strict=True)]
    whole = await create(tools=tools)
    async with attempt().chat.completions.stream(
        model="any", messages=HELLO, tools=tools, stream_options={"include_usage": True}
    ) as stream:
        streamed = await stream.get_final_completion()
    for reply in (whole, streamed):
        [choice] = reply.choices
        assert (choice.message.content, choice.finish_reason) == ("Un\u2028\n\ndata: é", "tool_calls")
        assert [(it.id, it.function.arguments) for it in choice.message.tool_calls] == [
            (it["id"], it["function"]["arguments"]) for it in wanted
        ]
    assert (streamed.id, streamed.created, streamed.usage) == (whole.id, whole.created, whole.usage)


async def test_an_id_that_the_model_repeats_is_replaced_alike_on_every_attempt(create, model):
    model.script(*[calls("owner_of", account="2")] * 2)
    earlier = [
        {"role": "assistant", "tool_calls": [{"id": "call-0", **function("owner_of", arguments="{}")}]},
        {"role": "tool", "tool_call_id": "call-0", "content": "Ada"},
    ]
    first, second = [await create([*HELLO, *earlier], tools=[OWNER_OF]) for _ in range(2)]
    assert first == second
    assert first.choices[0].message.tool_calls[0].id not in ("call-0", "")


async def test_a_schema_holds_even_where_the_server_ignores_it(attempt, model, notes):
    model.script(says({"owner": "Ada"}), says('```json\n{"name": "Ada"}\n```'))
    reply = await attempt().chat.completions.parse(model="any", messages=HELLO, response_format=Owner)
    assert reply.choices[0].message.parsed == Owner(name="Ada")
    assert notes.facts("outcome") == ["invalid", "answered"]
    shape = model.requests[0].body["response_format"]["json_schema"]
    assert (shape["name"], shape["schema"]["required"]) == ("Owner", ["name"])


async def test_json_mode_is_passed_on_and_a_reply_that_was_cut_off_says_so(create, model):
    model.script(says('{"na', "length"))
    reply = await create(response_format={"type": "json_object"})
    assert reply.choices[0].finish_reason == "length"
    assert model.requests[0].body["response_format"] == {"type": "json_object"}


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}
BAD_SCHEMA = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": 3}}}


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        ({"n": 2}, "'n'"),
        ({"extra_body": {"top_k": 3}}, "'top_k'.*FOUREYES_MODEL_PARAMETERS"),
        ({"messages": [{"role": "user", "content": [IMAGE]}]}, "images"),
        ({"messages": [{"role": "function", "content": "secret"}]}, "role"),
        ({"messages": [*HELLO, {"role": "tool", "tool_call_id": "secret", "content": ""}]}, "malformed"),
        ({"tools": [{"type": "custom", "custom": {"name": "shell"}}]}, "other than functions"),
        ({"tools": [OWNER_OF], "tool_choice": function("missing")}, "malformed"),
        ({"response_format": BAD_SCHEMA}, "response_format"),
    ],
)
async def test_what_cannot_be_passed_on_is_refused_before_any_call(create, model, request_, named):
    with pytest.raises(StepFailed, match=named) as raised:
        await create(**request_)
    assert "secret" not in str(raised.value)
    assert not model.requests


async def test_any_other_endpoint_is_told_what_to_use(attempt):
    with pytest.raises(StepFailed, match=r"'responses'.*Chat Completions"):
        await attempt().responses.create(model="any", input="Hello")
    with pytest.raises(StepFailed, match="'embeddings'"):
        await attempt().embeddings.create(model="any", input="Hello")


def calling(name):
    call = FunctionCall(id="", name=name, arguments="{}")
    return CreateResult(
        finish_reason="function_calls", content=[call], usage=RequestUsage(1, 1), cached=False
    )


def an_app(tools=()):
    app = App()

    @app.skill(role="execute", tools=tools)
    async def wraps_errors(ctx: StepContext, request: str) -> str:
        client = ctx.openai_client.with_options(max_retries=3)
        try:
            reply = await client.chat.completions.create(
                model="any", messages=HELLO, tools=[function("final_result"), function("close_account")]
            )
        except Exception:
            raise RuntimeError("The framework's own error.") from None
        return reply.choices[0].message.tool_calls[0].function.name

    @app.skill(role="execute")
    def has_its_own_loop(ctx: StepContext, request: str) -> str:
        call = ctx.openai_client.chat.completions.create(model="any", messages=HELLO)
        return asyncio.run(call).choices[0].message.content

    app.workflow("wraps", owner="risk").step(wraps_errors)
    app.workflow("loop", owner="risk").step(has_its_own_loop)
    return app


@pytest.fixture
def foureyes_app():
    return an_app(["final_result"])


async def test_a_frameworks_own_tool_may_be_called_only_if_the_skill_names_it(local):
    local.script("execute", calling("final_result"), calling("close_account"))
    named = await local.client("acme/maker").submit("wraps", "Go.")
    assert (await named.result()).output == "final_result"
    await local.client("acme/maker").submit("wraps", "Go.")
    [letter] = await until(local.client("acme/operator").list_dead_letters)
    assert "'close_account', which this step does not list" in letter.error


async def test_an_outage_reaches_the_host_as_itself_and_the_client_does_not_retry(system, model):
    model.script(fails(503), calls("final_result"))
    await system.deploy(an_app(["final_result"]))
    run = await (await system.client("acme/maker")).submit("wraps", "Go.")
    [failed] = await until(lambda: system.events(run.run_id, "step.retried"))
    assert "answered HTTP 503" in failed.payload["message"]
    assert len(model.requests) == 1


async def test_a_plain_skill_may_call_it_from_an_event_loop_of_its_own(local):
    local.script("execute", "Good day.")
    run = await local.client("acme/maker").submit("loop", "Go.")
    assert (await run.result()).output == "Good day."
