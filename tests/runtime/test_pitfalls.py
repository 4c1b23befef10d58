"""Where AutoGen's own host fails. R6, R7, R11 and R12 are also in the suite that all runtimes pass."""

import asyncio
import gc
import weakref

import grpc
import pytest
from autogen_core import AgentId, DefaultTopicId, TopicId, TypeSubscription, UnknownPayload
from autogen_ext.runtimes.grpc.protos import agent_worker_pb2
from autogen_ext.runtimes.grpc.protos.agent_worker_pb2_grpc import AgentRpcStub

from foureyes import InvalidInput, Refused
from tests.runtime.agents import (
    ECHO,
    NEWS,
    Hold,
    Say,
    Scripted,
    backlog_is,
    connect,
    dead_letters,
    logged,
    numbers,
    publish_all,
    raising,
    serve,
    texts,
)
from tests.support.system import disconnect, until

FIVE_MB = "x" * 5_000_000


async def leave(runtime, kind):
    await (disconnect(runtime) if kind == "stock" else runtime.close())


async def test_r1_clients_that_call_one_worker_at_once_each_get_their_own_replies(system, kind):
    await serve(await connect(system, kind), handle=(hold := Hold()))
    clients = [await connect(system, kind) for _ in range(4)]
    asked = [(client, f"{which}:{text}") for which, client in enumerate(clients) for text in numbers(10)]
    calls = asyncio.gather(*(client.send_message(Say(text), ECHO) for client, text in asked))
    await until(lambda: len(hold.tokens) == 40)
    hold.release.set()
    assert texts(await calls) == [text for _, text in asked]


async def test_r2_two_workers_of_one_type_share_its_messages(system, kind):
    first, second = [await serve(await connect(system, kind)) for _ in range(2)]
    await publish_all(await connect(system), numbers(100))
    await until(lambda: len(first + second) >= 100)
    await backlog_is(system, 0)
    assert first and second
    assert sorted(texts(first + second), key=int) == numbers(100)


async def test_r3_what_is_published_while_a_subscriber_is_down_all_arrives(system, kind):
    await serve(away := await connect(system, kind))
    await leave(away, kind)
    await until(lambda: not system.host.core.dispatcher.queues)
    await publish_all(await connect(system, kind), numbers(100))
    await backlog_is(system, 100)

    seen = await serve(await connect(system, kind))
    await until(lambda: len(seen) >= 100)
    await backlog_is(system, 0)
    assert texts(seen) == numbers(100)


@pytest.mark.parametrize("is_call", [False, True], ids=["event", "call"])
async def test_r4_another_replica_takes_over_from_a_worker_that_goes_silent_in_a_handler(system, is_call):
    doomed, client = await connect(system), await connect(system)
    await serve(doomed, handle=(hold := Hold()))
    sent = asyncio.ensure_future(
        client.send_message(Say("hi"), ECHO) if is_call else client.publish_message(Say("hi"), NEWS)
    )
    await until(lambda: hold.tokens)
    seen = await serve(await connect(system))
    await doomed._link.close()  # no report, no heartbeat
    await system.host.skip(seconds=11)

    await until(lambda: seen)
    assert await sent == (Say("hi") if is_call else None)
    assert [it.data["cause"] for it in await logged(system, "message.retried")] == ["lease_expired"]


async def test_r4_another_replica_answers_the_call_that_a_stock_worker_died_in(system):
    await serve(doomed := await connect(system, "stock"), handle=(hold := Hold()))
    call = asyncio.ensure_future((await connect(system, "stock")).send_message(Say("hi"), ECHO))
    await until(lambda: hold.tokens)
    await disconnect(doomed)
    seen = await serve(await connect(system, "stock"))
    assert (await call, texts(seen)) == (Say("hi"), ["hi"])


