"""A period's bundle claims no more than it shows, and holds no more than it needs."""

import io
from datetime import datetime, timedelta

import pytest

from foureyes import InvalidInput, NotFound
from foureyes.evidence.bundle import Bundle
from foureyes.evidence.report import Report
from tests.support.bundles import claiming

at = datetime.fromisoformat


async def test_a_period_that_outlasts_the_log_is_covered_only_up_to_the_last_record(desk):
    since = at((await desk.pay()).created_at)
    path = await desk.export(since=since, until=since + timedelta(days=30))
    with Bundle(path) as bundle:
        *_, last = bundle.records()
    verdict = desk.verify(path)
    assert (verdict.ok, verdict.covered_until, verdict.is_fully_checked) == (True, last.ts, False)
    assert f"only up to {last.ts}" in verdict.covers
    with Report(path) as report:
        report.write_html(page := io.StringIO(), verdict)
    assert f"Passed only up to {last.ts}" in page.getvalue()

    future = desk.verify(await desk.export(since=since + timedelta(1), until=since + timedelta(2)))
    assert (future.ok, future.runs, future.covers.startswith("none of")) == (True, 0, True)
    for until in (since.isoformat(), "2020-01-01T00:00:00Z", "soon"):
        with pytest.raises(InvalidInput, match="`since` the earlier"):
            desk.verify(claiming(path, until=until))
    with pytest.raises(InvalidInput, match="exclusive"):
        await desk.export(since=since, until=since)


@pytest.mark.long
async def test_runs_outside_a_period_give_it_one_line_on_either_side_and_nothing_else(unaudited):
    desk = unaudited
    before, inside, after = [await desk.pay(amount) for amount in ("4111", "5000", "4222")]
    await desk.system.add_worker(None, "audit")
    path = await desk.export(since=at(inside.created_at), until=at(after.created_at))
    rows = []
    verdict = desk.verify(path, on_run=rows.append)
    assert (verdict.failures, verdict.is_fully_checked, verdict.runs, verdict.effects) == ([], True, 1, 1)
    assert [it.run_id for it in rows] == [inside.run_id]
    with Bundle(path) as bundle:
        records = [*bundle.records("earlier.jsonl"), *bundle.records()]
        with pytest.raises(NotFound):
            bundle.run(after.run_id)
    others = [it for it in records if it.run_id in (before.run_id, after.run_id)]
    assert others and all(it in (records[0], records[-1]) and not it.body for it in others)

    wider = claiming(path, since="2020-01-01T00:00:00Z")
    assert not desk.verify(wider).ok
