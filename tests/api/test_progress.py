"""A run's story as server-sent events, straight and through nginx."""

import json
import ssl

import httpx
import pytest

from foureyes import limits
from tests.api.contract import validator
from tests.support.api import caller, serving
from tests.support.nginx import Nginx


async def events(response):
    """Each as its fields. A comment's name is empty."""
    fields = {}
    async for line in response.raise_for_status().aiter_lines():
        if line:
            name, _, value = line.partition(":")
            fields[name] = value.strip()
        else:
            yield fields
            fields = {}


async def until_the_gate(stream):
    seen = []
    async for event in stream:
        seen += [event] * ("data" in event)
        if "gate.opened" in event.get("data", ""):
            return seen
    raise AssertionError("The stream ended.")


async def approve(world, gate):
    checker = await world.system.client("acme/checker")
    await checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="Fine.\n\nid: 99\ndata: {}")


@pytest.mark.long
async def test_a_stream_resumes_at_another_replica_with_nothing_lost_or_repeated(http, world, system):
    gate, maker = await world.gate(), await http("maker")
    path = f"/v1/runs/{gate.run_id}/progress"
    async with maker.stream("GET", path) as response:
        seen = await until_the_gate(events(response))
    async with (
        serving(system.host.address) as url,
        caller(url, await system.token("acme/maker")) as again,
        again.stream("GET", path, headers={"Last-Event-ID": seen[-1]["id"]}) as response,
    ):
        await approve(world, gate)
        seen += [it async for it in events(response) if "data" in it]

    records = [json.loads(it["data"]) for it in seen]
    assert [int(it["id"]) for it in seen] == [it.seq async for it in world.maker.story(gate.run_id)]
    assert all(map(validator("#/components/schemas/Record").is_valid, records))
    assert records[-1]["event_type"] == "run.finished"
    assert (await maker.get(path, headers={"Last-Event-ID": seen[-1]["id"]})).status_code == 204
    assert (await maker.get(path, headers={"Last-Event-ID": "9999"})).status_code == 400


@pytest.mark.long
async def test_a_stream_ends_with_a_problem_once_its_key_is_revoked(http, world):
    gate, auditor = await world.gate(), await http("auditor")
    key_id = (await auditor.get("/v1/me")).json()["key_id"]
    async with auditor.stream("GET", f"/v1/runs/{gate.run_id}/progress") as response:
        await until_the_gate(stream := events(response))
        await world.admins[0].revoke_key(key_id)
        await approve(world, gate)
        [last] = [it async for it in stream if "data" in it]
    assert (last["event"], json.loads(last["data"])["status"]) == ("problem", 401)


@pytest.mark.slow
async def test_behind_nginx_events_come_at_once_and_a_cut_download_fails(api, world, tmp_path, monkeypatch):
    monkeypatch.setattr("foureyes_api.routes.progress._QUIET_SECONDS", 0.05)
    nginx, gate = Nginx(tmp_path), await world.gate()
    trust = ssl.create_default_context(cafile=nginx.authority)
    with nginx.running(world.system.host.address, api=api):
        async with caller(nginx.api_url, await world.system.token("acme/maker"), verify=trust) as maker:
            async with maker.stream("GET", f"/v1/runs/{gate.run_id}/progress") as response:
                await until_the_gate(stream := events(response))
                assert [await anext(stream) for _ in range(3)] == [{"": ""}] * 3  # what keeps it open
                await approve(world, gate)
                assert "run.finished" in [it async for it in stream if "data" in it][-1]["data"]

            file = (await maker.post("/v1/files?name=a", content=b"a" * 3 * limits.FILE_PART_BYTES)).json()
            await world.start("echo", file)
            assert len((await maker.get(f"/v1/files/{file['file_sha256']}")).content) == file["size"]
            await world.system.sql("UPDATE file_parts SET data = 'altered' WHERE part = 1")
            with pytest.raises(httpx.RemoteProtocolError):
                await maker.get(f"/v1/files/{file['file_sha256']}")
