"""A subscriber that has gone away, and what operators can do about it."""

import asyncio
import json
import os
import sys
from subprocess import PIPE

import pytest
from autogen_core import TopicId, TypeSubscription

from foureyes import Conflict, NotFound, Refused
from tests.runtime.agents import (
    ECHO,
    NEWS,
    Say,
    backlog_is,
    connect,
    dead_letters,
    logged,
    numbers,
    publish_all,
    serve,
    texts,
    waiting,
)
from tests.support.payments import one_step

limit_of_three = pytest.mark.parametrize("host_settings", [{"backlog_limit": 3}])


@pytest.fixture(params=[[], ["echo"]], ids=["plain", "stateful"])
def stateful(request):
    return request.param


@pytest.fixture
async def operator(system):
    return await system.client("acme/operator")


async def absent(system, **options):
    """A runtime that has subscribed `echo` to `news` and `sport`, and is not started."""
    runtime = await system.runtime(**options)
    seen = await serve(runtime, topics=())
    for topic in ("news", "sport"):
        await runtime.add_subscription(TypeSubscription(topic, "echo", id=topic))
    return runtime, seen


async def listed(operator):
    return {it.topic_type: (it.backlog, it.dead_letters) for it in await operator.list_subscriptions()}


async def catch_up(runtime):
    runtime.start()
    await runtime.stop_when_idle()


async def test_each_subscription_is_listed_with_its_own_backlog_in_its_own_tenant(system, operator, stateful):
    runtime, _ = await absent(system, stateful=stateful)
    await publish_all(runtime, numbers(3))
    await publish_all(runtime, numbers(2), TopicId("echo:direct", "k"))
    assert await listed(operator) == {"news": (3, 0), "sport": (0, 0), "echo:": (2, 0)}
    assert {(it.principal, it.stateful) for it in await operator.list_subscriptions()} == {
        ("acme/runtime", bool(stateful))
    }
    foreign = await system.client("globex/operator")
    assert await listed(foreign) == {}
    with pytest.raises(NotFound):
        await foreign.remove_subscription("news")
    await catch_up(runtime)
    assert set((await listed(operator)).values()) == {(0, 0)}


async def test_removing_a_subscription_makes_dead_letters_of_its_backlog_alone(system, operator, stateful):
    runtime, seen = await absent(system, stateful=stateful)
    await publish_all(runtime, numbers(3))
    await runtime.publish_message(Say("goal"), TopicId("sport", "default"))

    assert await operator.remove_subscription("news") == 3
    await runtime.publish_message(Say("too late"), NEWS)
    letters = await dead_letters(system, 3)
    assert {it.cause for it in letters} == {"abandoned"}
    assert [it.principal for it in await logged(system, "subscription.removed")] == ["acme/operator"]

    await operator.redrive(letters[1].id)
    await catch_up(runtime)
    assert texts(seen) == ["goal", "1"]


async def test_the_subscription_of_a_stage_cannot_be_removed(system, operator):
    await system.deploy(one_step(), without=["audit"])
    [subscription] = [it for it in await operator.list_subscriptions() if it.topic_type == "triage"]
    with pytest.raises(Refused, match="serves the stage"):
        await operator.remove_subscription(subscription.id)


@pytest.mark.long
@limit_of_three
@pytest.mark.parametrize("at_once", [False, True])
async def test_past_the_limit_events_are_dead_letters_and_past_as_many_again_none_is_kept(
    system, operator, stateful, at_once
):
    runtime, seen = await absent(system, stateful=stateful)
    for some in [numbers(8)] if at_once else numbers(8):
        await publish_all(runtime, some)

    letters = await dead_letters(system, 3)
    assert {it.cause for it in letters} == {"backlog_full"}
    assert (await listed(operator))["news"] == (3, 3)
    assert len(await logged(system, "message.discarded")) == 2
    with pytest.raises(Conflict, match="full backlog"):
        await runtime.send_message(Say("hi"), ECHO)

    await catch_up(runtime)
    for letter in letters:
        await operator.redrive(letter.id)
    await catch_up(runtime)
    assert texts(seen) == numbers(6)
    assert [tuple(row) for row in await system.sql("SELECT backlog, dead FROM agent_types")] == [(0, 0)]


@limit_of_three
async def test_a_full_backlog_costs_other_subscribers_nothing(system):
    await absent(system)
    seen = await serve(present := await connect(system), "present")
    for number in range(8):
        await present.publish_message(Say(str(number)), NEWS)
        await backlog_is(system, min(number + 1, 3))
    assert texts(seen) == numbers(8)


async def test_an_event_waits_14_days_and_is_then_a_dead_letter_for_14_more(system, operator, stateful):
    runtime, _ = await absent(system, stateful=stateful)
    await publish_all(runtime, numbers(3))
    await system.host.skip(days=13)
    assert await waiting(system) == 3
    await system.host.skip(days=2)
    letters = await dead_letters(system, 3)
    await system.host.skip(days=13)
    assert await operator.list_dead_letters() == letters

    await operator.redrive(letters[0].id)
    await system.host.skip(days=2)
    await dead_letters(system, 0)
    assert len(await logged(system, "message.discarded")) == 2
    assert [tuple(row) for row in await system.sql("SELECT backlog, dead FROM agent_types")] == [(1, 0)]


@pytest.mark.long
async def test_the_commands_list_and_remove_subscriptions(system):
    async def run(*words):
        settings = {"FOUREYES_ADDRESS": system.host.address, "FOUREYES_TOKEN": token, "COLUMNS": "200"}
        command = [sys.executable, "-m", "foureyes_cli", "subscriptions", *words]
        process = await asyncio.create_subprocess_exec(
            *command, env=os.environ | settings, stdout=PIPE, stderr=PIPE
        )
        out, error = await process.communicate()
        return process.returncode, out.decode(), error.decode()

    token = await system.token("acme/operator")
    runtime, _ = await absent(system)
    await runtime.add_subscription(TypeSubscription("\x1b[2J[bold]", "echo"))
    await publish_all(runtime, numbers(2))

    (_, table, _), (_, data, _) = await asyncio.gather(run("list"), run("list", "--json"))
    assert ["news", "news", "echo", "acme/runtime", "2", "0"] in [it.split() for it in table.splitlines()]
    assert "[bold]" in table and "\x1b" not in table
    assert [it["backlog"] for it in json.loads(data) if it["id"] == "news"] == [2]
    assert await run("remove", "news") == (0, "news is removed. Events that become dead letters: 2.\n", "")
    status, out, error = await run("remove", "news")
    assert (bool(status), out, error.count("\n")) == (True, "", 1)
    assert "no subscription 'news'" in error
