"""The options that `DurableRuntime` shares with `SingleThreadedAgentRuntime`. Most tests run on both."""

import asyncio
from collections import Counter

import pytest
from autogen_core import DefaultInterventionHandler, DropMessage, SingleThreadedAgentRuntime
from autogen_core.exceptions import MessageDroppedException
from autogen_core.tool_agent import ToolException
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from tests.runtime.agents import ECHO, NEWS, Hold, Say, connect, logged, raising, serve, texts, waiting
from tests.runtime.chats import Speaker, comparable, round_robin
from tests.support.system import until


@pytest.fixture(params=["autogen", "durable"])
def start(request, system):
    async def start(**options):
        is_ours = request.param == "durable"
        runtime = await system.runtime(**options) if is_ours else SingleThreadedAgentRuntime(**options)
        runtime.start()
        return runtime

    return start


class Intervening(DefaultInterventionHandler):
    def __init__(self, **changes):
        self._changes = changes
        self.seen = []

    async def on_send(self, message, *, message_context, recipient):
        return self._see("send", message, message_context.is_rpc, message_context.message_id, recipient)

    async def on_publish(self, message, *, message_context):
        return self._see("publish", message, message_context.is_rpc, message_context.topic_id)

    async def on_response(self, message, *, sender, recipient):
        return self._see("response", message, sender, recipient)

    def _see(self, hook, message, *about):
        self.seen.append((hook, message, *about))
        return self._changes.get(hook, lambda it: it)(message)


def suffix(text):
    return lambda message: Say(message.text + text)


def refuse(message):
    raise ToolException("1", "Not allowed.", "pay")


def traced():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter.get_finished_spans


async def test_an_intervention_sees_and_replaces_calls_replies_and_events(start):
    handler = Intervening(send=suffix(" sent"), response=suffix(" answered"), publish=suffix(" published"))
    seen = await serve(runtime := await start(intervention_handlers=[handler]))
    assert await runtime.send_message(Say("a"), ECHO, message_id="m1") == Say("a sent answered")
    await runtime.publish_message(Say("b"), NEWS)
    await runtime.stop_when_idle()
    assert texts(seen) == ["a sent", "b published"]
    assert handler.seen == [
        ("send", Say("a"), True, "m1", ECHO),
        ("response", Say("a sent"), ECHO, None),
        ("publish", Say("b"), False, NEWS),
    ]


async def test_each_intervention_is_shown_the_original_and_the_last_decides(start):
    handlers = [Intervening(send=suffix(" first")), Intervening(send=suffix(" second"))]
    await serve(runtime := await start(intervention_handlers=handlers))
    assert await runtime.send_message(Say("a"), ECHO) == Say("a second")


@pytest.mark.parametrize("hook", ["send", "response"])
@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda _: DropMessage, MessageDroppedException),
        (lambda _: DropMessage(), MessageDroppedException),
        (refuse, ToolException),
    ],
)
async def test_a_call_that_an_intervention_drops_or_refuses_raises(start, hook, change, error):
    handlers = [Intervening(**{hook: change}), later := Intervening()]
    seen = await serve(runtime := await start(intervention_handlers=handlers))
    with pytest.raises(error):
        await runtime.send_message(Say("a"), ECHO)
    assert len(seen) == len(later.seen) == (hook == "response")


@pytest.mark.parametrize("change", [lambda _: DropMessage, refuse])
async def test_an_event_that_an_intervention_drops_or_refuses_reaches_nobody(start, change):
    handler = Intervening(publish=lambda it: change(it) if it.text == "bad" else it)
    seen = await serve(runtime := await start(intervention_handlers=[handler]))
    for text in ("bad", "good"):
        await runtime.publish_message(Say(text), NEWS)
    await until(lambda: seen)
    assert texts(seen) == ["good"]


async def test_an_intervention_that_returns_nothing_is_warned_of(start):
    await serve(runtime := await start(intervention_handlers=[Intervening(response=lambda _: None)]))
    with pytest.warns(RuntimeWarning, match="on_response returned None"):
        assert await runtime.send_message(Say("a"), ECHO) is None


async def test_only_what_an_intervention_lets_through_is_stored(system):
    handler = Intervening(publish=lambda it: DropMessage if it.text == "drop" else Say("redacted"))
    runtime = await connect(system, intervention_handlers=[handler])
    for text in ("drop", "secret"):
        await runtime.publish_message(Say(text), NEWS)
    assert [it.payload for it in await logged(system, "message.published")] == [{"text": "redacted"}]


