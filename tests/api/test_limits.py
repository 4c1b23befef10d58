"""Bad requests, large ones, and too many."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx
import pytest

from foureyes import Client, Overloaded, limits
from tests.support.payments import one_step
from tests.support.system import until

CHUNKED = "Transfer-Encoding: chunked"


@asynccontextmanager
async def begun(api, token, path, header, body=b""):
    """A request whose body has not ended. Gives a way to read its reply's status."""
    url = httpx.URL(api)
    reader, writer = await asyncio.open_connection(url.host, url.port)
    head = f"POST {path} HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer {token}\r\n{header}\r\n\r\n"
    writer.write(head.encode() + body)

    async def status():
        return int((await reader.readline()).split()[1])

    try:
        yield status
    finally:
        writer.transport.abort()


def chunk(size):
    return b"%x\r\n%s\r\n" % (size, b" " * size)


async def gives(status, person, path="/v1/me"):
    async def does():
        return (await person.get(path)).status_code == status

    await until(does)


async def test_a_body_is_refused_before_it_has_come(system, api, monkeypatch):
    token, over = await system.token("acme/maker"), limits.HTTP_BODY_BYTES + 1
    monkeypatch.setattr(limits, "FILE_BYTES", 3 * limits.MIB)
    for expected, *request in [
        (413, token, "/v1/runs", f"Content-Length: {over}\r\nExpect: 100-continue"),
        (413, token, "/v1/runs", CHUNKED, chunk(over)),
        (413, token, "/v1/runs", f"Content-Length: 2\r\n{CHUNKED}", chunk(over)),
        (413, token, "/v1/halts", CHUNKED, chunk(limits.HTTP_SMALL_BODY_BYTES + 1)),
        (413, token, "/v1/files?name=a", f"Content-Length: {limits.FILE_BYTES + 1}"),
        (413, token, "/v1/files?name=a", CHUNKED, chunk(limits.FILE_BYTES + 1)),
        (401, "fe_unknown", "/v1/runs", "Content-Length: 100\r\nExpect: 100-continue"),
        (400, token, "/v1/runs", "Content-Length: 100\r\nContent-Encoding: gzip"),
    ]:
        async with begun(api, *request) as status:
            assert await status() == expected, request[1:3]


async def test_a_body_that_stops_coming_is_given_up(system, api, monkeypatch):
    monkeypatch.setattr(limits, "HTTP_STALL_SECONDS", 0.01)
    for path in ("/v1/runs", "/v1/files?name=a"):
        async with begun(api, await system.token("acme/maker"), path, CHUNKED, chunk(1)) as status:
            assert await status() == 408


async def test_the_longest_reason_fits_a_halt_however_it_is_escaped(http):
    body = json.dumps({"reason": "\U0001f6d1" * limits.REASON_CHARS})
    assert (await (await http("operator")).post("/v1/halts", content=body)).status_code == 200


async def test_a_bad_request_is_told_its_cause(http):
    maker = await http("maker")
    for status, cause, method, path, body in [
        (400, "not valid JSON", "POST", "runs", "{"),
        (400, "not valid JSON", "POST", "runs", '{"workflow": "a", "input": NaN}'),
        (400, "not valid JSON", "POST", "runs", '{"workflow": "\\ud800", "input": 1}'),
        (400, "given twice", "POST", "runs", '{"workflow": "a", "workflow": "b", "input": 1}'),
        (400, "nested more than 64", "POST", "runs", "[" * 100 + "]" * 100),
        (400, "must be a JSON object", "POST", "runs", "[]"),
        (400, "'input' is missing", "POST", "runs", '{"workflow": "a"}'),
        (400, "unknown key 'inputs'", "POST", "runs", '{"workflow": "a", "inputs": 1}'),
        (400, "no parameter 'run'", "GET", "gates?run=1", None),
        (400, "'limit' is given twice", "GET", "runs?limit=1&limit=2", None),
        (400, "'limit' is not valid", "GET", "runs?limit=1001", None),
        (400, "'wait' is not valid", "GET", "runs/a?wait=nan", None),
        (400, "'since'", "GET", "runs?since=soon", None),
        (404, "no such path", "GET", "nothing", None),
        (405, "takes POST or GET", "DELETE", "runs", None),
    ]:
        reply = await maker.request(method, f"/v1/{path}", content=body)
        assert reply.headers["Content-Type"] == "application/problem+json"
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text


