"""What `DurableRuntime` adds to the protocol: deadlines, several hosts, retries and records."""

import asyncio
from dataclasses import dataclass

import pytest
from autogen_core import AgentId, TopicId, TypeSubscription
from pydantic import create_model

from foureyes import InvalidInput, Refused, Unauthenticated
from foureyes.errors import RemoteError
from foureyes_protos import workers_pb2
from tests.runtime.agents import (
    ECHO,
    NEWS,
    Hold,
    Say,
    backlog_is,
    connect,
    dead_letters,
    logged,
    raising,
    serve,
    texts,
    waiting,
)
from tests.support.system import until


async def test_a_call_past_its_deadline_fails_and_its_handler_is_cancelled(system):
    await serve(await connect(system), handle=(hold := Hold()))
    call = asyncio.ensure_future((await connect(system, call_timeout=5)).send_message(Say("hi"), ECHO))
    await until(lambda: hold.tokens)
    await system.host.skip(seconds=6)
    with pytest.raises(TimeoutError, match="did not answer in time"):
        await call
    await until(hold.tokens[0].is_cancelled)
    assert [it.data["outcome"] for it in await logged(system, "message.replied")] == ["timed_out"]


@pytest.mark.parametrize("how", ["deadline", "caller"])
async def test_a_call_that_is_given_up_in_the_queue_is_never_handled(system, how):
    seen = await serve(worker := await system.runtime())
    client = await connect(system, call_timeout=0.1 if how == "deadline" else 600)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(client.send_message(Say("hi"), ECHO), 0.1 if how == "caller" else None)
    await logged(system, "message.replied")
    worker.start()
    await worker.stop_when_idle()
    assert seen == []


async def test_calls_errors_cancellation_and_events_cross_from_one_host_to_another(system):
    worker, client = await connect(system, host=await system.add_host()), await connect(system)
    seen = await serve(worker)
    await serve(worker, "broken", raising(ValueError("no")), topics=())
    await serve(worker, "slow", hold := Hold(), topics=())

    assert await client.send_message(Say("call"), ECHO) == Say("call")
    with pytest.raises(ValueError, match=r"^no$"):
        await client.send_message(Say("hi"), AgentId("broken", "default"))
    call = asyncio.ensure_future(client.send_message(Say("hi"), AgentId("slow", "default")))
    await until(lambda: hold.tokens)
    call.cancel()
    await until(hold.tokens[0].is_cancelled)
    await client.publish_message(Say("event"), NEWS)
    await until(lambda: texts(seen) == ["call", "event"])


async def test_a_subscription_that_is_code_is_refused_by_name(system):
    class Weekdays(TypeSubscription):
        def is_match(self, topic_id):
            return topic_id.source != "sunday"

    runtime = await connect(system)
    with pytest.raises(InvalidInput, match="A Weekdays cannot be stored"):
        await runtime.add_subscription(Weekdays("news", "echo"))
    assert await (await system.client("acme/operator")).list_subscriptions() == []