async def test_r5_runtimes_go_on_after_the_host_restarts_and_so_does_a_call_under_way(system):
    worker, client = await connect(system), await connect(system)
    seen = await serve(worker, handle=(hold := Hold()))
    call = asyncio.ensure_future(client.send_message(Say("before"), ECHO))
    await until(lambda: seen)
    await system.host.stop()
    publish = asyncio.ensure_future(client.publish_message(Say("during"), NEWS))
    hold.release.set()
    await system.host.start()

    assert await call == Say("before")
    await publish
    await worker.stop_when_idle()
    assert texts(seen) == ["before", "during"]


async def test_r5_a_stock_worker_cannot_reconnect_but_its_successor_misses_nothing(system):
    await serve(first := await connect(system, "stock"))
    await system.host.stop()
    await disconnect(first)  # or its successor, in this same process, would share its failed connection
    await system.host.start()
    await publish_all(await connect(system), numbers(5))
    seen = await serve(await connect(system, "stock"))
    await until(lambda: texts(seen) == numbers(5))


async def test_r6_a_stock_caller_is_told_of_a_failed_factory_and_of_a_reply_of_none(system):
    async def nothing(agent, message, context):
        return None

    worker, client = await connect(system), await connect(system, "stock")
    await Scripted.register(worker, "broken", lambda: 1 / 0)
    await serve(worker, handle=nothing)
    with pytest.raises(Exception, match="division by zero"):
        await client.send_message(Say("hi"), AgentId("broken", "default"))
    reply = await client.send_message(Say("hi"), ECHO)
    assert (reply.type_name, reply.payload) == ("NoneType", b"null")


async def test_r6_a_call_that_a_stock_worker_never_answers_ends_at_its_deadline(system, kind):
    async def nothing(agent, message, context):
        """AutoGen's runtime cannot serialize this reply, and sends none."""

    seen = await serve(await connect(system, "stock"), handle=nothing)
    call = asyncio.ensure_future((await connect(system, kind)).send_message(Say("hi"), ECHO))
    await until(lambda: seen)
    await system.host.skip(seconds=601)
    with pytest.raises(Exception, match="did not answer in time"):
        await call


@pytest.mark.parametrize("callee", ["durable", "stock"])
async def test_r7_an_error_with_no_message_never_looks_like_success(system, kind, callee):
    await serve(await connect(system, callee), handle=raising(TimeoutError()))
    with pytest.raises(Exception) as caught:
        await (await connect(system, kind)).send_message(Say("hi"), ECHO)
    assert "TimeoutError" in repr(caught.value) or "has no message" in str(caught.value)


@pytest.mark.parametrize("claimed", ["approver", "approve", "unregistered"])
async def test_r8_a_sender_that_is_not_the_callers_own_is_refused_and_recorded(system, kind, claimed):
    owner = await connect(system)
    seen = await serve(owner)
    await serve(owner, "approver", topics=())
    impostor, sender = await connect(system, kind, "acme/runtime2"), AgentId(claimed, "cfo")

    with pytest.raises(Exception, match=r"not registered to|not a worker of"):
        await impostor.send_message(Say("pay"), ECHO, sender=sender)
    await asyncio.gather(impostor.publish_message(Say("pay"), NEWS, sender=sender), return_exceptions=True)

    refusals = await logged(system, "call.refused", 2)
    assert [(it.principal, it.data["call"]) for it in refusals] == [
        ("acme/runtime2", "call"),
        ("acme/runtime2", "publish"),
    ]
    await owner.stop_when_idle()
    assert seen == []


async def test_r8_the_types_and_subscriptions_of_another_cannot_be_taken_or_changed(system, kind):
    owner, other = await connect(system), await connect(system, kind, "acme/runtime2")
    seen = await serve(owner, topics=())
    await owner.add_subscription(subscription := TypeSubscription("news", "echo"))

    for attempt in (
        lambda: other.remove_subscription(subscription.id),
        lambda: other.add_subscription(TypeSubscription("sport", "echo")),
        lambda: other.register_factory("echo", Scripted),
    ):
        with pytest.raises((Refused, grpc.aio.AioRpcError), match="not registered to acme/runtime2"):
            await attempt()
    assert [it.principal for it in await logged(system, "call.refused", 3)] == ["acme/runtime2"] * 3
    await other.publish_message(Say("still subscribed"), NEWS)
    await until(lambda: seen)


