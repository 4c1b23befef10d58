"""The subscriptions that one runtime has added."""

from collections.abc import Awaitable, Callable

from autogen_core import Subscription, TypePrefixSubscription, TypeSubscription

from foureyes.errors import InvalidInput, NotFound
from foureyes_protos import workers_pb2


class Subscriptions:
    """Raises `ValueError` where `SingleThreadedAgentRuntime` does."""

    def __init__(self, perform: Callable[[workers_pb2.Operation], Awaitable[None]]) -> None:
        self._perform = perform
        self._added: dict[str, workers_pb2.Subscription] = {}

    async def add(self, subscription: Subscription) -> None:
        stored = _storable(subscription)
        if subscription.id in self._added or any(_same(stored, it) for it in self._added.values()):
            raise ValueError("Subscription already exists")
        await self._perform(workers_pb2.Operation(subscribe=stored))
        self._added[subscription.id] = stored

    async def remove(self, id: str) -> None:
        stored = self._added.get(id, workers_pb2.Subscription(id=id))
        try:
            await self._perform(workers_pb2.Operation(unsubscribe=stored))
        except NotFound:
            raise ValueError("Subscription does not exist") from None
        self._added.pop(id, None)


def _storable(subscription: Subscription) -> workers_pb2.Subscription:
    """A subclass that matches or maps in its own way is code, which a host cannot store or run."""
    for kind in (TypeSubscription, TypePrefixSubscription):
        own = type(subscription)
        if isinstance(subscription, kind) and (own.is_match, own.map_to_agent) == (
            kind.is_match,
            kind.map_to_agent,
        ):
            is_prefix = isinstance(subscription, TypePrefixSubscription)
            return workers_pb2.Subscription(
                id=subscription.id,
                agent_type=subscription.agent_type,
                topic_type=getattr(subscription, "topic_type_prefix" if is_prefix else "topic_type"),
                is_prefix=is_prefix,
            )
    raise InvalidInput(
        f"A {type(subscription).__name__} cannot be stored. Use TypeSubscription or TypePrefixSubscription."
    )


def _same(a: workers_pb2.Subscription, b: workers_pb2.Subscription) -> bool:
    return (a.agent_type, a.topic_type, a.is_prefix) == (b.agent_type, b.topic_type, b.is_prefix)
