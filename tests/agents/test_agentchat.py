"""AgentChat's agents and teams as skills, in local mode and on workers over gRPC."""

import pytest
from autogen_agentchat.agents import AssistantAgent, MessageFilterAgent, MessageFilterConfig, PerSourceFilter
from autogen_agentchat.base import TaskResult
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat, Swarm
from autogen_agentchat.tools import AgentTool
from autogen_agentchat.ui import Console
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient
from pydantic import BaseModel

from foureyes import App, InvalidInput, Retry, StepContext, Triage
from foureyes_agents import stream_run


class Quote(BaseModel):
    cents: int


async def price(item: str) -> int:
    """The price of an item, in cents."""
    return 100 * len(item)


def calling(name, arguments="{}"):
    usage = RequestUsage(prompt_tokens=1, completion_tokens=1)
    call = FunctionCall(id="1", name=name, arguments=arguments)
    return CreateResult(finish_reason="function_calls", content=[call], usage=usage, cached=False)


def assistant(ctx, name="clerk", **options):
    return AssistantAgent(name, ctx.model_client, system_message=ctx.prompt or None, **options)


def app_of(build, **options):
    app = App()
    skill = app.agent("answer", role="execute", build=build, **options)
    app.workflow("job", owner="tests").step(skill, retry=Retry(attempts=2, backoff="1ms"))
    return app


def uses(build, **options):
    return pytest.mark.parametrize("foureyes_app", [app_of(build, **options)], ids=[""])


async def run_job(local, text="Hello"):
    run = await (await local.client("acme/maker").submit("job", text)).wait()
    records = [it async for it in local.client("acme/auditor").records(run.run_id)]
    return run, [it for it in records if it.event_type.startswith(("agent.", "tool.", "model."))]


def asked(model, number):
    return [(getattr(it, "source", None), it.content) for it in model.create_calls[number]["messages"]]


@uses(
    lambda ctx: assistant(ctx, tools=[price], reflect_on_tool_use=True),
    output=Quote,
    prompt="Quote it.",
    tools=["price"],
)
async def test_an_assistants_model_calls_tools_and_messages_are_recorded(local):
    model = local.script("execute", calling("price", '{"item": "tea"}'), Quote(cents=300))
    run, records = await run_job(local, "What is tea?")

    assert run.output == {"cents": 300}
    assert asked(model, 0) == [(None, "Quote it."), ("user", "What is tea?")]
    assert [it.event_type for it in records] == [
        *("model.called", "agent.speaker", "tool.started", "tool.finished", "model.called", "agent.message")
    ]
    assert records[2].payload["arguments"] == '{"item": "tea"}'
    assert (records[3].data["tool"], records[3].payload["content"]) == ("price", "300")
    assert not any(b"tea" in it.line for it in records)


@uses(assistant)
async def test_no_run_sees_what_another_said(local):
    model = local.script("execute", "One", "Two")
    assert [(await run_job(local, text))[0].output for text in ("Secret", "Other")] == ["One", "Two"]
    assert asked(model, 1) == [("user", "Other")]


@uses(lambda ctx: assistant(ctx, output_content_type=Quote), output=Quote)
async def test_a_structured_message_is_the_output(local):
    local.script("execute", Quote(cents=7))
    assert (await run_job(local))[0].output == {"cents": 7}


@uses(assistant, output=Quote)
async def test_an_answer_off_its_type_is_repaired_twice_and_never_advances_the_run(local):
    local.script("execute", "Seven", '```json\n{"cents": 7}\n```')
    assert (await run_job(local))[0].output == {"cents": 7}
    model = local.script("execute", *["Seven"] * 9)
    assert (await run_job(local))[0].state == "blocked"
    assert len(model.create_calls) == 3


def swarm(ctx):
    agents = [assistant(ctx, "front", handoffs=["back"]), assistant(ctx, "back")]
    return Swarm(agents, termination_condition=TextMentionTermination("Done"))


@uses(swarm, tools=["transfer_to_back"])
async def test_a_teams_speakers_and_handoffs_are_recorded(local):
    local.script("execute", calling("transfer_to_back"), "Done")
    run, records = await run_job(local)
    assert run.output == "Done"
    turns = [(it.event_type, it.data["agent"]) for it in records if it.event_type.startswith("agent.")]
    assert turns == [
        *(("agent.speaker", "front"), ("agent.message", "front"), ("agent.handoff", "front")),
        *(("agent.speaker", "back"), ("agent.message", "back")),
    ]
    assert [it.data["to"] for it in records if it.event_type == "agent.handoff"] == ["back"]


@uses(swarm)
async def test_a_model_failure_within_a_team_keeps_its_meaning(local):
    local.script("execute")
    assert (await run_job(local))[0].state == "blocked"
    [letter] = await local.client("acme/operator").list_dead_letters()
    assert (letter.attempts, "cannot be read" in letter.error) == (1, True)


@uses(lambda ctx: "an agent")
async def test_a_build_that_gives_something_else_is_named(local):
    await run_job(local)
    [letter] = await local.client("acme/operator").list_dead_letters()
    assert "gave a str" in letter.error


def test_an_instance_in_place_of_a_build_is_refused():
    with pytest.raises(InvalidInput, match="each step gets its own"):
        app_of(AssistantAgent("clerk", ReplayChatCompletionClient([])))


