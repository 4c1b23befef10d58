"""Titles and the search, over HTTP and with the command."""

import asyncio
import os

import pytest

from tests.api.contract import check_reply
from tests.cli.shell import answer, run
from tests.search.conftest import TITLE
from tests.support import api


@pytest.mark.long
async def test_over_http(system, branch):
    (changed, rollback), hooks = await branch.undone(), {"response": [check_reply]}
    token = await system.new_key("acme/both", ["operator", "auditor"])
    async with api.serving(system.host.address) as url, api.caller(url, token, event_hooks=hooks) as http:
        first = (await http.get("/v1/runs?search=12345&limit=1")).json()
        [second] = (await http.get(f"/v1/runs?search=12345&cursor={first['next']}")).json()["items"]
        preview = (await http.get("/v1/bulk/preview?act=fork&search=checker3&since=2020-01-01")).json()
        records = (await http.get("/v1/records?about=Limit-Change")).json()["items"]
    assert [it["title"] for it in first["items"]] == [f"Undo: {TITLE}"]
    assert (second["rolled_back_by"], second["matched"]) == (rollback.run_id, ["account=12345"])
    assert [it["run_id"] for it in preview["runs"]] == [changed.run_id]
    assert [it["event_type"] for it in records] == ["workflow.published"]


@pytest.mark.slow
async def test_with_the_command(system, branch):
    (changed, rollback), token = (
        await branch.undone(),
        await system.new_key("acme/both", ["operator", "auditor"]),
    )
    env = os.environ | {"FOUREYES_ADDRESS": system.host.address, "FOUREYES_TOKEN": token}

    async def said(line):
        return " ".join((await asyncio.to_thread(run, line, env=env)).stdout.split())

    [listed] = await asyncio.to_thread(answer, "runs list --search checker3 --state finished", env=env)
    assert (listed["title"], listed["rolled_back_by"]) == (TITLE, rollback.run_id)
    table = await said("runs list --search 12345")
    assert f"{changed.run_id} limit-change finished rolled_back acme/maker" in table
    assert table.endswith(f"{TITLE} account=12345")
    assert "You can search for" in await said("runs list --search 54321")
    assert f"finished: rolled_back about: {TITLE}" in await said(f"runs show {changed.run_id}")
    assert changed.run_id in await said("bulk preview fork --search form-7")
    assert "workflow.published" in await said("audit search --about limit-change")
