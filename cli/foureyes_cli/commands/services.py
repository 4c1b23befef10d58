"""The commands that a deployment runs: host, worker, console, api, migrate and bootstrap."""

import asyncio
import gc
import os
import threading
from collections.abc import Coroutine
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from foureyes import limits
from foureyes_cli.client_command import Json
from foureyes_cli.output import terminal
from foureyes_cli.output.json_output import print_json
from foureyes_cli.output.token_files import new_token_file
from foureyes_cli.usage import WrongUsage

_TIDYING_SECONDS = 3

Address = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="The host. Default: FOUREYES_ADDRESS.")
]
DatabaseUrl = Annotated[
    str, typer.Option(metavar="URL", envvar="FOUREYES_DATABASE_URL", help="The Postgres database.")
]
WitnessFolder = Annotated[
    Path | None,
    typer.Option(metavar="D", envvar="FOUREYES_WITNESS_DIR", help="The audit agent's own volume."),
]


def host(
    database_url: DatabaseUrl = "",
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Default: FOUREYES_LISTEN, or 127.0.0.1:50051.")
    ] = None,
) -> None:
    """Serve clients and workers from a migrated database, until SIGTERM."""
    from foureyes_host.api.server import serve
    from foureyes_host.settings import HostSettings

    begin("host")
    _run_service(serve(HostSettings.load(database_url=_required(database_url), listen=listen)))


def worker(
    role: Annotated[
        str, typer.Option("--role", metavar="ROLE", help="One of the app's roles, audit or plan.")
    ],
    app: Annotated[
        str | None, typer.Option(metavar="MODULE", help="The App's module, or a gateway's file.")
    ] = None,
    address: Address = None,
    concurrency: Annotated[
        int,
        typer.Option(
            min=1,
            max=limits.WORKER_CONCURRENCY,
            metavar="N",
            envvar="FOUREYES_CONCURRENCY",
            help="Steps at once.",
        ),
    ] = 64,
    drain_seconds: Annotated[
        int, typer.Option(min=0, metavar="S", help="How long running steps get after SIGTERM.")
    ] = 30,
    ready_file: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A file that exists while the worker is connected.")
    ] = None,
    witness_dir: WitnessFolder = None,
) -> None:
    """Run one role's steps, until SIGTERM. Its key is FOUREYES_TOKEN or FOUREYES_TOKEN_FILE."""
    from foureyes.records import AUDIT, PLAN

    if app is None and role not in (AUDIT, PLAN):
        raise WrongUsage(
            f"The role '{role}' needs --app MODULE. Only '{AUDIT}' and '{PLAN}' run without one."
        )

    from foureyes.workflow.loading import load_app
    from foureyes_workers.process import run_worker

    begin(f"worker/{role}")
    check_client(address, ready_file)
    _run_service(
        run_worker(
            None if app is None else load_app(app),
            role,
            address=address,
            concurrency=concurrency,
            drain_seconds=drain_seconds,
            ready_file=ready_file,
            witness_folder=witness_dir if role == AUDIT else None,
        )
    )


def console(
    address: Address = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Default: FOUREYES_CONSOLE_LISTEN, or 127.0.0.1:8080."),
    ] = None,
) -> None:
    """Serve the web console, until SIGTERM. It holds no key, and acts as whoever signs in."""
    from foureyes_console.server import serve
    from foureyes_console.settings import ConsoleSettings

    begin("console")
    check_client(address)
    _run_service(serve(ConsoleSettings.load(address=address, console_listen=listen)))


def api(
    address: Address = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Default: FOUREYES_API_LISTEN, or 127.0.0.1:8082."),
    ] = None,
) -> None:
    """Serve the HTTP API, until SIGTERM. It holds no key, and passes on each caller's token."""
    from foureyes_api.server import serve
    from foureyes_api.settings import ApiSettings

    begin("api")
    check_client(address)
    _run_service(serve(ApiSettings.load(address=address, api_listen=listen)))


def rotate_witness_key(witness_dir: WitnessFolder = None, json: Json = False) -> None:
    """Have the audit agent sign with a new key. Run it on the agent's volume; it needs no restart."""
    from foureyes_agents.auditing import signing

    if witness_dir is None or not (witness_dir / signing.PUBLIC).exists():
        raise WrongUsage(
            f"Name the folder that holds {signing.PUBLIC}: --witness-dir, or FOUREYES_WITNESS_DIR."
        )
    signing.rotate(witness_dir)
    public = witness_dir / signing.PUBLIC
    if json:
        print_json({"key_file": str(public), "key": public.read_text().split()[-1]})
    else:
        terminal.line(f"Give auditors {public} again. It now holds the new key, after the old ones.")


