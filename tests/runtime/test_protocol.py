"""One suite for `AgentRuntime`: AutoGen's in-process one, ours, and AutoGen's gRPC one on our host."""

import asyncio
from dataclasses import dataclass

import pytest
from autogen_core import (
    PROTOBUF_DATA_CONTENT_TYPE,
    AgentId,
    AgentInstantiationContext,
    AgentProxy,
    CancellationToken,
    ClosureAgent,
    ClosureContext,
    DefaultSubscription,
    DefaultTopicId,
    MessageContext,
    RoutedAgent,
    SingleThreadedAgentRuntime,
    TopicId,
    TypePrefixSubscription,
    TypeSubscription,
    default_subscription,
    event,
    rpc,
    type_subscription,
)
from google.protobuf.timestamp_pb2 import Timestamp
from pydantic import BaseModel

from tests.runtime.agents import (
    ECHO,
    NEWS,
    Hold,
    Say,
    Scripted,
    backlog_is,
    connect,
    numbers,
    publish_all,
    raising,
    serve,
    texts,
)
from tests.support.system import until

not_stock = pytest.mark.parametrize("kind", ["single", "durable"])
"""For what `GrpcWorkerAgentRuntime` itself leaves out, whatever its host."""


class Line(BaseModel):
    item: str
    count: int


class Order(BaseModel):
    lines: list[Line]
    note: str | None = None


@dataclass
class Total:
    count: int


class OutOfStock(Exception):
    pass


@pytest.fixture(params=["single", "durable", "stock"])
def kind(request):
    return request.param


@pytest.fixture
def stock_options():
    return {}


@pytest.fixture
async def runtime(kind, system, stock_options):
    if kind == "single":
        runtime = SingleThreadedAgentRuntime()
        runtime.start()
        yield runtime
        await runtime.close()
    else:
        yield await connect(system, kind, **(stock_options if kind == "stock" else {}))


@pytest.fixture
def settle(kind, runtime, system):
    """Returns once what has been published so far is handled."""
    barrier = []

    async def wait():
        if kind != "stock":
            await runtime.stop_when_idle()
            runtime.start()
            return
        if not barrier:
            barrier.append(await serve(runtime, "barrier", topics=()))
        for _ in range(2):  # a call follows the publishes up the stream, and then the events down it
            await runtime.send_message(Say(""), AgentId("barrier", "default"))
            await backlog_is(system, 0)

    return wait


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


async def test_a_call_gets_its_reply_and_the_callee_sees_its_caller(runtime):
    async def forward(agent, message, context):
        return Say((await agent.send_message(message, ECHO)).text + "!")

    seen, outer = await serve(runtime), await serve(runtime, "front", forward)
    assert await runtime.send_message(Say("hi"), AgentId("front", "k")) == Say("hi!")
    assert (outer[0].context.sender, seen[0].context.sender) == (None, AgentId("front", "k"))
    assert (seen[0].context.is_rpc, seen[0].context.topic_id) == (True, None)


async def test_calls_nest_deeper_than_a_runtime_has_room_for_handlers(runtime):
    async def descend(agent, message, context):
        depth = int(message.text)
        return await agent.send_message(Say(str(depth - 1)), agent.id) if depth else Say("bottom")

    await serve(runtime, handle=descend)
    assert await runtime.send_message(Say("70"), ECHO) == Say("bottom")


async def test_one_agent_handles_many_calls_at_once(runtime):
    await serve(runtime, handle=(hold := Hold()))
    calls = asyncio.gather(*(runtime.send_message(Say(text), ECHO) for text in numbers(20)))
    await until(lambda: len(hold.tokens) == 20)
    hold.release.set()
    assert texts(await calls) == numbers(20)


async def test_the_error_of_a_callee_reaches_its_caller_and_is_not_retried(runtime, kind):
    seen = await serve(runtime, handle=raising(OutOfStock("no pears")))
    with pytest.raises(Exception if kind == "stock" else OutOfStock, match=r"^no pears$"):
        await runtime.send_message(Say("pears"), ECHO)
    assert len(seen) == 1


@not_stock
async def test_a_callee_that_cancels_itself_cancels_the_call(runtime):
    seen = await serve(runtime, handle=raising(asyncio.CancelledError()))
    with pytest.raises(asyncio.CancelledError):
        await runtime.send_message(Say("hi"), ECHO)
    assert len(seen) == 1


