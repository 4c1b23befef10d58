"""Numbered, forward-only migrations, applied under an advisory lock."""

from importlib.resources import files

import asyncpg

from foureyes.errors import Conflict, Refused
from foureyes_host.database import Connection, connect

MIGRATIONS = {
    file.name.removesuffix(".sql"): file.read_text(encoding="utf-8")
    for file in sorted((files(__package__) / "migrations").iterdir(), key=lambda file: file.name)
}


async def migrate(database_url: str) -> list[str]:
    """Bring the schema up to date, all or nothing. Returns the names of the migrations applied."""
    try:
        async with connect(database_url) as connection, connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock(hashtext('foureyes'), 1)")
            await connection.execute(
                "CREATE TABLE IF NOT EXISTS foureyes_migrations"
                " (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
            )
            pending = await _pending(connection)
            for name in pending:
                await connection.execute(MIGRATIONS[name])
                await connection.execute("INSERT INTO foureyes_migrations (name) VALUES ($1)", name)
            return pending
    except asyncpg.DuplicateTableError as error:
        raise Conflict(
            f"The database is in use by something else ({error}). Give foureyes its own."
        ) from None
    except asyncpg.InsufficientPrivilegeError as error:
        raise Refused(f"The database user may not migrate: {error}.") from None


async def check_schema(database_url: str) -> None:
    async with connect(database_url) as connection:
        started = await connection.fetchval("SELECT to_regclass('foureyes_migrations') IS NOT NULL")
        if not started or await _pending(connection):
            raise Conflict("The database's schema is missing or out of date. Run `foureyes migrate`.")


async def _pending(connection: Connection) -> list[str]:
    applied = {row["name"] for row in await connection.fetch("SELECT name FROM foureyes_migrations")}
    if unknown := applied - MIGRATIONS.keys():
        raise Conflict(
            f"The database has the migration {max(unknown)}, which this release lacks. Upgrade foureyes."
        )
    return [name for name in MIGRATIONS if name not in applied]
