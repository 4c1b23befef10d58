import asyncio
from decimal import Decimal

import pytest
from autogen_core import AgentId, TopicId

from foureyes import Conflict, InvalidInput, Refused
from foureyes.errors import StepFailed
from tests.runtime.agents import (
    ECHO,
    NEWS,
    Hold,
    Say,
    Scripted,
    backlog_is,
    connect,
    dead_letters,
    echo,
    logged,
    numbers,
    publish_all,
    serve,
    texts,
)
from tests.support.system import until

OUT = TopicId("out", "default")


async def replica(system, handle=echo, **options):
    runtime = await connect(system, stateful=["echo"], **options)
    return runtime, await serve(runtime, handle=handle)


async def stored(runtime, id=ECHO):
    return (await runtime.agent_save_state(id))["texts"]


@pytest.mark.long
async def test_each_agent_takes_one_message_at_a_time_in_order_across_replicas_and_hosts(system):
    busy, overlaps = set(), []

    async def exclusive(agent, message, context):
        overlaps.extend(busy & {agent.id})
        busy.add(agent.id)
        await asyncio.sleep(0.002)
        busy.discard(agent.id)

    hosts = [system.host, system.host, await system.add_host()]
    replicas = [await replica(system, exclusive, host=host, concurrency=1) for host in hosts]
    client = await connect(system)
    await asyncio.gather(*(publish_all(client, numbers(40), TopicId("news", key)) for key in "abcd"))
    await backlog_is(system, 0)

    assert overlaps == []
    assert all(seen for _, seen in replicas)
    for key in "abcd":
        assert await stored(replicas[0][0], AgentId("echo", key)) == numbers(40)


async def test_calls_wait_in_the_same_line_as_events_and_other_agents_do_not_wait(system):
    hold = Hold()

    async def handle(agent, message, context):
        if message.text == "slow":
            await hold(agent, message, context)
        return Say(" ".join(agent.texts))

    runtime, _ = await replica(system, handle)
    await publish_all(runtime, ["slow", "event"])
    call = asyncio.ensure_future(runtime.send_message(Say("call"), ECHO))
    assert await runtime.send_message(Say("free"), AgentId("echo", "other")) == Say("free")
    hold.release.set()
    assert await call == Say("slow event call")


async def test_a_failed_attempt_leaves_no_state_and_no_publish_and_keeps_its_place_in_line(system):
    errors = [OSError("once")]

    async def flaky(agent, message, context):
        await agent.publish_message(Say(f"{message.text} with {len(errors)} errors left"), OUT)
        if errors:
            raise errors.pop()

    runtime, seen = await replica(system, flaky)
    heard = await serve(runtime, "listener", topics=["out"])
    await publish_all(runtime, "ab")
    await runtime.stop_when_idle()
    assert (texts(seen), await stored(runtime)) == (["a", "a", "b"], ["a", "b"])
    assert texts(heard) == ["a with 0 errors left", "b with 0 errors left"]


async def test_a_replica_that_has_lost_its_lease_commits_neither_state_nor_publishes(system):
    release = asyncio.Event()

    async def stale(agent, message, context):
        agent.texts.append("stale")
        await agent.publish_message(Say("stale"), OUT)
        await release.wait()

    zombie, started = await replica(system, stale)
    client = await connect(system)
    await client.publish_message(Say("a"), NEWS)
    await until(lambda: started)
    await zombie._link.close()
    survivor, _ = await replica(system, hold := Hold())
    await system.host.skip(seconds=11)
    await until(lambda: hold.tokens)
    release.set()
    await logged(system, "attempt.refused")
    hold.release.set()
    await backlog_is(system, 0)

    assert await stored(survivor) == ["a"]
    assert [it.payload["text"] for it in await logged(system, "message.published")] == ["a"]


@pytest.mark.parametrize(
    ("fault", "error"), [("publish", "is a stage"), ("state", "cannot be written as JSON"), ("raise", "no")]
)
async def test_a_result_that_cannot_commit_changes_nothing_and_the_line_moves_on(system, fault, error):
    async def handle(agent, message, context):
        await agent.publish_message(message, OUT)
        if message.text == "publish":
            await agent.publish_message(message, TopicId("approve", "acme"))
        elif message.text == "state":
            agent.texts.append(object())
        elif message.text == "raise":
            raise StepFailed("no")

    runtime, _ = await replica(system, handle)
    heard = await serve(runtime, "listener", topics=["out"])
    await publish_all(runtime, ["a", fault, "b"])
    await runtime.stop_when_idle()
    assert (await stored(runtime), texts(heard)) == (["a", "b"], ["a", "b"])
    assert error in (await dead_letters(system))[0].error


async def test_a_redriven_message_joins_the_end_of_the_line(system):
    hold, errors = Hold(), [StepFailed("not yet")]

    async def handle(agent, message, context):
        if errors:
            raise errors.pop()
        await hold(agent, message, context)

    runtime, _ = await replica(system, handle)
    await publish_all(runtime, "abc")
    [letter] = await dead_letters(system)
    await (await system.client("acme/operator")).redrive(letter.id)
    hold.release.set()
    await runtime.stop_when_idle()
    assert await stored(runtime) == ["b", "c", "a"]


@pytest.mark.parametrize("cancelled", [0, 1], ids=["being handled", "waiting"])
async def test_a_cancelled_call_leaves_the_line_and_no_state(system, cancelled):
    runtime, _ = await replica(system, hold := Hold())
    calls = [asyncio.ensure_future(runtime.send_message(Say(text), ECHO)) for text in "abc"]
    await backlog_is(system, 3)
    calls.pop(cancelled).cancel()
    await backlog_is(system, 2)
    hold.release.set()
    assert texts(await asyncio.gather(*calls)) == await stored(runtime) == ["ba"[cancelled], "c"]


