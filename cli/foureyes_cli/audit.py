"""foureyes audit."""

import json
import re
from collections.abc import Collection
from typing import Annotated, Any

import typer

from foureyes.errors import NotFound
from foureyes.records import Record
from foureyes_cli import terminal
from foureyes_cli.client_command import Call, client_command
from foureyes_cli.json_output import print_json

group = typer.Typer(help="Read the records. With --json, as JSON Lines.")

_DIGEST = re.compile(r"\b([0-9a-f]{8})[0-9a-f]{56}\b")
_LARGEST = 2**62


@group.command()
@client_command
async def show(call: Call, run_id: Annotated[str, typer.Argument(metavar="RUN")]) -> None:
    """Show a run's records in order, each with its business data."""
    found = False
    async for record in call.client.records(run_id):
        found = True
        if call.json:
            print_json(_document(record))
        else:
            print_record(record)
            if record.body:
                terminal.outline({"payload": record.payload}, indent=6)
    if not found:
        raise NotFound(f"There is no run '{run_id}' in this tenant. `foureyes runs list` shows them.")


@group.command()
@client_command
async def tail(
    call: Call,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new records.")] = False,
    start: Annotated[
        int | None,
        typer.Option("--from", min=0, max=_LARGEST, metavar="POSITION", help="Start here. The first is 0."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, max=_LARGEST, metavar="N", help="The last N records or, with --from, the next N."
        ),
    ] = None,
) -> None:
    """Show the tenant's whole log in order."""
    end = None if start is None or limit is None else start + limit
    first = -(limit or 0) if start is None else start
    count = 0
    async for record in call.client.tail(first, end, follow=follow, payloads=call.json):
        if call.json:
            print_json(_document(record))
        else:
            print_record(record)
        # The log can grow between finding its end and reading up to it.
        if (count := count + 1) == limit and not follow:
            break


def _document(record: Record) -> dict[str, Any]:
    document = dict(record.fields)
    if record.position is not None:
        document["position"] = record.position
    if record.body:
        document["payload"] = record.payload
    return document


def print_record(record: Record, *, only: Collection[str] | None = None) -> None:
    """One line, with digests abridged. It starts with the record's place in the log, or else in its run."""
    in_log = record.position is not None
    data = " ".join(
        f"{name}={value if isinstance(value, str) and ' ' not in value else json.dumps(value)}"
        for name, value in record.data.items()
        if (only is None or name in only) and value not in (None, [], {})
    )
    terminal.line(
        (f"{record.position if in_log else record.seq:>4}  {record.ts[:23].replace('T', ' ')}  ", "dim"),
        f"{record.run_id or '':<25}  " if in_log else "",
        (
            f"{record.event_type:<18}  ",
            "red" if record.event_type.endswith((".refused", ".dead")) else "cyan",
        ),
        f"{record.principal:<15}  ",
        (_DIGEST.sub(r"\1", data.replace(f"{record.run_id}.", "")), "dim"),
    )
