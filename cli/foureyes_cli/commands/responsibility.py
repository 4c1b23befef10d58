"""foureyes responsibility: who answers for each class of decision."""

from typing import Annotated

import typer

from foureyes.records import HOST, duty_of
from foureyes_cli.client_command import Invocation, client_command
from foureyes_cli.output import terminal
from foureyes_cli.output.json_output import print_json
from foureyes_cli.usage import WrongUsage


@client_command
async def responsibility(
    cli: Invocation,
    workflow: Annotated[str | None, typer.Argument(metavar="WORKFLOW")] = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="A run, with who acted in it.")
    ] = None,
) -> None:
    """Show who is responsible for each class of a workflow's or a run's decisions."""
    if bool(workflow) == bool(run):
        raise WrongUsage("Name a workflow, or pass --run RUN.")
    if run:
        found = await cli.client.get_run(run)
        people, actors = found.responsible, await _actors(cli, run, found.responsible)
        rows = [
            {"decisions": duty, "responsible": person, "acted": actors[duty], "on_behalf_of": found.requester}
            for duty, person in people.items()
        ]
    else:
        people = (await cli.client.get_workflow(workflow or "")).responsible
        rows = [{"decisions": duty, "responsible": person} for duty, person in people.items()]
    if cli.json:
        print_json(rows)
    else:
        cells = ([it if isinstance(it, str) else ", ".join(it) for it in row.values()] for row in rows)
        terminal.table([name.replace("_", " ").upper() for name in rows[0]], cells)


async def _actors(cli: Invocation, run_id: str, duties: dict[str, str]) -> dict[str, list[str]]:
    """The host opens every gate and ends every run, so it is named only where nobody else acted."""
    actors: dict[str, list[str]] = {duty: [] for duty in duties}
    async for record in cli.client.story(run_id, follow=False):
        duty = duty_of(record.event_type, record.fields["topic"].partition("/")[0])
        if record.principal not in actors.setdefault(duty, []):
            actors[duty].append(record.principal)
    return {duty: [it for it in acted if it != HOST] or acted for duty, acted in actors.items()}
