"""Beyond the page's examples: each framework streams, waits for a gate, and gives a typed answer."""

import json

import pytest
from pydantic import BaseModel

from foureyes import Action, App, StepContext
from tests.support.scripted_model import ScriptedModel, calls, says

pytestmark = pytest.mark.slow


class Answer(BaseModel):
    receipt: str


async def agent_framework(ctx):
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatCompletionClient

    agent = Agent(
        OpenAIChatCompletionClient(model="any", async_client=ctx.openai_client), tools=ctx.callables
    )
    stream = agent.run("Pay.", stream=True, options={"response_format": Answer})
    return (await stream.get_final_response()).value


async def pydantic_ai(ctx):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("any", provider=OpenAIProvider(openai_client=ctx.openai_client))
    async with Agent(model, tools=ctx.callables, output_type=Answer).run_stream("Pay.") as result:
        return await result.get_output()


async def openai_agents(ctx):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled

    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("any", ctx.openai_client)
    billing = Agent("billing", model=model, tools=list(map(function_tool, ctx.callables)), output_type=Answer)
    result = Runner.run_streamed(Agent("desk", model=model, handoffs=[billing]), "Pay.")
    async for _ in result.stream_events():
        pass
    return result.final_output


async def langgraph(ctx):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    root = ctx.openai_client
    chat = root.chat.completions
    model = ChatOpenAI(model="any", client=chat, async_client=chat, root_client=root, root_async_client=root)

    async def think(state):
        return {"messages": await model.bind_tools(ctx.callables).ainvoke(state["messages"])}

    graph = StateGraph(MessagesState).add_sequence([think, ("tools", ToolNode(ctx.callables))])
    stream = (
        graph.add_edge(START, "think")
        .compile()
        .astream({"messages": "Pay."}, stream_mode=["messages", "values"])
    )
    states = [it async for mode, it in stream if mode == "values"]
    return await model.with_structured_output(Answer).ainvoke(states[-1]["messages"])


PAY, SAID = calls("pay", payee="Ada"), says(Answer(receipt="R-1"))


@pytest.mark.parametrize(
    ("agent", "replies"),
    [
        (agent_framework, [PAY, SAID]),
        (pydantic_ai, [PAY, calls("final_result", receipt="R-1")]),
        (openai_agents, [calls("transfer_to_billing"), PAY, SAID]),
        (langgraph, [PAY, SAID]),
    ],
)
@pytest.mark.parametrize("host_settings", [{"lease_seconds": 60}])  # an import blocks the loop
async def test_a_streaming_agent_resumes_and_gives_a_typed_answer(system, monkeypatch, agent, replies):
    app = App()

    @app.effect()
    async def pay(ctx: StepContext, payee: str) -> str:
        return f"R-1 for {payee}"

    @app.skill(
        role="execute", tools=["final_result", "transfer_to_billing"], actions=[Action(pay, group="risk")]
    )
    async def payer(ctx: StepContext, request: str) -> Answer:
        return await agent(ctx)

    app.workflow("pay", owner="risk").step(payer)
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
    assert len(model.requests) == len(replies)
    assert json.loads(model.requests[-1].messages[-1]["content"]) == "R-1 for Ada"
