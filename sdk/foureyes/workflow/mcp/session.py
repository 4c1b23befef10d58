"""A worker's connection to an MCP server, which its steps share. It is made again when it breaks."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from foureyes import limits
from foureyes.errors import FoureyesError, Unavailable
from foureyes.workflow.mcp.address import Address

if TYPE_CHECKING:
    from mcp import Client

_NOT_PINNED = {"meta", "icons"}


class _Connection:
    """A task of its own holds it, since the client must be closed by the task that opened it."""

    def __init__(self, address: Address) -> None:
        self.client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._address = address
        self._users = 0
        self.is_spent = False
        self.listed: dict[str, Any] | None = None
        """Its tools, if it has promised to tell of a change and has told of none since."""
        self.changes = 0
        self.task = asyncio.create_task(self._hold())

    async def _hold(self) -> None:
        try:
            async with (
                asyncio.timeout(limits.MCP_CONNECT_SECONDS) as start,
                self._address.connect(self._hear) as client,
            ):
                start.reschedule(None)
                self.client.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:  # a transport's own errors come from its task group, of any kind
            if not self.client.done():
                self.client.set_exception(_failure(self._address, error))
                self.client.exception()  # its steps may all have gone
        finally:
            self.is_spent = True
            self.client.cancel()

    async def _hear(self, message: Any) -> None:
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            self.listed, self.changes = None, self.changes + 1

    def tells_of_changes(self, client: "Client") -> bool:
        """Over HTTP a notice can be lost, and in the current revision it comes only to subscribers."""
        from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

        tools = client.server_capabilities.tools
        is_heard = self._address.command and client.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS
        return bool(is_heard and tools and tools.list_changed)

    @contextmanager
    def used(self) -> Iterator[None]:
        """One that has failed takes no new calls, and is closed when those that it has are over."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self.is_spent and not self._users and not self.task.cancelling():
                self.task.cancel()


def _failure(address: Address, error: BaseException) -> FoureyesError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, FoureyesError):
        return error
    from mcp import MCPError

    # Any other's text could quote the address or a header, and so a secret.
    cause = error.message if isinstance(error, MCPError) else getattr(error, "strerror", None)
    return Unavailable(f"The MCP server '{address.name}' did not answer: {cause or type(error).__name__}.")


class Session:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._connections: list[_Connection] = []
        """The last is the one in use."""

    def _connection(self) -> _Connection:
        loop = asyncio.get_running_loop()
        self._connections = [
            it for it in self._connections if not it.task.done() and it.task.get_loop() is loop
        ]
        if not self._connections or self._connections[-1].is_spent:
            self._connections.append(_Connection(self.address))
        return self._connections[-1]

    async def tools(self, *, afresh: bool = True) -> dict[str, Any]:
        """By name, as the server defines them now. Unless `afresh`, a promise to tell of changes will do."""
        connection = self._connection()
        if connection.listed is not None and not afresh:
            return connection.listed
        was_open = connection.client.done()
        try:
            return await self._list(connection)
        except Unavailable:
            if not was_open:
                raise
        return await self._list(self._connection())  # the server may have restarted while nobody called

    async def _list(self, connection: _Connection) -> dict[str, Any]:
        tools: dict[str, Any] = {}
        changes = connection.changes
        with connection.used():
            client, cursor = await asyncio.shield(connection.client), None
            with self._failing(connection):
                async with asyncio.timeout(limits.MCP_LIST_SECONDS):
                    while len(tools) < limits.MCP_TOOLS:
                        page = await client.list_tools(cursor=cursor)
                        for it in page.tools:
                            data = it.model_dump(
                                mode="json", by_alias=True, exclude_none=True, exclude=_NOT_PINNED
                            )
                            # Two that share a name match no pin, since either might be the one that runs.
                            tools[it.name] = data if tools.get(it.name, data) == data else None
                        if not (cursor := page.next_cursor):
                            break
            if changes == connection.changes and connection.tells_of_changes(client):
                connection.listed = tools
        return tools

    async def call(self, name: str, arguments: dict[str, Any], meta: Any) -> dict[str, Any]:
        """It is sent once, and the step's timeout is its only one."""
        with (connection := self._connection()).used():
            client = await asyncio.shield(connection.client)
            with self._failing(connection):
                result = await _answer(client, name, arguments, meta)
        return result

    @contextmanager
    def _failing(self, connection: _Connection) -> Iterator[None]:
        from mcp import MCPError

        try:
            yield
        except (MCPError, TimeoutError, ValueError, RuntimeError) as error:
            connection.is_spent = True
            raise _failure(self.address, error) from None

    async def aclose(self) -> None:
        loop = asyncio.get_running_loop()
        tasks = [it.task for it in self._connections if it.task.get_loop() is loop]
        self._connections = []
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        if tasks:
            await asyncio.wait(tasks)


async def _answer(client: "Client", name: str, arguments: dict[str, Any], meta: Any) -> dict[str, Any]:
    from mcp import MCPError
    from mcp.types import INVALID_PARAMS

    try:
        result = await client.session.call_tool(name, arguments, meta=meta)
    except MCPError as error:
        if error.code != INVALID_PARAMS:
            raise
        return {"content": [{"type": "text", "text": error.message}], "isError": True}
    data = result.model_dump(mode="json", by_alias=True, exclude_none=True, include={"content"})
    structured = {} if result.structured_content is None else {"structuredContent": result.structured_content}
    return {**data, **structured, "isError": result.is_error}
