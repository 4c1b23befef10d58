"""Schedules, as operators use them. Setting one is a change to the controls, which the command makes."""

from dataclasses import dataclass

from foureyes import Client
from foureyes.client.schedules import Schedule
from foureyes.text.times import read_moment
from foureyes_api.operation import Moment, Reason, operation
from foureyes_api.replies import Page


class Backfill(Reason):
    since: Moment
    until: Moment = ""


@dataclass(frozen=True)
class BackfilledRun:
    """A run that was started for one of a schedule's times."""

    time: str
    run_id: str


@operation("GET", "/schedules")
async def list_schedules(client: Client) -> Page[Schedule]:
    """The tenant's schedules, with their next times and what they have skipped."""
    return Page(await client.list_schedules())


@operation("POST", "/schedules/{name}/pause", is_urgent=True)
async def pause_schedule(client: Client, name: str, body: Reason) -> Schedule:
    """Skip its times until it is resumed. Its open runs go on."""
    return await client.pause_schedule(name, reason=body.reason)


@operation("POST", "/schedules/{name}/resume")
async def resume_schedule(client: Client, name: str, body: Reason) -> Schedule:
    """Lift every operator's pause. The reply's `pauses` are those that it lifted."""
    return await client.resume_schedule(name, reason=body.reason)


@operation("POST", "/schedules/{name}/backfill")
async def backfill_schedule(client: Client, name: str, body: Backfill) -> Page[BackfilledRun]:
    """Start a run for each of its times in this period that has none."""
    since, until = read_moment(body.since, "'since'"), read_moment(body.until, "'until'")
    assert since
    runs = await client.backfill(name, since=since, until=until, reason=body.reason)
    return Page([BackfilledRun(time, run_id) for time, run_id in runs.items()])
