"""Other frameworks' agents are shown an MCP tool's own schema, and what they leave out stays out."""

import json

import pytest

from foureyes import Action, App, StepContext
from tests.frameworks.test_streams_and_types import SAID, Answer, agent_framework, langgraph, pydantic_ai
from tests.support.scripted_model import ScriptedModel, calls
from tests.support.upstream import tool

pytestmark = pytest.mark.slow


async def openai_agents(ctx):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled

    set_tracing_disabled(True)
    tools = [function_tool(it, strict_mode=False) for it in ctx.callables]
    model = OpenAIChatCompletionsModel("any", ctx.openai_client)
    return (
        await Runner.run(Agent("desk", model=model, tools=tools, output_type=Answer), "Pay.")
    ).final_output


@pytest.mark.parametrize("agent", [agent_framework, pydantic_ai, openai_agents, langgraph])
@pytest.mark.parametrize("host_settings", [{"lease_seconds": 60}])  # an import blocks the loop
async def test_an_agent_calls_a_servers_tools(system, monkeypatch, upstream, agent):
    upstream.offer([*upstream.tools, tool("move", "Its fields are no names.", {"from": "string"})])
    app = App()
    server = app.mcp_server("ledger", command=upstream.command)
    pay = Action(server.effect("pay"), group="risk")

    @app.skill(role="execute", tools=["final_result", server.tool("move")], actions=[pay])
    async def payer(ctx: StepContext, request: str) -> Answer:
        return await agent(ctx)

    app.workflow("pay", owner="risk").step(payer)
    asks = calls("pay", account="7", amount=5)
    replies = [asks, SAID] if agent is langgraph else [calls("move", arguments={"from": "1"}), asks, SAID]
    replies[-1] = calls("final_result", receipt="R-1") if agent is pydantic_ai else SAID
    with ScriptedModel(*replies) as model:
        for name, value in model.environment().items():
            monkeypatch.setenv(name, value)
        await system.deploy(app)
        run = await (await system.client("acme/maker")).submit("pay", "Pay.")
        assert (await run.wait()).state == "waiting"
        checker = await system.client("acme/checker1")
        [gate] = await checker.list_gates(run.run_id)
        await checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="It is due.")
        assert (await run.wait()).output == {"receipt": "R-1"}
    made = [("move", {"from": "1"}), ("pay", {"account": "7", "amount": 5})]
    assert upstream.calls == made[agent is langgraph :]
    shown = {it["function"]["name"]: it["function"] for it in model.requests[0].body["tools"]}
    assert shown["pay"]["parameters"]["properties"]["amount"]["type"] == "number"
    assert "from" in json.dumps(shown["move"]["parameters"])
