"""What leaves the database, what stays, and how it is read afterwards."""

from dataclasses import replace
from datetime import datetime

import asyncpg
import pytest

from foureyes import Conflict, NotFound, limits
from foureyes.records import EventType
from tests.oversight.counting import count, flattened
from tests.support.payments import gate_of, settled, submit, vote

ORDER = {"amount": "50", "note": "for ann@example.com"}


async def readings(vault, run_id):
    """All that an auditor and a maker can ask of a run."""
    auditor, maker = vault.auditor, await vault.system.client("acme/maker")
    run = await auditor.get_run(run_id)
    return {
        "run": run,
        "masked": await maker.get_run(run_id),
        "waited": (await maker.wait(run_id)).output,
        "steps": [await auditor.get_step(it.id) for it in run.steps],
        "records": [it async for it in auditor.records(run_id)],
        "later": [it async for it in auditor.records(run_id, after=5)],
        "story": [it async for it in maker.story(run_id)],
        "told": await auditor.explain(run_id),
        "replay": await auditor.replay(run_id),
        "gates": await maker.list_gates(run_id),
    }


@pytest.mark.long
async def test_an_archived_run_reads_as_it_did_and_leaves_only_its_locator(vault):
    system, auditor = vault.system, vault.auditor
    maker = await system.client("acme/maker")
    small = await (await maker.submit("pay", ORDER, key="k1", references=["account=1"])).wait()
    large = await vault.pay()
    await vault.sealed()
    before = [await readings(vault, it.run_id) for it in (small, large)]
    assert before[0]["masked"].is_masked
    log = [it async for it in auditor.tail(payloads=True)]
    assert (await vault.turns(seconds=30)).archives == ()

    [archive] = (await vault.archive()).archives
    assert (archive.start, archive.runs, vault.files()) == (0, 2, [archive.name])
    for table in ("runs", "steps", "run_tags", "deliveries WHERE run_id <> ''", "loose_files", "passed_over"):
        assert await system.sql(f"SELECT * FROM {table}") == []
    for table in ("records", "payloads"):
        assert await system.sql(f"SELECT FROM {table} WHERE chain NOT LIKE '%/%'") == []
    assert (
        await system.sql("SELECT FROM log_segments WHERE tenant = 'acme' AND start < $1", archive.end) == []
    )

    after = [await readings(vault, it.run_id) for it in (small, large)]
    assert after == before
    assert after[0]["run"].archive == archive.name
    assert [it async for it in auditor.tail(0, len(log), payloads=True)] == log
    alone = vault.verify(vault.place / archive.name)
    assert (alone.failures, alone.runs, alone.approved, alone.is_fully_checked) == ([], 2, 2, True)
    with pytest.raises(NotFound):
        await (await system.client("globex/auditor")).get_run(small.run_id)
    with pytest.raises(Conflict, match="is archived"):
        await (await system.client("acme/operator")).roll_back(large.run_id, reason="Too late.")

    assert (await maker.submit("pay", ORDER, key="k1")).run_id == small.run_id
    with pytest.raises(Conflict, match="different request"):
        await maker.submit("pay", {"amount": "51"}, key="k1")
    assert len(vault.payments.paid) == 2


