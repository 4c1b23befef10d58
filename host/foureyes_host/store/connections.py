"""Opens a connection to Postgres, or to a pooler in front of it."""

from typing import TYPE_CHECKING, Any

import asyncpg

from foureyes.errors import Conflict, Unavailable

OLDEST_POSTGRES = 14
CONNECT_SECONDS = 10

REFUSALS = (
    OSError,
    ValueError,
    OverflowError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)


if TYPE_CHECKING:
    _Connection = asyncpg.Connection[asyncpg.Record]
else:
    _Connection = asyncpg.Connection


class Connection(_Connection):
    is_shared = False
    """Whether a pooler may give its session to others between transactions."""


async def open_connection(url: str, **options: Any) -> Connection:
    """It keeps prepared statements only if it has a server process to itself.

    asyncpg numbers its statements from 1 in each process. In a session that a pooler shares out, a number
    could be missing, or could be another host's name for another statement.
    """
    try:
        connection = await _connect(url, statement_cache_size=500, **options)
        try:
            _check_version(connection.get_server_version().major)
            is_shared = await is_pooled(connection)
        except BaseException:
            connection.terminate()
            raise
        if is_shared:
            connection.terminate()
            connection = await _connect(url, statement_cache_size=0, **options)
            connection.is_shared = True
        return connection
    except REFUSALS as error:
        raise Unavailable(
            f"The database cannot be opened: {_cause(error)}. "
            "Check FOUREYES_DATABASE_URL, or --database-url if you gave that."
        ) from None


async def is_pooled(connection: "asyncpg.Connection[asyncpg.Record]") -> bool:
    """Postgres greets a client with the id of the process that serves it. A pooler has to make one up."""
    # With no arguments, `execute` prepares nothing.
    same_process = f"SELECT WHERE pg_backend_pid() = {connection.get_server_pid()}"
    return await connection.execute(same_process, timeout=CONNECT_SECONDS) != "SELECT 1"


async def _connect(url: str, **options: Any) -> Connection:
    connection: Connection = await asyncpg.connect(
        url, timeout=CONNECT_SECONDS, connection_class=Connection, **options
    )
    return connection


def _cause(error: Exception) -> str:
    if type(error) in (ValueError, OverflowError):  # Its text may quote a part of the password.
        return "its URL is malformed (percent-encode the password)"
    if isinstance(error, FileNotFoundError):
        return "a socket, a certificate or a key that its URL names does not exist"
    return str(error).partition("\n")[0] or type(error).__name__


def _check_version(major: int) -> None:
    if major < OLDEST_POSTGRES:
        raise Conflict(
            f"The database runs Postgres {major}, and foureyes needs {OLDEST_POSTGRES} or later. "
            "Upgrade it, or name another in FOUREYES_DATABASE_URL."
        )
