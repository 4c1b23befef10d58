"""Each scenario runs on `SingleThreadedAgentRuntime` and on `DurableRuntime`, and must give the same."""

import asyncio
import json

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import ExternalTermination, HandoffTermination, TextMentionTermination
from autogen_agentchat.messages import (
    BaseTextChatMessage,
    HandoffMessage,
    ModelClientStreamingChunkEvent,
    MultiModalMessage,
    StructuredMessage,
)
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat, Swarm
from autogen_core import CancellationToken, Image
from autogen_core.memory import ListMemory, MemoryContent
from PIL import Image as Pillow
from pydantic import BaseModel

from tests.runtime.chats import (
    TEAMS,
    Speaker,
    calling,
    magentic_one,
    model,
    nested,
    on_both,
    round_robin,
    said,
)
from tests.support.system import until

every_team = pytest.mark.parametrize("make", TEAMS)
two_quickly = pytest.mark.parametrize(
    "make", [it if it in (round_robin, nested) else pytest.param(it, marks=pytest.mark.slow) for it in TEAMS]
)


class Verdict(BaseModel):
    is_fraud: bool
    score: float


class Memo(BaseTextChatMessage):
    """It has no field `type`, which AgentChat asks for only when it loads state."""

    urgency: int


@pytest.mark.long
@every_team
async def test_a_team_streams_goes_on_with_no_task_and_starts_afresh_after_a_reset(system, make):
    async def scenario(runtime):
        team = make(runtime, Speaker("a"), Speaker("b"), emit_team_events=True)
        streamed = [it async for it in team.run_stream(task="Begin.")]
        more = await team.run(task="More." if make is magentic_one else None)
        await team.reset()
        return (
            streamed,
            more,
            await team.save_state(),
            await team.run(task="Again.", output_task_messages=False),
        )

    streamed, more, _, again = await on_both(system, scenario, concurrency=1, max_agents=1)
    assert said(streamed[-1]) == [it["content"] for it in streamed[:-1]]
    assert "a1 after" in str(streamed) and "a1 after" in str(again)
    assert ("a1 after" in str(more)) == (make is magentic_one)  # which resets its team for each task


@pytest.mark.long
@every_team
async def test_a_team_runs_when_it_has_never_had_a_task(system, make):
    async def scenario(runtime):
        try:
            return await make(runtime, Speaker("a"), Speaker("b")).run()
        except AssertionError:
            return "refused"

    result = await on_both(system, scenario)
    assert result == "refused" if make is magentic_one else "a1 after" in str(said(result))


@pytest.mark.long
@two_quickly
async def test_saved_state_carries_a_conversation_to_a_new_team(system, make):
    async def scenario(runtime):
        first, second = (make(runtime, Speaker("a"), Speaker("b")) for _ in range(2))
        await first.run(task="Begin.")
        state = json.loads(json.dumps(await first.save_state()))
        await second.load_state(state)
        return state, await second.save_state(), await second.run(task="More.")

    saved, loaded, _ = await on_both(system, scenario)
    assert saved == loaded and saved["agent_states"]["a"]["agent_state"]["turns"] > 0


@two_quickly
async def test_a_participants_error_ends_the_run_and_is_not_tried_again(system, make):
    async def fail():
        raise ValueError("No ledger.")

    async def scenario(runtime):
        team = make(runtime, a := Speaker("a", fail), Speaker("b"))
        with pytest.raises(RuntimeError) as raised:
            await team.run(task="Begin.")
        await team.reset()
        return str(raised.value).splitlines()[0], len(a.heard) > 0, a.turns

    assert await on_both(system, scenario) == ["ValueError: No ledger.", True, 0]
    assert await system.sql("SELECT FROM deliveries WHERE state = 'dead' OR attempt > 1") == []


@two_quickly
async def test_cancelling_a_run_reaches_the_participant_that_is_speaking(system, make):
    async def scenario(runtime):
        token, never = CancellationToken(), asyncio.get_running_loop().create_future()
        team = make(runtime, a := Speaker("a", lambda: never), b := Speaker("b"))
        run = asyncio.ensure_future(team.run(task="Begin.", cancellation_token=token))
        await until(lambda: a.turns)
        token.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
        return never.cancelled(), a.turns, b.turns

    assert await on_both(system, scenario) == [True, 1, 0]


@pytest.mark.long
@two_quickly
async def test_pause_and_resume_reach_every_participant_in_the_middle_of_a_turn(system, make):
    async def scenario(runtime):
        release = asyncio.Event()
        team = make(runtime, a := Speaker("a", release.wait), b := Speaker("b"))
        release.set()
        await team.run(task="Begin.")  # AutoGen cannot pause an inner team that has never run
        await team.reset()
        release.clear()
        run = asyncio.ensure_future(team.run(task="Again."))
        await until(lambda: a.turns)
        await team.pause()
        await team.resume()
        release.set()
        return a.paused, b.paused, await run

    assert (await on_both(system, scenario, concurrency=1))[:2] == [[True, False], [True, False]]


async def test_a_run_that_is_cancelled_in_a_stream_leaves_nothing_in_the_next(system):
    class Endless(Speaker):
        async def on_messages_stream(self, messages, cancellation_token):
            if messages[-1].content == "Begin.":
                for text in ("one", "two"):
                    yield ModelClientStreamingChunkEvent(content=text, source=self.name)
            await cancellation_token.link_future(asyncio.Future())

    async def scenario(runtime):
        token, team = CancellationToken(), round_robin(runtime, Endless("a"), Speaker("b"))
        with pytest.raises(asyncio.CancelledError):
            async for it in team.run_stream(task="Begin.", cancellation_token=token):
                if it.source == "a":
                    for _ in range(5):  # AutoGen delivers the second chunk; ours is still committing it
                        await asyncio.sleep(0)
                    token.cancel()
        await asyncio.sleep(0.1)
        stream = team.run_stream(task="Again.", cancellation_token=(token := CancellationToken()))
        first = await anext(stream)
        token.cancel()
        await stream.aclose()
        return first.content

    assert await on_both(system, scenario) == "Again."


