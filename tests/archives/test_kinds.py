"""Families of runs, signed tenants, schedules, agents' messages and two hosts, mostly in local mode."""

import asyncio
from datetime import UTC, datetime

import pytest

from foureyes import Conflict, Retry, limits, verify
from foureyes_host.store.database import connect
from tests.cases.office import Office, Skills, workflow
from tests.cases.test_child_runs import family
from tests.cases.test_events import send, waiting
from tests.runtime.agents import NEWS, Say, Scripted
from tests.signing.bank import Bank, Branch
from tests.support.payments import one_step
from tests.support.system import until

pytestmark = pytest.mark.slow


@pytest.fixture
def parts(request):
    return Bank() if "signed" in request.node.name else Skills()


@pytest.fixture
def foureyes_app(parts):
    return parts.app


@pytest.fixture
async def office(local, parts, tmp_path):
    await local.set_rules({"archive_after": "1m"})
    return Office(local, parts, tmp_path)


async def archived(office, *run_ids):
    await office.local.advance(minutes=3)
    assert (await office.auditor.list_archives()).fault is None
    return [bool((await office.auditor.get_run(it)).archive) for it in run_ids]


async def test_a_family_stays_while_any_of_it_is_open_and_is_erased_together(office):
    child = await family(office)
    await office.vote(run_id=child)
    parent = office.run_id
    assert await archived(office, parent, child) == [False, False]
    await office.vote()
    await office.rest()
    rollback = (await office.operator.roll_back(parent, reason="A mistake.")).run_id
    assert await archived(office, parent, child, rollback) == [False] * 3
    await office.vote(run_id=rollback)
    await office.rest(rollback)
    assert await archived(office, parent, child, rollback) == [True] * 3
    assert (await office.ending(rollback))[0] == "completed"
    with pytest.raises(Conflict, match="is archived"):
        await office.operator.fork(parent, reason="Again.")
    await office.erase(run_id=parent)
    assert [(await office.auditor.get_run(it)).is_erased for it in (child, rollback)] == [True, True]


async def test_a_run_stays_until_its_unknown_outcome_is_settled(office, parts):
    flow = workflow()
    flow.gate("check", subject=flow.step(parts.draft), group="risk")
    flow.step(parts.blind, retry=Retry(attempts=1))
    parts.faults_after["blind"] = OSError("No answer.")
    run_id = (await office.start(flow)).run_id
    await office.vote()
    await office.rest()
    await office.operator.cancel(run_id, reason="Stuck.")
    assert await archived(office, run_id) == [False]
    change = await office.operator.settle(f"{run_id}.blind.1", applied=False, reason="It is not there.")
    await office.client("operator2").second(change, reason="Nor for me.")
    assert await archived(office, run_id) == [True]
    assert "effect.settled" in [it.event_type async for it in office.auditor.records(run_id)]


async def test_an_events_key_holds_until_its_run_is_erased(office, parts):
    run_id = (await office.start(waiting(parts))).run_id
    assert (await send(office, key="used")).outcome == "delivered"
    await office.rest()
    assert (await send(office, key="late", run_id=run_id)).outcome == "late"
    assert await archived(office, run_id) == [True]
    for key, outcome in (("used", "delivered"), ("late", "late")):
        for to in ({}, {"run_id": run_id}):
            again = await send(office, key=key, **to)
            assert (again.outcome, again.run_id, again.is_repeat) == (outcome, run_id, True)
    with pytest.raises(Conflict, match="another such event"):
        await send(office, "Other.", key="used")
    assert (await office.start()).state == "waiting"
    await office.erase(run_id=run_id)
    assert not await office.local._core.database.run("SELECT FROM events")


async def test_a_run_stays_while_a_call_with_no_key_may_repeat_it(office, parts):
    (flow := workflow()).step(parts.draft)
    await office.publish(flow)
    run_id = (await office.maker._submit_once("case", {}, "")).run_id
    await office.rest(run_id)
    assert await archived(office, run_id) == [False]
    assert (await office.maker._submit_once("case", {}, "")).run_id == run_id
    await office.local.advance(minutes=limits.REPEAT_MINUTES)
    assert await archived(office, run_id) == [True]


async def test_a_cancel_gives_the_receipt_that_it_gave_before_the_run_left(office):
    child = await family(office)
    await office.vote(run_id=child)
    await office.rest(child)
    await office.rest()
    await office.vote()
    await office.rest()
    before = await office.operator.cancel(office.run_id, reason="Too late.")
    assert before.unchanged and before.outcome == "already_applied"
    assert await archived(office, office.run_id, child) == [True, True]
    assert await office.operator.cancel(office.run_id, reason="Too late.") == before