async def test_a_token_with_too_much_open_is_told_when_to_return_and_can_still_halt(
    system, http, api, monkeypatch
):
    monkeypatch.setattr(limits, "HTTP_OPEN_REQUESTS", 2)
    operator, token = await http("operator"), await system.token("acme/operator")
    async with (
        begun(api, token, "/v1/runs", "Content-Length: 9\r\nExpect: 100-continue") as first,
        begun(api, token, "/v1/runs", f"{CHUNKED}\r\nExpect: 100-continue") as second,
    ):
        assert [await first(), await second()] == [100, 100]
        refused = await operator.get("/v1/me")
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert (await (await http("maker")).get("/v1/me")).status_code == 200
        assert (await operator.post("/v1/halts", json={"reason": "Stop."})).status_code == 200
    await gives(200, operator)


async def test_a_body_in_chunks_takes_room_only_once_it_is_large(system, api, monkeypatch):
    monkeypatch.setattr(limits, "HTTP_OPEN_BYTES", limits.MIB)
    token = await system.token("acme/maker")
    for size, expected in ((10, 400), (limits.HTTP_SMALL_BODY_BYTES + 1, 429)):
        async with begun(api, token, "/v1/runs", CHUNKED, chunk(size) + chunk(0)) as status:
            assert await status() == expected


@pytest.mark.parametrize("host_settings", [{"tenant_backlog": 1, "lease_seconds": 600}])
async def test_the_hosts_overload_and_outage_say_when_to_return(system, http, monkeypatch):
    monkeypatch.setattr("foureyes_api.clients._PATIENCE_SECONDS", 0)
    await system.publish(one_step())
    maker = await http("maker")
    replies = [await maker.post("/v1/runs", json={"workflow": "job", "input": "Go."}) for _ in range(2)]
    await system.host.stop()
    replies.append(await maker.get("/v1/runs"))
    seen = [(it.status_code, it.headers.get("Retry-After")) for it in replies]
    assert seen == [(201, None), (429, "1"), (503, "1")]


async def test_a_call_that_took_effect_never_says_that_nothing_was_done(system, http, monkeypatch):
    async def refuse(*_):
        raise Overloaded("Too many.")

    await system.publish(one_step())
    monkeypatch.setattr(Client, "get_run", refuse)
    reply = await (await http("maker")).post("/v1/runs", json={"workflow": "job", "input": "Go."})
    assert (reply.status_code, "took effect" in reply.json()["detail"]) == (503, True)


@pytest.fixture
def waits(system):
    return lambda: sum(system.host.core.overload._waits.values())


@pytest.fixture
async def stuck(system):
    """The path of a run that has no worker."""
    await system.publish(one_step())
    return f"/v1/runs/{(await (await system.client('acme/maker')).submit('job', 'Go.')).run_id}"


@pytest.mark.parametrize("ending", ["?wait=300", "/progress"])
async def test_a_caller_who_leaves_holds_nothing(http, stuck, waits, ending, monkeypatch):
    monkeypatch.setattr(limits, "HTTP_OPEN_REQUESTS", 1)
    maker = await http("maker")
    waiting = asyncio.create_task(maker.get(stuck + ending))
    await until(waits)
    await gives(429, maker)
    waiting.cancel()
    await gives(200, maker)
    await until(lambda: not waits())
    assert (await maker.get(f"{stuck}?wait=0.01")).json()["state"] == "running"
