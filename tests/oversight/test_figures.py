"""The report's figures, against a count of the same records that shares no code with it."""

from collections import Counter
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest

from foureyes import GateFigures, WorkflowFigures, verify
from foureyes_host.store.database import connect
from foureyes_host.store.recount import recount
from tests.oversight import claims
from tests.oversight.counting import count, flattened, time_of

PERIODS = {
    "day": lambda it: it.date(),
    "week": lambda it: it.isocalendar()[:2],
    "month": lambda it: (it.year, it.month),
}


@pytest.fixture
def foureyes_app(monkeypatch):
    monkeypatch.setenv("FOUREYES_PRICES", claims.PRICES)
    return claims.app


@pytest.fixture
def auditor(local):
    claims.use_models(local)
    return local.client("acme/auditor")


def always():
    now = datetime.now(UTC)
    return {"since": now - timedelta(days=1), "until": now + timedelta(days=300)}


async def checked(auditor):
    """The figures of all time and the log, once they are known to agree."""
    figures = flattened(await auditor.get_oversight(people=True, **always()))
    log = [it async for it in auditor.tail()]
    assert figures == count(log)
    return figures, log


async def as_if_upgraded(url):
    """Takes away all that an earlier release did not store, and does what the migration does."""
    async with connect(url) as connection, connection.transaction():
        await connection.execute(
            "DELETE FROM oversight;"
            "UPDATE steps SET gate = gate - '{opened_at,is_reviewed,is_amended}'::text[]"
        )
        await recount(connection)


@pytest.mark.long
async def test_every_figure_of_a_mix_of_runs_is_what_their_records_add_up_to(
    local, auditor, _foureyes_database
):
    await claims.work_through(local, Random(21))
    figures, log = await checked(auditor)

    counted = {figure for _, _, person, figure in figures if not person}
    assert {it.partition(".")[0] for it in counted} == {it.name for it in fields(WorkflowFigures)[3:]}
    for group in ("gates", "agent_approved"):
        assert counted >= {f"{group}.{it.name}" for it in fields(GateFigures)}
    assert sum(it.startswith("approval_times.") for it in counted) >= 5
    drawn = {
        it: figures[None, "sampled", "", f"spot_checks.{it}"] for it in ("opened", "overturned", "withdrawn")
    }
    assert drawn == {"opened": 4, "overturned": 2, "withdrawn": 1}
    assert (None, "parent", "", "tokens") not in figures  # its child's calls are the child's

    for zone in map(ZoneInfo, ("UTC", "Asia/Kathmandu", "America/St_Johns")):
        for by, period in PERIODS.items():
            report = await auditor.get_oversight(by=by, zone=zone.key, people=True, **always())
            period_of = lambda it: period(it.astimezone(zone))  # noqa: B023, E731
            assert flattened(report, period_of) == count(log, period_of), (zone, by)

    middle, parts = time_of(log[len(log) * 2 // 3]), Counter()
    first = await auditor.get_oversight(people=True, **always() | {"until": middle})
    edge = datetime.fromisoformat(first.until)
    rest = await auditor.get_oversight(people=True, **always() | {"since": edge})
    for is_first, part in ((True, first), (False, rest)):
        parts += flattened(part, lambda _, is_first=is_first: is_first)
    assert timedelta() <= edge - middle < timedelta(minutes=15)
    assert parts == count(log, lambda it: it < edge)

    by_day = await auditor.get_oversight(by="day", people=True, **always())
    await as_if_upgraded(_foureyes_database)
    again = await auditor.get_oversight(by="day", people=True, **always())
    assert flattened(again, PERIODS["day"]) == flattened(by_day, PERIODS["day"])


@pytest.mark.long
async def test_gates_that_are_open_at_an_upgrade_are_counted_in_full(local, auditor, _foureyes_database):
    first, second = (local.client(f"acme/checker{it}") for it in (1, 2))
    lowered, plain = await claims.start(local, "claim", 2_000), await claims.start(local, "errand", 500)
    await claims.act(local, lowered, "lower", first)
    await local.advance(hours=2)
    await checked(auditor)
    await as_if_upgraded(_foureyes_database)
    local._core.cache.drop([lowered.run_id, plain.run_id])  # as the new hosts start with none

    for run in (lowered, plain):
        await claims.act(local, run, "approve", second)
    figures, _ = await checked(auditor)
    assert figures[None, "claim", "", "agent_approved.amended"] == 1
    assert figures[None, "errand", "", "decision_times.1h_to_4h"] == 1


@pytest.mark.long
async def test_signed_votes_are_counted_and_a_read_of_people_verifies(local, auditor, tmp_path):
    await local.require_signatures()
    for what in ("approve", "lower"):
        await claims.act(local, await claims.start(local, "claim", 500), what, local.client("acme/checker1"))
    figures, _ = await checked(auditor)
    assert [figures[None, "claim", "acme/checker1", it] for it in ("approved", "amended")] == [1, 1]

    await auditor.export(tmp_path / "all.zip")
    assert verify(tmp_path / "all.zip", local.witness_key.read_text(), trust=local.trust).failures == []


async def test_figures_outlive_an_erasure(local, auditor):
    run = await claims.start(local, "claim", 500)
    await claims.act(local, run, "reject", local.client("acme/checker1"))
    before = await auditor.get_oversight(workflow="claim", people=True, **always())
    await local.advance(days=200)
    await local.client("acme/admin2").second(
        await local.client("acme/admin").erase(run_id=run.run_id, reason="Asked for."), reason="Agreed."
    )
    assert (await auditor.get_run(run.run_id)).is_erased
    after = await auditor.get_oversight(workflow="claim", people=True, **always())
    assert flattened(after) == flattened(before)
    assert after.workflows[0].agent_approved.rejected == 1


@pytest.mark.long
async def test_a_fork_is_a_new_run_and_the_step_that_it_keeps_costs_nothing_more(local, auditor):
    run = await claims.start(local, "claim", 500)
    fork = await local.client("acme/operator").fork(run.run_id, from_step="check", reason="Again.")
    await auditor.wait(fork.run_id)
    [it] = (await auditor.get_oversight(workflow="claim")).workflows
    assert (it.started, it.model_calls, it.agent_approved.opened, it.agent_approved.withdrawn) == (2, 3, 2, 1)
