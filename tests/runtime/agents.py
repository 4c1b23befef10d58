"""Agents that do what a test tells them, and ways to see what became of their messages."""

import asyncio
from dataclasses import dataclass
from typing import NamedTuple

from autogen_core import (
    AgentId,
    MessageContext,
    RoutedAgent,
    TopicId,
    TypeSubscription,
    message_handler,
    try_get_known_serializers_for_type,
)

from tests.support.system import until

NEWS = TopicId("news", "default")
ECHO = AgentId("echo", "default")


@dataclass
class Say:
    text: str


class Seen(NamedTuple):
    id: AgentId
    text: str
    context: MessageContext


async def echo(agent, message, context):
    return message


class Scripted(RoutedAgent):
    """Its state is the texts that it has been sent."""

    def __init__(self, handle=echo, seen=None):
        super().__init__("Does as it is told.")
        self._handle = handle
        self._seen = [] if seen is None else seen
        self.texts = []
        self.is_closed = False

    @message_handler(strict=False)
    async def on_say(self, message: Say, ctx: MessageContext) -> Say:
        self._seen.append(Seen(self.id, message.text, ctx))
        self.texts.append(message.text)
        return await self._handle(self, message, ctx)

    async def save_state(self):
        return {"texts": list(self.texts)}

    async def load_state(self, state):
        self.texts = list(state["texts"])

    async def close(self):
        self.is_closed = True


class Hold:
    """A handler that waits to be released."""

    def __init__(self):
        self.release = asyncio.Event()
        self.tokens = []

    async def __call__(self, agent, message, context):
        self.tokens.append(context.cancellation_token)
        await context.cancellation_token.link_future(asyncio.ensure_future(self.release.wait()))
        return message


def raising(error):
    async def handle(agent, message, context):
        raise error

    return handle


async def serve(runtime, agent_type="echo", handle=echo, topics=("news",)):
    """Gives the list of what the type's agents see on this runtime."""
    seen = []
    await Scripted.register(runtime, agent_type, lambda: Scripted(handle, seen))
    for topic in topics:
        await runtime.add_subscription(TypeSubscription(topic, agent_type))
    return seen


async def connect(system, kind="durable", name="acme/runtime", **options):
    """A started runtime, `durable` or `stock`, that knows `Say`."""
    if kind == "stock":
        runtime = await system.stock(name, **options)
    else:
        runtime = await system.runtime(name, **options)
        await runtime.start()
    runtime.add_message_serializer(try_get_known_serializers_for_type(Say))
    return runtime


def texts(seen):
    return [each.text for each in seen]


def numbers(count):
    return [str(number) for number in range(count)]


async def publish_all(runtime, some_texts, topic=NEWS):
    await asyncio.gather(*(runtime.publish_message(Say(text), topic) for text in some_texts))


async def waiting(system):
    """How many messages are queued or being handled."""
    return len(await system.sql("SELECT FROM deliveries WHERE state <> 'dead' AND id LIKE 'msg-%'"))


async def backlog_is(system, count):
    async def is_so():
        return await waiting(system) == count

    await until(is_so)


async def logged(system, event_type, count=1, tenant="acme"):
    """The records of this type, once there are at least `count`."""

    async def find():
        found = [it for it in await system.log(tenant, payloads=True) if it.event_type == event_type]
        return len(found) >= count and [found]

    return (await until(find))[0]


async def dead_letters(system, count=1):
    """Once there are exactly `count`."""
    operator = await system.client("acme/operator")

    async def find():
        found = await operator.list_dead_letters()
        return len(found) == count and [found]

    return (await until(find))[0]
