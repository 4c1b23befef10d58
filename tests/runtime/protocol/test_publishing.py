"""Who hears a publish, and in what order."""

import pytest
from autogen_core import (
    AgentId,
    TopicId,
)

from tests.runtime.agents import (
    ECHO,
    NEWS,
    Say,
    numbers,
    publish_all,
    raising,
    serve,
    texts,
)
from tests.runtime.protocol.cases import OutOfStock
from tests.support.system import until


async def test_a_publish_reaches_each_subscribed_type_once_under_the_key_of_its_source(runtime, settle):
    first, second = await serve(runtime, "first"), await serve(runtime, "second")
    other = await serve(runtime, "other", topics=["sport"])
    topic = TopicId("news", "desk/7 é")
    await runtime.publish_message(Say("hello"), topic, message_id="m1")
    await runtime.publish_message(Say("unheard"), TopicId("weather", "default"))
    await settle()

    assert [it.id for it in first + second + other] == [AgentId(it, "desk/7 é") for it in ("first", "second")]
    for _, text, context in first + second:
        assert (text, context.topic_id, context.is_rpc, context.message_id) == ("hello", topic, False, "m1")


async def test_equal_publishes_are_each_delivered(runtime, settle):
    async def twice(agent, message, context):
        for _ in range(2):
            await agent.publish_message(message, TopicId("out", "default"), cancellation_token=None)

    await serve(runtime, "relay", twice)
    seen = await serve(runtime, topics=["out"])
    for _ in range(2):
        await runtime.publish_message(Say("same"), NEWS, message_id="same")
    await until(lambda: len(seen) >= 4)
    await settle()
    assert texts(seen) == ["same"] * 4


@pytest.mark.long
async def test_handlers_start_in_the_order_of_publishing(runtime, settle):
    seen = await serve(runtime)
    await publish_all(runtime, numbers(300))
    await settle()
    assert texts(seen) == numbers(300)


async def test_an_agent_does_not_hear_its_own_publish_and_others_see_who_sent_it(runtime, settle):
    async def announce(agent, message, context):
        await agent.publish_message(Say("news"), NEWS)
        return message

    own, other = await serve(runtime, "echo", announce), await serve(runtime, "other")
    await runtime.send_message(Say("go"), ECHO)
    await settle()
    assert (texts(own), texts(other), other[0].context.sender) == (["go"], ["news"], ECHO)


async def test_a_handler_that_fails_on_an_event_disturbs_neither_publisher_nor_other_subscribers(runtime):
    await serve(runtime, "broken", raising(OutOfStock()))
    seen = await serve(runtime)
    await publish_all(runtime, numbers(2))
    await until(lambda: len(seen) == 2)
    assert await runtime.send_message(Say("still here"), ECHO) == Say("still here")
