"""What operators do: the kill switch, and cancelling, pausing, rolling back and overriding."""

import shlex
from collections.abc import Sequence
from typing import Annotated

import typer

from foureyes.client.values import Halt, Receipt
from foureyes_cli.client_command import Invocation, client_command
from foureyes_cli.commands import runs
from foureyes_cli.inputs.requests import read_json
from foureyes_cli.output import terminal
from foureyes_cli.output.changes import print_pending
from foureyes_cli.output.json_output import members, print_json
from foureyes_cli.usage import WrongUsage

_Run = Annotated[str, typer.Argument(metavar="RUN")]
_Reason = Annotated[str, typer.Option(metavar="R", help="Why. It is recorded.")]
_Workflow = Annotated[str, typer.Option(metavar="NAME", help="Only this workflow.")]
_Skill = Annotated[str, typer.Option(metavar="NAME", help="Only this skill.")]
_Everything = Annotated[bool, typer.Option("--everything", help="In every tenant of your key.")]

_OUTCOMES = {
    "stopped": "was not applied",
    "already_applied": "had been applied already",
    "unknown": "has started, and its outcome is unknown",
}


@runs.group.command()
@client_command
async def cancel(cli: Invocation, run_id: _Run, reason: _Reason) -> None:
    """Stop a run and all its steps. The receipt says what became of any effect that had started."""
    receipt = await cli.client.cancel(run_id, reason=reason)
    if all(it != "unknown" for it in receipt.effects.values()):
        await cli.client.wait(run_id)
    run = await cli.client.get_run(run_id)
    if cli.json:
        print_json({**members(run), "receipt": receipt})
    else:
        _print_receipt(receipt, "The run is cancelled.")
        terminal.line()
        runs.print_run(cli, run)


@runs.group.command()
@client_command
async def pause(cli: Invocation, run_id: _Run, reason: _Reason) -> None:
    """Let a run's running steps finish, and start no other."""
    await runs.report_act(cli, await cli.client.pause(run_id, reason=reason), "Your pause is recorded.")


@runs.group.command()
@client_command
async def resume(cli: Invocation, run_id: _Run, reason: _Reason) -> None:
    """Let a paused run go on, whoever paused it."""
    await runs.report_act(cli, await cli.client.resume(run_id, reason=reason), "Resumed. It had been:")


@runs.group.command()
@client_command
async def rollback(cli: Invocation, run_id: _Run, reason: _Reason) -> None:
    """Start a run that, once people approve it, undoes this one's effects. It prints that run."""
    await runs.report(cli, (await cli.client.roll_back(run_id, reason=reason)).run_id, wait=False)


@runs.group.command()
@client_command
async def override(
    cli: Invocation,
    step_id: Annotated[str, typer.Argument(metavar="STEP", help="Its id, as `dead-letters list` shows it.")],
    output: Annotated[str, typer.Option(metavar="JSON", help="Its result. @FILE reads a file.")],
    reason: _Reason,
) -> None:
    """Propose the result of a blocked step. A second operator must agree."""
    change = await cli.client.override(step_id, read_json(output, "--output"), reason=reason)
    if cli.json:
        print_json({"change": change})
    else:
        print_pending(cli, "The override", change, "operator")


@client_command
async def halt(
    cli: Invocation,
    reason: _Reason,
    workflow: _Workflow = "",
    skill: _Skill = "",
    everything: _Everything = False,
) -> None:
    """The kill switch: stop your tenant's steps and effects. Submits and votes are still taken, and wait."""
    _check_scope(cli, everything)
    receipt = await cli.client.halt(reason=reason, workflow=workflow, skill=skill, everything=everything)
    if cli.json:
        print_json(receipt)
    else:
        scope = [*["--workflow", workflow] * bool(workflow), *["--skill", skill] * bool(skill)]
        lift = ["foureyes", "unhalt", *scope, *["--everything"] * everything, *cli.options.words()]
        _print_receipt(receipt, ("Halted.", "bold red"))
        terminal.line("Nothing in its scope starts until:")
        terminal.line(f"  {shlex.join(lift)} --reason ''")


@client_command
async def unhalt(
    cli: Invocation,
    reason: _Reason,
    workflow: _Workflow = "",
    skill: _Skill = "",
    everything: _Everything = False,
) -> None:
    """Lift the halt that has this scope. It lists who had set it and why, and the halts that remain."""
    _check_scope(cli, everything)
    left = await cli.client.unhalt(reason=reason, workflow=workflow, skill=skill, everything=everything)
    if cli.json:
        if not left.lifted:
            terminal.note("Nothing changed. There was no halt to lift.")
    elif left.lifted:
        terminal.line("The halt is lifted. It had been set by:")
        _print_halts(cli, left.lifted)
        terminal.line()
        if left:
            terminal.line("These are still on:")
    else:
        terminal.line(terminal.nothing_changed("There was no halt to lift."))
    _print_halts(cli, left)


@client_command
async def halts(cli: Invocation) -> None:
    """List the halts that are on."""
    _print_halts(cli, await cli.client.list_halts())


def _check_scope(cli: Invocation, everything: bool) -> None:
    if everything and cli.options.tenants:
        raise WrongUsage("Pass --everything or --tenant, not both.")


def _print_receipt(receipt: Receipt, done: terminal.Span) -> None:
    terminal.line(terminal.nothing_changed(receipt.unchanged) if receipt.unchanged else done)
    terminal.line(
        ("Receipt: ", "bold"), f"{receipt.outcome.replace('_', ' ')}. Steps stopped: {receipt.stopped:,}."
    )
    for step, outcome in receipt.effects.items():
        terminal.line(f"  The effect {step} {_OUTCOMES[outcome]}.")


def _print_halts(cli: Invocation, listed: Sequence[Halt]) -> None:
    if cli.json:
        print_json(listed)
        return
    terminal.table(
        ["TENANT", "WORKFLOW", "SKILL", "SINCE", "BY", "REASON"],
        (
            [
                it.tenant,
                it.workflow or "all",
                it.skill or "all",
                terminal.when(it.halted_at),
                it.halted_by,
                it.reason,
            ]
            for it in listed
        ),
        empty="No halt is on.",
    )
