"""How an MCP server is reached. Secrets are named here, and read only by the process that connects."""

import os
import re
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING

from foureyes import limits
from foureyes.errors import InvalidInput, Unavailable
from foureyes.net.outbound import receiver_url

if TYPE_CHECKING:
    import httpx2
    from mcp import Client
    from mcp.client.session import MessageHandlerFnT

_VARIABLE = re.compile(r"\$\{(\w+)\}")


def check_installed() -> None:
    try:
        found = version("mcp")
    except PackageNotFoundError:
        found = "none"
    if not found.startswith("2."):
        raise InvalidInput(
            f"MCP servers need version 2 of the package mcp, and {found} is installed. "
            "Install foureyes with its extra `mcp`."
        )


@dataclass(frozen=True)
class Address:
    name: str
    command: Sequence[str] = ()
    url: str = ""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    folder: Path | None = None
    """Where the command runs."""

    def __post_init__(self) -> None:
        if isinstance(self.command, str):
            self._refuse("has one string as its `command`. Give a list: the program, then each argument")
        if bool(self.command) == bool(self.url):
            self._refuse("needs either a `command` or a `url`")
        if (self.env and self.url) or (self.headers and self.command):
            self._refuse("takes `env` only with a `command`, and `headers` only with a `url`")
        for text in (*self.command, self.url, *self.env.values(), *self.headers.values()):
            if not isinstance(text, str):
                self._refuse("takes only text in its `command`, `url`, `env` and `headers`")
            if any(it.startswith("FOUREYES_") for it in _VARIABLE.findall(text)):
                self._refuse("may not be given a FOUREYES_ variable, since those hold keys of foureyes")

        for name, text in self.headers.items():
            if not (f"{name}{text}".isascii() and f"{name}{text}".isprintable()):
                self._refuse(f"has a character that no header can hold in {name!r}")
            if re.search(r"\$[A-Z_]{2}", text):
                self._refuse(f"has a bare `$` in the header {name}. Write a variable as ${{NAME}}")

    async def _check_admitted(self, response: "httpx2.Response") -> None:
        if response.status_code in (401, 403):
            status = f"{response.status_code} {response.reason_phrase}"
            raise Unavailable(f"The MCP server '{self.name}' answered {status}. Check its `headers`.")

    def _refuse(self, why: str) -> None:
        raise InvalidInput(f"The MCP server '{self.name}' {why}.")

    def _filled(self, text: str) -> str:
        for name in _VARIABLE.findall(text):
            if not os.environ.get(name):
                self._refuse(f"needs the variable {name}, which is not set in this process")
        return _VARIABLE.sub(lambda it: os.environ[it[1]], text)

    @asynccontextmanager
    async def connect(self, on_message: "MessageHandlerFnT") -> AsyncIterator["Client"]:
        """The server may ask nothing of this client: no model, no folders and no answer from a person."""
        check_installed()
        import httpx2
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        async with AsyncExitStack() as held:
            if self.command:
                program, *arguments = map(self._filled, self.command)
                env = {name: self._filled(it) for name, it in self.env.items()}
                server = StdioServerParameters(command=program, args=arguments, env=env, cwd=self.folder)
                transport = stdio_client(server, sys.__stderr__ or sys.stderr)
            else:
                url = receiver_url(self._filled(self.url), f"The `url` of the MCP server '{self.name}'")
                headers = {name: self._filled(it).strip() for name, it in self.headers.items()}
                http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None))
                http.event_hooks["response"].append(self._check_admitted)
                transport = streamable_http_client(
                    str(url),
                    http_client=await held.enter_async_context(http),
                    max_sse_event_size=limits.RESULT_BYTES,
                    keep_open_on_network_error=True,
                )
            client = Client(transport, cache=None, validate_tool_results=False, message_handler=on_message)
            yield await held.enter_async_context(client)
