"""foureyes workflows."""

import sys
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout
from json import dumps, loads
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foureyes.client.values import PublishedWorkflow
from foureyes.errors import Conflict, InvalidInput, NotFound
from foureyes_cli.client_command import (
    CommonOptions,
    Invocation,
    Json,
    client_command,
    or_offline,
    several_tenant_command,
)
from foureyes_cli.commands import publishing
from foureyes_cli.output import terminal
from foureyes_cli.output.changes import print_pending
from foureyes_cli.output.json_output import members, print_json
from foureyes_cli.output.unadvertised import warn_of_steps
from foureyes_cli.usage import WrongUsage

if TYPE_CHECKING:
    from foureyes.workflow.definition import Definition

group = typer.Typer(help="Check, publish and read workflow definitions.")

Files = Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", help="Workflows in YAML or JSON.")]
AppModule = Annotated[
    str | None, typer.Option("--app", metavar="MODULE", help="The App's module, or a gateway's file.")
]
Only = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="Only this one of the app's workflows.")
]


@group.command()
def validate(files: Files = None, app: AppModule = None, name: Only = None, json: Json = False) -> None:
    """Check workflow files, or an app's workflows, as the host will. Needs no host."""
    definitions = _load(files or [], app, name)
    if json:
        print_json([{"name": it.name, "version": publishing.version(it)} for it in definitions])
        return
    for each in definitions:
        terminal.line((each.name, "bold"), f" is valid. Its version is {publishing.version(each)}.")
        if children := ", ".join(publishing.unpinned_children(each)):
            terminal.line(f"  Publishing checks it against {children}, and pins that in another version.")


@group.command()
@several_tenant_command
async def publish(cli: Invocation, files: Files = None, app: AppModule = None, name: Only = None) -> None:
    """Propose workflow files, or an app's workflows, as the versions for new runs, in each --tenant."""
    definitions = {it.name: it for it in publishing.children_first(_load(files or [], app, name))}
    proposals = []
    for tenant in cli.options.tenants or [""]:
        client = cli.client.for_tenant(tenant)
        async for proposal in publishing.propose(client, [*definitions.values()]):
            await warn_of_steps(client, definitions[proposal.name], tenant)
            proposals.append(proposal)
            if not cli.json:
                _print_proposal(cli, proposal, definitions)
        if app and not name:
            from foureyes_local.publishing import left_out

            for tool in await left_out(client, [*definitions.values()]):
                terminal.note(
                    f"Warning: the tool {tool} is published, and is not in {app}. Unless another gateway "
                    f"has it, run `foureyes workflows retire {tool}`."
                )
    if cli.json:
        print_json(proposals)
    if held := dict.fromkeys(it.name for it in proposals if it.waits_for):
        children = dict.fromkeys(
            child for it in proposals for child, change in it.waits_for.items() if change
        )
        raise Conflict(
            f"Not proposed yet: {', '.join(held)}. Once a second administrator has decided on "
            f"{', '.join(children)}, run this command again."
        )


def _print_proposal(cli: Invocation, proposal: publishing.Proposal, given: Collection[str]) -> None:
    if proposal.change:
        print_pending(cli, f"Publishing {proposal.name}", proposal.change)
    elif not proposal.waits_for:
        terminal.line(f"{proposal.name} is published at this version already.")
    for child, change in proposal.waits_for.items():
        terminal.line(f"{proposal.name} runs {child}, and must wait to pin the new version of that.")
        if change and child not in given:
            print_pending(cli, f"Publishing {child}", change)


@group.command()
@client_command
async def retire(cli: Invocation, name: Annotated[str, typer.Argument(metavar="NAME")]) -> None:
    """Let no new run of a workflow start, until it is published again. Its open runs go on."""
    await cli.client.retire_workflow(name)
    if cli.json:
        print_json({"retired": name})
    else:
        terminal.line(f"{name} is retired. Its open runs go on, unless an operator cancels them.")


@group.command("list")
@client_command
async def list_workflows(cli: Invocation) -> None:
    """List the published workflows."""
    _print_list(cli, await cli.client.list_workflows())


def _show_unpublished(options: CommonOptions, name: str, app: str | None, mermaid: bool, yaml: bool) -> bool:
    """A file or an app is shown with no host and no key. No workflow's name has a dot or a slash."""
    if options.json + mermaid + yaml > 1:
        raise WrongUsage("Pass only one of --json, --mermaid and --yaml.")
    if app is None and "." not in name and "/" not in name:
        return False
    [definition] = _load([Path(name)], None, None) if app is None else _load([], app, name)
    facts = {"version": publishing.version(definition), "owner": definition.owner}
    if options.json:
        print_json({"name": definition.name, **facts, "definition": loads(definition.canonical())})
    else:
        _print_definition(definition, f" in {app or name}", facts, mermaid=mermaid, yaml=yaml)
    return True


