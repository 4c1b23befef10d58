"""What the parts of the client share."""

import copy
from collections.abc import Awaitable, Callable
from typing import Any, Self, TypeVar

from foureyes.client.connection import Connection
from foureyes.client.waiter import Waiter
from foureyes.errors import InvalidInput

_Message = TypeVar("_Message")


class Calls:
    _tenant: str
    _connection: Connection
    _waiter: Waiter

    def for_tenant(self, tenant: str) -> Self:
        """The same connection, for another of the key's tenants."""
        client = copy.copy(self)
        client._tenant = tenant
        return client

    def _message(self, kind: Callable[..., _Message], **fields: Any) -> _Message:
        return build(kind, tenant=self._tenant, **fields)

    async def _list(
        self, method: Callable[..., Awaitable[Any]], request: Any, name: str, limit: int | None
    ) -> list[Any]:
        items: list[Any] = []
        while True:
            page = await self._connection.call(method, request)
            items.extend(getattr(page, name))
            if not page.next or (limit is not None and len(items) >= limit):
                return items[:limit]
            request.after = page.next


def build(kind: Callable[..., _Message], **fields: Any) -> _Message:
    try:
        return kind(**fields)
    except (TypeError, ValueError) as error:  # such as a lone surrogate, which UTF-8 cannot hold
        raise InvalidInput(f"An argument cannot be sent to the host: {error}.") from None
