"""One migrated database that is emptied between tests, which is quicker than making another."""

from contextlib import suppress

import asyncpg

from foureyes_host.store.database import connect
from foureyes_host.store.migrate import migrate


async def clean_database(url: str) -> None:
    """The lock waits out any commit that the last test's host had already sent, or deadlocks with it."""
    await migrate(url)
    async with connect(url) as connection:
        tables = await connection.fetchval(
            "SELECT array_agg(quote_ident(tablename)) FROM pg_tables"
            " WHERE schemaname = 'public' AND tablename <> 'foureyes_migrations'"
        )
        while True:
            with suppress(asyncpg.DeadlockDetectedError):
                async with connection.transaction():
                    await connection.execute(f"LOCK {', '.join(tables)} IN SHARE MODE")
                    await connection.execute(";".join(f"DELETE FROM {table}" for table in tables))
                return