@group.command()
@or_offline(_show_unpublished)
@client_command
async def show(
    cli: Invocation,
    name: Annotated[str, typer.Argument(metavar="NAME|FILE")],
    app: AppModule = None,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
    yaml: Annotated[bool, typer.Option("--yaml", help="Print a file that has the same version.")] = False,
) -> None:
    """Show a published workflow, a file, or one of an app's workflows. --json and --yaml add its schemas."""
    workflow = await cli.client.get_workflow(name)
    if cli.json:
        print_json(workflow)
        return
    from foureyes.workflow.definition import Definition

    facts = {
        "version": workflow.version,
        "owner": workflow.owner,
        "topic": workflow.topic,
        "published": f"{terminal.when(workflow.published_at)} by {workflow.published_by}",
    }
    definition = Definition.from_data(workflow.definition)
    _print_definition(definition, f" in {workflow.tenant}", facts, mermaid=mermaid, yaml=yaml)


@group.command()
def schema(json: Json = False) -> None:
    """Print the JSON Schema of a workflow file, for editors and other tools."""
    from foureyes.workflow.file_schema import file_schema

    print(dumps(file_schema(), indent=None if json else 2))


def _load(files: Sequence[Path], app: str | None, name: str | None) -> list["Definition"]:
    """All are checked first, so that a bad one does not leave the others half published."""
    if not files and app is None:
        raise WrongUsage("Name a workflow file, or pass --app MODULE.")
    if name is not None and app is None:
        raise WrongUsage("--name picks one of an app's workflows, so it needs --app MODULE.")
    from foureyes.workflow.files import load_workflow

    found = [(str(file), load_workflow(file)) for file in files]
    if app is not None:
        found += [(f"the app '{app}'", each) for each in _of_app(app, name)]
    origins: dict[str, str] = {}
    for origin, definition in found:
        if definition.name in origins:
            raise InvalidInput(
                f"The workflow '{definition.name}' is in both {origins[definition.name]} and {origin}. "
                "Keep one."
            )
        origins[definition.name] = origin
    return [definition for _, definition in found]


def _of_app(reference: str, name: str | None) -> list["Definition"]:
    from foureyes.workflow.loading import load_app

    with redirect_stdout(sys.stderr):  # What an app prints on import would spoil --json.
        definitions = load_app(reference).definitions()
    chosen = [each for each in definitions if name in (None, each.name)]
    if not chosen:
        names = ", ".join(each.name for each in definitions)
        raise NotFound(
            f"The app '{reference}' has no workflow '{name}'. It has {names}."
            if definitions
            else f"The app '{reference}' has no workflows. Declare one with `app.workflow`."
        )
    return chosen


def _print_definition(
    definition: "Definition", origin: str, facts: dict[str, str], *, mermaid: bool, yaml: bool
) -> None:
    from foureyes.workflow.mermaid import as_mermaid
    from foureyes.workflow.yaml_text import as_data, as_yaml

    if mermaid or yaml:
        # These are files, so they are UTF-8 in every locale. Both spell out what a terminal would act on.
        sys.stdout.buffer.write((as_mermaid if mermaid else as_yaml)(definition).encode())
        return
    nodes = {
        node.name: {
            field: value
            for field, value in as_data(node, defaults=True).items()
            if field not in ("name", "input_schema", "output_schema") and value not in (None, "", [])
        }
        for node in definition.nodes
    }
    bounds = {name: most for name, most in as_data(definition.bounds, defaults=True).items() if most}
    terminal.line((f"Workflow {definition.name}", "bold"), origin)
    terminal.outline({**facts, "bounds": bounds, "nodes": nodes}, indent=2)


def _print_list(cli: Invocation, workflows: Sequence[PublishedWorkflow]) -> None:
    if cli.json:
        print_json([members(workflow, without=["definition"]) for workflow in workflows])
        return
    terminal.table(
        ["WORKFLOW", "TENANT", "VERSION", "OWNER", "PUBLISHED", "BY"],
        (
            [it.name, it.tenant, it.version[:12], it.owner, terminal.when(it.published_at), it.published_by]
            for it in workflows
        ),
        empty="No workflow is published. `foureyes workflows publish` takes files, or --app MODULE.",
    )
