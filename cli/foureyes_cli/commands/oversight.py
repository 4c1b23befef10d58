"""foureyes oversight."""

from collections.abc import Mapping
from datetime import datetime, tzinfo
from math import ceil
from pathlib import Path
from typing import Annotated

import typer

from foureyes.errors import NotFound
from foureyes.oversight import wording
from foureyes.oversight.figures import Oversight, WorkflowFigures
from foureyes.oversight.spreadsheet import write_csv
from foureyes.records import HOST_WORKFLOWS
from foureyes.text.times import read_moment, read_zone
from foureyes_cli.client_command import Invocation, client_command
from foureyes_cli.inputs import filters
from foureyes_cli.output import terminal
from foureyes_cli.output.json_output import print_json
from foureyes_cli.usage import WrongUsage
from foureyes_local.private_files import replacing

_BAR_CHARS = 30
_QUICK = "APPROVED IN UNDER 15 S"


@client_command
async def oversight(
    cli: Invocation,
    workflow: filters.Workflow = "",
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Default: 30 days before the end.")
    ] = None,
    end: filters.End = None,
    by: Annotated[str, typer.Option(metavar="day|week|month", help="A row for each of these.")] = "",
    zone: Annotated[
        str, typer.Option("--zone", metavar="ZONE", help="Of dates and periods, such as Europe/London.")
    ] = "UTC",
    people: Annotated[
        bool, typer.Option("--people", help="Add each person's votes. It needs an auditor, and is recorded.")
    ] = False,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the workflows' rows, or else the people's.")
    ] = None,
) -> None:
    """Report each workflow's volumes, outcomes, time at gates, rejections, amendments and model cost."""
    clocks = read_zone(zone)
    since, until = (
        read_moment(start, "--from", WrongUsage, clocks),
        read_moment(end, "--to", WrongUsage, clocks),
    )
    report = await cli.client.get_oversight(
        since=since, until=until, by=by, zone=zone, workflow=workflow, people=people
    )
    if workflow and not report.workflows:
        known = {*HOST_WORKFLOWS, *(it.name for it in await cli.client.list_workflows())}
        if workflow not in known:
            raise NotFound(f"There is no workflow {workflow[:70]!r}. `foureyes workflows list` shows them.")
    if csv:
        with replacing(csv) as file:
            write_csv(file, report, people=people)
    if cli.json:
        print_json(report)
        return
    terminal.line(f"From {_local(report.since, clocks)} up to {_local(report.until, clocks)}, {zone}.")
    _print_workflows(report, clocks)
    for it in () if by else report.workflows:
        _print_details(it)
    if people:
        _print_people(report, clocks)


def _print_workflows(report: Oversight, clocks: tzinfo) -> None:
    overturned = "OVERTURNED", "OF AGENT-APPROVED", "OF SPOT CHECKS"
    headings = "FROM", "WORKFLOW", "STARTED", "FINISHED", *overturned, _QUICK, "MODEL COST"
    rows: list[list[terminal.Span]] = [
        [
            *(_local(it.since, clocks), it.workflow, f"{it.started:,}", f"{it.finished:,}"),
            *map(wording.overturned, (it.gates, it.agent_approved, it.spot_checks)),
            _quick(it.approval_times),
            wording.cost(it),
        ]
        for it in report.workflows
    ]
    terminal.table(headings, rows, empty="Nothing happened in that time.")


def _print_details(it: WorkflowFigures) -> None:
    terminal.line()
    terminal.line((it.workflow, "bold"))
    if warning := wording.warning(it):
        terminal.line((warning, "bold red"))
    terminal.line(f"Runs that ended: {_listed(wording.endings(it))}")
    terminal.line(f"Gates that needed nobody: {it.needed_nobody:,}")
    for title, gates in {
        "Gates that needed people": it.gates,
        "  After an agent's approval": it.agent_approved,
        "  As spot checks": it.spot_checks,
    }.items():
        counts = [("opened", gates.opened), ("escalated", gates.escalated), *wording.outcomes(gates)]
        terminal.line(f"{title}: {_listed(counts)}")
    if (most := max(it.approval_times.values())) or it.gates.decided:
        bands = zip(wording.banded(it.approval_times), it.decision_times.values(), strict=True)
        rows = (
            (band, f"{decided:,}", f"{count:,}", "#" * ceil(count * _BAR_CHARS / (most or 1)))
            for (band, count), decided in bands
        )
        terminal.table(("TIME SINCE OPENING", "GATES DECIDED", "APPROVALS", ""), rows)


def _listed(counts: list[tuple[str, int]]) -> str:
    return ", ".join(f"{count:,} {name.lower()}" for name, count in counts if count) or "0"


def _print_people(report: Oversight, clocks: tzinfo) -> None:
    headings = "FROM", "WORKFLOW", "PERSON", "APPROVED", "AMENDED", "REJECTED", "SENT BACK", _QUICK
    rows: list[list[terminal.Span]] = [
        [
            *(_local(it.since, clocks), it.workflow, it.person),
            *(f"{count:,}" for count in (it.approved, it.amended, it.rejected, it.changes_requested)),
            _quick(it.approval_times),
        ]
        for it in report.people
    ]
    terminal.line()
    terminal.table(headings, rows, empty="Nobody voted.")


def _quick(times: Mapping[str, int]) -> terminal.Span:
    return wording.quick_share(times), "bold red" if wording.is_hasty(times) else ""


def _local(moment: str, clocks: tzinfo) -> str:
    return f"{datetime.fromisoformat(moment).astimezone(clocks):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
