"""The command that runs the notifier."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from foureyes_cli.commands.services import begin, check_client


def notifier(
    config: Annotated[
        Path, typer.Option(metavar="FILE", envvar="FOUREYES_NOTIFIER_CONFIG", help="The endpoints, in YAML.")
    ],
    state_dir: Annotated[
        Path,
        typer.Option(
            metavar="D", envvar="FOUREYES_NOTIFIER_DIR", help="For cursors and undelivered notices."
        ),
    ],
    console_url: Annotated[
        str, typer.Option(metavar="URL", envvar="FOUREYES_CONSOLE_URL", help="Where the links lead.")
    ],
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The host. Default: FOUREYES_ADDRESS.")
    ] = None,
    ready_file: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A file that exists once it follows the logs.")
    ] = None,
) -> None:
    """Tell webhooks, Slack, Teams and mailboxes about gates and runs, until SIGTERM."""
    from foureyes_workers.notifier.process import run_notifier

    begin("notifier")
    check_client(address, ready_file)
    asyncio.run(run_notifier(config, state_dir, console_url, address, ready_file))