async def test_an_evicted_agent_is_reloaded_and_one_in_memory_is_not(system):
    made = []

    def make():
        made.append(Scripted())
        return made[-1]

    runtime = await connect(system, stateful=["echo"], max_agents=1)
    await Scripted.register(runtime, "echo", make)
    for number, key in enumerate("aaba"):
        await runtime.send_message(Say(str(number)), AgentId("echo", key))
    assert [(it.id.key, it.texts, it.is_closed) for it in made] == [
        ("a", ["0", "1"], True),
        ("b", ["2"], True),
        ("a", ["0", "1", "3"], False),
    ]


async def test_state_outlives_its_runtime_and_is_kept_apart_by_tenant(system):
    for name, text in [("acme/runtime", "a"), ("globex/runtime", "g"), ("acme/runtime", "b")]:
        runtime, _ = await replica(system, name=name)
        await runtime.send_message(Say(text), ECHO)
        saved = await runtime.save_state()
        await runtime.close()
    assert saved == {"echo/default": {"texts": ["a", "b"]}}


@pytest.mark.parametrize("route", ["echo", "other echo", "plain echo", "other plain plain other2 echo"])
async def test_a_cycle_of_calls_fails_at_once_and_leaves_the_agents_free(system, route):
    async def forward(agent, message, context):
        following, _, rest = message.text.partition(" ")
        return await agent.send_message(Say(rest), AgentId(following, "default")) if following else message

    runtime = await connect(system, stateful=["echo", "other", "other2"])
    for agent_type in ("echo", "other", "other2", "plain"):
        await serve(runtime, agent_type, forward, topics=())
    with pytest.raises(Conflict, match="would deadlock"):
        await runtime.send_message(Say(route), ECHO)
    assert await runtime.send_message(Say("other plain other2"), ECHO) == Say("")


async def test_of_two_agents_that_call_each_other_at_once_one_fails_and_one_is_answered(system):
    both = asyncio.Barrier(2)

    async def cross(agent, message, context):
        if message.text == "inner":
            return message
        await both.wait()
        return await agent.send_message(Say("inner"), AgentId("echo", message.text))

    runtime, _ = await replica(system, cross)
    outcomes = await asyncio.gather(
        *(runtime.send_message(Say(other), AgentId("echo", own)) for own, other in ("ab", "ba")),
        return_exceptions=True,
    )
    assert {type(it) for it in outcomes} == {Conflict, Say}


async def test_state_is_replaced_only_by_its_owner_while_the_agent_is_idle_and_on_the_record(system):
    runtime, _ = await replica(system, hold := Hold())
    await runtime.agent_load_state(ECHO, {"texts": ["loaded"]})
    with pytest.raises(KeyError):
        await runtime.agent_load_state(ECHO, {"unloadable": True})
    await runtime.publish_message(Say("a"), NEWS)
    with pytest.raises(Conflict, match="has messages waiting"):
        await runtime.agent_load_state(ECHO, {"texts": []})
    with pytest.raises(Refused):
        await stored(await connect(system, name="acme/runtime2", stateful=["echo"]))
    hold.release.set()
    await runtime.stop_when_idle()

    assert await stored(runtime) == ["loaded", "a"]
    [record] = await logged(system, "state.replaced")
    assert (record.principal, record.payload) == ("acme/runtime", {"texts": ["loaded"]})


async def test_every_runtime_of_a_stateful_type_must_declare_it(system, kind):
    await replica(system)
    with pytest.raises(Exception, match="is stateful"):
        await serve(await connect(system, kind))


async def test_a_type_does_not_become_stateful_under_a_runtime_that_would_not_keep_its_state(system, kind):
    """The older runtime may be unable to: AutoGen's own sends no state back."""
    await serve(await connect(system, kind))
    runtime, _ = await replica(system)
    await publish_all(runtime, numbers(10))
    await backlog_is(system, 0)
    assert await stored(runtime) == numbers(10)


async def test_a_stateful_type_is_declared_in_a_list_and_made_by_a_factory(system):
    with pytest.raises(InvalidInput, match="list of agent types"):
        await system.runtime(stateful="echo")
    with pytest.raises(ValueError, match="needs a factory"):
        await Scripted().register_instance(await connect(system, stateful=["echo"]), ECHO)


async def test_what_a_stateful_agent_publishes_is_recorded_under_its_key_and_its_id(system):
    async def announce(agent, message, context):
        await agent.publish_message(message, OUT)

    runtime, _ = await replica(system, announce)
    await (await connect(system, name="acme/runtime2")).send_message(Say("hi"), ECHO)
    [record] = await logged(system, "message.published")
    assert (record.principal, record.fields["worker"]) == ("acme/runtime", runtime.name)
    assert record.data["sender"] == "echo/acme/default"


async def test_a_state_that_json_changes_is_seen_changed_by_the_very_next_message(system):
    seen = []

    async def keep_a_decimal(agent, message, context):
        seen.extend(agent.texts[-2:-1])
        agent.texts[-1] = Decimal("1.10")

    await replica(system, keep_a_decimal)
    await publish_all(await connect(system), numbers(2), NEWS)
    await backlog_is(system, 0)
    assert seen == ["1.10"]


async def test_a_misspelt_stateful_type_is_pointed_out(system):
    runtime = await system.runtime(stateful=["Echo"])
    await runtime.start()
    with pytest.warns(UserWarning, match="'Echo', which was never registered"):
        await runtime.stop()
