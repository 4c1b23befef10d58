"""foureyes people."""

from typing import Annotated

import typer

from foureyes.client.people import Removal
from foureyes.text.wording import counted
from foureyes_cli.client_command import Invocation, client_command
from foureyes_cli.output import terminal
from foureyes_cli.output.changes import print_change
from foureyes_cli.output.json_output import members, print_json
from foureyes_cli.usage import WrongUsage

group = typer.Typer(help="List who has access, remove a leaver, and let one back.")

_Principal = Annotated[str, typer.Argument(metavar="PRINCIPAL", help="As `foureyes people list` shows it.")]
_Reason = Annotated[str, typer.Option(metavar="R", help="Why. It is kept in the records.")]


@group.command("list")
@client_command
async def list_people(cli: Invocation) -> None:
    """List those who have a key or have signed in, and those who were removed."""
    people = await cli.client.list_people()
    if cli.json:
        print_json(people)
        return
    terminal.table(
        ["PRINCIPAL", "ROLES", "GROUPS", "KEYS", "SIGNING KEYS", "SIGNS IN", "OFFICES", "REMOVED"],
        (
            [
                it.principal,
                ",".join(it.roles),
                ",".join(it.groups),
                str(len(it.keys)),
                str(len(it.signing_keys)),
                "yes" * it.signs_in,
                ",".join(it.offices),
                f"{terminal.when(it.removed_at)} by {it.removed_by}" if it.removed_by else "",
            ]
            for it in people
        ),
    )


@group.command()
@client_command
async def remove(
    cli: Invocation,
    principal: _Principal,
    reason: _Reason = "",
    preview: Annotated[bool, typer.Option("--preview", help="Only say what it would do.")] = False,
) -> None:
    """End a leaver's keys, signing keys and sign-in at once, in each of your tenants or in --tenant."""
    if not (preview or reason.strip()):
        raise WrongUsage("A removal needs a --reason. To see what it would do first, pass --preview.")
    client = cli.client
    removal = await (
        client.preview_removal(principal) if preview else client.remove_person(principal, reason=reason)
    )
    if cli.json:
        print_json({**members(removal), "is_preview": preview})
    else:
        _print_removal(removal, is_preview=preview)


@group.command()
@client_command
async def reinstate(cli: Invocation, principal: _Principal, reason: _Reason) -> None:
    """Propose to let a leaver sign in, and be given keys, again."""
    print_change(cli, "Their return", await cli.client.reinstate_person(principal, reason=reason))


def _print_removal(it: Removal, *, is_preview: bool) -> None:
    where = " and ".join(it.tenants)
    ended = f"{counted(len(it.keys), 'key')}, {counted(len(it.signing_keys), 'signing key')} and any sign-in"
    if it.unchanged:
        terminal.line(terminal.nothing_changed(it.unchanged))
    elif is_preview:
        terminal.line(f"Nothing has changed. Removing {it.principal} from {where} would end {ended}.")
    else:
        terminal.line(f"{it.principal} is removed from {where}. That has ended {ended}.")
    for warning in it.warnings:
        terminal.line(("Warning: ", "yellow"), f"{warning.tenant}: " * (len(it.tenants) > 1), warning.text)
    if not it.warnings:
        terminal.line("They leave no duty or gate vacant.")
