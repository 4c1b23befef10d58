"""foureyes audit export and audit status: the log as far as it is sealed."""

from pathlib import Path
from typing import Annotated

import typer

from foureyes.errors import FoureyesError
from foureyes.text.wording import counted
from foureyes_cli.client_command import Invocation, client_command
from foureyes_cli.inputs.filters import End, Start, moment
from foureyes_cli.inputs.note_files import read_note
from foureyes_cli.output import terminal
from foureyes_cli.output.json_output import members, print_json


@client_command
async def export(
    cli: Invocation,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.zip")],
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Only this run.")] = None,
    start: Start = None,
    end: End = None,
    live: Annotated[
        bool, typer.Option("--live", help="Only what is not archived, to verify with --archives.")
    ] = False,
    since: Annotated[
        Path | None, typer.Option(metavar="CHECKPOINT", help="Include a proof from this earlier checkpoint.")
    ] = None,
    copies: Annotated[
        str | None,
        typer.Option(
            metavar="PLACE", help="Include proofs from the checkpoints in this folder or s3:// URL."
        ),
    ] = None,
    payloads: Annotated[bool, typer.Option(help="Include the business data that you may see.")] = True,
) -> None:
    """Write a bundle of the tenant's log, a period or a run, once its records are sealed."""
    period = moment(start, "--from"), moment(end, "--to")
    count = await cli.client.export(
        output,
        run_id=run,
        since=period[0],
        until=period[1],
        live=live,
        payloads=payloads,
        extending=read_note(since),
        copies=copies,
    )
    if cli.json:
        print_json({"path": str(output), "records": count})
    else:
        terminal.line(f"Wrote {counted(count, 'record')} to {output}. Check it with `foureyes verify`.")


@client_command
async def status(cli: Invocation) -> None:
    """Show how far the log is sealed. It exits 1 on an alarm, or if copying or stamping fails."""
    log = await cli.client.get_log()
    if cli.json:
        print_json({**members(log), "lag": log.size - log.sealed})
    else:
        when = f", as of {terminal.when(log.sealed_at)}" if log.sealed_at else ""
        terminal.line(f"{log.sealed:,} of {log.size:,} records are sealed{when}.")
        for count, how in ((log.copied, "copied"), (log.stamped, "stamped")):
            if count is not None:
                terminal.line(f"{count:,} are under a {how} checkpoint.")
    if log.alarm:
        raise FoureyesError(
            f"The audit agent refuses to seal this log: {log.alarm}. If the database was restored, "
            "the way on is `foureyes audit accept-break`."
        )
    if faults := [it for it in (log.copy_fault, log.stamp_fault) if it]:
        raise FoureyesError(" ".join([*faults, "Sealing goes on, and the audit agent keeps trying."]))
