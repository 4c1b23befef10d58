"""foureyes runs fork."""

from typing import Annotated

import typer

from foureyes.client.forks import ForkPreview
from foureyes.errors import Conflict
from foureyes_cli.client_command import Invocation, client_command
from foureyes_cli.commands import runs
from foureyes_cli.output import terminal
from foureyes_cli.output.json_output import members, print_json
from foureyes_cli.usage import WrongUsage


@client_command
async def fork(
    cli: Invocation,
    run_id: Annotated[str, typer.Argument(metavar="RUN")],
    from_step: Annotated[
        str, typer.Option(metavar="NAME", help="The step to run again. By default, where the run stopped.")
    ] = "",
    current: Annotated[
        bool, typer.Option("--current", help="Follow the workflow's current version, and not the run's own.")
    ] = False,
    reason: Annotated[str, typer.Option(metavar="R", help="Why. It is recorded.")] = "",
    key: Annotated[str, typer.Option(metavar="K", help="The same run and key give the same fork.")] = "",
    preview: Annotated[bool, typer.Option("--preview", help="Only say what it would do.")] = False,
    wait: runs.Wait = False,
) -> None:
    """Run a run again from a step, as a new run that keeps the earlier outputs. An open run is cancelled."""
    if preview:
        found = await cli.client.preview_fork(run_id, from_step=from_step, current=current, key=key)
        if found.refusal and not cli.json:
            raise Conflict(found.refusal)
        return print_json(found) if cli.json else _print_preview(found)
    if not reason:
        raise WrongUsage("Say why, with --reason. To see what a fork would do, add --preview.")
    made = await cli.client.fork(run_id, reason=reason, from_step=from_step, current=current, key=key)
    if wait:
        await cli.client.wait(made.run_id)
    run = await cli.client.get_run(made.run_id)
    if cli.json:
        return print_json({**members(run), "unchanged": made.unchanged})
    if made.unchanged:
        terminal.line(terminal.nothing_changed(made.unchanged))
    return runs.print_run(cli, run)


def _print_preview(it: ForkPreview) -> None:
    if it.fork_id:
        terminal.line(f"That key has made the fork {it.fork_id} already.")
        return
    terminal.line((f"A fork of {it.run_id} would:", "bold"))
    facts = {
        "cancel": "that run, which is still open" if it.cancels else None,
        "follow": f"version {(it.version or '')[:12]}",
        "keep": ", ".join(it.kept) or "only the request",
        "run": ", ".join(it.redone),
        "repeat, if a person approves": ", ".join(it.repeats) or None,
        "need": "a person at every gate, whatever the tier" if it.needs_person else None,
    }
    terminal.outline({name: value for name, value in facts.items() if value is not None}, indent=2)
