"""A client that gave up sends its call again, under a new id, and perhaps to another replica."""

import asyncio

import pytest

from foureyes import limits
from tests.mcp.served import CURRENT, PREVIOUS, RENT, WRITE, Served, hold_calls, run_of, text_of
from tests.support.api import serving
from tests.support.system import until


@pytest.fixture
def host_settings():
    return {"lease_seconds": 600}


@pytest.fixture
async def served(system):
    async with Served(system) as running:
        yield running


async def test_a_repeat_gives_the_same_run_while_it_is_open_and_for_ten_minutes_after(served, system):
    client = await served.raw()
    first = await client.call("pay", RENT)
    assert not run_of(first)["is_repeat"] and "repeats" not in text_of(first)
    await system.host.skip(minutes=30)
    again = await client.call("pay", dict(reversed(RENT.items())))
    assert run_of(again) == {**run_of(first), "is_repeat": True}
    assert "repeats an earlier one" in text_of(again) and "`run_key`" in text_of(again)

    await served.decide()
    await system.host.skip(minutes=8)
    ended = run_of(await client.call("pay", RENT))
    assert (ended["run_id"], ended["stop_reason"]) == (run_of(first)["run_id"], "completed")
    await system.host.skip(minutes=2)
    new, repeat = [run_of(await client.call("pay", RENT)) for _ in range(2)]
    assert new["run_id"] == repeat["run_id"] != ended["run_id"]
    assert (new["is_repeat"], repeat["is_repeat"], len(served.paid)) == (False, True, 1)


@pytest.mark.long
async def test_another_principal_input_or_key_is_another_run(served, system):
    maker, other = await served.raw(), await served.raw(who="acme/maker2")
    same_maker = await served.raw(token=await system.new_key("acme/maker", ["maker"]))
    calls = [
        {"request": 1},
        {"request": True},
        {"request": 1, "run_key": "a"},
        {"request": 1, "run_key": "b"},
    ]
    own, others, again = [
        [run_of(await client.call("echo", it))["run_id"] for it in calls]
        for client in (maker, other, same_maker)
    ]
    assert len({*own, *others}) == 8 and again == own


@pytest.mark.long
async def test_repeats_at_once_on_two_replicas_and_two_hosts_start_one_run(served, system):
    async with serving((await system.add_host()).address) as url:
        clients = [await served.raw(CURRENT), await served.raw(PREVIOUS, url=url)]
        for note in ("a", "b", "c"):
            results = await asyncio.gather(*(it.call("pay", {**RENT, "note": note}) for it in clients * 4))
            assert len({run_of(it)["run_id"] for it in results}) == 1
            assert [run_of(it)["is_repeat"] for it in results].count(False) == 1
    assert len(await served.runs()) == 3


async def test_a_client_that_hangs_up_frees_its_wait_and_leaves_its_run(served, system, monkeypatch):
    hold_calls(monkeypatch, 3600)
    client = await served.raw()
    calling = asyncio.create_task(client.call(WRITE["name"], {"path": "a"}))
    await until(lambda: len(system.host.core.run_watches))
    monkeypatch.setattr(limits, "HTTP_OPEN_REQUESTS", 1)
    assert (await client.post("tools/list")).status_code == 429
    calling.cancel()

    async def has_room():
        return (await client.post("tools/list")).status_code == 200

    await until(has_room)
    await served.decide()
    await system.host.stop()
    await system.host.start()
    async with serving(system.host.address) as url:
        result = await (await served.raw(url=url)).call(WRITE["name"], {"path": "a"})
    assert result["content"][0]["text"] == "Written." and served.writes == [{"path": "a"}]


async def test_nothing_that_outlasts_an_erasure_would_confirm_a_guess_at_the_call(served, system):
    await system.add_worker(served.app, "audit")
    client, call = await served.raw(), {"request": "Ann Lee", "run_key": "Ann's second"}
    run_id = run_of(await client.call("echo", call))["run_id"]
    [(tag,)] = await system.sql("SELECT tag FROM run_tags WHERE tag LIKE 'ref:%'")
    await until(lambda: system.events(run_id, "run.summarized"))
    change = await (await system.client("acme/admin")).erase(run_id=run_id, reason="She asked.")
    await (await system.client("acme/admin2")).second(change, reason="Agreed.")

    tables = await system.sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    rows = await system.sql(" UNION ALL ".join(f"SELECT it::text FROM {name} AS it" for (name,) in tables))
    kept = "".join([*(it for (it,) in rows), *(it.line.decode() for it in await system.log())])
    assert run_id in kept and tag.rpartition(":")[2][:16] not in kept and "Ann's" not in kept
    assert "erased" in text_of(await client.call("get_run", {"run_id": run_id}))
    assert run_of(await client.call("echo", call))["run_id"] != run_id
