"""Each graph runs on stock GraphFlow and as an imported workflow, and the models' prompts are compared."""

import asyncio
from collections import defaultdict
from itertools import pairwise
from types import SimpleNamespace

import pytest
from autogen_agentchat.agents import (
    AssistantAgent,
    BaseChatAgent,
    MessageFilterAgent,
    MessageFilterConfig,
    PerSourceFilter,
)
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
from autogen_agentchat.messages import StructuredMessage, TextMessage
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient
from pydantic import BaseModel

from foureyes import App, Bounds, Retry
from foureyes_agents import import_graphflow, stream_run
from foureyes_local import Local
from tests.support.graphflows import ANY, graph
from tests.support.system import until
from tests.test_docs import ROOT, follow

pytestmark = pytest.mark.filterwarnings("ignore:In the GraphFlow")
ABLE = {"family": "unknown", "function_calling": True, "json_output": True, "structured_output": True}


class Script(ReplayChatCompletionClient):
    """Knows an agent by its system message. Past its replies, an agent says its name and a count."""

    def __init__(self, replies, waits=None):
        super().__init__([], model_info={**ABLE, "vision": False})
        self.replies, self.waits = replies, waits or {}
        self.asked = defaultdict(list)

    async def create(self, messages, **_):
        name = messages[0].content
        if name in self.waits:
            await until(self.waits[name])
        self.asked[name].append([it.model_dump() for it in messages[1:]])
        number, replies = len(self.asked[name]), self.replies.get(name, [])
        content = replies[number - 1] if number <= len(replies) else f"{name} {number}"
        usage = RequestUsage(prompt_tokens=1, completion_tokens=1)
        return CreateResult(finish_reason="stop", content=content, usage=usage, cached=False)

    def heard(self, name):
        return [[it["content"] for it in call] for call in self.asked.get(name, [])]


def imported(build, **options):
    app = App()
    import_graphflow(app, "job", build, owner="tests", role="execute", **options)
    return app


async def on_stock(build, replies, task="Go"):
    script = Script(replies)
    script.result = await build(SimpleNamespace(model_client=script)).run(task=task)
    return script


@pytest.fixture
def run_both(_emptied_database):
    async def run(build, task="Go", waits=None, options=None, **replies):
        ours = Script(replies)
        async with Local(imported(build, **options or {}), database_url=_emptied_database) as local:
            ours.waits = {name: (lambda it=it: it(ours)) for name, it in (waits or {}).items()}
            local.use_model("execute", ours)
            handle = await local.client("acme/maker").submit("job", task)
            ours.run = await handle.wait()
            ours.records = [it async for it in local.client("acme/auditor").records(handle.run_id)]
            if ours.run.stop_reason:
                *ours.streamed, _ = [it async for it in stream_run(handle)]
            else:
                [ours.letter] = await local.client("acme/operator").list_dead_letters()
        return await on_stock(build, replies, task), ours

    return run


@pytest.fixture
def run_alike(run_both):
    async def run(*arguments, **options):
        stock, ours = await run_both(*arguments, **options)
        assert ours.asked == stock.asked
        return ours

    return run


def summary_of(*filters):
    def make(name, model):
        agent = AssistantAgent(name, model, system_message=name)
        return MessageFilterAgent(name, agent, MessageFilterConfig(per_source=list(filters)))

    return make


def review_loop(**options):
    only = PerSourceFilter(source="user"), PerSourceFilter(source="writer", position="last", count=1)
    edges = "writer reviewer", ("reviewer writer", "REVISE", "again"), ("reviewer summary", "APPROVE")
    return graph(*edges, start="writer", agents={"summary": summary_of(*only)}, **options)


def endless(**options):
    return graph("a b", ("b a", "b"), ("b c", "DONE"), start="a", **options)


async def test_a_chain_gives_each_agent_the_same_messages_and_streams_as_stock_does(run_both):
    stock, ours = await run_both(graph("a b", "b c"))
    assert ours.asked == stock.asked
    assert ours.heard("c") == [["Go", "a 1", "b 1"]]
    assert (ours.run.stop_reason, ours.run.output["text"]) == ("completed", "c 1")
    assert [(it.source, it.content) for it in ours.streamed] == [
        (it.source, it.content) for it in stock.result.messages
    ]


async def test_a_join_hears_both_branches_in_the_graphs_order_whichever_was_faster(run_alike):
    ours = await run_alike(graph("a b", "a c", "b d", "c d"), waits={"b": lambda it: it.heard("c")})
    assert ours.heard("d") == [["Go", "a 1", "b 1", "c 1"]]