async def test_r8_a_stock_worker_reads_only_its_own_subscriptions(system):
    await serve(await connect(system), "secret")
    await serve(await connect(system, name="globex/runtime2"), "foreign")
    await serve(stock := await connect(system, "stock", "acme/runtime2"))
    connection = stock._host_connection
    answer = await connection.stub.GetSubscriptions(
        agent_worker_pb2.GetSubscriptionsRequest(), metadata=connection.metadata
    )
    kinds = [getattr(it, it.WhichOneof("subscription")) for it in answer.subscriptions]
    assert [it.agent_type for it in kinds] == ["echo", "echo"]


@pytest.mark.long
@pytest.mark.parametrize("callee", ["durable", "stock"])
async def test_r9_a_message_or_reply_of_5_mb_is_a_clear_error_and_the_streams_live_on(system, kind, callee):
    async def inflate(agent, message, context):
        return Say(FIVE_MB) if message.text == "inflate" else message

    await serve(await connect(system, callee), handle=inflate)
    client = await connect(system, kind)
    for text in (FIVE_MB, "inflate"):
        with pytest.raises(Exception, match=r"over the limit of 4,194,304"):
            await client.send_message(Say(text), ECHO)
    large = Say("x" * 4_000_000)
    assert await client.send_message(large, ECHO) == large


async def test_r9_a_publish_of_5_mb_is_refused_or_for_a_stock_worker_recorded(system):
    ours, stock = await connect(system), await connect(system, "stock")
    seen = await serve(ours)
    with pytest.raises(InvalidInput, match="over the limit"):
        await ours.publish_message(Say(FIVE_MB), NEWS)
    await publish_all(stock, [FIVE_MB, "small"])
    [refusal] = await logged(system, "call.refused")
    assert "over the limit" in refusal.payload["reason"]
    await until(lambda: texts(seen) == ["small"])


async def test_r9_an_event_too_large_for_a_stock_worker_is_a_dead_letter(system):
    seen = await serve(await connect(system, "stock"))
    await publish_all(await connect(system), ["x" * (4 * 2**20 - 20), "small"])
    assert "larger than AutoGen's runtime accepts" in (await dead_letters(system))[0].error
    await until(lambda: texts(seen) == ["small"])


@pytest.mark.long
@pytest.mark.parametrize("stateful", [[], ["echo"]], ids=["plain", "stateful"])
async def test_r10_a_runtime_holds_a_bounded_number_of_agents_whatever_the_number_of_keys(system, stateful):
    alive, closed = weakref.WeakSet(), []

    class Counted(Scripted):
        async def close(self):
            closed.append(self.id.key)

    def make():
        alive.add(agent := Counted())
        return agent

    runtime = await connect(system, max_agents=10, concurrency=5, stateful=stateful)
    await Counted.register(runtime, "echo", make)
    await asyncio.gather(*(runtime.send_message(Say(key), AgentId("echo", key)) for key in numbers(300)))
    gc.collect()
    assert (len(alive), len(set(closed))) == (10, 290)


async def test_r10_an_agent_is_not_evicted_while_it_is_handling_a_message(system):
    hold = Hold()

    async def handle(agent, message, context):
        if message.text == "slow":
            await hold(agent, message, context)
        return Say(str(agent.is_closed))

    await serve(runtime := await connect(system, max_agents=1), handle=handle)
    slow = asyncio.ensure_future(runtime.send_message(Say("slow"), ECHO))
    await until(lambda: hold.tokens)
    for key in numbers(3):
        await runtime.send_message(Say(key), AgentId("echo", key))
    hold.release.set()
    assert await slow == Say("False")


