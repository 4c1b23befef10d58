"""A search gives what filtering everything would."""

import itertools
from datetime import datetime

import pytest

from foureyes import InvalidInput
from foureyes_host.api.services import search
from tests.support.payments import submit


@pytest.mark.long
async def test_runs_are_found_by_each_filter_and_by_several_a_page_at_a_time(unaudited):
    desk, maker = unaudited, await unaudited.system.client("acme/maker")
    paid, chat = await desk.pay(), await desk.pay(note="chat")
    waiting = await submit(desk.system, by="acme/checker3")
    tagged = await (await maker.submit("pay", {"amount": "5"}, references=["account=12345"])).result()
    at = datetime.fromisoformat

    for filters, expected in [
        ({"workflow": "pay"}, [tagged, waiting, chat, paid]),
        ({"stop_reason": "approved"}, [tagged, paid]),
        ({"state": "waiting"}, [waiting]),
        ({"state": "finished", "principal": "acme/maker"}, [tagged, chat, paid]),
        ({"principal": "acme/checker1"}, [paid]),
        ({"reference": "Account=12345", "stop_reason": "approved"}, [tagged]),
        ({"reference": "account=12345", "stop_reason": "rejected"}, []),
        ({"since": at(chat.created_at), "until": at(tagged.created_at)}, [waiting, chat]),
        ({"workflow": "pay", "since": at(chat.created_at), "before": waiting.run_id}, [chat]),
        ({"before": tagged.run_id, "limit": 2}, [waiting, chat]),
    ]:
        assert [it.run_id for it in await maker.list_runs(**filters)] == [it.run_id for it in expected], (
            filters
        )
    with pytest.raises(InvalidInput, match="NAME=VALUE"):
        await maker.list_runs(reference="12345")


@pytest.mark.long
async def test_records_are_found_by_any_mix_of_filters(unaudited, monkeypatch):
    desk = unaudited
    monkeypatch.setattr(search, "_LOOKED_AT", 40)
    runs = [await desk.pay(note=note) for note in ("rent", "chat", "fraud", "rent")]
    log, stop_reasons = await desk.system.log(), {it.run_id: it.stop_reason for it in runs}
    period = [datetime.fromisoformat(log[at].ts) for at in (30, -20)]

    for principal, event_type, stop_reason, (since, until) in itertools.product(
        ["", "acme/checker1", "foureyes"],
        ["", "vote.cast", "step.completed"],
        ["", "approved"],
        [(None, None), period],
    ):
        expected = {
            it.line
            for it in log
            if principal in ("", it.principal)
            and event_type in ("", it.event_type)
            and stop_reason in ("", stop_reasons.get(it.run_id))
            and (not since or since <= datetime.fromisoformat(it.ts) < until)
        }
        filters = {"principal": principal, "event_type": event_type, "stop_reason": stop_reason}
        found = [it.line async for it in desk.auditor.search(**filters, since=since, until=until)]
        assert sorted(found) == sorted(expected), (filters, since)


async def test_a_filter_that_cannot_apply_is_refused_and_not_ignored(unaudited):
    auditor, day = unaudited.auditor, datetime.fromisoformat("2026-01-01T00:00Z")
    for filters, cause in [
        ({"start": 5, "workflow": "pay", "before": "0" * 25}, "run by run"),
        ({"start": 5, "reference": "a=b"}, "run by run"),
        ({"start": 5, "stop_reason": "approved"}, "run by run"),
        ({"before": "0" * 25}, "log order"),
        ({"about": "pay", "reference": "a=b"}, "no stop reason or reference"),
        ({"before": "nope", "workflow": "pay"}, "not a run's id"),
        ({"event_type": "vote.refusd"}, "nearest is vote.refused"),
        ({"event_type": "vote.refusd", "workflow": "pay"}, "nearest is vote.refused"),
        ({"since": day, "until": day}, "exclusive"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            await anext(auditor.search(**filters))


async def test_a_search_finds_records_on_both_sides_of_a_tiles_edge(unaudited):
    desk, maker = unaudited, await unaudited.system.client("acme/maker")
    for _ in range(2):
        for run in await maker.submit_many("pay", [{"amount": "5"}] * 25):
            await run.result()
    log = await desk.system.log()
    for start in (0, 255, 256, 300):
        found = desk.auditor.search(principal="acme/maker", event_type="run.submitted", start=start)
        expected = [it.position for it in log[start:] if it.event_type == "run.submitted"]
        assert [it.position async for it in found] == expected != []
