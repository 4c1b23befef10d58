"""Whatever a draft's code does, nothing outside is called."""

import asyncio
import random
from contextlib import suppress

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.tools import AgentTool
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, RequestUsage

from foureyes import ActionRefused, Bounds, usd
from tests.backtests.drafts import apart, changes, draft_of
from tests.cases.office import Office
from tests.support.wires import calling, spawning, wire


@pytest.fixture
def wires():
    wires = spawning(2)

    async def own_tool(account: str) -> str:
        """The agent's own."""
        wires.looked_up.append(account)
        return "open"

    def build(ctx):
        inner = AssistantAgent(
            "inner",
            ctx.model_client,
            description="Helps.",
            tools=[own_tool],
            system_message=ctx.prompt,
            max_tool_iterations=5,
        )
        tools = [own_tool, AgentTool(inner, return_value_as_last_message=True)]
        return AssistantAgent(
            "outer", ctx.model_client, tools=tools, system_message="Pay.", max_tool_iterations=9
        )

    tools = [wires.balance, "own_tool", "inner"]
    agent = wires.app.agent(
        "agent", role="execute", build=build, prompt="Be kind.", tools=tools, actions=[wires.action]
    )
    wires.chat = wires.app.workflow("chat", owner="platform", bounds=Bounds(tokens=50_000))
    wires.chat.step(agent)
    return wires


@pytest.fixture
def foureyes_app(wires):
    return wires.app


class Desk(Office):
    async def ask(self, workflow):
        self.run_id = (await self.maker.submit(workflow, "Pay Ann.")).run_id
        return await self.rest()

    async def tried(self, flow, edits=()):
        wires = self.skills
        outside = list(wires.looked_up), dict(wires.paid), list(wires.undone)
        report = await self.local.backtest(draft_of(flow, skills=wires.app.skills, edits=edits), flow.name)
        assert (wires.looked_up, wires.paid, wires.undone) == outside
        return report


@pytest.fixture
def desk(local, wires, tmp_path):
    return Desk(local, wires, tmp_path)


@pytest.mark.long
async def test_each_spawned_step_has_its_own_tools_values_and_actions_from_the_record(desk, wires):
    async def code(ctx):
        first, second = await asyncio.gather(*(ctx.call(wires.balance, account="1") for _ in range(2)))
        facts = [first, second, await ctx.now(), await ctx.once("draw", random.random)]
        with suppress(ActionRefused):
            await ctx.act(wires.pay, wire(5, "closed"))
        return f"{facts} {await ctx.act(wires.pay, wire(first.amount))}"

    wires.code = code
    assert (await desk.ask("wires")).stop_reason == "completed"
    assert (await desk.tried(wires.flow)).same == 1


@pytest.mark.long
async def test_code_that_wants_more_than_is_on_record_is_stopped_whatever_it_catches(desk, wires):
    async def plain(ctx):
        return str(await ctx.call(wires.balance, account="1"))

    wires.code = plain
    run_id = (await desk.ask("wires")).run_id

    def stubborn(call):
        async def code(ctx):
            answer = await plain(ctx)
            for _ in range(3):
                with suppress(BaseException):
                    await call(ctx)
            return answer

        return code

    for call in (
        lambda ctx: ctx.call(wires.balance, account="2"),
        lambda ctx: ctx.call(wires.balance, account="1"),  # a second time
        lambda ctx: ctx.callables[0](account="2"),
        lambda ctx: ctx.once("peek", lambda: wires.looked_up.append("once")),
        lambda ctx: wires.balance.function(ctx, "2"),
        lambda ctx: wires.pay.function(ctx, wire(5)),
        lambda ctx: wires.pay.lookup(ctx, wire(5)),
        lambda ctx: asyncio.to_thread(lambda: ctx.sync(wires.pay.undo.function(ctx, wire(5), "paid"))),
    ):
        wires.code = stubborn(call)
        assert apart(await desk.tried(wires.flow)) == {run_id: "not_on_record"}

    wires.code = stubborn(lambda ctx: ctx.act(wires.pay, wire(5)))
    assert changes(await desk.tried(wires.flow)) == {run_id: "effects"}
    wires.code = stubborn(lambda ctx: ctx.now())
    assert (await desk.tried(wires.flow)).same == 1


async def test_a_tool_that_asked_for_an_action_is_not_taken_to_have_needed_nobody(desk, wires):
    async def code(ctx):
        contexts[asyncio.current_task()] = ctx
        return str(await ctx.call(wires.balance, account="1"))

    async def paying(account):
        await contexts[asyncio.current_task()].act(wires.pay, wire(5))
        return usd(1)

    wires.code, wires.on_lookup, contexts = code, paying, {}
    run = await desk.ask("wires")
    assert (run.stop_reason, apart(await desk.tried(wires.flow))) == (
        "completed",
        {run.run_id: "not_on_record"},
    )


def recalling(name, arguments):
    """As a model words a call the second time: with another id, and other spacing."""
    call = FunctionCall("other-id", arguments, name)
    return CreateResult(
        finish_reason="function_calls", content=[call], usage=RequestUsage(9, 9), cached=False
    )


@pytest.mark.long
async def test_an_agent_is_answered_from_the_record_even_when_its_model_is_asked_anew(desk, wires, local):
    paying = calling(("pay", wire(500).model_dump(mode="json")))
    looking = calling(("balance", {"account": "1"}), ("own_tool", {"account": "2"}))
    asking, peeking = calling(("inner", {"task": "Check."})), calling(("own_tool", {"account": "3"}))
    local.script("execute", looking, asking, peeking, "It is open.", paying, "Paid.")
    run_id = (await desk.ask("chat")).run_id
    await desk.vote()
    assert (await desk.ending()) == ("completed", "Paid.")
    same = await desk.tried(wires.chat)
    assert (same.same, same.model.calls, same.model.recorded_calls) == (1, 0, 6)

    curt = {"Be kind.": "Be curt."}
    model = local.script("execute", recalling("own_tool", '{ "account" : "3" }'), "Open.", paying, "Done.")
    assert changes(await desk.tried(wires.chat, curt)) == {run_id: "output"}
    [result] = model.create_calls[1]["messages"][-1].content
    assert (result.call_id, result.content, len(model.create_calls)) == ("other-id", "open", 4)

    local.script("execute", recalling("own_tool", '{"account": "4"}'))
    assert apart(await desk.tried(wires.chat, curt)) == {run_id: "not_on_record"}
    local.script("execute", "Open.", calling(("pay", wire(50).model_dump(mode="json"))))
    assert changes(await desk.tried(wires.chat, curt)) == {run_id: "people plan"}

    [bounded] = (await desk.tried(wires.chat, {'"tokens":50000': '"tokens":500'})).changed
    assert bounded.after.ending == "max_tokens"
