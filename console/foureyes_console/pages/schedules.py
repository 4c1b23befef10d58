"""Schedules, and pausing and resuming them."""

from starlette.responses import Response

from foureyes.errors import FoureyesError
from foureyes_console.visit import Visit, action, page


@page("/schedules")
async def listed(visit: Visit) -> Response:
    return await _page(visit)


@action("/schedules/{name}/pause")
async def pause(visit: Visit) -> Response:
    try:
        schedule = await visit.client.pause_schedule(visit.part("name"), reason=visit.text("reason"))
    except FoureyesError as error:
        return await _page(visit, error)
    return _back(visit, schedule.unchanged, f"{schedule.name} is paused. Its open runs go on.")


@action("/schedules/{name}/resume")
async def resume(visit: Visit) -> Response:
    name, schedules = visit.part("name"), await visit.client.list_schedules()
    if visit.has_missed([it.paused_at for each in schedules if each.name == name for it in each.pauses]):
        return _back(visit, "It was paused again after your page loaded. Read why first.")
    try:
        schedule = await visit.client.resume_schedule(name, reason=visit.text("reason"))
    except FoureyesError as error:
        return await _page(visit, error)
    return _back(visit, schedule.unchanged, f"{name} is resumed. What it skipped is not made up for.")


async def _page(visit: Visit, problem: FoureyesError | None = None) -> Response:
    return visit.show("schedules", problem, schedules=await visit.client.list_schedules())


def _back(visit: Visit, unchanged: str | None, done: str | None = None) -> Response:
    url = visit.url("schedules")
    return visit.go_unchanged(url, unchanged) if unchanged else visit.go(url, done)
