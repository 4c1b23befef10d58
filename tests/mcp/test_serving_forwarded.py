"""A gateway's workflows, as an agent that knows only the upstream server sees them."""

import asyncio

import pytest

from tests.mcp.served import READ, RENT, REVISIONS, WRITE, Served, answer, hold_calls, run_of, text_of

NOTE = {"path": "a", "text": "two"}


@pytest.fixture
def host_settings():
    return {"lease_seconds": 600}


@pytest.fixture
async def served(system):
    async with Served(system) as running:
        yield running


@pytest.fixture
def no_patience(monkeypatch):
    hold_calls(monkeypatch, 0)


@pytest.fixture
def endless_patience(monkeypatch):
    """A reply that waited for the time to be up would never come."""
    hold_calls(monkeypatch, 3600)


@pytest.mark.long
@pytest.mark.parametrize("revision", REVISIONS)
async def test_a_free_call_is_the_upstreams_own_and_is_never_a_repeat(served, revision):
    async with served.official(revision) as client:
        tools = {it.name: it for it in (await client.list_tools()).tools}
        for upstream in (READ, WRITE):
            tool = tools[upstream["name"]]
            assert (tool.description, tool.title) == (upstream["description"], upstream.get("title"))
            assert bool(tool.input_schema["properties"].pop("run_key", None)) == (upstream is WRITE)
            assert (tool.input_schema, tool.annotations) == (upstream["inputSchema"], None)
        for text in ("one", "two"):
            served.files["a"] = text
            result = await client.call_tool(READ["name"], {"path": "a"})
            assert result.model_dump(by_alias=True, exclude_none=True).items() >= answer(text).items()
        missing = await client.call_tool(READ["name"], {"path": "b"})
    assert (missing.is_error, text_of(missing), run_of(missing)["stop_reason"]) == (
        True,
        "No such file.",
        "tool_error",
    )
    assert len(await served.runs()) == 3


@pytest.mark.long
@pytest.mark.parametrize("revision", REVISIONS)
async def test_a_slow_write_is_an_error_until_it_is_approved_and_happens_once(served, revision, no_patience):
    async with served.official(revision) as client:
        waiting = await client.call_tool(WRITE["name"], NOTE)
        assert waiting.is_error and waiting.structured_content is None
        assert "waiting for approval" in text_of(waiting) and "send the same call again" in text_of(waiting)
        assert served.writes == []  # though its server calls it read-only
        await served.decide()
        done = await client.call_tool(WRITE["name"], NOTE)
        assert (done.is_error, done.content[0].text) == (False, "Written.")
        assert done.content[1].text == done.structured_content["foureyes_note"]
        assert "repeats an earlier one" in done.content[1].text
        assert run_of(done)["run_id"] == run_of(waiting)["run_id"] and served.writes == [NOTE]

        await client.call_tool(WRITE["name"], {**NOTE, "run_key": "second"})
        await served.decide()
    assert served.writes == [NOTE, NOTE]


async def test_a_quick_decision_answers_in_the_same_call(served, system, endless_patience):
    client = await served.raw()

    async def write(text, decide):
        result, _ = await asyncio.gather(client.call(WRITE["name"], {"text": text}), decide)
        return result

    async def amend():
        await served.decide(amend={"text": "better"})
        await served.decide(who="acme/checker2")

    assert (await write("a", served.decide())).items() >= answer("Written.").items()
    rejected = await write("b", served.decide("reject", 'Not "that" file.'))
    assert rejected["isError"] and "structuredContent" not in rejected
    assert "`rejected`" in text_of(rejected) and r'"Not \"that\" file."' in text_of(rejected)
    assert "An approver changed" in text_of(await write("c", amend()))
    assert served.writes == [{"text": "a"}, {"text": "better"}]


async def test_an_expiry_a_pause_and_a_dead_letter_are_errors_with_their_cause(served, system, monkeypatch):
    await served.publish("write", {name: it for name, it in WRITE.items() if name != "outputSchema"})
    client, operator = await served.raw(), await system.client("acme/operator")
    hold_calls(monkeypatch, 0)
    run_id = (await client.call(WRITE["name"], NOTE))["structuredContent"]["run_id"]
    hold_calls(monkeypatch, 3600)
    await operator.pause(run_id, reason="Checking.")
    paused = await client.call(WRITE["name"], NOTE)
    await system.host.skip(minutes=61)
    expired, dead = (
        await client.call(WRITE["name"], NOTE),
        await client.call(READ["name"], {"path": "broken"}),
    )
    for result, cause in [
        (paused, "Checking."),
        (expired, "not decided in time"),
        (dead, "changed upstream"),
    ]:
        assert result["isError"] and cause in text_of(result)


