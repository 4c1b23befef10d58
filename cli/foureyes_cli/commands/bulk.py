"""foureyes bulk."""

import shlex
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from foureyes.codec import exact_json
from foureyes.errors import Conflict, InvalidInput
from foureyes.text.decoding import decode
from foureyes.text.wording import counted
from foureyes_cli.client_command import Invocation, client_command
from foureyes_cli.inputs import filters
from foureyes_cli.output import terminal
from foureyes_cli.output.json_output import members, print_json

group = typer.Typer(help="Redrive, cancel or fork all the runs that a filter finds, after a preview.")


class Act(StrEnum):
    redrive = "redrive"
    cancel = "cancel"
    fork = "fork"


@group.command()
@client_command
async def preview(
    cli: Invocation,
    act: Annotated[Act, typer.Argument(help="What to do to each run.")],
    wanted: filters.RunFilters,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep it here, for `bulk apply`.")] = None,
    from_step: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="For a fork: the step to run again. By default, where each stopped."
        ),
    ] = "",
    current: Annotated[
        bool, typer.Option("--current", help="For a fork: follow the current version.")
    ] = False,
) -> None:
    """Show what would happen to each run that the filters find. It changes nothing."""
    found = await cli.client.preview_bulk(
        act.value, **wanted.for_client(), from_step=from_step, current=current
    )
    if save:
        save.write_text(exact_json.formatted(found, members, indent=1) + "\n")
    if cli.json:
        print_json(found)
        return
    rows = ([it.run_id, it.workflow, terminal.state(it.state), it.detail] for it in found.runs)
    terminal.table(
        ["RUN", "WORKFLOW", "STATE", "WHAT WOULD HAPPEN"],
        rows,
        empty="No run matches. Check the spelling of each filter.",
    )
    if count := len(found.included):
        words = ["foureyes", "bulk", "apply", str(save), *cli.options.words()]
        then = f"run `{shlex.join(words)} --reason WHY`" if save else "preview again with --save FILE"
        terminal.line(f"Nothing has changed yet. To {act} {counted(count, 'run')}, {then}.")


@group.command()
@client_command
async def apply(
    cli: Invocation,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `bulk preview --save` wrote.")],
    reason: Annotated[str, typer.Option(metavar="R", help="Why. It is recorded on each run.")],
) -> None:
    """Act on exactly the runs of a preview. If it is interrupted, run it again."""
    from foureyes.client.previews import read_preview

    try:
        data = exact_json.loads(decode(file.read_bytes()).encode())
    except ValueError as error:
        remedy = "`foureyes bulk preview --save` writes one."
        raise InvalidInput(f"{file} is not a preview, as it is not JSON: {error}. {remedy}") from None
    found = read_preview(data)
    with terminal.progress(found.act.title(), len(found.included), shown=not cli.json) as progress:
        results = await cli.client.apply_bulk(found, reason=reason, progress=progress)
    counts = Counter(it.outcome for it in results)
    summary = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(counts.items()))
    if cli.json:
        print_json(results)
    else:
        rows = ([it.run_id, terminal.state(it.outcome), it.detail] for it in results)
        terminal.table(["RUN", "OUTCOME", "DETAIL"], rows, empty="The preview includes no run.")
    if counts["refused"] or counts["interrupted"]:
        remedy = "Apply it again" if counts["interrupted"] else "Mend the causes, and make a new preview"
        raise Conflict(f"Not every run was acted on: {summary}. {remedy}. Nothing is done twice.")
    if results and not cli.json:
        terminal.line(f"{counted(len(results), 'run')}: {summary}.")