async def test_r11_a_default_topic_stays_in_its_tenant_under_a_key_that_has_several(system):
    async def relay(agent, message, context):
        await agent.publish_message(message, DefaultTopicId())

    runtime = await connect(system, token=await system.new_key("both", ["runtime"], ["acme", "globex"]))
    await serve(runtime, "relay", relay)
    seen = await serve(runtime, topics=["default"])
    for source in ("acme", "globex/7"):
        await runtime.publish_message(Say(source), TopicId("news", source))
    await runtime.stop_when_idle()
    assert {it.text: it.id.key for it in seen} == {"acme": "acme", "globex/7": "globex/7"}


async def test_r11_the_default_topic_of_a_stock_worker_stays_in_its_tenant(system):
    async def relay(agent, message, context):
        await agent.publish_message(message, DefaultTopicId())

    await serve(stock := await connect(system, "stock"), "relay", relay)
    await stock.publish_message(Say("hi"), TopicId("news", "acme"))
    assert [it.fields["tenant"] for it in await logged(system, "message.published", 2)] == ["acme", "acme"]


async def test_r12_the_message_id_of_our_call_reaches_a_stock_worker(system):
    seen = await serve(await connect(system, "stock"))
    await (await connect(system)).send_message(Say("hi"), ECHO, message_id="mine")
    assert seen[0].context.message_id == "mine"


@pytest.mark.parametrize(
    ("name", "body", "error"),
    [("Invoice", b"{}", "cannot decode the type 'Invoice'"), ("Say", b"{", "not a valid 'Say'")],
)
async def test_r13_what_cannot_be_decoded_is_a_dead_letter_or_an_error_that_names_its_type(
    system, name, body, error
):
    seen = await serve(await connect(system))
    client, message = await connect(system), UnknownPayload(name, "application/json", body)
    await client.publish_message(message, NEWS)
    with pytest.raises(Exception, match=error):
        await client.send_message(message, ECHO)
    [letter] = await dead_letters(system)
    assert error in letter.error
    assert (letter.attempts, seen) == (1, [])


async def test_r13_an_encoding_that_a_stock_worker_would_drop_is_a_dead_letter(system):
    await serve(await connect(system, "stock"))
    await (await connect(system)).publish_message(UnknownPayload("Invoice", "text/csv", b"1,2"), NEWS)
    assert "'Invoice'" in (await dead_letters(system))[0].error


@pytest.mark.parametrize("starts_first", [False, True])
async def test_r14_registering_works_before_and_after_starting_with_a_backlog_waiting(system, starts_first):
    await serve(earlier := await system.runtime())
    await publish_all(earlier, numbers(10))

    runtime = await system.runtime()
    if starts_first:
        runtime.start()
    seen = await serve(runtime)
    if not starts_first:
        runtime.start()
    await runtime.stop_when_idle()
    assert sorted(texts(seen)) == numbers(10)  # each once. Only a stateful type is promised an order


async def test_r14_a_stock_registration_that_overtakes_its_stream_is_kept_for_it(system):
    metadata = [("client-id", "early"), ("authorization", f"Bearer {await system.token('acme/runtime')}")]
    async with grpc.aio.insecure_channel(system.host.address) as channel:
        stub = AgentRpcStub(channel)
        await stub.RegisterAgent(agent_worker_pb2.RegisterAgentTypeRequest(type="echo"), metadata=metadata)
        call = asyncio.ensure_future((await connect(system)).send_message(Say("hi"), ECHO))
        await backlog_is(system, 1)
        stream = stub.OpenChannel(metadata=metadata)
        request = (await stream.read()).request
        response = agent_worker_pb2.RpcResponse(request_id=request.request_id, payload=request.payload)
        await stream.write(agent_worker_pb2.Message(response=response))
        assert await call == Say("hi")
