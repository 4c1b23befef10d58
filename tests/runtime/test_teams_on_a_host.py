"""What the host adds to an AgentChat team: records, halts and listeners. And what a team does without it."""

import asyncio
import json
from typing import Any

import pytest
from autogen_agentchat.messages import BaseTextChatMessage, TextMessage
from autogen_agentchat.teams._group_chat._events import GroupChatMessage
from autogen_core import (
    CancellationToken,
    MessageContext,
    RoutedAgent,
    TopicId,
    TypePrefixSubscription,
    UnknownPayload,
    event,
    try_get_known_serializers_for_type,
)

from foureyes import Refused
from foureyes.errors import Unavailable
from tests.runtime.agents import ECHO, Say, connect, dead_letters, logged, serve
from tests.runtime.chats import Speaker, round_robin, selector
from tests.support.system import until

SPOKEN = ["Begin.", "a1 after user", "b1 after user+a", "a2 after b"]


class Note(BaseTextChatMessage):
    attached: Any = None


class Listener(RoutedAgent):
    def __init__(self, heard):
        super().__init__("Follows every team.")
        self._heard = heard

    @event
    async def on_output(self, message: GroupChatMessage, ctx: MessageContext) -> None:
        self._heard.append(message.message)


async def listen(runtime):
    heard = []
    await Listener.register(runtime, "listener", lambda: Listener(heard))
    await runtime.add_subscription(TypePrefixSubscription("output_topic_", "listener"))
    return heard


def contents(result):
    return [it.content for it in result.messages]


async def test_each_message_is_on_record_and_no_subscription_is_left_behind(system):
    runtime = await connect(system)
    for _ in range(2):
        await round_robin(runtime, Speaker("a"), Speaker("b")).run(task="Begin.")
    spoken = [it for it in await logged(system, "message.published") if it.data["type"] == "GroupChatMessage"]
    assert [it.payload["message"]["fields"]["content"] for it in spoken] == SPOKEN[1:] * 2
    assert [it.data["sender"].rpartition("/")[2][0] for it in spoken] == list("abaaba")
    assert await system.sql("SELECT FROM subscriptions") == []
    assert len(await system.sql("SELECT FROM agent_types")) == 1


async def test_no_turn_starts_during_a_halt(system):
    operator, release = await system.client("acme/operator"), asyncio.Event()
    team = round_robin(await connect(system), a := Speaker("a", release.wait), b := Speaker("b"))
    run = asyncio.ensure_future(team.run(task="Begin."))
    await until(lambda: a.turns)
    await operator.halt(reason="A drill.")
    release.set()
    await until(lambda: system.sql("SELECT FROM deliveries WHERE state <> 'leased'"))
    await asyncio.sleep(0.2)
    assert b.turns == 0
    await operator.unhalt(reason="It is over.")
    assert contents(await run) == SPOKEN


async def test_a_run_that_is_cancelled_during_a_halt_starts_no_turn_after_it(system):
    async def halt_and_choose(thread):
        await operator.halt(reason="A drill.")
        return "a"

    operator, runtime, token = (
        await system.client("acme/operator"),
        await connect(system),
        CancellationToken(),
    )
    team = selector(runtime, a := Speaker("a"), Speaker("b"), selector_func=halt_and_choose)
    run = asyncio.ensure_future(team.run(cancellation_token=token))
    await logged(system, "message.sent", 2)
    token.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    await operator.unhalt(reason="It is over.")
    await runtime.stop_when_idle()
    assert a.turns == 0


async def test_a_team_goes_on_after_its_host_restarts(system):
    release = asyncio.Event()
    team = round_robin(await connect(system), a := Speaker("a", release.wait), Speaker("b"))
    run = asyncio.ensure_future(team.run(task="Begin."))
    await until(lambda: a.turns)
    await system.host.stop()
    release.set()
    await system.host.start()
    assert contents(await run) == SPOKEN


async def test_a_team_whose_host_stays_away_fails_and_does_not_hang(system):
    release = asyncio.Event()
    team = round_robin(
        await connect(system, patience=0.1), a := Speaker("a", release.wait), b := Speaker("b")
    )
    run = asyncio.ensure_future(team.run(task="Begin."))
    await until(lambda: a.turns)
    await system.host.stop()
    release.set()
    with pytest.raises(RuntimeError, match=r"^Unavailable"):
        await run
    assert b.turns == 0


