"""foureyes bench."""

from typing import Annotated

import typer

from foureyes_cli.client_command import Json
from foureyes_cli.output import terminal
from foureyes_cli.output.json_output import members, print_json
from foureyes_cli.stop_signals import interrupt_once


def bench(
    runs: Annotated[int, typer.Option(min=1, max=10_000_000, metavar="N", help="For throughput.")] = 5_000,
    concurrency: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="Runs in flight.")] = 512,
    latency_runs: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="One at a time.")] = 200,
    database_url: Annotated[
        str | None, typer.Option(metavar="URL", help="An empty database to use, not a private Postgres.")
    ] = None,
    json: Json = False,
) -> None:
    """Measure runs of four no-op steps, on a stack of its own, after 200 to warm up."""
    interrupt_once()
    import uvloop

    from foureyes_local.bench import APP, check_empty, measure, worker_settings
    from foureyes_local.dev_stack import DevStack

    if database_url:
        uvloop.run(check_empty(database_url))
    settings = worker_settings(concurrency)
    with DevStack(None, APP, database_url=database_url, env=settings, report=terminal.note) as stack:
        figures = uvloop.run(measure(stack, runs, concurrency, latency_runs))
    if json:
        print_json(figures)
    else:
        terminal.outline(members(figures))
