"""What a schedule does when its time comes."""

import asyncio
from datetime import UTC, date, datetime

import pytest
from pydantic import BaseModel

from foureyes import App, Conflict, InvalidInput, Refused, SkippedTimes, StepContext
from foureyes_host.controls.schedules.firing import FireSchedule
from tests.support.payments import gate_of, gated, one_step, vote

MARCH = datetime(2027, 3, 1, tzinfo=UTC)


def once(reason, day):
    return reason, f"2027-03-{day:02}T02:30:00Z", f"2027-03-{day:02}T02:30:00Z", 1


class Day(BaseModel):
    day: date


def taking_a_day():
    async def work(ctx: StepContext, request: Day) -> str:
        return str(request.day)

    app = App()
    app.workflow("job", owner="tests", input=Day).step(app.skill(role="triage")(work))
    return app


async def test_a_run_is_its_owners_and_is_told_its_time_in_the_schedules_zone(office):
    await office.set(input="{{date}}, {{ time }}, {{other}}", cron="0 8 * * *", zone="Asia/Tokyo")
    await office.go_to("2027-03-01T22:50")
    assert await office.runs() == []

    await office.go_to("2027-03-01T23:00")

    [run], [schedule] = await office.runs(), await office.maker.list_schedules()
    assert (run.requester, run.input) == ("acme/maker", "2027-03-02, 2027-03-02T08:00:00+09:00, {{other}}")
    assert (schedule.last_run_id, schedule.last_run_status) == (run.run_id, "running")
    assert schedule.next_times == tuple(f"2027-03-0{day}T08:00:00+09:00" for day in (3, 4, 5))
    assert await (await office.system.client("globex/maker")).list_schedules() == []


@pytest.mark.parametrize(
    ("hour", "eve", "night", "expected"),
    [
        (1, "2027-11-06", "2027-11-07", "2027-11-07T01:30:00-04:00"),
        (2, "2027-03-13", "2027-03-14", "2027-03-14T03:00:00-04:00"),
    ],
)
async def test_w7_a_host_starts_one_run_on_a_night_that_the_clocks_change(office, hour, eve, night, expected):
    office.set_clock(f"{eve}T12:00")
    await office.set(input="{{time}}", cron=f"30 {hour} * * *", zone="America/New_York")
    for time in ("05:30", "06:00", "06:30", "07:00", "07:30", "12:00"):
        await office.go_to(f"{night}T{time}")
    assert (await office.inputs(), await office.skipped()) == ([expected], [])


async def test_w8_two_hosts_at_the_same_instant_start_one_run(office):
    office.hosts.append(await office.system.add_host())
    await office.set()
    for day in range(2, 7):
        office.set_clock(f"2027-03-0{day}T02:30")
        fire = FireSchedule("acme", "schedule/acme/nightly")
        await asyncio.gather(*(host.core.commits.submit(fire) for host in office.hosts * 2))
        await office.cancel_all()
    assert await office.inputs() == [f"Close 2027-03-0{day}" for day in range(2, 7)]
    assert await office.skipped() == []


async def test_w8_after_every_host_was_down_for_three_days_only_the_latest_time_runs(office):
    await office.set()
    await office.system.host.stop()
    office.set_clock("2027-03-04T12:00")
    await office.system.host.start()
    await office.catch_up()

    missed = "missed", "2027-03-02T02:30:00Z", "2027-03-03T02:30:00Z", 2
    assert (await office.inputs(), await office.skipped()) == (["Close 2027-03-04"], [missed])
    await office.operator.backfill("nightly", since=MARCH.replace(day=2), reason="The outage.")
    assert sorted(await office.inputs()) == [f"Close 2027-03-0{day}" for day in (2, 3, 4)]


