"""Telling a proposer what a second person must now do."""

import shlex

from foureyes.client.values import Change
from foureyes_cli.client_command import Invocation
from foureyes_cli.output import terminal


def print_pending(cli: Invocation, what: str, change: Change, role: str = "administrator") -> None:
    """The command that it prints shows the whole change, and how to agree to it."""
    words = [
        "--run",
        change.run_id,
        "--tenant",
        change.tenant,
        *cli.options.words(identity=False, tenants=False),
    ]
    terminal.line(f"{what} waits for a second {role}, who can read it and agree with:")
    terminal.line(f"  {shlex.join(['foureyes', 'gates', 'list', *words])}")