@pytest.mark.long
async def test_searches_and_exports_cover_the_archives(vault, monkeypatch):
    auditor, maker = vault.auditor, await vault.system.client("acme/maker")
    monkeypatch.setattr(limits, "ARCHIVE_RECORDS", 45)  # so that runs span archives
    first = await (await maker.submit("pay", ORDER, references=["account=1"])).wait()
    second, chat = await vault.pay(), await submit(vault.system, note="chat")
    await vault.sealed()
    earlier = (await auditor.get_log()).checkpoint
    since, until = (datetime.fromisoformat(it.created_at) for it in (second, chat))
    searches = [
        {"event_type": EventType.VOTE_CAST},
        {"principal": "acme/checker2"},
        {"since": since, "until": until},
        {"reference": "account=1"},
    ]

    async def found():
        return [[it async for it in auditor.search(**each)] for each in searches]

    before = await found()
    assert all(before)
    assert len((await vault.archive()).archives) > 1
    young = await vault.pay("20")
    assert await vault.live() == {young.run_id}
    assert await found() == before

    async def listed(**filters):
        return [it.run_id for it in await auditor.list_runs(**filters)]

    assert await listed() == [it.run_id for it in (young, chat, second, first)]
    assert await listed(limit=2, before=young.run_id) == [chat.run_id, second.run_id]
    assert await listed(stop_reason="out_of_scope", workflow="pay") == [chat.run_id]
    assert (
        await listed(principal="acme/checker1") == await listed(since=since, until=until) == [second.run_id]
    )
    assert await listed(state="waiting") == await listed(reference="account=2") == []
    [where], whole = await auditor.list_runs(reference="account=1"), await auditor.get_run(first.run_id)
    unlisted = {"input": None, "output": None, "steps": (), "responsible": {}, "key": "", "detail": None}
    assert (where, where.archive) == (replace(whole, **unlisted), whole.archive)

    for scope, runs in [({}, 4), ({"run_id": second.run_id}, 1), ({"since": since}, 3)]:
        verdict = vault.verify(await vault.export(extending=earlier, **scope), since=earlier)
        assert (verdict.failures, verdict.is_fully_checked) == ([], True)
        assert verdict.runs >= runs
    for it in (await auditor.list_archives()).archives:
        assert vault.verify(vault.place / it.name).failures == []
    history = await vault.history(since=earlier)
    assert (history.runs, history.approved, history.is_fully_checked) == (4, 3, True)


@pytest.mark.long
async def test_open_and_held_runs_stay_without_stopping_others_and_leave_later(vault):
    system, auditor = vault.system, vault.auditor
    waiting, held, free = await submit(system, "500"), await vault.pay("20"), await vault.pay("30")
    hold = await auditor.place_hold(run_id=held.run_id, reason="A dispute.")
    assert (await vault.archive()).passed_over == 1
    assert await vault.live() == {waiting.run_id, held.run_id}
    assert (await vault.history()).is_fully_checked

    await vote(system, "acme/checker1", await gate_of(system, waiting))
    await settled(system, waiting)
    await vault.agree((await system.client("acme/admin")).release_hold(hold.hold_id, reason="Settled."))
    status = await vault.turns()  # it has waited long enough
    assert (await vault.live(), status.passed_over) == ({waiting.run_id}, 0)
    status = await vault.archive()
    assert await vault.live() == set()
    verdicts = [vault.verify(vault.place / it.name) for it in status.archives]
    assert [(it.failures, it.approved, it.is_fully_checked) for it in verdicts] == [([], 1, True)] * 3
    assert (await vault.history()).approved == 4  # with the release
    assert (await auditor.get_run(free.run_id)).archive == status.archives[-1].name

    await vault.pay("40")
    await auditor.place_hold(reason="The regulator is coming.")
    assert (await vault.archive()).archives == status.archives


async def test_the_rule_needs_a_place(system):
    host = await system.add_host(archive_place="")
    with pytest.raises(Conflict, match="FOUREYES_ARCHIVE_PLACE"):
        await (await system.client("acme/admin", host=host)).set_rules({"archive_after": "30d"})


@pytest.mark.long
async def test_the_hosts_role_can_remove_no_other_records(vault):
    gone = await vault.pay("20")
    await vault.archive()
    young, database = await vault.pay("30"), vault.system.host.core.database
    for tenant, number, chain in [
        ("acme", 1, young.run_id),
        ("acme", 1, "controls/acme"),
        ("acme", 2, gone.run_id),
        ("globex", 1, gone.run_id),
    ]:
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await database.execute("remove_archived", tenant, number, [chain])


@pytest.mark.long
async def test_the_report_on_oversight_still_counts_archived_runs(vault):
    await vault.pay()
    await vault.archive()
    assert await vault.live() == set()
    figures = flattened(await vault.auditor.get_oversight(people=True))
    assert figures == count([it async for it in vault.auditor.tail()])
    assert figures[None, "pay", "", "agent_approved.approved"] == 1