async def test_r6_a_call_to_an_unknown_type_is_an_error(runtime):
    await serve(runtime)
    with pytest.raises(Exception, match="Recipient not found"):
        await runtime.send_message(Say("hi"), AgentId("nobody", "default"))


@not_stock
async def test_r6_a_factory_that_raises_fails_the_call_and_is_tried_again_for_the_next(runtime):
    errors = [OutOfStock("no parts")]

    def make():
        if errors:
            raise errors.pop()
        return Scripted()

    await Scripted.register(runtime, "echo", make)
    with pytest.raises(OutOfStock, match="no parts"):
        await runtime.send_message(Say("hi"), ECHO)
    assert await runtime.send_message(Say("hi"), ECHO) == Say("hi")


@not_stock
@pytest.mark.parametrize("reply", [None, "", 0, False, 1.5, [1, "a"], {"a": None}, Total(3)], ids=repr)
async def test_r6_none_and_plain_values_are_replies(runtime, reply):
    async def answer(agent, message, context):
        return reply

    await serve(runtime, handle=answer)
    given = await runtime.send_message(Say("hi"), ECHO)
    assert (given, type(given)) == (reply, type(reply))


@not_stock
async def test_r7_an_error_with_no_message_is_an_error(runtime):
    await serve(runtime, handle=raising(TimeoutError()))
    with pytest.raises(TimeoutError):
        await runtime.send_message(Say("hi"), ECHO)


@not_stock
async def test_r12_a_call_keeps_its_message_id(runtime):
    seen = await serve(runtime)
    for message_id in ("mine", None, None):
        await runtime.send_message(Say("hi"), ECHO, message_id=message_id)
    ids = [it.context.message_id for it in seen]
    assert (ids[0], len(set(ids))) == ("mine", 3)


@not_stock
async def test_r12_cancelling_a_token_ends_the_call_and_those_that_it_made(runtime, settle):
    async def forward(agent, message, context):
        return await agent.send_message(message, ECHO, cancellation_token=context.cancellation_token)

    await serve(runtime, "front", forward)
    await serve(runtime, handle=(hold := Hold()))
    token = CancellationToken()
    call = asyncio.ensure_future(
        runtime.send_message(Say("hi"), AgentId("front", "default"), cancellation_token=token)
    )
    await until(lambda: hold.tokens)
    token.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until(hold.tokens[0].is_cancelled)
    await settle()
    assert len(hold.tokens) == 1


@not_stock
async def test_r12_a_token_that_is_cancelled_already_ends_the_call(runtime, settle):
    await serve(runtime, handle=Hold())
    token = CancellationToken()
    token.cancel()
    with pytest.raises(asyncio.CancelledError):
        await runtime.send_message(Say("hi"), ECHO, cancellation_token=token)
    await settle()


async def test_a_factory_makes_one_agent_for_each_key_when_it_is_first_needed(runtime):
    made = []

    async def make():
        made.append(AgentInstantiationContext.current_agent_id().key)
        assert AgentInstantiationContext.current_runtime() is runtime
        return Scripted()

    await Scripted.register(runtime, "echo", make)
    assert (await runtime.get("echo", key="lazy"), made) == (AgentId("echo", "lazy"), [])
    await runtime.get("echo", key="eager", lazy=False)
    for key in "aba":
        await runtime.send_message(Say(key), AgentId("echo", key))
    agent = await runtime.try_get_underlying_agent_instance(AgentId("echo", "a"), Scripted)
    assert (made, agent.texts) == (["eager", "a", "b"], ["a", "a"])


async def test_mistakes_in_registering_and_finding_agents_are_errors(runtime):
    await serve(runtime)
    with pytest.raises(ValueError, match="already exists"):
        await serve(runtime)
    with pytest.raises(ValueError, match="cannot be registered to the same type"):
        await runtime.register_agent_instance(Scripted(), AgentId("echo", "other"))
    with pytest.raises(LookupError):
        await runtime.try_get_underlying_agent_instance(AgentId("nobody", "default"))
    with pytest.raises(TypeError):
        await runtime.try_get_underlying_agent_instance(ECHO, ClosureAgent)
    await runtime.register_factory("wrong", Scripted, expected_class=ClosureAgent)
    with pytest.raises(ValueError, match="wrong type"):
        await runtime.get("wrong", lazy=False)