@pytest.mark.long
@pytest.mark.parametrize("scopes", [[{}], [{"workflow": "read"}, {"skill": "write"}]])
async def test_a_halt_is_told_promptly_and_a_free_call_is_not_made_later(
    served, system, endless_patience, scopes
):
    client, operator = await served.raw(), await system.client("acme/operator")
    for scope in scopes:
        await operator.halt(reason="An incident.", **scope)
    read, write = await asyncio.gather(
        client.call(READ["name"], {"path": "a"}), client.call(WRITE["name"], NOTE)
    )
    for result in (read, write):
        assert result["isError"] and 'halted by acme/operator, whose reason is "An incident."' in text_of(
            result
        )
    assert (await operator.get_run(run_of(read)["run_id"])).stop_reason == "cancelled"
    assert ("halted" in text_of(await client.call("pay", RENT))) == (scopes == [{}])


async def test_a_masked_result_says_so_wherever_a_model_may_look(served, system):
    served.files |= {"a": "Write to ann@example.com", "bob@example.com": "plain"}
    async with served.official(REVISIONS[0]) as client:
        masked = await client.call_tool(READ["name"], {"path": "a"})
        assert (masked.is_error, masked.content[0].text) == (False, "Write to [e-mail]")
        assert (
            "do not write this back" in masked.content[1].text == masked.structured_content["foureyes_note"]
        )
        assert run_of(masked)["is_masked"]
        assert text_of(await client.call_tool(READ["name"], {"path": "bob@example.com"})) == "plain"

    allowed = await served.raw(token=await system.new_key("bot", ["maker", "unmask"]), query="?unmask=true")
    assert text_of(await allowed.call(READ["name"], {"path": "a"})) == served.files["a"]
    refused = await (await served.raw(query="?unmask=true")).post("tools/call", name=READ["name"])
    assert refused.status_code == 403

    client = await served.raw()
    await served.publish("read", {**READ, "outputSchema": {"properties": {"content": {"pattern": "@"}}}})
    unfit = await client.call(READ["name"], {"path": "a"})
    await served.publish("read", READ, sensitive=("*",))
    for result in (unfit, await client.call(READ["name"], {"path": "a"})):
        assert result["isError"] and "structuredContent" not in result and "[masked]" in text_of(result)


async def test_a_tool_is_found_by_its_name_with_no_listing_and_may_be_renamed(served, monkeypatch):
    client = await served.raw()
    await served.publish("read", {**READ, "name": "readFile"}, name="readfile")
    await served.publish("read", READ, renamed="Archive", name="archive")
    assert (await client.tools()).keys() >= {"readFile", "Archive", READ["name"]}
    assert (await client.error("tools/call", name="READFILE"))["code"] == -32602
    monkeypatch.delattr("foureyes.client.administration.Administration.list_workflows")
    for name in ("readFile", "Archive"):
        assert text_of(await client.call(name, {"path": "a"})) == "one"


async def test_a_header_that_mirrors_an_argument_must_agree_with_it(served):
    schema = {"type": "object", "properties": {"path": {"type": "string", "x-mcp-header": "Path"}}}
    await served.publish("read", {**READ, "inputSchema": schema})
    async with served.official(REVISIONS[0]) as official:
        await official.list_tools()
        assert text_of(await official.call_tool(READ["name"], {"path": "a"})) == "one"
    client, call = await served.raw(), {"name": READ["name"], "arguments": {"path": "a"}}
    reply = await client.post("tools/call", {"Mcp-Param-Path": "b"}, **call)
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, -32020)


async def test_a_host_that_does_not_answer_is_a_tools_error_in_time(served, monkeypatch, no_patience):
    monkeypatch.setattr("foureyes_api.mcp.methods._GRACE_SECONDS", 0.05)
    monkeypatch.setattr("foureyes.Client.get_workflow", lambda *_: asyncio.Future())
    result = await (await served.raw()).call("pay", RENT)
    assert result["isError"] and "Send the same call again" in text_of(result)


async def test_the_callers_token_reaches_no_step_and_no_record(served, system):
    run_id = run_of(await (await served.raw()).call(READ["name"], {"path": "a"}))["run_id"]
    token = await system.new_key("reader", ["auditor", "unmask"])
    records = [it async for it in (await system.client(token=token, unmask=True)).records(run_id)]
    told = b"".join(it.line + it.body for it in records)
    assert b'{"path":"a"}' in told and (await system.token("acme/maker")).encode() not in told


async def test_a_free_tool_that_is_published_with_a_gate_is_at_once_a_gated_one(served, no_patience):
    client = await served.raw()
    await served.publish("read", {**READ, "name": "notes"}, name="notes")
    for _ in range(2):
        await client.call("notes", {"path": "a"})
    await served.publish(
        "write", {**WRITE, "name": "notes", "inputSchema": READ["inputSchema"]}, name="notes"
    )
    first, second = [await client.call("notes", NOTE) for _ in range(2)]
    assert "waiting for approval" in text_of(first) and run_of(first)["run_id"] == run_of(second)["run_id"]
    assert len(await served.runs()) == 3
