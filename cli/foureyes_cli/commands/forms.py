"""foureyes forms."""

from typing import TYPE_CHECKING, Annotated

import typer

from foureyes.errors import NotFound
from foureyes.ids import StepId
from foureyes_cli.client_command import Invocation, Limit, client_command
from foureyes_cli.commands import runs
from foureyes_cli.inputs import filters
from foureyes_cli.inputs.requests import FileOptions, InputOption, required_input
from foureyes_cli.output import terminal
from foureyes_cli.output.json_output import print_json

if TYPE_CHECKING:
    from foureyes.client.waits import OpenForm

group = typer.Typer(help="See what runs ask of people, and answer.")

FormId = Annotated[str, typer.Argument(metavar="FORM")]


@group.command("list")
@client_command
async def list_forms(
    cli: Invocation,
    run: Annotated[str, typer.Option("--run", metavar="RUN", help="Only this run's.")] = "",
    mine: Annotated[bool, typer.Option("--mine", help="Only those that you may fill in.")] = False,
    limit: Limit = None,
    search: filters.OpenSearch = "",
    workflow: filters.Workflow = "",
    group: filters.Group = "",
    after: Annotated[str, typer.Option(metavar="FORM", help="The next page: the last form's id.")] = "",
) -> None:
    """List the open forms, oldest run first."""
    forms = await cli.client.list_forms(
        run, mine=mine, limit=limit, after=after, search=search, workflow=workflow, group=group
    )
    if cli.json:
        return print_json(forms)
    is_narrowed = bool(search or workflow or group or after)
    return terminal.table(
        ["FORM", "WORKFLOW", "FOR", "EXPIRES", "ABOUT", "ASKS"],
        (
            [
                it.form_id,
                it.workflow,
                _asked_of(it),
                terminal.when(it.expires_at) or "never",
                it.title or "",
                it.prompt,
            ]
            for it in forms
        ),
        empty=f"No form {'matches' if is_narrowed else 'is open'}{' for you' * mine}.",
    )


@group.command()
@client_command
async def show(cli: Invocation, form_id: FormId) -> None:
    """Show an open form: what it asks, about what, and the JSON Schema of an answer."""
    id = StepId.parse(form_id)
    forms = await cli.client.list_forms(id.run_id) if id and id.run_id else []
    if (form := next((it for it in forms if it.form_id == form_id), None)) is None:
        raise NotFound(f"There is no open form {form_id[:120]!r}. `foureyes forms list` shows the open ones.")
    if cli.json:
        return print_json(form)
    terminal.line((f"Form {form.form_id}", "bold yellow"))
    facts = {
        "title": None if form.title == form.request else form.title,
        "run": f"{form.run_id}, of {form.workflow} in {form.tenant}",
        "requester": form.requester,
        "request": None if form.request == form.subject else form.request,
        "about": form.subject,
        "asks": form.prompt or None,
        "for": _asked_of(form),
        "expires": terminal.when(form.expires_at) or "never",
        "schema": form.schema,
    }
    terminal.outline({name: value for name, value in facts.items() if value is not None}, indent=2)
    runs.warn_if_altered(form.is_altered, "The request or what the form is about")
    runs.hint_at_masking(form.is_masked)
    if form.objection:
        return terminal.line((f"  {form.objection}", "dim"))
    terminal.line(("  Whoever fills it in can no longer approve in this run.", "dim"))
    return runs.print_next(cli, "forms", "fill", form.form_id, "--input", "")


@group.command()
@client_command
async def fill(
    cli: Invocation, form_id: FormId, document: InputOption = None, files: FileOptions = None
) -> None:
    """Answer a form. You can then no longer approve in its run."""
    run = await cli.client.fill(form_id, await required_input(cli, document, files, "answer"))
    await runs.report_act(cli, run, "Your answer is recorded.")


def _asked_of(form: "OpenForm") -> str:
    return form.person or f"the group {form.group}"
