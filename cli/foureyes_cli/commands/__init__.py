"""Every command, by name. Each module imports what is heavy only inside the command that needs it."""

import os
from collections.abc import Sequence
from typing import Annotated

import typer

from foureyes_cli import usage
from foureyes_cli.commands import (
    archives,
    audit,
    backtest,
    bench,
    bulk,
    dead_letters,
    demo,
    dev,
    erasure,
    files,
    forks,
    forms,
    gates,
    init,
    interventions,
    keys,
    login,
    notifier,
    oversight,
    people,
    planning,
    proposals,
    replay,
    responsibility,
    restoring,
    runs,
    schedules,
    sealing,
    search,
    send,
    services,
    sharing,
    signers,
    submit,
    subscriptions,
    verify,
    workflows,
)
from foureyes_cli.doctor.command import doctor

_GROUPS = {
    "runs": runs.group,
    "gates": gates.group,
    "forms": forms.group,
    "files": files.group,
    "dead-letters": dead_letters.group,
    "bulk": bulk.group,
    "subscriptions": subscriptions.group,
    "workflows": workflows.group,
    "schedules": schedules.group,
    "skills": planning.skills_group,
    "rules": planning.rules_group,
    "proposals": proposals.group,
    "people": people.group,
    "sharing": sharing.group,
    "keys": keys.group,
    "signers": signers.group,
    "holds": erasure.group,
    "audit": audit.group,
    "archives": archives.group,
}

for of_audit in (
    restoring.restored,
    restoring.accept_break,
    restoring.resume,
    sealing.export,
    sealing.status,
    search.search,
):
    audit.group.command()(of_audit)
for of_runs in (forks.fork, replay.replay, replay.explain):
    runs.group.command()(of_runs)

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
for command in (
    demo.demo,
    init.init,
    dev.dev,
    submit.submit,
    send.send,
    planning.plan,
    keys.whoami,
    keys.env,
    bench.bench,
):
    app.command()(command)
for command in (interventions.halt, interventions.unhalt, interventions.halts, responsibility.responsibility):
    app.command(rich_help_panel="Controls")(command)
app.command(rich_help_panel="Controls")(backtest.backtest)
app.command()(login.login)
app.command()(login.logout)
app.command(rich_help_panel="Evidence")(verify.verify)
app.command(rich_help_panel="Evidence")(oversight.oversight)
app.command(rich_help_panel="Evidence")(erasure.erase)
for service in (
    doctor,
    services.host,
    services.worker,
    services.console,
    services.api,
    notifier.notifier,
    services.migrate,
    services.bootstrap,
    services.rotate_witness_key,
):
    app.command(rich_help_panel="Services")(service)
for name, group in _GROUPS.items():
    app.add_typer(group, name=name)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("foureyes", version("foureyes"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A durable, auditable runtime for AI agents in regulated processes. Start with `foureyes demo`."""


def dispatch(arguments: Sequence[str]) -> int:
    """Run the command, and give its exit status."""
    # gRPC's core writes to standard error by itself, and reads this when it is imported.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    usage.check_text(arguments)
    root = typer.main.get_command(app)
    # Typer's own main function would answer Ctrl-C and a closed pipe in silence.
    try:
        with root.make_context("foureyes", usage.command_first(arguments or ["--help"], _GROUPS)) as context:
            root.invoke(context)
    except typer.Exit as exit:
        return exit.exit_code
    except typer.TyperException as error:
        where = getattr(error, "ctx", None)
        sentence = " ".join(error.format_message().split())
        raise usage.WrongUsage(
            f"{sentence}{'' if sentence.endswith(('.', '?', ')')) else '.'} "
            f"See `{where.command_path if where else 'foureyes'} --help`."
        ) from None
    return 0
