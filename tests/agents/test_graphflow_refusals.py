"""What importing a GraphFlow refuses, and what it warns of."""

import re
import warnings

import pytest
from autogen_agentchat.agents import (
    AssistantAgent,
    CodeExecutorAgent,
    MessageFilterAgent,
    MessageFilterConfig,
    SocietyOfMindAgent,
    UserProxyAgent,
)
from autogen_agentchat.conditions import (
    ExternalTermination,
    FunctionalTermination,
    MaxMessageTermination,
    StopMessageTermination,
    TextMentionTermination,
    TimeoutTermination,
    TokenUsageTermination,
)
from autogen_agentchat.teams import DiGraphEdge, RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core import SingleThreadedAgentRuntime
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_ext.models.replay import ReplayChatCompletionClient

from foureyes import App, InvalidInput
from foureyes_agents import import_graphflow
from tests.support.graphflows import ANY, assistant, graph

LOOP = "a b", ("b a", "AGAIN"), ("b c", "DONE")
KEPT_AGENT = assistant("a", ReplayChatCompletionClient([]))
KEPT_CONTEXT = UnboundedChatCompletionContext()


def add(app, build, **options):
    import_graphflow(app, "job", build, owner="tests", role="execute", **options)


def altered(build, change):
    def build_altered(ctx):
        change(flow := build(ctx))
        return flow

    return build_altered


def filtered(name, agent):
    return MessageFilterAgent(name, agent, MessageFilterConfig(per_source=[]))


def society(name, model, member=None):
    return SocietyOfMindAgent(name, RoundRobinGroupChat([member or assistant("member", model)]), model)


def with_context(name, model):
    return AssistantAgent(name, model, model_context=KEPT_CONTEXT)


def with_agent_tool(name, model):
    return AssistantAgent(name, model, tools=[AgentTool(assistant("expert", model))])


def ending(make):
    return graph("a b", until=make)


def as_a(make):
    return graph("a b", agents={"a": make})


def looping(make):
    return graph(*LOOP, start="a", agents={"a": make}, max_turns=5)


async def awaited(ctx):
    return graph("a b")(ctx)