@pytest.mark.filterwarnings("ignore:Intervention handler on_response returned None")
async def test_an_intervention_sees_the_same_messages_of_a_team_on_both_runtimes(system):
    theirs, ours = Intervening(), Intervening()
    stock = SingleThreadedAgentRuntime(intervention_handlers=[theirs])
    stock.start()
    for runtime in (stock, await connect(system, intervention_handlers=[ours])):
        await round_robin(runtime, Speaker("a"), Speaker("b")).run(task="Begin.")
        await runtime.stop_when_idle()
    seen = [Counter((it[0], type(it[1]).__name__) for it in each.seen) for each in (theirs, ours)]
    assert seen[0] == seen[1] and seen[1]["publish", "GroupChatAgentResponse"] == 3


@pytest.mark.parametrize("how", ["stop_when_idle", "stop", "close"])
async def test_an_events_unhandled_error_is_raised_by_stopping(start, how):
    runtime, error = await start(ignore_unhandled_exceptions=False), ValueError("No.")
    seen = await serve(runtime, handle=raising(error))
    await runtime.publish_message(Say("a"), NEWS)
    await until(lambda: seen)
    await asyncio.sleep(0.01)
    with pytest.raises(ValueError) as raised:
        await getattr(runtime, how)()
    assert raised.value is error


async def test_a_calls_error_is_its_callers_and_does_not_stop_the_runtime(start):
    await serve(runtime := await start(ignore_unhandled_exceptions=False), handle=raising(ValueError("No.")))
    for _ in range(2):
        with pytest.raises(ValueError, match="No"):
            await runtime.send_message(Say("a"), ECHO)
    await runtime.stop_when_idle()


async def test_a_participants_error_is_raised_by_the_run_and_by_stopping(start):
    async def fail():
        raise ValueError("No ledger.")

    runtime = await start(ignore_unhandled_exceptions=False)
    with pytest.raises(RuntimeError, match="No ledger"):
        await round_robin(runtime, Speaker("a", fail), Speaker("b")).run(task="Begin.")
    with pytest.raises(ValueError):
        await runtime.stop_when_idle()


async def test_after_an_unhandled_error_a_runtime_takes_nothing_more_and_loses_nothing(system):
    runtime = await connect(system, ignore_unhandled_exceptions=False)
    seen = await serve(runtime, handle=raising(ValueError("No.")))
    await runtime.publish_message(Say("a"), NEWS)
    await logged(system, "message.retried")
    await runtime.publish_message(Say("b"), NEWS)
    with pytest.raises(ValueError, match="No"):
        await runtime.stop_when(lambda: False)
    assert texts(seen) == ["a"] and await waiting(system) == 2


async def test_a_handler_that_a_stop_cuts_short_is_no_unhandled_error(system):
    await serve(runtime := await connect(system, ignore_unhandled_exceptions=False), handle=(hold := Hold()))
    await runtime.publish_message(Say("a"), NEWS)
    await until(lambda: hold.tokens)
    await runtime.stop(0)


async def test_the_spans_are_those_of_autogens_runtime(system):
    async def spans_on(make):
        provider, spans = traced()
        runtime = await make(tracer_provider=provider, intervention_handlers=[DefaultInterventionHandler()])
        runtime.start()
        await serve(runtime)
        await runtime.send_message(Say("a"), ECHO)
        await runtime.publish_message(Say("b"), NEWS)
        await runtime.stop_when_idle()
        names = {it.context.span_id: it.name for it in spans()}
        return sorted(
            (
                it.name,
                it.kind.name,
                it.attributes["messaging.destination"],
                [names[link.context.span_id] for link in it.links],
            )
            for it in spans()
            if not it.name.startswith("autogen ack")  # which AutoGen links to the `send` span
        ), sorted(names.values())

    async def stock(**options):
        return SingleThreadedAgentRuntime(**options)

    ours = await spans_on(system.runtime)
    assert ours == await spans_on(stock) and len(ours[1]) == 9


async def test_a_handlers_span_links_to_its_sender_in_another_runtime_and_holds_no_message(system):
    (there, handled), (here, sent) = traced(), traced()
    await serve(await connect(system, tracer_provider=there), handle=raising(ValueError("No.")))
    with pytest.raises(ValueError, match="No"):
        await (await connect(system, tracer_provider=here)).send_message(Say("secret"), ECHO)
    [process], [create] = handled(), [it for it in sent() if "create" in it.name]
    assert [it.context.span_id for it in process.links] == [create.context.span_id]
    assert process.status.status_code is StatusCode.ERROR
    assert not any("secret" in str(dict(it.attributes)) for it in (process, *sent()))


async def test_a_teams_messages_are_traced(start):
    provider, spans = traced()
    runtime = await start(tracer_provider=provider)
    await round_robin(runtime, Speaker("a"), Speaker("b")).run(task="Begin.")
    await runtime.stop_when_idle()
    assert Counter(comparable(it.name) for it in spans())["autogen process a_ID.(ID)-A"] == 4
