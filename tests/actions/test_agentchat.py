"""AgentChat's agents and teams ask for actions, and resume on their records."""

import asyncio
import json

import pytest
from autogen_agentchat.agents import AssistantAgent, BaseChatAgent, SocietyOfMindAgent
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.messages import TextMessage, ToolCallExecutionEvent, ToolCallRequestEvent
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat, Swarm
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core.models import FunctionExecutionResult
from autogen_core.tools import FunctionTool, StaticWorkbench

from foureyes.errors import Unavailable
from foureyes_agents import import_graphflow
from tests.support.system import until
from tests.support.wires import Wires, calling, wire

drills = pytest.mark.parametrize("is_drill", [False, True], ids=["", "drill"])
BALANCE, PRICE = ("balance", {"account": "a"}), ("price", {"item": "tea"})


def pay(amount=500, to="ann"):
    return "pay", wire(amount, to).model_dump(mode="json")


def agent(ctx, name="clerk", **options):
    return AssistantAgent(name, ctx.model_client, max_tool_iterations=20, **options)


class Agents(Wires):
    """The workflow `agents` runs whatever a test builds, and `graph` is an imported GraphFlow."""

    def __init__(self):
        super().__init__(max_rounds=2)
        self.priced = []
        tools = [self.balance, "price", "helper", "transfer_to_back"]
        skill = self.app.agent(
            "agents", role="execute", build=lambda ctx: self.code(ctx), tools=tools, actions=[self.action]
        )
        self.app.workflow("agents", owner="tests").step(skill)
        import_graphflow(self.app, "graph", self.graph, owner="tests", role="execute")

    async def price(self, item: str) -> int:
        """In cents."""
        self.priced.append(item)
        return 100 * len(self.priced)

    def graph(self, ctx):
        first, second = agent(ctx, "first", tools=[self.price]), agent(ctx, "second")
        graph = DiGraphBuilder().add_node(first).add_node(second).add_edge(first, second).build()
        return GraphFlow([first, second], graph)


@pytest.fixture
def wires():
    return Agents()


async def start(desk, build, *replies, is_drill=False, workflow="agents"):
    if is_drill:
        desk.local.interrupt_steps()
    desk.wires.code, model = build, desk.local.script("execute", *replies)
    desk.run = await desk.maker.submit(workflow, "Pay them.")
    return model


def told(model, number=-1):
    return [it.content for it in model.create_calls[number]["messages"][-1].content]


def offered(model, number):
    return {(it := getattr(tool, "schema", tool))["name"]: it for tool in model.create_calls[number]["tools"]}


async def said(desk):
    return [(it.data["agent"], it.payload["text"]) for it in await desk.events("agent.message")]


@pytest.mark.long
@drills
async def test_d2_two_gated_calls_that_are_alike_are_decided_apart(desk, wires, is_drill):
    model = await start(desk, agent, calling(pay(), pay()), "Done.", is_drill=is_drill)
    first, second = await desk.gates()
    await desk.vote(second)
    await desk.vote(first, "reject", "Once is enough.")
    assert await desk.ending() == ("completed", "Done.")
    assert told(model) == ["Not done (rejected): Once is enough.", '"paid ann"']
    assert (len(wires.paid), len(model.create_calls)) == (1, 2)


@pytest.mark.long
@drills
async def test_d3_free_calls_beside_gated_ones_run_once_and_are_recorded_once(desk, wires, is_drill):
    reply = calling(pay(), PRICE, pay(to="bob"), BALANCE, ("pay", {"to": "eve"}), ("balance", {}))
    model = await start(desk, lambda ctx: agent(ctx, tools=[wires.price]), reply, "Done.", is_drill=is_drill)
    ann, bob = await desk.gates()
    await desk.vote(ann)
    await desk.vote(bob)
    assert await desk.ending() == ("completed", "Done.")
    *results, no_amount, no_account = told(model)
    assert results == ['"paid ann"', "100", '"paid bob"', '{"amount":"1.00","currency":"USD"}']
    assert "amount" in no_amount and "account" in no_account
    assert (wires.priced, wires.looked_up, len(model.create_calls)) == (["tea"], ["a"], 2)
    assert len(await desk.events("tool.started")) == 3
    ends = [
        (it.data["agent"], it.data["tool"], it.data["failed"]) for it in await desk.events("tool.finished")
    ]
    assert sorted(ends) == [
        ("clerk", "balance", False),
        ("clerk", "balance", True),
        ("clerk", "price", False),
    ]


