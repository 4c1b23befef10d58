"""foureyes demo."""

from foureyes_cli.output import terminal
from foureyes_cli.stop_signals import interrupt_once


def demo() -> None:
    """Take one request to its evidence, and see a forged approval refused, on a throwaway stack."""
    interrupt_once()
    terminal.line(("Starting a throwaway Postgres, a host, five workers and the sample bank...", "dim"))
    from foureyes_cli.commands.demo_story import tell
    from foureyes_local.dev_stack import LIMIT_CHANGE, DevStack

    with DevStack(None, LIMIT_CHANGE, planner=False, signed=True, report=terminal.note) as stack:
        tell(stack)
    terminal.line()
    terminal.line("The stack is gone. `foureyes dev` starts one that stays, to try this yourself.")