async def test_a_schedules_time_gets_no_second_run_once_its_first_has_left(office, parts):
    (flow := workflow()).step(parts.draft)
    await office.publish(flow)
    minute = (datetime.now(UTC).minute + 30) % 60  # so that no third time comes while the runs are archived
    await office.local.set_schedule("hourly", "case", {}, cron=f"{minute} * * * *")
    await office.local.advance(hours=2)
    last, first = await office.auditor.list_runs()
    assert await archived(office, first.run_id, last.run_id) == [True, False]
    key = (await office.auditor.get_run(first.run_id)).key
    assert await office.local._core.database.value("taken_keys", "acme", [key]) == key


async def test_a_signed_tenants_archives_verify_against_its_trust_file(local, parts, tmp_path):
    await local.require_signatures()
    await local.set_rules({"archive_after": "1m"})
    branch = Branch(local, parts, tmp_path)
    await branch.vote(await branch.ask(500))
    await local.advance(minutes=3)
    [archive] = (await branch.auditor.list_archives()).archives
    alone = branch.verify(local.archive_place / archive.name)
    assert (alone.failures, alone.signed_votes, alone.is_fully_checked) == ([], 1, True)
    history = branch.verify(await branch.export(live=True), archives=local.archive_place)
    assert (history.failures, history.signed_votes) == ([], (await branch.verdict()).signed_votes)


async def test_the_tenants_own_chains_stay_and_are_in_the_history(vault):
    runtime = await vault.system.runtime()
    await Scripted.register(runtime, "echo", lambda: Scripted())
    runtime.start()
    await runtime.publish_message(Say("hello"), NEWS)
    await vault.pay("20")
    before = await vault.system.sql("SELECT chain, seq FROM records WHERE chain LIKE '%/%'")
    await vault.archive()
    assert {*map(tuple, before)} < {*map(tuple, await vault.system.sql("SELECT chain, seq FROM records"))}
    [told] = [it async for it in vault.auditor.tail(payloads=True) if it.event_type == "message.published"]
    assert b"hello" in told.body
    assert (await vault.history()).is_fully_checked


async def stored_bytes(system):
    """Of a copy of every table with its indexes, which has no dead rows to wait for a vacuum."""
    size = 0
    async with connect(system.url) as connection, connection.transaction():
        for (table,) in await connection.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
            await connection.execute(
                f"CREATE TEMP TABLE copy (LIKE {table} INCLUDING INDEXES); INSERT INTO copy TABLE {table}"
            )
            size += await connection.fetchval("SELECT pg_total_relation_size('copy'::text)")
            await connection.execute("DROP TABLE copy")
    return size


async def test_two_hosts_archive_a_steady_load_to_under_300_bytes_a_run(system, place, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_RECORDS", 3_000)
    other = await system.add_host()
    await system.deploy(one_step())
    await system.set_rules({"archive_after": "200ms"})
    maker, auditor = await system.client("acme/maker"), await system.client("acme/auditor", host=other)

    async def archive(host):
        while True:
            await host.core.archiver.turn()
            await asyncio.sleep(0.05)

    async def load(count):
        for _ in range(count // 500):
            runs = await maker.submit_many("job", ["work"] * 500)
            await asyncio.gather(*(it.result() for it in runs))
        await until(is_drained, 120)
        return await stored_bytes(system)

    async def is_drained():
        return not await system.sql("SELECT FROM runs LIMIT 1")

    archivers = [asyncio.create_task(archive(it)) for it in (system.host, other)]
    before = await load(500)
    after = await load(1_500)
    assert 100 < (after - before) / 1_500 < 300
    assert not any(it.done() for it in archivers)
    assert len(await auditor.list_runs()) == 2_000
    await auditor.export(live := place / "live.zip", live=True)
    verdict = verify(live, (system.witness / "witness.pub").read_text(), archives=place)
    assert (verdict.failures, verdict.runs, verdict.is_fully_checked) == ([], 2_000, True)


async def test_a_family_that_fits_no_one_archive_leaves_in_several(office, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_USUAL_BYTES", 1)
    child = await family(office)
    await office.vote(run_id=child)
    assert await archived(office, child) == [False]
    await office.vote()
    await office.rest()
    assert await archived(office, office.run_id, child) == [True, True]
