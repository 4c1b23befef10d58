"""foureyes subscriptions."""

from typing import Annotated

import typer

from foureyes_cli.client_command import Invocation, Limit, client_command
from foureyes_cli.output import terminal
from foureyes_cli.output.json_output import print_json

group = typer.Typer(help="See who is subscribed to what, and remove subscriptions that nobody serves.")


@group.command("list")
@client_command
async def list_subscriptions(cli: Invocation, limit: Limit = None) -> None:
    """List the subscriptions, each with its backlog."""
    subscriptions = (await cli.client.list_subscriptions())[:limit]
    if cli.json:
        print_json(subscriptions)
        return
    terminal.table(
        ["ID", "TOPIC", "AGENT TYPE", "SERVED BY", "BACKLOG", "DEAD LETTERS"],
        (
            [
                it.id,
                it.topic_type + "*" * it.is_prefix,
                it.agent_type + " (stateful)" * it.stateful,
                it.principal or "the stage's workers",
                str(it.backlog) if it.principal else "",
                str(it.dead_letters) if it.principal else "",
            ]
            for it in subscriptions
        ),
        empty="There are no subscriptions.",
    )


@group.command()
@client_command
async def remove(cli: Invocation, subscription_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Remove a subscription. The events that wait on it become dead letters."""
    abandoned = await cli.client.remove_subscription(subscription_id)
    if cli.json:
        print_json({"id": subscription_id, "abandoned": abandoned})
    else:
        terminal.line(f"{subscription_id} is removed. Events that become dead letters: {abandoned:,}.")
