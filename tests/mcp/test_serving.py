"""Workflows as tools, with the official client and with plain HTTP."""

import asyncio
import json
from decimal import Decimal
from importlib import metadata

import jsonschema
import pytest
from pydantic import BaseModel, TypeAdapter

from foureyes import limits
from foureyes_api.mcp import mount, schemas
from foureyes_host.access import RULES
from tests.mcp.served import (
    CURRENT,
    PREVIOUS,
    READ,
    RENT,
    REVISIONS,
    WRITE,
    Served,
    hold_calls,
    run_of,
    text_of,
)
from tests.support.api import caller, serving
from tests.support.system import until

TOOLS = {"echo", "pay", "files.readFile", "files.writeFile", "get_run"}


@pytest.fixture
def host_settings():
    return {"lease_seconds": 600}


@pytest.fixture
async def served(system):
    async with Served(system) as running:
        yield running


@pytest.mark.long
@pytest.mark.parametrize("revision", REVISIONS)
async def test_a_client_starts_a_workflow_as_itself_and_learns_how_it_ended(served, revision):
    async with served.official(revision) as client:
        tools = {it.name: it for it in (await client.list_tools()).tools}
        assert tools.keys() == TOOLS
        assert tools["pay"].description == "It will pay."
        jsonschema.validate({**RENT, "run_key": "k"}, tools["pay"].input_schema)
        assert (await client.call_tool("echo", {"request": "hello"})).structured_content["output"] == "hello"

        waiting = await client.call_tool("pay", RENT)
        run = waiting.structured_content
        assert (run["state"], run["requester"], run["input"]) == ("waiting", "acme/maker", RENT)
        assert run["title"] == "amount: 1,200.10 USD, note: rent"
        assert "waiting for approval by someone in `risk`" in text_of(waiting) == run["message"]
        assert f'`get_run` with {{"run_id": "{run["run_id"]}"' in text_of(waiting)

        asking = asyncio.create_task(client.call_tool("get_run", {"run_id": run["run_id"], "wait": True}))
        await served.decide()
        assert (await asking).structured_content["stop_reason"] == "completed"
        assert 'Its output is "paid"' in text_of(await asking)
    assert [str(it.amount) for it in served.paid] == ["1,200.10 USD"]


@pytest.mark.long
async def test_each_role_lists_and_calls_only_what_the_host_allows(served, system, monkeypatch):
    hold_calls(monkeypatch, 0)
    run_id = run_of(await (await served.raw()).call("pay", RENT))["run_id"]
    calls = {
        "echo": {"request": 1},
        "pay": RENT,
        "files.readFile": {"path": "a"},
        "files.writeFile": {"path": "a"},
        "get_run": {"run_id": run_id},
    }
    assert calls.keys() == TOOLS
    allowed = {
        **dict.fromkeys(["maker", "checker", "runtime"], TOOLS),
        **{role: {"get_run"} for role in ("operator", "auditor")},
        **{role: set() for role in ("admin", "notifier", "worker:apply")},
    }
    for role, expected in allowed.items():
        client = await served.raw(
            token=await system.new_key(f"a-{role}", [role], groups=["risk"] * (role == "checker"))
        )
        listed = (TOOLS if role in RULES["Submit"] else set()) | (
            {"get_run"} if role in RULES["GetRun"] else set()
        )
        assert (await client.tools()).keys() == listed, role
        answered = {
            name for name, arguments in calls.items() if "_meta" in await client.call(name, arguments)
        }
        assert answered == expected, role
    assert {it.requester for it in await served.runs()} == {"acme/maker", "a-maker", "a-checker", "a-runtime"}
    assert served.paid == served.writes == []

    stranger = await served.raw(who="globex/maker")
    assert (await stranger.tools()).keys() == {"get_run"}
    assert "There is no run" in text_of(await stranger.call("get_run", {"run_id": run_id}))
    for name in [*TOOLS - {"get_run"}, "vote", "change", "plan", "rollback", "override", "planned"]:
        assert (await stranger.error("tools/call", name=name))["code"] == -32602