async def test_termination_conditions_stop_a_team_at_the_same_message(system):
    async def scenario(runtime):
        async def press():
            if a.turns == 3:
                button.set()

        button, a = ExternalTermination(), Speaker("a", press)
        condition = TextMentionTermination("b2") | button
        team = round_robin(runtime, a, Speaker("b"), max_turns=None, termination_condition=condition)
        return [
            (len(it.messages), it.stop_reason) for it in (await team.run(task="Begin."), await team.run())
        ]

    assert await on_both(system, scenario) == [
        [5, "Text 'b2' mentioned"],
        [1, "External termination requested"],
    ]


async def test_a_swarm_hands_off_to_its_user_and_back(system):
    async def scenario(runtime):
        clerk = AssistantAgent("clerk", model(calling("transfer_to_user"), "Done."), handoffs=["user"])
        condition = HandoffTermination("user") | TextMentionTermination("Done.")
        team = Swarm([clerk], termination_condition=condition, runtime=runtime)
        asked = await team.run(task="Refund me.")
        return asked, await team.run(task=HandoffMessage(source="user", target="clerk", content="Order 7."))

    assert said((await on_both(system, scenario))[1]) == ["Order 7.", "Done."]


async def test_branches_of_a_graph_run_side_by_side_and_join(system):
    async def scenario(runtime):
        async def after_left():
            await until(lambda: any(it.source == "left" for it in seen))

        seen, graph = [], DiGraphBuilder()
        fork, join = Speaker("fork"), Speaker("join")
        right = Speaker("right", after_left)
        left = Speaker("left", lambda: until(lambda: right.turns))
        for each in (fork, left, right, join):
            graph.add_node(each)
        for each in (left, right):
            graph.add_edge(fork, each).add_edge(each, join)
        async for it in GraphFlow(graph.get_participants(), graph.build(), runtime=runtime).run_stream(
            task="Go."
        ):
            seen.append(it) if hasattr(it, "source") else None
        return sorted(it.source for it in join.heard), [it.source for it in seen]

    assert (await on_both(system, scenario))[1] == ["user", "fork", "left", "right", "join"]


async def test_tool_calls_memories_and_a_models_chunks_arrive_in_order(system):
    def balance(account: str) -> int:
        return 12

    async def scenario(runtime):
        memory = ListMemory()
        await memory.add(MemoryContent(content=b"\xff\x00", mime_type="application/octet-stream"))
        replies = model(calling("balance", account="7"), " ".join(map(str, range(30))))
        options = {"model_client_stream": True, "reflect_on_tool_use": True, "memory": [memory]}
        clerk = AssistantAgent("clerk", replies, tools=[balance], **options)
        team = RoundRobinGroupChat([clerk], max_turns=1, runtime=runtime)
        return [it async for it in team.run_stream(task="How much?")]

    streamed = await on_both(system, scenario)
    chunks = [it["content"] for it in streamed if it["class"] == "ModelClientStreamingChunkEvent"]
    assert "".join(chunks).split() == list(map(str, range(30)))
    assert {"MemoryQueryEvent", "ToolCallExecutionEvent"} < {it["class"] for it in streamed}


@pytest.mark.parametrize("make", [round_robin, nested])
async def test_structured_custom_and_multimodal_messages_arrive_as_their_own_classes(system, make):
    picture = MultiModalMessage(content=["This.", Image(Pillow.new("RGB", (2, 2)))], source="user")
    verdict = StructuredMessage[Verdict](content=Verdict(is_fraud=True, score=float("inf")), source="a")
    memo = Memo(content="Look.", urgency=3, source="user")

    async def scenario(runtime):
        a, b = Speaker("a", reply=verdict, produces=type(verdict)), Speaker("b")
        kinds = [Memo, type(verdict)]
        if make is nested:
            b_team = RoundRobinGroupChat([b], max_turns=1, runtime=runtime, custom_message_types=kinds)
        team = round_robin(runtime, a, b_team if make is nested else b, custom_message_types=kinds)
        result = await team.run(task=[picture, memo])
        assert b.heard == [picture, memo, verdict]
        return result

    assert len(said(await on_both(system, scenario))) == 5


async def test_a_message_of_a_class_that_the_team_was_not_told_of_is_refused(system):
    async def scenario(runtime):
        team = round_robin(runtime, Speaker("a", reply=Memo(content="", urgency=1, source="a")), Speaker("b"))
        with pytest.raises(RuntimeError) as raised:
            await team.run(task="Begin.")
        return str(raised.value).splitlines()[0]

    assert "Memo'> is not registered" in await on_both(system, scenario)


async def test_teams_that_share_a_runtime_do_not_hear_each_other(system):
    async def scenario(runtime):
        teams = [nested(runtime, Speaker(f"a{it}_"), Speaker(f"b{it}_")) for it in range(5)]
        return await asyncio.gather(*(it.run(task="Begin.") for it in teams))

    results = await on_both(system, scenario, concurrency=1)
    assert [said(it)[-1] for it in results] == [f"a{it}_2 after b{it}_" for it in range(5)]
