"""The report on oversight: all workflows side by side, one in detail, and each person for auditors."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from starlette.responses import Response

from foureyes import Oversight, WorkflowFigures
from foureyes.errors import InvalidInput
from foureyes.net.web import attachment
from foureyes.oversight import wording
from foureyes.oversight.spreadsheet import write_csv
from foureyes.text.charts import Bar
from foureyes.text.times import read_moment, read_zone
from foureyes_console.visit import Visit, action, page

_TRENDS: dict[str, Callable[[WorkflowFigures], int]] = {
    "Runs started": lambda it: it.started,
    "Gates decided": lambda it: it.gates.decided,
    "Gates overturned": lambda it: it.gates.overturned,
    "Tokens": lambda it: it.tokens,
}


@page("/oversight")
async def show(visit: Visit) -> Response:
    form = {"workflows": await visit.client.list_workflows(), "by": _by(visit)}
    try:
        trends = _trends(await _report(visit, by=_by(visit))) if visit.text("workflow") else {}
        report = await _report(visit, people=_asks_for_people(visit))
    except InvalidInput as error:
        return visit.show("oversight", error, report=None, **form)
    period = [_day(it, report.zone, "%d %b %Y, %H:%M") for it in (report.since, report.until)]
    return visit.show("oversight", report=report, period=period, trends=trends, wording=wording, **form)


@action("/oversight/download")
async def download(visit: Visit) -> Response:
    people = _asks_for_people(visit)
    report = await _report(visit, by=_by(visit), people=people)

    async def write(path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, report, people=people)

    first = _day(report.since, report.zone, "%Y%m%d")
    return await attachment(
        f"foureyes-{visit.tenant}-{'people' if people else 'oversight'}-{first}.csv", write
    )


def _by(visit: Visit) -> str:
    return visit.text("by") or "day"


def _asks_for_people(visit: Visit) -> bool:
    """Only a form may, since the read is recorded."""
    return "people" in visit.form


async def _report(visit: Visit, *, by: str = "", people: bool = False) -> Oversight:
    clocks = read_zone(zone := visit.text("zone") or "UTC")
    return await visit.client.get_oversight(
        since=read_moment(visit.text("since"), "'From'", zone=clocks),
        until=read_moment(visit.text("until"), "'Before'", zone=clocks),
        by=by,
        zone=zone,
        workflow=visit.text("workflow"),
        people=people,
    )


def _trends(report: Oversight) -> dict[str, list[Bar]]:
    """Of its one workflow, with the periods in which nothing happened."""
    found = {it.since: it for it in report.workflows}
    labelled = [(_day(it, report.zone, "%d %b %Y"), found.get(it)) for it in report.periods]
    return {
        title: [(label, measure(it) if it else 0) for label, it in labelled]
        for title, measure in _TRENDS.items()
    }


def _day(moment: str, zone: str, form: str) -> str:
    return datetime.fromisoformat(moment).astimezone(read_zone(zone)).strftime(form).removesuffix(", 00:00")