async def test_a_token_is_needed_and_one_that_is_revoked_ends_a_call_that_waits(served, system):
    async with caller(served.url) as nobody:
        refused = [await nobody.post("/mcp", json={}), await nobody.get("/mcp")]
    refused.append(await (await served.raw(token="nonsense")).post("tools/list"))
    waiting = asyncio.create_task((await served.raw()).post("tools/call", name=WRITE["name"], arguments={}))
    await until(served.runs)
    key = await (await system.client("acme/maker")).whoami()
    await (await system.client("acme/admin")).revoke_key(key.key_id)
    for it in [*refused, await waiting]:
        assert (it.status_code, it.headers["WWW-Authenticate"]) == (401, "Bearer")


async def test_a_token_with_several_tenants_names_one_in_the_url(served, system):
    token = await system.new_key("both", ["maker"], ("acme", "globex"))
    assert "/mcp?tenant=acme" in (await (await served.raw(token=token)).error("server/discover"))["message"]
    assert "several tenants" in text_of(await (await served.raw(token=token)).call("echo", {"request": 1}))
    acme, globex, other = [
        await served.raw(token=token, query=f"?tenant={it}") for it in ("acme", "globex", "x")
    ]
    assert (await acme.call("echo", {"request": 1}))["structuredContent"]["tenant"] == "acme"
    assert (await globex.tools()).keys() == {"get_run"}
    assert "no access to the tenant" in (await other.error("tools/list"))["message"]


@pytest.mark.parametrize("revision", REVISIONS)
async def test_numbers_keep_every_digit_both_ways(served, revision):
    client, numbers = await served.raw(revision), "[0.12345678901234567890123,123456789012345678901234567890]"
    message, headers = client.request("tools/call", name="echo", arguments={"request": "HERE"})
    reply = await client.http.post(
        "/mcp", content=json.dumps(message).replace('"HERE"', numbers), headers=headers
    )
    result = json.loads(reply.text, parse_float=Decimal)["result"]
    assert result["structuredContent"]["output"] == json.loads(numbers, parse_float=Decimal)
    assert numbers in text_of(result)


async def test_bad_arguments_are_the_tools_errors_and_start_nothing(served):
    client = await served.raw()
    for name, arguments, cause in [
        ("pay", {**RENT, "amount": {"amount": "1.001", "currency": "USD"}}, "2 decimal places"),
        ("pay", {**RENT, "run_key": 7}, "'run_key' must be a string"),
        ("pay", {**RENT, "run_key": "k" * 1000}, "at most"),
        ("echo", {}, "needs the argument 'request'"),
        ("echo", {"request": 1, "other": 2}, "takes no other"),
        ("get_run", {}, "run_id"),
        ("get_run", {"run_id": "\x00"}, "NUL"),
    ]:
        result = await client.call(name, arguments)
        assert result["isError"] and cause in text_of(result)
    assert await served.runs() == []


async def test_requests_that_break_the_protocol_are_refused_as_it_says(served):
    new, old = await served.raw(CURRENT), await served.raw(PREVIOUS)

    async def post(body):
        return await old.http.post("/mcp", content=body)

    ping = '{"jsonrpc": "2.0", "method": "ping", "id": %s}'
    for reply, status, code in [
        (await post("{"), 400, -32700),
        (await post("[" * 100 + "]" * 100), 400, -32700),
        (await post(ping % '1, "id": 2'), 400, -32700),
        (await post(f"[{ping % 1}]"), 400, -32600),
        (await post(ping % "null"), 400, -32600),
        (await post(ping % '1, "params": []'), 400, -32600),
        (await old.post("ping", {"MCP-Protocol-Version": "1999-01-01"}), 400, -32022),
        (await old.post("tools/list", {"MCP-Protocol-Version": CURRENT}), 400, -32602),
        (await new.post("tools/call", {"Mcp-Name": "echo"}, name="pay", arguments=RENT), 400, -32020),
        (await new.post("tools/list", {"MCP-Protocol-Version": PREVIOUS}), 400, -32020),
        (await new.post("prompts/list"), 404, -32601),
        (await old.post("prompts/list"), 200, -32601),
        (await old.post("initialize"), 200, -32602),
        (await new.post("tools/call", name="echo", arguments=[1]), 200, -32602),
        (await new.post("tools/list", cursor="next"), 200, -32602),
    ]:
        assert (reply.status_code, reply.json()["error"]["code"]) == (status, code), reply.request.content
    assert (await post('{"jsonrpc": "2.0", "method": "notifications/initialized"}')).status_code == 202
    assert [(await old.http.request(it, "/mcp")).status_code for it in ("GET", "DELETE")] == [405, 405]
    for origin in ("https://example.com", "null", served.url):
        assert (
            await new.post("tools/call", {"Origin": origin}, name="pay", arguments=RENT)
        ).status_code == 403
    hello = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    for asked, given in {"2025-06-18": "2025-06-18", "2024-11-05": PREVIOUS}.items():
        assert (await old.result("initialize", protocolVersion=asked, **hello))["protocolVersion"] == given
    assert await served.runs() == []