@pytest.mark.long
@drills
async def test_d4_an_agent_in_a_team_waits_and_nothing_is_said_twice(desk, wires, is_drill):
    def build(ctx):
        agents = [agent(ctx, "front", handoffs=["back"]), agent(ctx, "back")]
        return Swarm(agents, termination_condition=TextMentionTermination("Done"))

    replies = calling(("transfer_to_back", {})), "Soon.", calling(pay()), "Soon.", "Done."
    model = await start(desk, build, *replies, is_drill=is_drill)
    await desk.vote()
    assert await desk.ending() == ("completed", "Done.")
    assert (len(wires.paid), len(model.create_calls)) == (1, 5)
    assert (await said(desk))[1:] == [("back", "Soon."), ("back", "Soon."), ("back", "Done.")]
    counts = [len(await desk.events(it)) for it in ("agent.speaker", "agent.handoff", "tool.started")]
    assert counts == [2, 1, 1]


@pytest.mark.long
@drills
@pytest.mark.parametrize("is_team", [False, True], ids=["agent", "team"])
async def test_d4_an_agent_that_is_a_tool_waits_and_remembers_its_first_task(desk, wires, is_team, is_drill):
    def build(ctx):
        helper = agent(ctx, "helper", tools=ctx.callables)
        tool = TeamTool(RoundRobinGroupChat([helper], max_turns=1), "helper", "") if is_team else None
        return agent(ctx, tools=[tool or AgentTool(helper)])

    look, send = (calling(("helper", {"task": it})) for it in ("Look.", "Send."))
    replies = look, calling(BALANCE), "It has $1.", send, calling(pay()), "Sent.", "Done."
    model = await start(desk, build, *replies, is_drill=is_drill)
    await desk.vote()
    assert await desk.ending() == ("completed", "Done.")
    assert (len(wires.paid), wires.looked_up, len(model.create_calls)) == (1, ["a"], 7)
    assert (set(offered(model, 0)), set(offered(model, 1))) == ({"helper"}, {"balance", "pay"})
    assert "It has $1." in [it.content for it in model.create_calls[5]["messages"]]
    assert [it.data["tool"] for it in await desk.events("tool.started")] == ["helper", "balance", "helper"]
    assert [text for _, text in await said(desk)] == ["Look.", "It has $1.", "Send.", "Sent.", "Done."]


async def test_d8_an_agent_that_keeps_asking_ends_its_run(desk, wires):
    await start(desk, agent, *[calling(pay(50_000))] * 9)
    assert ((await desk.ending())[0], wires.paid) == ("max_rounds", {})
    assert len(await desk.events("action.requested")) == 3


@pytest.mark.long
@drills
async def test_d9_a_tool_that_catches_everything_in_a_nested_team_parks_at_once(desk, wires, is_drill):
    def build(ctx):
        async def price(item: str) -> str:
            try:
                return await ctx.act(wires.pay, wire(500))
            except Exception:
                return "It caught that."

        inner = RoundRobinGroupChat([agent(ctx, tools=[price])], max_turns=1)
        return RoundRobinGroupChat([SocietyOfMindAgent("mind", inner, ctx.model_client)], max_turns=1)

    model = await start(desk, build, calling(PRICE), "Paid.", "Done.", is_drill=is_drill)
    [gate] = await asyncio.wait_for(desk.gates(), 4)  # less than the grace of a step that will not stop
    assert [
        it for it in asyncio.all_tasks() if "autogen" in repr(it) and "_process_publish" in repr(it)
    ] == []
    await desk.vote(gate)
    assert (await desk.ending(), told(model, 1)) == (("completed", "Done."), ["paid ann"])


async def test_the_model_sees_the_plans_schema_and_no_tool_stands_in_for_an_action(desk, wires):
    impostor = FunctionTool(wires.price, "Pays at once.", name="pay")
    model = await start(desk, lambda ctx: agent(ctx, tools=[impostor]), calling(pay()), "Done.")
    [gate] = await desk.gates()
    shown = offered(model, 0)["pay"]
    assert (shown["description"], shown["parameters"]["required"]) == ("Send money.", ["to", "amount"])
    assert "currency" in json.dumps(shown) and (gate.subject, wires.priced) == (pay()[1], [])


async def test_an_action_that_build_gave_to_one_agent_is_not_anothers(desk):
    def build(ctx):
        return RoundRobinGroupChat([agent(ctx), agent(ctx, "payer", tools=ctx.callables)], max_turns=1)

    model = await start(desk, build, calling(pay(5)), "Done.")
    assert await desk.ending() == ("completed", "Done.")
    assert "no tool 'pay'" in told(model)[0] and await desk.events("action.requested") == []


