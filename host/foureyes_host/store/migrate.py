"""Numbered, forward-only migrations, applied under an advisory lock."""

import asyncio
from importlib.resources import files
from itertools import groupby

import asyncpg

from foureyes.errors import Conflict, NotFound, Refused, Unavailable
from foureyes_host.store import blocks
from foureyes_host.store.connections import Connection
from foureyes_host.store.database import OUTAGES, SILENCE_SECONDS, connect
from foureyes_host.store.queries import columns
from foureyes_host.store.recount import recount

MIGRATIONS = {
    file.name.removesuffix(".sql"): file.read_text(encoding="utf-8")
    for file in sorted((files(__package__) / "migrations").iterdir(), key=lambda file: file.name)
}


_APPEND_ONLY = ("records", "log_segments", "log_subtrees", "definitions", "publications", "exports")


async def migrate(database_url: str, host_role: str | None = None) -> list[str]:
    """Bring the schema up to date, all or nothing. Returns the names of the migrations applied.

    `host_role` is given what a host needs, and no way to alter a record.
    """
    try:
        async with connect(database_url) as connection, connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock(hashtext('foureyes'), 1)")
            await connection.execute(
                "CREATE TABLE IF NOT EXISTS foureyes_migrations"
                " (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
            )
            pending = await _pending(connection)
            for name in pending:
                if name == "0005_blocks":
                    await _pack_records(connection)
                await connection.execute(MIGRATIONS[name])
                if name.endswith("_oversight"):
                    await recount(connection)
                await connection.execute("INSERT INTO foureyes_migrations (name) VALUES ($1)", name)
            if host_role:
                await _grant(connection, host_role)
            return pending
    except asyncpg.DuplicateTableError as error:
        raise Conflict(
            f"The database is in use by something else ({error}). Give foureyes its own."
        ) from None
    except asyncpg.InsufficientPrivilegeError as error:
        raise Refused(f"The database user may not migrate: {error}.") from None
    except asyncpg.ReadOnlySQLTransactionError:
        raise Conflict("The database is read-only, as a standby is. Migrate the primary.") from None
    except asyncpg.DiskFullError:
        raise Unavailable("The database's disk is full. Make room, and run the migration again.") from None
    except (*OUTAGES, asyncpg.InterfaceError):  # The latter is from a rollback on a connection that has gone.
        raise Unavailable("The database went away. A migration is all or nothing, so run it again.") from None


async def _pack_records(connection: Connection) -> None:
    """Copies the rows of one line each into blocks, a few at a time. A line's time tells its commit."""
    await connection.execute(
        "LOCK records; CREATE UNLOGGED TABLE moved_records"
        " (chain text, seq bigint, count integer, size integer, lines bytea)"
    )
    read = "SELECT chain, seq, line FROM records {} ORDER BY chain, seq LIMIT 5000"
    rows = await connection.fetch(read.format(""))
    while rows:
        packed = []
        # `seq - index` changes where a record is missing.
        for _, group in groupby(enumerate(rows), lambda it: (it[1][0], it[1][1] - it[0], it[1][2][:40])):
            chains, seqs, lines = columns(tuple(row) for _, row in group)
            packed += blocks.pack(chains[-1], seqs[-1], lines)
        await connection.copy_records_to_table("moved_records", records=packed)
        rows = await connection.fetch(read.format("WHERE (chain, seq) > ($1, $2)"), *rows[-1][:2])


async def _grant(connection: Connection, name: str) -> None:
    row = await connection.fetchrow(
        "SELECT quote_ident(rolname), quote_ident(current_schema()) FROM pg_roles WHERE rolname = $1", name
    )
    if row is None:
        raise NotFound(f"The database has no role {name!r}. Create it first: CREATE ROLE ... LOGIN.")
    role, schema = row
    if await connection.fetchval(
        "SELECT pg_has_role($1::name, relowner, 'MEMBER') FROM pg_class WHERE oid = 'records'::regclass", name
    ):
        raise Conflict(
            f"The role {name!r} owns the tables or is a superuser, so it can alter records. Name another."
        )
    await connection.execute(
        f"GRANT USAGE ON SCHEMA {schema} TO {role};"
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role};"
        f"REVOKE UPDATE, DELETE, TRUNCATE ON {', '.join(_APPEND_ONLY)} FROM {role};"
        f"GRANT EXECUTE ON FUNCTION remove_archived TO {role};"
        f"REVOKE DELETE ON archives, archived_runs FROM {role};"
        f"REVOKE UPDATE ON payloads, file_parts FROM {role};"
        f"REVOKE INSERT, UPDATE, DELETE ON foureyes_migrations FROM {role}"
    )


async def check_schema(database_url: str) -> None:
    try:
        async with connect(database_url) as connection, asyncio.timeout(SILENCE_SECONDS):
            started = await connection.fetchval("SELECT to_regclass('foureyes_migrations') IS NOT NULL")
            if not started or await _pending(connection):
                raise Conflict("The database's schema is missing or out of date. Run `foureyes migrate`.")
    except asyncpg.InsufficientPrivilegeError:
        raise Refused(
            "The database user may not read the schema. As its owner, run `foureyes migrate --host-role "
            "USER`."
        ) from None
    except (*OUTAGES, asyncpg.InterfaceError):
        raise Unavailable("The database stopped answering while its schema was checked. Try again.") from None


async def _pending(connection: Connection) -> list[str]:
    applied = {row["name"] for row in await connection.fetch("SELECT name FROM foureyes_migrations")}
    if unknown := applied - MIGRATIONS.keys():
        raise Conflict(
            f"The database has the migration {max(unknown)}, which this release lacks. Upgrade foureyes."
        )
    return [name for name in MIGRATIONS if name not in applied]