async def test_a_registered_instance_gets_the_calls_and_events_for_its_id(runtime, settle):
    ann, bob = Scripted(), Scripted()
    await ann.register_instance(runtime, AgentId("person", "ann"))
    await bob.register_instance(runtime, AgentId("person", "bob@example.com/home"))
    await runtime.send_message(Say("for bob"), bob.id)
    await runtime.publish_message(Say("for ann"), TopicId("ann", "ann"))
    await settle()
    assert (ann.texts, bob.texts) == (["for ann"], ["for bob"])
    assert await runtime.try_get_underlying_agent_instance(ann.id, Scripted) is ann
    with pytest.raises(ValueError, match="already exists"):
        await runtime.register_agent_instance(Scripted(), ann.id)
    with pytest.raises(ValueError, match="same object type"):
        await runtime.register_agent_instance(RoutedAgent("Another class."), AgentId("person", "cy"))


@pytest.mark.parametrize(
    ("subscription", "heard"),
    [
        (TypeSubscription("news", "echo"), ["news"]),
        (TypePrefixSubscription("news", "echo"), ["news", "news.local"]),
        (DefaultSubscription(agent_type="echo"), ["default"]),
    ],
    ids=["type", "prefix", "default"],
)
async def test_a_subscription_holds_from_when_it_is_added_until_it_is_removed(
    runtime, settle, subscription, heard
):
    async def publish_everywhere():
        for topic in ("new", "news", "news.local", "default"):
            await runtime.publish_message(Say(topic), TopicId(topic, "default"))
        await settle()

    seen = await serve(runtime, topics=())
    await publish_everywhere()
    await runtime.add_subscription(subscription)
    await publish_everywhere()
    await runtime.remove_subscription(subscription.id)
    await publish_everywhere()
    assert texts(seen) == heard


@not_stock
async def test_a_subscription_is_added_and_removed_once_and_may_then_be_added_again(runtime, settle):
    seen = await serve(runtime, topics=())
    await runtime.add_subscription(subscription := TypeSubscription("news", "echo"))
    for again in (subscription, TypeSubscription("news", "echo")):
        with pytest.raises(ValueError, match="already exists"):
            await runtime.add_subscription(again)
    await runtime.remove_subscription(subscription.id)
    with pytest.raises(ValueError, match="does not exist"):
        await runtime.remove_subscription(subscription.id)
    await runtime.add_subscription(subscription)
    await runtime.publish_message(Say("back"), NEWS)
    await settle()
    assert texts(seen) == ["back"]


async def test_the_decorators_subscribe_a_class_and_its_type_has_a_topic_of_its_own(runtime, settle):
    @default_subscription
    @type_subscription("news")
    class Decorated(Scripted):
        pass

    seen = []
    await Decorated.register(runtime, "echo", lambda: Decorated(seen=seen))
    for topic in (DefaultTopicId(), NEWS, TopicId("echo:direct", "default"), TopicId("echoes", "default")):
        await runtime.publish_message(Say(topic.type), topic)
    await settle()
    assert texts(seen) == ["default", "news", "echo:direct"]


@not_stock
async def test_r11_a_default_topic_keeps_the_source_of_the_event_being_handled(runtime, settle):
    async def relay(agent, message, context):
        await agent.publish_message(message, DefaultTopicId())

    await serve(runtime, "relay", relay)
    seen = await serve(runtime, topics=["default"])
    await runtime.publish_message(Say("hi"), TopicId("news", "acme"))
    await settle()
    assert [str(it.context.topic_id) for it in seen] == ["default/acme"]


async def test_a_routed_agent_routes_by_type_by_kind_and_by_match(runtime, settle):
    routes = []

    @type_subscription("news")
    class Shop(RoutedAgent):
        @event(match=lambda message, ctx: message.text == "urgent")
        async def on_a_matching_event(self, message: Say, ctx: MessageContext) -> None:
            routes.append("urgent")

        @event
        async def on_any_event(self, message: Say, ctx: MessageContext) -> None:
            routes.append("event")

        @rpc
        async def on_call(self, message: Say, ctx: MessageContext) -> Say:
            return Say("called")

        @rpc
        async def on_order(self, message: Order, ctx: MessageContext) -> Order:
            return Order(lines=message.lines[::-1], note=message.note)

    shop = AgentId(await Shop.register(runtime, "shop", lambda: Shop("A shop.")), "default")
    lines, note = [Line(item="pear", count=2), Line(item="fig", count=2**60)], 'NUL \0 "é" 🍐'
    assert await runtime.send_message(Order(lines=lines, note=note), shop) == Order(
        lines=lines[::-1], note=note
    )
    assert await runtime.send_message(Say("urgent"), shop) == Say("called")
    await publish_all(runtime, ["urgent", "dull"])
    await settle()
    assert routes == ["urgent", "event"]


