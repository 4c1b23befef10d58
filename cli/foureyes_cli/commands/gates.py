"""foureyes gates."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from foureyes.client.values import Gate
from foureyes_cli.client_command import Invocation, Limit, client_command
from foureyes_cli.commands import runs
from foureyes_cli.output import terminal
from foureyes_cli.output.json_output import print_json
from foureyes_cli.output.turns import as_outline

if TYPE_CHECKING:
    from foureyes.client.client import Choice

group = typer.Typer(help="See what waits for a person, and vote on it.")


@group.command("list")
@client_command
async def list_gates(
    cli: Invocation,
    run: Annotated[str, typer.Option("--run", metavar="RUN", help="Only this run's.")] = "",
    limit: Limit = None,
) -> None:
    """Show each open gate with its request, its whole plan and the votes so far."""
    gates = await cli.client.list_gates(run, limit=limit)
    if cli.json:
        print_json(gates)
        return
    if not gates:
        terminal.line("No gate is open.")
    for gate in gates:
        print_gate(gate)
        if gate.objection:
            terminal.line((f"  {gate.objection}", "dim"))
            terminal.line()
            continue
        vote = ["foureyes", "gates", "approve", gate.gate_id, "--digest", gate.digest, *cli.options.words()]
        terminal.line(("  To vote (or `reject`, or `request-changes`), with your reason:", "dim"))
        terminal.line(f"    {shlex.join(vote)} --reason ''")
        if gate.action:
            terminal.line(
                ("  A rejection or a request for changes goes back to the agent, with your reason.", "dim")
            )
        terminal.line()


def print_gate(gate: Gate) -> None:
    terminal.line((f"Gate {gate.gate_id}", "bold yellow"))
    seats = " and ".join(f"{count} of the group {group}" for group, count in gate.seats.items())
    votes = f"{len(gate.approvers)} of {gate.quorum}" + (
        f": {', '.join(gate.approvers)}" if gate.approvers else ""
    )
    facts = {
        "run": f"{gate.run_id}, of {gate.workflow} in {gate.tenant}",
        "requester": gate.requester,
        "request": None if gate.request == gate.subject else runs.briefly(gate.workflow, gate.request),
        "conversation": [as_outline(it, gate.gate_id) for it in gate.conversation] or None,
        "action": gate.action and f"{gate.action}, which the step {gate.asked_by} asks for",
        "arguments" if gate.action else "plan": gate.subject,
        "applied before": as_outline(gate.repeated) if gate.repeated else None,
        "digest": gate.digest,
        "needs": seats + (f", or members of {gate.escalated_to}" if gate.escalated_to else ""),
        "approvals": votes,
        "escalates": None if gate.escalated_to else terminal.when(gate.escalates_at) or None,
        "expires": terminal.when(gate.expires_at) or "never",
    }
    terminal.outline({name: value for name, value in facts.items() if value is not None}, indent=2)
    if gate.repeats:
        terminal.line(
            (f"  An earlier round applied this effect, as {gate.repeats}. This would repeat it.", "red")
        )
    if gate.is_conversation_cut:
        terminal.line(
            (
                f"  Some of the conversation is left out. See `foureyes runs conversation {gate.run_id}`.",
                "dim",
            )
        )
    runs.warn_if_altered(gate.is_altered, "The request or the plan")
    runs.hint_at_masking(gate.is_masked)
    runs.print_warnings(gate.warnings)
    if gate.obstacle:
        terminal.line((f"  {gate.obstacle}", "red"))


def _vote_command(choice: "Choice") -> Callable[..., None]:
    async def vote(
        cli: Invocation,
        gate_id: Annotated[str, typer.Argument(metavar="GATE")],
        digest: Annotated[str, typer.Option(metavar="D", help="Of the plan that you read, in full.")],
        reason: Annotated[str, typer.Option(metavar="R", help="Why. It is kept with the vote.")],
    ) -> None:
        run = await cli.client.vote(gate_id, choice, digest=digest, reason=reason)
        await runs.report_act(cli, run, f"Your vote ({choice.replace('_', ' ')}) is recorded.")

    return client_command(vote)


group.command("approve", help="Approve the plan that has this digest.")(_vote_command("approve"))
group.command("reject", help="Reject the plan, which ends the run. An action's agent is told, and goes on.")(
    _vote_command("reject")
)
group.command("request-changes", help="Send the plan back to be redone, or an action to its agent.")(
    _vote_command("request_changes")
)
