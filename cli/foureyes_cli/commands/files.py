"""foureyes files."""

from pathlib import Path
from typing import Annotated

import typer

from foureyes.errors import Conflict, NotFound
from foureyes.files import File, files_in
from foureyes_cli.client_command import Invocation, client_command
from foureyes_cli.output import terminal
from foureyes_cli.output.json_output import members, print_json

group = typer.Typer(help="List and fetch a run's files.")

_Run = Annotated[str, typer.Argument(metavar="RUN")]


async def _files_of(cli: Invocation, run_id: str) -> list[tuple[str, File]]:
    """In the order in which they appeared, each with the field that held it."""
    story = [record async for record in cli.client.story(run_id, follow=False)]
    if altered := next((it for it in story if it.is_altered), None):
        raise Conflict(
            f"The payload of record {altered.seq} has been altered in the database, so the run's files "
            "are not known."
        )
    found = list(dict.fromkeys(each for record in story for each in files_in(record.payload)))
    if not found and (await cli.client.get_run(run_id)).is_erased:
        terminal.note("The run's business data has been erased, with any files.")
    return found


@group.command("list")
@client_command
async def list_files(cli: Invocation, run_id: _Run) -> None:
    """List the files in a run's request and outputs."""
    found = await _files_of(cli, run_id)
    if cli.json:
        return print_json([{"field": field, **members(file)} for field, file in found])
    return terminal.table(
        ["FIELD", "NAME", "BYTES", "SHA-256"],
        ([field, file.name, f"{file.size:,}", file.file_sha256] for field, file in found),
        empty="This run has no files.",
    )


@group.command()
@client_command
async def get(
    cli: Invocation,
    run_id: _Run,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The file's name, its field or its SHA-256.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="Where to write it.")],
) -> None:
    """Fetch one of a run's input or output files."""
    found = await _files_of(cli, run_id)
    named = {it.file_sha256: it for field, it in found if name in (field, it.name, it.file_sha256)}
    if not named:
        names = ", ".join(dict.fromkeys(file.name for _, file in found)) or "none"
        raise NotFound(f"The run has no file {name!r}. Its files are: {names}.")
    if len(named) > 1:
        raise Conflict(
            f"{len(named)} files match {name!r}. Give the SHA-256 that `foureyes files list` shows."
        )
    [file] = named.values()
    await cli.client.download(file, output)
    if cli.json:
        print_json(file)
    else:
        terminal.line(f"Wrote {file.name} to {output}: {file.size:,} bytes.")