async def test_w8_thousands_of_missed_times_take_a_few_records(office):
    await office.set(input="{{time}}", cron="0-59/2 * * * *")
    await office.go_to("2027-03-11T12:00")

    assert await office.inputs() == ["2027-03-11T12:00:00+00:00"]
    assert [(it[0], it[3]) for it in await office.skipped()] == [("missed", 5_000), ("missed", 2_199)]
    [schedule] = await office.maker.list_schedules()
    assert schedule.skipped == (
        SkippedTimes("missed", "2027-03-01T12:02:00Z", "2027-03-11T11:58:00Z", 7_199),
    )


async def test_schedules_that_have_missed_many_times_catch_up_in_separate_commits(office):
    for name in ("one", "two"):
        await office.set(name, cron="* * * * *")
    await office.go_to("2027-03-02T12:00")
    skips = [it for it in await office.system.log() if it.event_type == "schedule.skipped"]
    assert [it.data["times"] for it in skips] == [1_439, 1_439]
    assert skips[0].ts != skips[1].ts
    assert len(await office.runs()) == 2


async def test_w8_a_time_is_skipped_while_the_last_run_is_still_open(office):
    await office.set()
    for day in (2, 3, 4):
        await office.go_to(f"2027-03-0{day}T02:30")
    await office.cancel_all()
    for day in (5, 6):
        await office.go_to(f"2027-03-0{day}T02:30")

    assert await office.inputs() == ["Close 2027-03-02", "Close 2027-03-05"]
    assert await office.skipped() == [once("overlap", day) for day in (3, 4, 6)]
    [schedule] = await office.maker.list_schedules()
    assert [(it.first[:10], it.times) for it in schedule.skipped] == [("2027-03-06", 1), ("2027-03-03", 2)]


@pytest.mark.parametrize("scope", [{}, {"workflow": "job"}])
async def test_a_halt_stops_a_schedule_and_its_backfills(office, scope):
    await office.set()
    await office.operator.halt(reason="Drill.", **scope)
    await office.go_to("2027-03-02T02:30")
    with pytest.raises(Conflict, match="halted"):
        await office.operator.backfill("nightly", since=MARCH.replace(day=2), reason="Late.")
    await office.operator.unhalt(reason="Over.", **scope)
    await office.go_to("2027-03-03T02:30")
    assert (await office.inputs(), await office.skipped()) == (["Close 2027-03-03"], [once("halted", 2)])


async def test_a_pause_lasts_through_a_replacement_until_an_operator_resumes(office):
    operator, other = office.operator, await office.system.client("acme/operator2")
    await office.set()
    await operator.pause_schedule("nightly", reason="Ask ann@example.com.")
    assert (await operator.pause_schedule("nightly", reason="Ask ann@example.com.")).unchanged
    await other.pause_schedule("nightly", reason="Year end.")
    await office.set(input="Shut {{date}}")
    await office.go_to("2027-03-02T02:30")
    with pytest.raises(Conflict, match="paused"):
        await operator.backfill("nightly", since=MARCH.replace(day=2), reason="Late.")

    lifted = (await operator.resume_schedule("nightly", reason="Done.")).pauses
    assert [it.paused_by for it in lifted] == ["acme/operator", "acme/operator2"]
    assert "ann@example.com" not in lifted[0].reason
    assert (await operator.resume_schedule("nightly", reason="Done.")).unchanged
    await office.go_to("2027-03-03T02:30")
    assert (await office.inputs(), await office.skipped()) == (["Shut 2027-03-03"], [once("paused", 2)])


async def test_no_run_starts_for_an_owner_whose_key_is_revoked(office):
    key = await office.admin.create_key("ann", ["maker"])
    await office.set(owner="ann")
    await office.admin.revoke_key(key.key_id)
    await office.go_to("2027-03-02T02:30")
    with pytest.raises(Conflict, match="owner, 'ann'"):
        await office.operator.backfill("nightly", since=MARCH.replace(day=2), reason="Late.")
    assert (await office.inputs(), await office.skipped()) == ([], [once("owner_gone", 2)])