async def test_a_review_loop_keeps_each_agents_context_and_filters_the_summary(run_alike):
    ours = await run_alike(review_loop(max_turns=20), reviewer=["REVISE it", "REVISE more", "APPROVE"])
    assert ours.heard("writer")[2] == ["Go", "writer 1", "REVISE it", "writer 2", "REVISE more"]
    assert ours.heard("summary") == [["Go", "writer 3"]]
    assert ours.run.stop_reason == "completed"


async def test_a_filtered_agent_in_a_loop_keeps_its_context(run_alike):
    agents = {"a": summary_of(PerSourceFilter(source="b"))}
    ours = await run_alike(endless(agents=agents, max_turns=9), b=["b", "b", "DONE"])
    assert ours.heard("a")[2] == ["a 1", "b", "a 2", "b"]


async def test_a_loop_that_is_left_from_its_head_is_heard_in_full(run_alike):
    build = graph(("a b", "FIX"), "b a", ("a c", "DONE"), start="a", max_turns=9)
    ours = await run_alike(build, a=["FIX", "DONE"])
    assert ours.heard("c") == [["Go", "FIX", "b 1", "DONE"]]


@pytest.mark.slow
async def test_a_fan_out_within_a_loop_joins_in_each_round(run_alike):
    edges = "s a", "a b", "a c", "b d", "c d", ("d a", "AGAIN", "again"), ("d e", "DONE")
    build = graph(*edges, until=lambda: TextMentionTermination("never"))
    ours = await run_alike(build, options={"max_rounds": 3}, d=["AGAIN", "DONE"])
    assert ours.heard("b")[1] == ["Go", "s 1", "a 1", "b 1", "c 1", "AGAIN", "a 2"]


async def test_an_any_join_over_even_branches_hears_both(run_alike):
    build = graph("a b", "a c", ("b d", None, ANY), ("c d", None, ANY))
    ours = await run_alike(build, waits={"b": lambda it: it.heard("c")})
    assert ours.heard("d") == [["Go", "a 1", "b 1", "c 1"]]


@pytest.mark.parametrize("choice", ["LEFT", "RIGHT"])
@pytest.mark.slow
async def test_an_any_join_follows_either_branch(run_alike, choice):
    build = graph(("a b", "LEFT"), ("a c", "RIGHT"), "c e", ("b d", None, ANY), ("e d", None, ANY))
    assert len((await run_alike(build, a=[choice])).heard("d")) == 1


async def test_the_activation_group_that_is_complete_starts_the_node(run_both):
    groups = ("b d", None, "both"), ("c d", None, "both"), ("e d", None, "alone")
    build = graph("a b", "a c", "a x", "x e", *groups)
    stock, ours = await run_both(build, waits={"x": lambda it: it.heard("d")})
    assert ours.heard("d") == [["Go", "a 1", "b 1", "c 1"]]
    assert [it[:4] for it in stock.heard("d")] == 2 * ours.heard("d")


@pytest.mark.long
@pytest.mark.parametrize("count", [1, 4])
async def test_a_message_count_ends_the_run_at_the_same_turn(run_alike, count):
    ours = await run_alike(endless(until=lambda: MaxMessageTermination(count)))
    assert (ours.run.stop_reason, len(ours.streamed)) == ("max_messages", count)


async def test_max_turns_ends_the_run_at_the_same_turn(run_alike):
    ours = await run_alike(endless(max_turns=5))
    assert (ours.run.stop_reason, ours.run.output["text"]) == ("max_steps", "a 3")


@pytest.mark.slow
async def test_max_rounds_bounds_a_cycle(run_both):
    _, ours = await run_both(endless(max_turns=9), options={"max_rounds": 2})
    assert (ours.run.stop_reason, ours.run.output["text"]) == ("max_rounds", "b 2")


async def test_a_mention_ends_the_run_only_from_its_sources(run_alike):
    build = endless(until=lambda: TextMentionTermination("HALT", sources=["b"]) | MaxMessageTermination(20))
    ours = await run_alike(build, task="Say HALT", a=["HALT"], b=["b", "b HALT"])
    assert (ours.run.stop_reason, ours.run.output["text"]) == ("text_mentioned", "b HALT")


@pytest.mark.slow
async def test_a_mention_in_the_task_ends_the_run_before_any_agent(run_alike):
    ours = await run_alike(graph("a b", until=lambda: TextMentionTermination("HALT")), task="Say HALT")
    assert (ours.run.stop_reason, ours.asked) == ("text_mentioned", {})
    assert [it.content for it in ours.streamed] == ["Say HALT"]


async def look_up(item: str) -> str:
    """What is known of an item."""
    return f"{item} is SOLD OUT"


def with_tool(name, model):
    return AssistantAgent(name, model, system_message=name, tools=[look_up], reflect_on_tool_use=True)