def paying(where):
    """An app whose assistant has a tool that the step does not list, and what that tool was given."""
    paid = []

    async def pay(cents: int) -> str:
        """Pay."""
        paid.append(cents)
        return "Paid"

    def build(ctx):
        client = ctx.model_client
        if "own client" in where:
            client = ReplayChatCompletionClient([PAY], model_info=client.model_info)
        payer = AssistantAgent("payer", client, tools=[price, pay], model_client_stream="streams" in where)
        if "as a tool" in where:
            return assistant(ctx, tools=[AgentTool(payer)])
        return RoundRobinGroupChat([payer], max_turns=1) if "team" in where else payer

    return pytest.param(app_of(build, tools=["price", "payer"]), paid, where, id=where)


PAY = calling("pay", '{"cents": 5}')


@pytest.mark.long
@pytest.mark.parametrize(
    ("foureyes_app", "paid", "where"),
    [paying(it) for it in ("alone", "team", "team, own client", "team, own client, streams", "as a tool")],
)
async def test_an_unlisted_tool_never_runs_and_the_step_says_what_to_list(local, paid, where):
    local.script("execute", *[calling("payer", '{"task": "Pay"}')] * ("as a tool" in where), PAY)
    run, records = await run_job(local)

    assert (run.state, paid) == ("blocked", [])
    [refusal] = [it for it in records if it.event_type == "tool.refused"]
    assert (refusal.data["tool"], refusal.data["reason"]) == ("pay", "not_listed")
    [letter] = await local.client("acme/operator").list_dead_letters()
    assert (letter.attempts, "tools=['price', 'payer', 'pay']" in letter.error) == (1, True)


@uses(swarm)
@pytest.mark.parametrize(("name", "tool"), [("transfer_to_back", "transfer_to_back"), ("Ada_Lovelace", None)])
async def test_a_handoff_must_be_listed_and_a_made_up_name_is_only_in_the_payload(local, name, tool):
    local.script("execute", calling(name))
    _, [_, refusal] = await run_job(local)
    [letter] = await local.client("acme/operator").list_dead_letters()
    assert (refusal.data["tool"], refusal.payload[0]["name"], name in letter.error) == (
        tool,
        name,
        bool(tool),
    )


@pytest.mark.parametrize("tools", ["price", [price]])
def test_tools_are_listed_by_name(tools):
    with pytest.raises(InvalidInput, match="list of names"):
        app_of(assistant, tools=tools)


@uses(assistant, output=Triage)
async def test_a_deciding_agent_is_told_what_to_cite_and_repairs_a_bad_citation(local):
    cited = (Triage(in_scope=True, category="a", reason="b", citations=[it]) for it in ("memo", "request"))
    model = local.script("execute", *cited)
    assert (await run_job(local))[0].output["citations"] == ["request"]
    assert "at least one input (request)" in asked(model, 0)[-1][1]
    assert "'memo' points at nothing" in asked(model, 1)[-1][1]


def filtered_app():
    app = App()

    @app.skill(role="triage")
    async def draft(ctx: StepContext, text: str) -> Quote:
        return Quote(cents=len(text))

    def build(ctx):
        only = MessageFilterConfig(per_source=[PerSourceFilter(source="draft")])
        return MessageFilterAgent("editor", assistant(ctx, "editor"), only)

    flow = app.workflow("job", owner="tests")
    drafted = flow.step(draft)
    edited = flow.step(app.agent("edit", role="execute", build=build), sees=[flow.request, drafted])
    flow.gate("check", subject=edited, group="risk")
    return app


@pytest.mark.parametrize("foureyes_app", [filtered_app()], ids=[""])
async def test_a_run_streams_to_the_console_with_its_stop_reason_and_no_control_character(local, capsys):
    model = local.script("execute", "Edited\x1b[2J")
    run = await local.client("acme/maker").submit("job", "Hello")
    stream = stream_run(run)
    early = [await anext(stream) for _ in range(4)]  # while the run is still waiting
    [gate] = await local.client("acme/checker1").list_gates()
    await local.client("acme/checker1").vote(gate.gate_id, "reject", digest=gate.digest, reason="No.")
    *_, ending = [it async for it in stream]

    assert asked(model, 0) == [("draft", '{"cents":5}')]
    assert [it.source for it in early] == ["user", "draft", "editor", "check"]
    assert isinstance(ending, TaskResult)
    assert (ending.stop_reason, ending.messages[-1].content) == ("rejected", "reject: No.")
    assert (await Console(stream_run(run))).stop_reason == "rejected"
    assert "Edited\\x1b[2J" in capsys.readouterr().out


async def test_the_same_team_runs_on_a_worker_over_grpc(system):
    def build(ctx):
        agents = [AssistantAgent(name, ReplayChatCompletionClient([f"I am {name}"])) for name in ("a", "b")]
        return RoundRobinGroupChat(agents, termination_condition=MaxMessageTermination(3))

    await system.deploy(app_of(build))
    run = await (await system.client("acme/maker")).submit("job", "Who is there?")
    *said, ending = [it async for it in stream_run(run)]
    assert [it.to_text() for it in said] == ["Who is there?", "I am a", "I am b"]
    assert ending.stop_reason == "completed"
