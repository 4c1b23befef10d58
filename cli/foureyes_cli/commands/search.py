"""foureyes audit search."""

from typing import Annotated

import typer

from foureyes_cli.client_command import Invocation, Limit, client_command
from foureyes_cli.commands import audit
from foureyes_cli.inputs import filters
from foureyes_cli.inputs.filters import moment
from foureyes_cli.output import terminal
from foureyes_cli.output.json_output import print_json


@client_command
async def search(
    cli: Invocation,
    principal: Annotated[str, typer.Option(metavar="NAME", help="Only what this principal did.")] = "",
    event_type: Annotated[str, typer.Option(metavar="TYPE", help="Such as vote.refused.")] = "",
    workflow: filters.Workflow = "",
    stop_reason: filters.StopReason = "",
    reference: filters.Reference = "",
    start: filters.Start = None,
    end: filters.End = None,
    position: Annotated[
        int, typer.Option(min=0, max=2**62, metavar="N", help="From this position in the log.")
    ] = 0,
    before: filters.Before = "",
    limit: Limit = None,
) -> None:
    """Find records. They come in log order or, with a workflow, a stop reason or a reference, run by run."""
    count, run_id = 0, None
    async for record in cli.client.search(
        principal=principal,
        event_type=event_type,
        workflow=workflow,
        stop_reason=stop_reason,
        reference=reference,
        since=moment(start, "--from"),
        until=moment(end, "--to"),
        start=position,
        before=before,
    ):
        if cli.json:
            print_json({**record.fields, "position": record.position})
        else:
            if record.position is None and record.run_id != run_id:
                run_id = record.run_id
                terminal.line((f"Run {record.run_id}", "bold"))
            audit.print_record(record)
        if (count := count + 1) == limit:
            return
    if not (count or cli.json):
        terminal.line("There are no such records.")