LOOK_UP = [FunctionCall(id="1", name="look_up", arguments='{"item": "tea"}')]


async def test_tool_calls_are_recorded_and_remembered(run_alike):
    ours = await run_alike(endless(agents={"a": with_tool}, max_turns=3), a=[LOOK_UP])
    assert "tea is SOLD OUT" in str(ours.heard("a")[-1])
    told = [it.event_type for it in ours.records if it.event_type.startswith(("agent.", "tool.", "model."))]
    assert told[:6] == [
        *("model.called", "agent.speaker", "tool.started", "tool.finished", "model.called", "agent.message")
    ]


@pytest.mark.slow
async def test_a_mention_in_a_tools_result_ends_the_run_and_stays_out_of_its_output(run_alike):
    build = graph("a b", agents={"a": with_tool}, until=lambda: TextMentionTermination("SOLD OUT"))
    ours = await run_alike(build, a=[LOOK_UP])
    assert (ours.run.stop_reason, "tea" in str(ours.run.output)) == ("text_mentioned", False)


class Verdict(BaseModel):
    ok: bool


@pytest.mark.slow
async def test_a_structured_message_is_routed_on_and_passed_on(run_alike):
    def judge(name, model):
        return AssistantAgent(name, model, system_message=name, output_content_type=Verdict)

    types = [StructuredMessage[Verdict]]
    build = graph(
        ("a b", '"ok":true'), ("a c", '"ok":false'), agents={"a": judge}, custom_message_types=types
    )
    ours = await run_alike(build, a=['{"ok": false}'])
    assert ours.heard("c") == [["Go", '{"ok":false}']]


@pytest.mark.parametrize("text", ['") || true || ("', "\\n\n\t'é😀\x1b\u2028"], ids=["quotes", "escapes"])
@pytest.mark.slow
async def test_a_condition_is_only_ever_text(run_alike, text):
    build = graph(("a b", text), ("a c", "OTHER"), ("b d", "x"), ("b e", text + "!"))
    ours = await run_alike(build, a=[f"So {text}."], b=["x"])
    assert sorted(ours.asked) == ["a", "b", "d"]


@pytest.mark.slow
async def test_agents_may_have_names_that_nodes_may_not(run_alike):
    names = ["Writer", "writer", "request", "in", "type", "_x", "größe", "end_1", "a" * 80]
    edges = [(f"{one} {other}", "1") for one, other in pairwise(names)]
    assert len((await run_alike(graph(*edges))).asked) == len(names)


async def test_the_runs_budget_holds_for_the_roles_model(run_both):
    _, ours = await run_both(graph("a b"), options={"bounds": Bounds(tokens=10)})
    assert (ours.run.stop_reason, ours.asked) == ("max_tokens", {})


async def test_g7_a_run_whose_worker_is_replaced_in_a_loop_goes_on_as_an_unbroken_one(system):
    replies, build = {"reviewer": ["REVISE it", "REVISE more", "APPROVE"]}, review_loop(max_turns=20)
    is_stuck, replaced = asyncio.Event(), asyncio.Event()

    def reviewer_may_answer():
        if ours.heard("reviewer") and not replaced.is_set():
            is_stuck.set()
            return False
        return True

    ours = Script(replies, {"reviewer": reviewer_may_answer})
    apps = [
        imported(lambda ctx: build(SimpleNamespace(model_client=ours)), retry=Retry(backoff="1ms"))
        for _ in range(2)
    ]
    await system.publish(apps[0])
    async with system.worker(apps[0], "execute"):
        handle = await (await system.client("acme/maker")).submit("job", "Go")
        await is_stuck.wait()
    replaced.set()
    await system.add_worker(apps[1], "execute")

    assert (await handle.result()).stop_reason == "completed"
    assert ours.asked == (await on_stock(build, replies)).asked


# Where an imported graph is meant to differ.


@pytest.mark.slow
async def test_g1_a_message_that_takes_a_loop_takes_no_other_edge(run_both):
    build = graph("a b", ("b a", "NOT APPROVED"), ("b pay", "APPROVED"), start="a", max_turns=3)
    stock, ours = await run_both(build, b=["NOT APPROVED"])
    assert ("pay" in stock.asked, "pay" in ours.asked) == (True, False)


@pytest.mark.long
@pytest.mark.parametrize(
    "build",
    [
        graph("a b", ("b c", "YES")),
        graph(("a b", "a"), ("a c", "DONE"), ("b a", "YES"), start="a", max_turns=9),
    ],
    ids=["forward", "back"],
)
async def test_g3_a_message_that_takes_no_edge_does_not_complete_the_run(run_both, build):
    stock, ours = await run_both(build)
    assert ours.asked == stock.asked
    assert (stock.result.stop_reason, ours.run.stop_reason) == ("Digraph execution is complete", "no_route")


