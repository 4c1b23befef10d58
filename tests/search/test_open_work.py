"""Searching and paging the open gates and forms, and a gate's title in each of its rounds."""

import asyncio
import os
import shlex

import pytest
from pydantic import BaseModel

from foureyes import App, Form, usd
from foureyes.client.past_gates import past_gate
from foureyes.ids import StepId
from foureyes_host.api.services import gates, waits
from tests.api.contract import check_reply
from tests.cli.shell import answer, run
from tests.support import api
from tests.support.payments import gate_of, settled


class Reply(BaseModel):
    text: str


@pytest.fixture
async def asked(branch):
    """Five runs that wait at a gate, oldest first."""
    texts = ("111 26000", "222 500", "ada@example.com 700", "333 500", "444 26000")
    return [(await branch.ask(it)).run_id for it in texts]


@pytest.mark.long
async def test_a_search_finds_gates_by_lead_or_title_past_pages_with_no_match(system, asked, monkeypatch):
    monkeypatch.setattr(gates, "_PAGE", 2)
    checker = await system.client("acme/checker")
    for search, places in {
        "222": [1],
        "account=333": [3],
        "26000": [0, 4],
        "LIMIT 26,000 444": [4],
        "maker": [0, 1, 2, 3, 4],
        asked[2]: [2],
        "ada@example": [],  # it is masked in the title
        "555": [],
    }.items():
        for listed in (checker.inbox, checker.list_gates):
            assert [asked.index(it.run_id) for it in await listed(search=search)] == places, search
    [first] = await checker.inbox(search="26000", limit=1)
    assert [it.run_id for it in await checker.inbox(search="26000", after=first.place)] == [asked[4]]
    assert await checker.inbox(search="26000", workflow="case") == []
    assert await checker.list_gates(asked[1], search="26000") == []


async def test_forms_are_searched_and_filtered_as_gates_are(system, monkeypatch):
    monkeypatch.setattr(waits, "_PAGE", 3)
    app = App()
    for name, group in (("note", "risk"), ("memo", "board")):
        app.workflow(name, owner="tests").wait(Form("reply", Reply, group=group))
    await system.publish(app)
    maker, checker = await system.client("acme/maker"), await system.client("acme/checker")
    for text in ("rent in May", "rent in June", "fuel", "rent in July"):
        await (await maker.submit("memo" if "June" in text else "note", text)).wait()

    async def months(**filters):
        return [it.title.split()[-1] for it in await checker.list_forms(**filters)]

    assert await months(search="Rent") == ["May", "June", "July"]
    assert await months(search="rent", limit=1) == ["May"]
    assert await months(search="rent", mine=True, limit=2) == ["May", "July"]
    assert await months(workflow="memo") == await months(group="board") == ["June"]
    assert await months(group="board", mine=True) == []


async def test_a_gate_has_the_title_of_its_moment(system, branch):
    first = await gate_of(system, await branch.ask("12345 900"))
    checker = await system.client("acme/checker")
    await checker.vote(first.gate_id, "approve", digest=first.digest, reason="Less.", amend={"new": usd(40)})
    await settled(system, first)
    story = [it async for it in checker.story(first.run_id, follow=False)]
    [cast] = [it for it in story if it.event_type == "vote.cast"]
    seen, closed = [await past_gate(checker, StepId.parse(first.gate_id), story, at) for at in (cast.seq, 0)]
    assert seen.gate.title == first.title == "Account 12345: limit to 900.00 USD"
    assert closed.gate.title == closed.run.title == "Account 12345: limit to 40.00 USD"


async def test_the_inbox_is_searched_and_paged_over_http(system, asked):
    token, hooks = await system.token("acme/checker"), {"response": [check_reply]}
    async with api.serving(system.host.address) as url, api.caller(url, token, event_hooks=hooks) as http:
        for path in ("/v1/inbox", "/v1/gates"):
            query = {"search": "26000", "workflow": "limit-change", "group": "risk", "limit": 1}
            first = (await http.get(path, params=query)).json()
            second = (await http.get(path, params=query | {"cursor": first["next"]})).json()
            assert [it["run_id"] for it in first["items"] + second["items"]] == [asked[0], asked[4]]
            assert (await http.get(f"{path}?group=board")).json()["items"] == []
        assert (await http.get("/v1/inbox?cursor=soon")).status_code == 400


@pytest.mark.slow
async def test_the_command_searches_and_says_how_to_go_on(system, asked):
    token = await system.token("acme/checker")
    env = os.environ | {"FOUREYES_ADDRESS": system.host.address, "FOUREYES_TOKEN": token}
    for line in ("gates list --search 26000", "gates list --search 26000 --approvable"):
        said = (await asyncio.to_thread(run, f"{line} --limit 1", env=env)).stdout
        assert asked[0] in said and "With `reject`: The run ends for good" in said
        [cursor] = shlex.split(said.rpartition("add --after")[2])
        found = await asyncio.to_thread(answer, f"{line} --after {shlex.quote(cursor)}", env=env)
        assert [it["run_id"] for it in found] == [asked[4]]
