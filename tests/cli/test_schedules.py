"""foureyes schedules."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.cli.shell import answer, assert_one_sentence, run, said, second

PREVIEW = "schedules preview --cron '30 2 * * *' --zone Europe/Berlin --from 2027-03-27T01:30:00Z --count 2"


@pytest.mark.slow
def test_a_preview_needs_no_host_and_names_a_mistake():
    assert answer(PREVIEW) == ["2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"]
    assert "2027-03-28T03:00:00+02:00  Sunday  2027-03-28 01:00:00 UTC" in said(PREVIEW)
    assert_one_sentence(run(PREVIEW.replace("Berlin", "berlin")), 1, "nearest is Europe/Berlin")
    assert_one_sentence(run(PREVIEW.replace("2027-03-27T", "today")), 2, "--from takes a date")


@pytest.mark.slow
@pytest.mark.usefixtures("stack")
def test_a_schedule_is_set_paused_backfilled_and_removed():
    now = datetime.now(UTC)
    since, cron = (now - timedelta(days=2)).isoformat(), f"0 {(now.hour + 12) % 24} * * *"
    request = '"Increase daily transfer limit for account 10001 to $6,000."'
    set = f"schedules set daily limit-change --cron '{cron}' --zone UTC --owner acme/maker --as acme/admin"
    set += f" --input '{request}' --backfill-from {since}"
    assert second(answer(set)["change"])["stop_reason"] == "approved"
    assert "Nothing changed" in said(set)

    assert "is paused by acme/operator" in said("schedules pause daily --reason Audit --as acme/operator")
    assert "Audit" in said("schedules list --as acme/maker")
    assert "Its next time is" in said("schedules resume daily --reason Over --as acme/operator")
    [listed] = answer("schedules list --as acme/maker")
    assert listed["next_times"] == answer(f"schedules preview --cron '{cron}' --zone UTC --count 3")

    backfill = f"schedules backfill daily --from {since} --reason Late --as acme/operator"
    runs = [answer(f"runs watch {it['run_id']} --as acme/maker") for it in answer(backfill)]
    assert [(it["requester"], it["state"]) for it in runs] == [("acme/maker", "finished")] * 2
    assert "Nothing changed" in said(backfill)
    assert_one_sentence(run("schedules backfill daily --reason Late --as acme/operator"), 2, "needs --from")

    second(answer("schedules remove daily --reason Over --as acme/admin")["change"])
    assert said("schedules list --as acme/maker") == "There are no schedules.\n"