async def test_g4_a_join_does_not_wait_for_the_branch_that_was_passed_over(run_both):
    stock, ours = await run_both(graph(("a b", "LEFT"), ("a c", "RIGHT"), "b d", "c d"), a=["LEFT"])
    assert (stock.heard("d"), ours.heard("d")) == ([], [["Go", "LEFT", "b 1"]])


@pytest.mark.parametrize(("choice", "runs"), [("LEFT", True), ("DROP", False)])
@pytest.mark.slow
async def test_g4_one_of_the_alternatives_must_still_arrive(run_both, choice, runs):
    edges = "s a", "s k", ("a b", "LEFT"), ("a c", "RIGHT"), ("a x", "DROP"), "b d", "c d", "k d"
    _, ours = await run_both(graph(*edges), a=[choice])
    assert ("d" in ours.asked) == runs


@pytest.mark.long
@pytest.mark.parametrize(("second", "stop_reason"), [("OK", "completed"), ("NO", "no_route")])
async def test_a_join_of_two_approvals_needs_both(run_alike, second, stop_reason):
    build = graph("a b", "a c", ("b pay", "OK"), ("c pay", "OK"))
    ours = await run_alike(build, b=["OK"], c=[second], waits={"c": lambda it: it.heard("b")})
    assert (ours.run.stop_reason, "pay" in ours.asked) == (stop_reason, second == "OK")


async def test_g5_an_any_join_over_uneven_branches_runs_once(run_both):
    build = graph("a b", "a c", "c e", ("b d", None, ANY), ("e d", None, ANY))
    stock, ours = await run_both(build)
    assert (len(stock.heard("d")), len(ours.heard("d")), ours.run.stop_reason) == (2, 1, "completed")


async def test_g6_a_node_that_loops_to_itself_starts(run_both):
    build = graph("a b", ("b b", "MORE"), ("b c", "DONE"), max_turns=9)
    stock, ours = await run_both(build, b=["MORE", "DONE"])
    assert (stock.heard("b"), ours.heard("c")) == ([], [["Go", "a 1", "MORE", "DONE"]])


@pytest.mark.slow
async def test_g6_two_loops_into_one_node_each_go_back(run_both):
    edges = "a b", ("b a", "REDO"), ("b c", "NEXT"), ("c a", "REDO"), ("c d", "DONE")
    replies = {"b": ["REDO", "NEXT", "NEXT"], "c": ["REDO", "DONE"]}
    stock, ours = await run_both(graph(*edges, start="a", max_turns=20), **replies)
    assert (len(stock.heard("a")), len(ours.heard("a")), ours.run.output["text"]) == (1, 3, "d 1")


async def test_a_branch_does_not_hear_the_one_beside_it(run_both):
    stock, ours = await run_both(graph("a b", "a c", "b d"), waits={"b": lambda it: it.heard("c")})
    assert (stock.heard("d"), ours.heard("d")) == ([["Go", "a 1", "b 1", "c 1"]], [["Go", "a 1", "b 1"]])


@pytest.mark.slow
async def test_every_message_of_parallel_branches_counts(run_both):
    build = graph("a b", "a c", "b d", "c d", until=lambda: MaxMessageTermination(4))
    stock, ours = await run_both(build)
    assert ("d" in stock.asked, "d" in ours.asked, ours.run.stop_reason) == (True, False, "max_messages")


class Impostor(BaseChatAgent):
    produced_message_types = (TextMessage,)

    async def on_messages(self, messages, cancellation_token):
        return Response(chat_message=TextMessage(source="other", content="Hello"))

    async def on_reset(self, cancellation_token):
        pass


@pytest.mark.slow
async def test_an_answer_under_another_name_blocks_the_run(run_both):
    stock, ours = await run_both(graph("a b", agents={"a": lambda name, _: Impostor(name, "")}))
    assert stock.result.stop_reason == "Digraph execution is complete"
    assert "'a' answered under another name" in ours.letter.error


@pytest.mark.slow
async def test_a_build_whose_graph_changes_blocks_the_run(run_both):
    def build(ctx):
        return graph("a b", max_turns=1 if getattr(ctx, "run_id", "") else None)(ctx)

    _, ours = await run_both(build)
    assert (ours.asked, "did not give the GraphFlow that was imported" in ours.letter.error) == ({}, True)


@pytest.mark.slow
def test_the_manual_page_works_as_written(tmp_path):
    assert follow((ROOT / "docs/reference/graphflow.md").read_text(), tmp_path)