async def test_a_closure_agent_takes_events_and_answers_calls(runtime, settle):
    seen = []

    async def shout(agent: ClosureContext, message: Say, ctx: MessageContext) -> Say:
        seen.append((agent.id.key, message.text))
        return Say(message.text.upper())

    await ClosureAgent.register_closure(runtime, "echo", shout, subscriptions=lambda: [DefaultSubscription()])
    assert await runtime.send_message(Say("call"), ECHO) == Say("CALL")
    await runtime.publish_message(Say("event"), DefaultTopicId(source="k"))
    await settle()
    assert seen == [("default", "call"), ("k", "event")]


class Clock(RoutedAgent):
    def __init__(self, seen):
        super().__init__("Takes protobuf.")
        self._seen = seen

    @event
    async def on_tick(self, message: Timestamp, ctx: MessageContext) -> None:
        self._seen.append(message)

    @rpc
    async def on_ask(self, message: Timestamp, ctx: MessageContext) -> Timestamp:
        return Timestamp(seconds=message.seconds * 2)


@pytest.mark.parametrize("stock_options", [{"payload_serialization_format": PROTOBUF_DATA_CONTENT_TYPE}])
async def test_a_protobuf_message_is_published(runtime):
    seen = []
    await Clock.register(runtime, "clock", lambda: Clock(seen))
    await runtime.add_subscription(TypeSubscription("news", "clock"))
    sent = [Timestamp(seconds=5, nanos=7), Timestamp()]
    for message in sent:
        await runtime.publish_message(message, NEWS)
    await until(lambda: len(seen) == 2)
    assert seen == sent


@not_stock
async def test_a_protobuf_message_is_a_call_and_a_reply(runtime):
    await Clock.register(runtime, "clock", lambda: Clock([]))
    for seconds in (4, 0):
        reply = await runtime.send_message(Timestamp(seconds=seconds), AgentId("clock", "default"))
        assert reply == Timestamp(seconds=seconds * 2)


@not_stock
async def test_metadata_describes_an_agent_directly_and_through_a_proxy(runtime):
    await serve(runtime)
    proxy = AgentProxy(ECHO, runtime)
    expected = {"type": "echo", "key": "default", "description": "Does as it is told."}
    assert await runtime.agent_metadata(ECHO) == await proxy.metadata == expected


@not_stock
async def test_r12_the_state_of_an_agent_and_of_the_runtime_is_saved_and_loaded(runtime):
    await serve(runtime)
    other = AgentId("echo", "a/b")
    await runtime.send_message(Say("one"), ECHO)
    await runtime.agent_load_state(other, await runtime.agent_save_state(ECHO))
    await runtime.send_message(Say("two"), other)
    saved = await runtime.save_state()
    assert saved == {"echo/default": {"texts": ["one"]}, "echo/a/b": {"texts": ["one", "two"]}}

    await runtime.send_message(Say("forgotten"), ECHO)
    await runtime.load_state({**saved, "unknown/default": {}})
    assert await runtime.save_state() == saved


@not_stock
async def test_stopping_when_idle_waits_for_all_that_follows_from_a_publish(runtime):
    async def fan_out(agent, message, context):
        if len(message.text) < 4:
            for key in "ab":
                await agent.publish_message(Say(message.text + key), TopicId("news", message.text + key))

    seen = await serve(runtime, handle=fan_out)
    await runtime.publish_message(Say(""), NEWS)
    await runtime.stop_when_idle()
    assert len(seen) == 31


@not_stock
async def test_a_runtime_starts_and_stops_in_turn_and_closing_it_closes_its_agents(runtime):
    seen = await serve(runtime)
    with pytest.raises(RuntimeError, match="already started"):
        runtime.start()
    await runtime.stop()
    with pytest.raises(RuntimeError, match="not started"):
        await runtime.stop()
    await runtime.publish_message(Say("while stopped"), NEWS)
    assert seen == []
    runtime.start()
    await runtime.stop_when(lambda: bool(seen))
    agent = await runtime.try_get_underlying_agent_instance(ECHO, Scripted)
    await runtime.close()
    assert (agent.texts, agent.is_closed) == (["while stopped"], True)