def migrate(
    database_url: DatabaseUrl = "",
    host_role: Annotated[
        str | None,
        typer.Option(
            metavar="ROLE",
            envvar="FOUREYES_HOST_ROLE",
            help="The hosts' database role, to be granted its rights.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Bring the database's schema up to date. Safe to repeat."""
    from foureyes_host.store.migrate import migrate

    applied = asyncio.run(migrate(_required(database_url), host_role))
    if json:
        print_json(applied)
    else:
        terminal.line(f"Applied {', '.join(applied)}." if applied else "The database is up to date.")


def bootstrap(
    tenants: Annotated[list[str], typer.Option("--tenant", metavar="TENANT", help="A new one. Repeatable.")],
    admins: Annotated[
        list[str],
        typer.Option("--admin", metavar="PRINCIPAL", help="Of all those tenants. Give at least two."),
    ],
    token_files: Annotated[
        list[Path] | None,
        typer.Option("--token-file", metavar="PATH", help="A new file for the token, once for each --admin."),
    ] = None,
    recover: Annotated[
        bool, typer.Option("--recover", help="For tenants that have fewer than two administrators left.")
    ] = False,
    database_url: DatabaseUrl = "",
    json: Json = False,
) -> None:
    """Make new tenants' first administrators, straight in the database. Works once for a tenant."""
    from foureyes_host.bootstrap import bootstrap

    if token_files and not len(admins) == len(token_files) == len(set(token_files)):
        raise WrongUsage("Give each --admin a --token-file of its own, in the same order, or give none.")
    with ExitStack() as stack:
        files = [stack.enter_context(new_token_file(path)) for path in token_files or ()]
        tokens = asyncio.run(bootstrap(_required(database_url), tenants, admins, recover=recover))
        for admin, file in zip(admins, files, strict=False):
            print(tokens[admin], file=file)
    kind = "token_file" if token_files else "token"
    shown = dict(zip(admins, map(str, token_files), strict=True)) if token_files else tokens
    if json:
        print_json([{"principal": name, "tenants": tenants, kind: value} for name, value in shown.items()])
    else:
        terminal.table(
            ["ADMINISTRATOR", "TOKEN FILE" if token_files else "TOKEN (SHOWN ONCE)"], shown.items()
        )


def begin(service: str) -> None:
    """Set up its log, before its settings are read: a misspelt name is often why they are refused."""
    from foureyes.telemetry import logs
    from foureyes_cli.inputs.variables import warn_of_unknown

    logs.configure(service)
    warn_of_unknown(os.environ)


def check_client(address: str | None, ready_file: Path | None = None) -> None:
    """A service waits for its hosts, and so would otherwise wait for ever on a setting that cannot work."""
    from foureyes.net import transport, wire
    from foureyes.net.environment import host_and_port

    for host in wire.split_address(wire.resolve_address(address)):
        host_and_port(host)
        if transport.uses_tls(host):
            transport.client_files()
    if ready_file and not (ready_file.parent.is_dir() and os.access(ready_file.parent, os.W_OK)):
        raise WrongUsage(f"--ready-file needs a folder that can be written, and {ready_file.parent} is none.")


def _required(database_url: str) -> str:
    if not database_url:
        raise WrongUsage("There is no database. Set FOUREYES_DATABASE_URL, or pass --database-url.")
    from foureyes.net.environment import check_database_url

    check_database_url(database_url)
    return database_url


def _run_service(service: Coroutine[Any, Any, None]) -> None:
    import uvloop

    # A batch makes thousands of objects that die with it, and what was imported never does.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    # Once glibc has freed a block this large, it reuses smaller ones and does not map fresh pages for each.
    bytes(16 * limits.MIB)
    # On its way out, asyncio waits for every task and every thread of its pool, and some never stop.
    last_resort = threading.Timer(_TIDYING_SECONDS, lambda: os._exit(status))
    status = 1

    async def serve() -> None:
        nonlocal status
        try:
            await service
            status = 0
        finally:
            last_resort.start()

    try:
        uvloop.run(serve())
    finally:
        last_resort.cancel()