async def test_a_body_over_the_limit_is_refused_before_it_is_sent(served, system):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(served.url.rpartition(":")[2]))
    token = await system.token("acme/maker")
    head = f"Authorization: Bearer {token}\r\nContent-Length: {limits.HTTP_BODY_BYTES + 1}"
    writer.write(f"POST /mcp HTTP/1.1\r\nHost: here\r\n{head}\r\n\r\n".encode())
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_names_that_clash_are_all_served(served):
    client = await served.raw()
    keyed = {"type": "object", "properties": {"run_key": {"type": "integer"}}}
    await served.publish("echo", name="get_run", input_schema=keyed)
    await served.publish("echo", name="get_run_")
    await served.publish("read", READ, name="read2")
    for name, wanted in {"read3": "get_run", "read4": "pay"}.items():
        await served.publish("read", {**READ, "name": wanted}, name=name)
    tools = await client.tools()
    assert tools.keys() == TOOLS - {READ["name"]} | {
        "get_run_",
        "get_run__",
        "read",
        "read2",
        "read3",
        "read4",
    }
    assert tools["get_run__"]["inputSchema"]["properties"].keys() == {"run_key", "run_key_"}
    run = (await client.call("get_run__", {"run_key": 1, "run_key_": "again"}))["structuredContent"]
    assert (run["workflow"], run["output"]) == ("get_run", {"run_key": 1})
    assert (await client.call("pay", RENT))["structuredContent"]["workflow"] == "pay"
    assert text_of(await client.call("read2", {"path": "a"})) == "one"


class Tree(BaseModel):
    leaves: list["Tree"]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (TypeAdapter(list[Tree]).json_schema(), [{"leaves": [{"leaves": []}]}], [{"leaves": [1]}]),
        ({"type": "array", "items": {"$ref": "#"}}, [[[]]], [[1]]),
        ({"$id": "urn:lists", "type": "array", "items": {"$ref": "#"}}, [[[]]], [[1]]),
        ({"prefixItems": [{"type": "string"}, {"$ref": "#/prefixItems/0"}]}, ["a", "b"], ["a", 1]),
        ({"properties": {"default": {"$ref": "#"}}, "maxItems": 0}, {"default": {}}, {"default": [1]}),
        ({"const": {"$ref": "#"}}, {"$ref": "#"}, {"$ref": "#/properties/request"}),
    ],
)
def test_an_input_means_the_same_as_the_argument_request(schema, good, bad):
    validator = jsonschema.Draft202012Validator(schemas.wrapped(schema))
    assert schemas.as_object(schema) is None
    assert validator.is_valid({"request": good}) and not validator.is_valid({"request": bad})


def test_a_model_that_holds_itself_is_an_object():
    validator = jsonschema.Draft202012Validator(schema := schemas.as_object(Tree.model_json_schema()))
    assert schema["type"] == "object"
    assert validator.is_valid({"leaves": [{"leaves": []}]}) and not validator.is_valid({"leaves": [1]})


@pytest.mark.parametrize("version", [None, "1.30.0"])
async def test_without_the_package_the_api_works_and_says_what_to_install(system, monkeypatch, version):
    def installed(name):
        if version is None:
            raise metadata.PackageNotFoundError(name)
        return version

    monkeypatch.setattr(metadata, "version", installed)
    monkeypatch.setattr(mount, "is_installed", mount.is_installed.__wrapped__)
    async with serving(system.host.address) as url, caller(url, await system.token("acme/maker")) as http:
        assert (await http.get("/v1/me")).status_code == 200
        reply = await http.post("/mcp", json={})
    assert reply.status_code == 404 and "foureyes[mcp]" in reply.json()["detail"]