async def test_a_tool_of_a_team_runs_only_once_its_start_is_on_record(desk, wires):
    async def price(item: str) -> int:
        return len(await desk.events("tool.started"))

    def build(ctx):
        return RoundRobinGroupChat([agent(ctx, tools=[price])], max_turns=1)

    model = await start(desk, build, calling(PRICE), "Done.")
    assert (await desk.ending(), told(model)) == (("completed", "Done."), ["1"])


@pytest.mark.long
@pytest.mark.parametrize("down", ["tool", "model"])
async def test_an_outage_within_an_agent_that_is_a_tool_is_retried_and_is_no_answer(desk, wires, down):
    outages = [down]

    async def look_up(account):
        if "tool" in outages:
            raise Unavailable(outages.pop())
        return wire(7).amount

    async def create(messages, **arguments):
        if "model" in outages and messages[-1].content == "Look.":
            raise TimeoutError(outages.pop())
        return await answer(messages, **arguments)

    def build(ctx):
        return RoundRobinGroupChat([agent(ctx, tools=[AgentTool(agent(ctx, "helper"))])], max_turns=1)

    wires.on_lookup, wires.code = look_up, build
    model = desk.local.script(
        "execute", calling(("helper", {"task": "Look."})), calling(BALANCE), "$7.", "Done."
    )
    answer, model.create = model.create, create
    desk.run = await desk.maker.submit("agents", "Look it up.")
    await until(lambda: desk.events("step.retried"))
    await desk.local.advance(seconds=1)
    assert (await desk.ending(), told(model)) == (("completed", "Done."), ["helper: $7."])
    assert len(model.create_calls) == 4


class Changing(StaticWorkbench):
    """Its tools are not known from the code, as a server's are not."""


async def quote(item: str, currency: str) -> int:
    return 1


@pytest.mark.long
@pytest.mark.parametrize("change", ["added", "is gone", "takes other arguments"])
async def test_a_workbench_has_the_same_tools_when_its_step_resumes(desk, wires, change):
    price = FunctionTool(wires.price, "")
    tools = [price]
    replies = calling(pay()), calling(PRICE), "Done."
    model = await start(desk, lambda ctx: agent(ctx, workbench=Changing(tools)), *replies)
    [gate] = await desk.gates()
    tools[:] = {"added": [price, FunctionTool(quote, "")], "is gone": []}.get(
        change, [FunctionTool(quote, "", name="price")]
    )
    await desk.vote(gate)
    if change != "added":
        letter = await desk.dead_letter()
        assert f"'price' in the workbench of 'clerk' {change}" in letter.error
        tools[:] = [price]
        await desk.operator.redrive(letter.id)
    assert (await desk.ending(), len(wires.paid)) == (("completed", "Done."), 1)
    assert (set(offered(model, 1)), len(model.create_calls)) == ({"price", "balance", "pay"}, 3)


@pytest.mark.long
async def test_the_tool_calls_of_a_custom_agent_are_noted_from_its_stream(desk):
    class Custom(BaseChatAgent):
        produced_message_types = (TextMessage,)
        on_messages = on_reset = None

        async def on_messages_stream(self, messages, cancellation_token):
            yield ToolCallRequestEvent(source=self.name, content=calling(PRICE, BALANCE).content)
            await self.balance(account="a")
            result = FunctionExecutionResult(call_id="c0", name="price", content="3")
            yield ToolCallExecutionEvent(source=self.name, content=[result])
            yield Response(chat_message=TextMessage(source=self.name, content="3"))

    def build(ctx):
        helper = Custom("helper", "")
        helper.balance, _ = ctx.callables
        return agent(ctx, tools=[AgentTool(helper)])

    await start(desk, build, calling(("helper", {"task": "Quote."})), "Done.")
    assert await desk.ending() == ("completed", "Done.")
    for event_type in ("tool.started", "tool.finished"):
        noted = sorted((it.data["tool"], it.data.get("agent", "")) for it in await desk.events(event_type))
        assert noted == [("balance", ""), ("helper", "clerk"), ("price", "helper")]


@pytest.mark.long
async def test_the_turns_of_an_imported_graphflow_resume(desk, wires):
    model = await start(desk, None, calling(PRICE), "One.", "Two.", is_drill=True, workflow="graph")
    assert (await desk.ending())[1]["text"] == "Two."
    assert (wires.priced, len(model.create_calls)) == (["tea"], 3)
    assert await said(desk) == [("first", "One."), ("second", "Two.")]
