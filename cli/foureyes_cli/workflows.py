"""foureyes workflows."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from foureyes.errors import NotFound
from foureyes.values import PublishedWorkflow
from foureyes_cli import terminal
from foureyes_cli.client_command import Call, Json, client_command, several_tenant_command
from foureyes_cli.json_output import members, print_json

if TYPE_CHECKING:
    from foureyes.workflow.builder import Workflow

group = typer.Typer(help="Check, publish and read workflow definitions.")

AppModule = Annotated[str, typer.Option("--app", metavar="MODULE", help="The module that holds the App.")]
Only = Annotated[str | None, typer.Argument(metavar="NAME", help="Only this one of the app's workflows.")]


@group.command()
def validate(app: AppModule, name: Only = None, json: Json = False) -> None:
    """Check an app's workflows as the host will. Needs no host."""
    from foureyes.workflow.definition import version_of

    versions = {each.name: version_of(each.definition().canonical()) for each in _load(app, name)}
    if json:
        print_json([{"name": name, "version": version} for name, version in versions.items()])
        return
    for name, version in versions.items():
        terminal.line((name, "bold"), f" is valid. Its version is {version}.")


@group.command()
@several_tenant_command
async def publish(call: Call, app: AppModule, name: Only = None) -> None:
    """Make an app's workflows the versions that new runs start with, in each --tenant."""
    workflows = _load(app, name)
    clients = [call.client.for_tenant(tenant) for tenant in call.options.tenants or [""]]
    _print_list(call, [await client.publish_workflow(each) for client in clients for each in workflows])


@group.command("list")
@client_command
async def list_workflows(call: Call) -> None:
    """List the published workflows."""
    _print_list(call, await call.client.list_workflows())


@group.command()
@client_command
async def show(call: Call, name: Annotated[str, typer.Argument(metavar="NAME")]) -> None:
    """Show a published workflow. --json adds its schemas."""
    workflow = await call.client.get_workflow(name)
    if call.json:
        print_json(workflow)
        return
    terminal.line((f"Workflow {workflow.name}", "bold"), f" in {workflow.tenant}")
    nodes = {
        node["name"]: {
            field: value
            for field, value in node.items()
            if field not in ("name", "output_schema") and value not in (None, "", [])
        }
        for node in workflow.definition["nodes"]
    }
    facts = {
        "version": workflow.version,
        "owner": workflow.owner,
        "topic": workflow.topic,
        "published": f"{terminal.when(workflow.published_at)} by {workflow.published_by}",
        "nodes": nodes,
    }
    terminal.outline(facts, indent=2)


def _load(reference: str, name: str | None) -> list["Workflow"]:
    """All are checked first, so that a bad one does not leave the app half published."""
    from foureyes.app import load_app

    with redirect_stdout(sys.stderr):  # What an app prints on import would spoil --json.
        workflows = load_app(reference).workflows
    chosen = [workflow for workflow in workflows if name in (None, workflow.name)]
    if not chosen:
        names = ", ".join(workflow.name for workflow in workflows)
        raise NotFound(
            f"The app '{reference}' has no workflow '{name}'. It has {names}."
            if workflows
            else f"The app '{reference}' has no workflows. Declare one with `app.workflow`."
        )
    for workflow in chosen:
        workflow.definition()
    return chosen


def _print_list(call: Call, workflows: Sequence[PublishedWorkflow]) -> None:
    if call.json:
        print_json([members(workflow, without=["definition"]) for workflow in workflows])
        return
    terminal.table(
        ["WORKFLOW", "TENANT", "VERSION", "OWNER", "PUBLISHED", "BY"],
        (
            [it.name, it.tenant, it.version[:12], it.owner, terminal.when(it.published_at), it.published_by]
            for it in workflows
        ),
        empty="No workflow is published. `foureyes workflows publish --app MODULE` publishes an app's.",
    )