async def test_an_input_that_no_longer_fits_is_skipped_and_can_be_made_up_for_once_it_is_mended(office):
    await office.set()
    await office.system.publish(taking_a_day())
    await office.go_to("2027-03-02T02:30")
    assert (await office.inputs(), await office.skipped()) == ([], [once("bad_input", 2)])
    with pytest.raises(InvalidInput, match="is not valid"):
        await office.operator.backfill("nightly", since=MARCH.replace(day=2), reason="Late.")

    await office.set(input={"day": "{{date}}"})
    await office.operator.backfill("nightly", since=MARCH.replace(day=2), reason="Late.")
    assert await office.inputs() == [{"day": "2027-03-02"}]


async def test_an_input_that_was_altered_in_the_database_is_never_run(office):
    await office.set()
    await office.system.sql("UPDATE payloads SET body = '\"Shred {{date}}\"' WHERE chain = 'controls/acme'")
    await office.go_to("2027-03-02T02:30")
    await office.set()
    await office.go_to("2027-03-03T02:30")
    assert (await office.inputs(), await office.skipped()) == (["Close 2027-03-03"], [once("bad_input", 2)])


async def test_a_broken_schedule_holds_up_no_other_and_can_be_removed(office):
    await office.set("broken", cron="0 1 * * *")
    await office.set()
    await office.system.sql("UPDATE schedules SET zone = 'Gone/Away' WHERE name = 'broken'")
    await office.go_to("2027-03-02T02:30")

    assert await office.inputs() == ["Close 2027-03-02"]
    assert [len(it.next_times) for it in await office.maker.list_schedules()] == [0, 3]
    await office.admin2.second(await office.admin.remove_schedule("broken", reason="Broken."), reason="Yes.")
    assert [it["id"] for it in await office.system.sql("SELECT id FROM timers")] == ["schedule/acme/nightly"]


async def test_a_maker_can_neither_take_a_times_key_first_nor_use_it(office):
    await office.set()
    await office.go_to("2027-03-02T02:30")
    [run] = await office.runs()
    following = run.key.replace("03-02", "03-03")
    for key in (run.key, following):
        with pytest.raises(InvalidInput, match="printable"):
            await office.maker.submit("job", "Close 2027-03-02", key=key)
    await office.maker.submit("job", "Mine", key=following.replace("\t", " "))
    await office.cancel_all()
    await office.go_to("2027-03-03T02:30")
    assert (await office.maker.get_run(key=following)).input == "Close 2027-03-03"


async def test_nobody_who_had_a_hand_in_a_run_may_approve_it(office):
    system = office.system
    await system.deploy(gated(), without=["audit"])
    people = {"ann": "admin", "bob": "admin", "cat": "maker", "dan": "operator"}
    tokens = {it: await system.new_key(it, [role, "checker"], groups=["risk"]) for it, role in people.items()}
    office.admin, office.admin2, _, dan = [await system.client(token=it) for it in tokens.values()]
    await office.set(owner="cat", backfill_from=MARCH)
    [run_id] = (await dan.backfill("nightly", since=MARCH, reason="The first.")).values()
    gate = await gate_of(system, await office.maker.wait(run_id))

    for token in tokens.values():
        with pytest.raises(Refused):
            await vote(system, None, gate, token=token)
    assert (await vote(system, "acme/checker", gate)).state == "finished"


@pytest.fixture
def foureyes_app():
    return one_step()


@pytest.mark.long
async def test_in_local_mode_the_clock_stops_at_each_time_that_it_passes(local):
    await local.set_schedule(
        "hourly", "job", "{{time}}", cron=f"{(datetime.now(UTC).minute + 30) % 60} * * * *"
    )
    await local.advance(hours=3)
    maker = local.client("acme/maker")
    assert [it.stop_reason for it in await maker.list_runs()] == ["completed"] * 3
    assert [it.skipped for it in await maker.list_schedules()] == [()]