@pytest.mark.parametrize("does_finish", [True, False])
async def test_stopping_the_runtime_ends_a_running_team_with_an_error(system, does_finish):
    runtime, release = await connect(system), asyncio.Event()
    team = round_robin(runtime, a := Speaker("a", release.wait), b := Speaker("b"))
    run = asyncio.ensure_future(team.run(task="Begin."))
    await until(lambda: a.turns)
    if does_finish:
        asyncio.get_running_loop().call_later(0.05, release.set)
    await runtime.stop(10 if does_finish else 0)
    with pytest.raises(RuntimeError, match=r"^Unavailable: The runtime was stopped"):
        await run
    assert b.turns == 0

    runtime.start()
    assert contents(await round_robin(runtime, Speaker("a"), Speaker("b")).run(task="Begin.")) == SPOKEN


async def test_a_run_that_a_halt_holds_does_not_delay_a_stop(system):
    runtime = await connect(system)
    await (await system.client("acme/operator")).halt(reason="A drill.")
    run = asyncio.ensure_future(round_robin(runtime, Speaker("a"), Speaker("b")).run(task="Begin."))
    await logged(system, "message.sent")
    await asyncio.wait_for(runtime.stop(), 10)
    with pytest.raises(Unavailable):
        await run


async def test_a_team_waits_for_start_and_stop_when_idle_waits_for_the_team(system):
    runtime = await system.runtime()
    team = round_robin(runtime, a := Speaker("a", lambda: asyncio.sleep(0.05)), Speaker("b"))
    run = asyncio.ensure_future(team.run(task="Begin."))
    await asyncio.sleep(0.1)
    assert a.turns == 0
    runtime.start()
    await runtime.stop_when_idle()
    assert contents(await run) == SPOKEN


@pytest.mark.parametrize("stateful", [(), ["echo"]])
async def test_a_handler_that_holds_the_runtimes_only_place_can_run_a_team_on_it(system, stateful):
    async def ask_team(agent, message, context):
        result = await round_robin(runtime, Speaker("a"), Speaker("b")).run(task=message.text)
        return Say(result.messages[-1].content)

    runtime = await connect(system, concurrency=1, stateful=stateful)
    await serve(runtime, handle=ask_team)
    assert await runtime.send_message(Say("Begin."), ECHO) == Say(SPOKEN[-1])


@pytest.mark.parametrize(
    ("attached", "cause"),
    [(object(), "cannot be serialized"), ("x" * 2**22, "limit")],
    ids=["object", "large"],
)
async def test_a_message_that_cannot_be_recorded_ends_the_run_and_reaches_nobody(system, attached, cause):
    a, b = Speaker("a", reply=Note(content="", source="a", attached=attached)), Speaker("b")
    with pytest.raises(RuntimeError, match=f"^InvalidInput.*{cause}"):
        await round_robin(await connect(system), a, b, custom_message_types=[Note]).run(task="Begin.")
    assert b.turns == 0


async def test_a_team_needs_a_confined_key(system):
    runtime = await connect(system, token=await system.new_key("wide", ["runtime"]))
    with pytest.raises(Refused, match="tenant"):
        await round_robin(runtime, Speaker("a"), Speaker("b")).run(task="Begin.")


async def test_another_runtime_can_follow_a_team(system):
    heard = await listen(other := await connect(system, name="acme/runtime2"))
    other.add_message_serializer(try_get_known_serializers_for_type(Note))
    a = Speaker("a", reply=Note(content="Hello.", source="a", attached=[1]))
    team = round_robin(await connect(system), a, Speaker("b"), max_turns=2, custom_message_types=[Note])
    result = await team.run()
    await until(lambda: len(heard) == 2)
    assert heard == result.messages and [type(it) for it in heard] == [Note, TextMessage]


@pytest.mark.parametrize("name", ["Note", f"{__name__}.Note", "Say", "str"])
async def test_a_message_cannot_name_a_class_that_its_reader_has_not_registered_as_a_message(system, name):
    heard = await listen(runtime := await connect(system))
    body = json.dumps({"message": {"class": name, "fields": {"content": "", "source": "a", "text": ""}}})
    payload = UnknownPayload("GroupChatMessage", "application/json", body.encode())
    await runtime.publish_message(payload, TopicId("output_topic_1", "default"))
    [letter] = await dead_letters(system)
    assert f"it holds a '{name}'" in str(letter) and heard == []
