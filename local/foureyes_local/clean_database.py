"""One migrated database that is emptied between tests, which is quicker than making another."""

from foureyes_host.database import connect
from foureyes_host.migrate import migrate


async def clean_database(url: str) -> None:
    await migrate(url)
    async with connect(url) as connection, connection.transaction():
        tables = await connection.fetchval(
            "SELECT array_agg(quote_ident(tablename)) FROM pg_tables"
            " WHERE schemaname = 'public' AND tablename <> 'foureyes_migrations'"
        )
        # The lock waits out any commit that the last test's host had already sent.
        await connection.execute(f"LOCK {', '.join(tables)} IN SHARE MODE")
        await connection.execute(";".join(f"DELETE FROM {table}" for table in tables))
