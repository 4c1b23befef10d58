"""Hands the Postgres connections that one test has finished with to the next.

A new server process must load the catalog and plan every statement, which costs about as much as the
rest of a typical test.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress

import asyncpg

from foureyes_host.store.connections import Connection

_MOST_OF_A_KIND = 12


class _Connection(Connection):
    """While it is idle, `close` and `terminate` only make it look closed."""

    is_given_back = False
    _was_interrupted = False

    async def _do_execute(self, *arguments, **options):
        try:
            return await super()._do_execute(*arguments, **options)
        except asyncio.CancelledError:
            self._was_interrupted = (
                True  # If its statement was only prepared, the server still holds its locks.
            )
            raise

    async def close(self, *, timeout=None):
        if not self._give_back(self.kind.ready):
            await super().close(timeout=timeout)

    def terminate(self):
        # A host may look at a connection that it has terminated, so this test must not get it again.
        if not self._give_back(self.kind.for_the_next_test):
            self.end()

    def end(self):
        super().terminate()

    def is_closed(self):
        return self.is_given_back or super().is_closed()

    def _give_back(self, to):
        if not (self.is_closed() or self._is_busy() or self.is_in_transaction()):
            self.is_given_back = True
            self._cleanup()  # A pool lets go of it, and its listeners are dropped.
            to.append(self)
        return self.is_given_back

    def _is_busy(self):
        return (
            self._was_interrupted or self._stmt_exclusive_section._acquired or self._protocol._is_cancelling()
        )

    def _mark_stmts_as_closed(self):
        if not self.is_given_back:
            super()._mark_stmts_as_closed()


class _Kind:
    """The spare connections that were opened with the same arguments."""

    def __init__(self):
        self.ready, self.for_the_next_test = [], []

    def pass_on(self, most):
        self.ready += self.for_the_next_test
        self.for_the_next_test.clear()
        while len(self.ready) > most:
            self.ready.pop(0).end()


class WarmConnections:
    """`connect` stands in for asyncpg's. It reuses only connections to these URLs, on this event loop."""

    def __init__(self, urls):
        self._urls = urls
        self._loop = asyncio.get_running_loop()
        self._open = asyncpg.connect
        self._kinds = defaultdict(_Kind)

    async def connect(self, url=None, **options):
        if url not in self._urls or asyncio.get_running_loop() is not self._loop:
            return await self._open(url, **options)
        kind = self._kinds[url, repr(options)]
        while kind.ready:
            connection = kind.ready.pop()
            connection.is_given_back = False
            with suppress(asyncpg.InterfaceError, asyncpg.PostgresError, ConnectionError):  # it was cut
                return await _as_new(connection)
        connection = await self._open(url, **options | {"connection_class": _Connection})
        connection.kind = kind
        return connection

    def pass_on(self, most=_MOST_OF_A_KIND):
        """Call it between tests."""
        for kind in self._kinds.values():
            kind.pass_on(most)


async def _as_new(connection):
    """It loses its settings, locks and temporary tables, and keeps its prepared statements."""
    try:
        await connection.execute(f"{connection.get_reset_query()} DISCARD TEMP")
    except BaseException:
        connection.end()
        raise
    return connection
