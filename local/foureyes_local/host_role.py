"""On a private Postgres, as in a deployment, the host's role cannot alter records."""

from foureyes_host.store.database import connect
from foureyes_host.store.migrate import migrate

_ROLE = "foureyes_host"


async def as_host(url: str) -> str:
    """From a `PrivatePostgres` URL, that of the same database for its host."""
    async with connect(url) as connection:
        if not await connection.fetchval("SELECT true FROM pg_roles WHERE rolname = $1", _ROLE):
            await connection.execute(f"CREATE ROLE {_ROLE} LOGIN")
    await migrate(url, _ROLE)
    return url.replace("//postgres@", f"//{_ROLE}@", 1)