async def test_what_cannot_be_sent_is_refused_in_a_sentence_and_the_runtime_goes_on(system):
    @dataclass
    class Holder:
        lock: asyncio.Lock

    await serve(runtime := await connect(system))
    for message, key, cause in [
        (object(), "k", "cannot be sent"),
        (Holder(asyncio.Lock()), "k", "cannot be s"),
        (Say(object()), "k", "cannot be serialized"),
        (Say("hi"), "k" * 501, "at most 500 characters"),
        (Say("hi"), "k\0", "no NUL"),
        (Say("hi"), "\ud800", "lone surrogate"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            await runtime.send_message(message, AgentId("echo", key))
    assert await runtime.send_message(Say("hi"), AgentId("echo", "🍐" * 500)) == Say("hi")


async def test_a_class_that_shares_its_name_with_another_is_sent_with_its_own_fields(system):
    runtime = await connect(system)
    await runtime.publish_message(create_model("Say", count=(int, ...))(count=3), NEWS)
    assert [it.payload for it in await logged(system, "message.published")] == [{"count": 3}]


async def test_an_error_whose_class_the_caller_cannot_build_keeps_its_name_and_message(system):
    class Local(Exception):
        pass

    await serve(runtime := await connect(system), handle=raising(Local("why \0 \ud800")))
    with pytest.raises(RemoteError, match="Local: why"):
        await runtime.send_message(Say("hi"), ECHO)


async def test_a_failing_event_is_tried_five_times_and_what_it_sent_is_not_repeated(system):
    async def fail_late(agent, message, context):
        await agent.publish_message(Say("published"), TopicId("out", "default"))
        await agent.send_message(Say("called"), ECHO)
        raise OSError("disk full")

    runtime = await connect(system)
    tries, seen = await serve(runtime, "flaky", fail_late), await serve(runtime, topics=["out"])
    await runtime.publish_message(Say("go"), NEWS)
    for count in range(1, 5):
        await logged(system, "message.retried", count)
        await system.host.skip(seconds=2 ** (count - 1))

    [letter] = await dead_letters(system)
    assert (letter.attempts, letter.error, len(tries)) == (5, "OSError: disk full", 5)
    assert texts(seen) == ["published", "called"]


async def test_an_earlier_attempt_cannot_cancel_a_call_that_a_later_one_has_taken_over(system):
    await serve(await system.runtime())
    raw = await system.raw_worker(skill=None, token=await system.token("acme/runtime"))

    def call(attempt):
        return workers_pb2.Send(id="c", attempt=attempt, target=workers_pb2.Address(type="echo", key="k"))

    operations = [workers_pb2.Operation(id=100 + attempt, call=call(attempt)) for attempt in (1, 2)]
    await raw._stream.write(workers_pb2.WorkerFrame(operations=operations))
    assert (await raw.do(cancel_call=call(1)), await waiting(system)) == ("ok", 1)
    assert (await raw.do(cancel_call=call(2)), await waiting(system)) == ("ok", 0)


async def test_a_handler_that_uses_a_second_runtime_sends_under_the_key_of_that_runtime(system):
    foreign = await connect(system, name="globex/runtime")

    async def bridge(agent, message, context):
        await foreign.publish_message(message, TopicId("out", "default"))

    await serve(runtime := await connect(system, stateful=["echo"]), handle=bridge)
    await runtime.send_message(Say("hi"), ECHO)
    published = [it for it in await system.log("globex") if it.event_type == "message.published"]
    assert [it.principal for it in published] == ["globex/runtime"]


async def test_stopping_hands_an_unfinished_call_to_another_replica(system):
    await serve(leaving := await connect(system), handle=(hold := Hold()))
    call = asyncio.ensure_future((await connect(system)).send_message(Say("hi"), ECHO))
    await until(lambda: hold.tokens)
    await serve(await connect(system))
    await leaving.stop(0)
    assert await call == Say("hi")


async def test_no_more_handlers_run_at_once_than_the_concurrency(system):
    await serve(runtime := await connect(system, concurrency=3), handle=(hold := Hold()))
    for _ in range(10):
        await runtime.publish_message(Say("hi"), NEWS)
    await until(lambda: len(hold.tokens) >= 3)
    assert len(await system.sql("SELECT FROM deliveries WHERE state = 'leased'")) == 3
    hold.release.set()
    await backlog_is(system, 0)
    assert len(hold.tokens) == 10


async def test_a_key_cannot_send_outside_its_tenants(system):
    runtime = await connect(system, token=await system.new_key("open", ["runtime"], ["acme"]))
    with pytest.raises(Refused, match="no access to the tenant 'globex'"):
        await runtime.publish_message(Say("hi"), TopicId("news", "globex/x"))


async def test_a_runtime_with_a_bad_key_is_told_so(system):
    with pytest.raises(Unauthenticated):
        await serve(await system.runtime(token="nonsense"))


async def test_every_message_and_reply_is_recorded_with_the_principal_that_sent_it(system, kind):
    async def announce(agent, message, context):
        await agent.publish_message(Say("heard"), TopicId("out", "k"))
        return Say("answer")

    await serve(await connect(system, kind), handle=announce)
    await (await connect(system, kind, "acme/runtime2")).send_message(Say("question"), ECHO)

    records = [it for it in await system.log(payloads=True) if it.event_type.startswith("message.")]
    assert {it.event_type: (it.principal, it.data.get("sender"), it.payload["text"]) for it in records} == {
        "message.sent": ("acme/runtime2", None, "question"),
        "message.published": ("acme/runtime", "echo/acme/default", "heard"),
        "message.replied": ("acme/runtime", None, "answer"),
    }
    assert not any(it.payload["text"].encode() in it.line for it in records)
