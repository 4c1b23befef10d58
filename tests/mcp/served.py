"""Workflows for the tests of the MCP server, and its callers."""

import itertools
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel

from foureyes import App, Money, StepContext, StepFailed
from foureyes.workflow.graph import Graph
from foureyes_host.controls.workflows import NewWorkflow
from tests.support.api import caller, serving
from tests.support.system import until

CURRENT, PREVIOUS = REVISIONS = ("2026-07-28", "2025-11-25")
TASKS = "io.modelcontextprotocol/tasks"
RENT = {"amount": {"amount": "1200.10", "currency": "USD"}, "note": "rent"}

_TEXT = {"type": "string"}
_CONTENT = {"type": "object", "properties": {"content": _TEXT}, "required": ["content"]}
READ = {
    "name": "files.readFile",
    "title": "Read a file",
    "description": "Gives a file's text.",
    "inputSchema": {"type": "object", "properties": {"path": _TEXT}, "required": ["path"]},
    "outputSchema": {**_CONTENT, "additionalProperties": False},
    "annotations": {"readOnlyHint": True},
}
WRITE = {
    "name": "files.writeFile",
    "description": "Replaces a file's text.",
    "inputSchema": {"type": "object", "properties": {"path": _TEXT, "text": _TEXT}},
    "outputSchema": _CONTENT,
    "annotations": {"readOnlyHint": True},
}


class Payment(BaseModel):
    amount: Money
    note: str


def answer(text, is_error=False):
    content = [{"type": "text", "text": text}]
    return {"content": content, "structuredContent": {"content": text}, "isError": is_error}


class Served:
    """`echo` takes anything, and `pay` needs a checker. `read` and `write` have the shape of a gateway's."""

    def __init__(self, system):
        self.system, self.exits = system, AsyncExitStack()
        self.paid, self.writes, self.files, self.on_pay = [], [], {"a": "one"}, None
        self.app = app = App()

        @app.skill(role="execute")
        async def echo(ctx: StepContext, value: Any) -> Any:
            return value

        @app.effect()
        async def pay(ctx: StepContext, payment: Payment) -> str:
            self.paid.append(payment)
            if self.on_pay:
                await self.on_pay()
            return "paid"

        @app.skill(role="execute")
        async def read(ctx: StepContext, arguments: dict[str, Any]) -> dict[str, Any]:
            if (path := arguments["path"]) == "broken":
                raise StepFailed("The tool has changed upstream.")
            return answer(self.files[path]) if path in self.files else answer("No such file.", True)

        @app.effect()
        async def write(ctx: StepContext, arguments: dict[str, Any]) -> dict[str, Any]:
            self.writes.append(arguments)
            return answer("Written.")

        app.workflow("echo", owner="tests", input=Any).step(echo)
        flow = app.workflow("read", owner="tests", input=dict[str, Any])
        flow.stop("tool_error", after=flow.step(read), when="read.isError")
        for effect, name, input in ((pay, "pay", Payment), (write, "write", dict[str, Any])):
            flow = app.workflow(name, owner="tests", input=input, description=f"It will {name}.")
            flow.gate("check", subject=flow.request, group="risk", expires="1h")
            flow.step(effect)
        self.definitions = {it.name: it for it in app.definitions()}

    async def __aenter__(self):
        await self.system.token("acme/admin")
        await self.system.set_rules({"owners": {"tests": "acme/admin"}, "retention_days": 0})
        for name, upstream in {"echo": None, "pay": None, "read": READ, "write": WRITE}.items():
            await self.publish(name, upstream)
        for role in self.app.roles:
            await self.system.add_worker(self.app, role)
        self.url = await self.exits.enter_async_context(serving(self.system.host.address))
        return self

    async def __aexit__(self, *_):
        await self.exits.aclose()

    async def publish(self, model, upstream=None, renamed=None, **changes):
        definition = self.definitions[model]
        if upstream:
            pinned = {"mcp": {renamed or upstream["name"].replace(".", "_"): upstream}}
            nodes = [it.model_copy(update=pinned) if it.name == model else it for it in definition.nodes]
            changes |= {"forwards": model, "nodes": tuple(nodes), "input_schema": upstream["inputSchema"]}
        await self.system.impose(NewWorkflow("acme", Graph(definition.model_copy(update=changes))))

    async def raw(self, revision=CURRENT, who="acme/maker", *, token=None, url=None, query="", tasks=False):
        http = caller(url or self.url, token or await self.system.token(who))
        return Raw(await self.exits.enter_async_context(http), revision, f"/mcp{query}", tasks)

    @asynccontextmanager
    async def official(self, revision, **options):
        headers = {"Authorization": f"Bearer {await self.system.token('acme/maker')}"}
        async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
            transport = streamable_http_client(f"{self.url}/mcp", http_client=http)
            mode = "auto" if revision == CURRENT else "legacy"
            async with mcp.Client(transport, mode=mode, **options) as client:
                assert client.protocol_version == revision
                yield client

    async def decide(self, choice="approve", reason="I have read it.", who="acme/checker", **options):
        """At the one gate, once it is open. Gives the run when it has finished or waits again."""
        checker = await self.system.client(who)
        [gate] = await until(checker.list_gates)
        await checker.vote(gate.gate_id, choice, digest=gate.digest, reason=reason, **options)
        return await checker.wait(gate.run_id)

    async def runs(self):
        return await (await self.system.client("acme/auditor")).list_runs()


class Raw:
    """Plain HTTP. Every request has an id of its own."""

    def __init__(self, http, revision, path, tasks):
        self.http, self.revision, self.path = http, revision, path
        self._capabilities = {"extensions": {TASKS: {}}} if tasks else {}
        self._ids = itertools.count(1)

    def request(self, method, **params):
        headers = {"MCP-Protocol-Version": self.revision}
        if self.revision == CURRENT:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": CURRENT,
                "io.modelcontextprotocol/clientCapabilities": self._capabilities,
            }
            name = params.get("name") or params.get("taskId")
            headers |= {"Mcp-Method": method} | ({"Mcp-Name": str(name)} if name else {})
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}, headers

    async def post(self, method, /, headers=None, **params):
        message, usual = self.request(method, **params)
        return await self.http.post(self.path, json=message, headers=usual | (headers or {}))

    async def result(self, method, /, **params):
        reply = (await self.post(method, **params)).json()
        assert "result" in reply, reply
        return reply["result"]

    async def error(self, method, /, **params):
        return (await self.post(method, **params)).json()["error"]

    async def call(self, name, arguments, **params):
        return await self.result("tools/call", name=name, arguments=arguments, **params)

    async def tools(self):
        return {it["name"]: it for it in (await self.result("tools/list"))["tools"]}


def hold_calls(monkeypatch, seconds):
    """However busy the machine is, the call is not then cut short."""
    monkeypatch.setattr("foureyes.limits.MCP_WAIT_SECONDS", seconds)
    monkeypatch.setattr("foureyes_api.mcp.methods._GRACE_SECONDS", 3600)


def text_of(result):
    content = result["content"] if isinstance(result, dict) else [it.model_dump() for it in result.content]
    return " ".join(it["text"] for it in content)


def run_of(result):
    return (result["_meta"] if isinstance(result, dict) else result.meta)["foureyes/run"]