REFUSALS = {
    "the edge a -> b has a callable condition": graph(("a b", lambda message: True)),
    "the edge a -> b is given twice": graph(("a b", "YES", ANY), ("a b", "OK", ANY)),
    "the edge a -> z leads to no node": altered(
        graph("a b"), lambda it: it._graph.nodes["a"].edges.append(DiGraphEdge(target="z"))
    ),
    "the text 'x\\x00' has a character": graph(("a b", "x\0")),
    "its TimeoutTermination cannot be carried over. Pass `bounds": ending(lambda: TimeoutTermination(5)),
    "its TokenUsageTermination": ending(lambda: TokenUsageTermination(5)),
    "its ExternalTermination": ending(ExternalTermination),
    "its FunctionalTermination": ending(lambda: FunctionalTermination(bool)),
    "its StopMessageTermination": ending(lambda: MaxMessageTermination(5) | StopMessageTermination()),
    "its AndTerminationCondition": ending(lambda: MaxMessageTermination(5) & TextMentionTermination("x")),
    "`include_agent_event`": ending(lambda: MaxMessageTermination(5, include_agent_event=True)),
    "its `max_turns` counts agents that run side by side": graph("a b", "a c", "b d", max_turns=2),
    "its `max_turns` is less than 1": graph("a b", max_turns=0),
    "the cycle a -> b -> a has no bound": graph(*LOOP, start="a", until=lambda: TextMentionTermination("x")),
    "without exit condition: b -> c -> b": altered(
        graph(("a b", "x"), ("a d", "y"), "b c", max_turns=5),
        lambda it: it._graph.nodes["c"].edges.append(DiGraphEdge(target="b")),
    ),
    "the edge a -> log would be taken while the cycle a -> b -> a goes on": graph(
        *LOOP, "a log", start="a", max_turns=5
    ),
    "the edge b -> c would be taken while": graph(
        "a b", ("b a", "APPROVED"), ("b c", "NOT APPROVED"), start="a", max_turns=5
    ),
    "the edge s -> b is a second way into the cycle a -> b -> a": graph(
        ("s a", "x"), ("s b", "y"), *LOOP, max_turns=5
    ),
    "'d' has several activation groups, and 'both'": graph(
        "a b", "a c", "a e", ("b d", "OK", "both"), ("c d", "OK", "both"), ("e d", None, "alone")
    ),
    "'d' has `activation=\"any\"`": altered(
        graph("a b", "a c", "b d", "c d"), lambda it: setattr(it._graph.nodes["d"], "activation", "any")
    ),
    "no path from its start leads to 'x'": graph("a b", "x b", start="a"),
    "its entry point 'z' is not a node": altered(
        graph("a b"), lambda it: setattr(it._graph, "default_start_node", "z")
    ),
    "'b' must be both a participant and a node": altered(
        graph("a b"), lambda it: it._input_participants.pop()
    ),
    "'a' is a UserProxyAgent": as_a(lambda name, _: UserProxyAgent(name)),
    "'person' is a UserProxyAgent": as_a(lambda name, model: society(name, model, UserProxyAgent("person"))),
    "'a' wraps 'inner'": as_a(lambda name, model: filtered(name, assistant("inner", model))),
    "CodeExecutorAgent has no `save_state`": looping(
        lambda name, _: CodeExecutorAgent(name, code_executor=None, approval_func=print)
    ),
    "a SocietyOfMindAgent does not save": looping(society),
    "the state of its tool 'expert'": looping(with_agent_tool),
    "gives 'a' the same AssistantAgent each time": as_a(lambda name, _: filtered(name, KEPT_AGENT)),
    "gives 'a' the same UnboundedChatCompletionContext": as_a(with_context),
    "'a' and 'b' share one": graph("a b", agents={"a": with_context, "b": with_context}),
    "a `runtime` of its own": graph("a b", runtime=SingleThreadedAgentRuntime()),
    "`build` gave a RoundRobinGroupChat": lambda ctx: RoundRobinGroupChat([KEPT_AGENT]),
    "`build` gave a coroutine": awaited,
    "`build` must be a function": "a flow",
    "at 'n64': sees": graph(*(f"n{it} n{it + 1}" for it in range(64))),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_what_cannot_be_carried_over_is_refused_by_name_and_adds_nothing(cause):
    app = App()
    with pytest.raises(InvalidInput, match=f"^The GraphFlow 'job' cannot be imported: .*{re.escape(cause)}"):
        add(app, REFUSALS[cause])
    assert (app.skills, app.workflows) == ([], [])


@pytest.mark.parametrize("rounds", [0, 1001])
def test_max_rounds_out_of_range_is_refused(rounds):
    with pytest.raises(InvalidInput, match="`max_rounds` must be from 1 to 1000"):
        add(App(), graph(*LOOP, start="a"), max_rounds=rounds)


def test_a_name_that_is_taken_adds_no_skill():
    app = App()
    app.workflow("job", owner="tests")
    with pytest.raises(InvalidInput, match="has a workflow 'job' already"):
        add(app, graph("a b"))
    assert app.skills == []


def warnings_of(build):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        add(App(), build)
    assert {it.filename for it in caught} <= {__file__}
    return [str(it.message) for it in caught]


def test_each_substring_is_kept_with_a_warning_that_names_its_edge():
    again, done, mention = warnings_of(
        graph(*LOOP, start="a", max_turns=5, until=lambda: TextMentionTermination("HALT"))
    )
    assert "the edge b -> a is taken by any message that contains 'AGAIN', even 'NOT AGAIN'" in again
    assert "the edge b -> c" in done
    assert "TextMentionTermination ends the run on any message that contains 'HALT'" in mention


def test_each_step_lists_its_own_agents_tools_and_those_that_are_named_for_it():
    def consulting(name, model):
        return AssistantAgent(name, model, tools=[AgentTool(AssistantAgent("expert", model, handoffs=["b"]))])

    app, build = App(), graph("a b", "b c", agents={"a": consulting})
    with pytest.raises(InvalidInput, match="among its agents: a, b, c"):
        import_graphflow(app, "job", build, owner="tests", role="execute", tools={"d": ["fetch"]})
    import_graphflow(app, "job", build, owner="tests", role="execute", tools={"b": ["fetch"]})
    [definition] = app.definitions()
    assert [it.tools for it in definition.nodes] == [("expert", "transfer_to_b"), ("fetch",), ()]


def test_a_message_count_over_parallel_branches_is_warned_of():
    [warning] = warnings_of(graph("a b", "a c", until=lambda: MaxMessageTermination(5)))
    assert "counts every message" in warning


def test_a_graph_that_is_carried_over_exactly_gives_no_warning():
    assert warnings_of(graph("a b", "a c", "b d", "c d", max_turns=3)) == []
