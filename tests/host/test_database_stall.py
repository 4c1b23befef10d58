"""A connection that falls silent, with no reset to say so."""

import asyncio
from urllib.parse import parse_qs, urlsplit

import pytest

from foureyes.errors import Unavailable
from foureyes_host.store import database as module
from foureyes_host.store.database import Database

pytestmark = pytest.mark.slow


class BlackHole:
    """Relays to Postgres until `swallow`, which silences the connections that are then open."""

    def __init__(self, socket):
        self._socket = socket
        self._writers, self._silenced = [], set()
        self.swallows_new = False

    def swallow(self):
        self._silenced.update(self._writers)

    async def relay(self, reader, writer):
        replies, requests = await asyncio.open_unix_connection(self._socket)
        self._writers += [writer, requests]
        if self.swallows_new:
            self.swallow()
        await asyncio.gather(
            self._copy(reader, requests), self._copy(replies, writer), return_exceptions=True
        )

    async def _copy(self, reader, writer):
        while data := await reader.read(65536):
            if writer not in self._silenced:
                writer.write(data)

    def close(self):
        for writer in self._writers:
            writer.close()


@pytest.fixture
async def hole(postgres):
    [folder] = parse_qs(urlsplit(postgres.url).query)["host"]
    hole = BlackHole(f"{folder}/.s.PGSQL.5432")
    server = await asyncio.start_server(hole.relay, "127.0.0.1", 0)
    hole.url = (
        f"postgresql://postgres@127.0.0.1:{server.sockets[0].getsockname()[1]}/postgres?sslmode=disable"
    )
    yield hole
    server.close()
    hole.close()


@pytest.fixture
async def database(hole, monkeypatch):
    monkeypatch.setattr(module, "SILENCE_SECONDS", 2)
    monkeypatch.setattr(module, "CONNECT_SECONDS", 2)
    database = Database(hole.url)
    yield database
    database.close()


async def ask(database):
    async with database.transaction() as db:
        return (await db.run("SELECT 1 FROM pg_sleep(0.05)"))[0][0]


async def test_one_silent_connection_is_enough_to_replace_them_all(hole, database):
    await asyncio.gather(*(ask(database) for _ in range(5)))
    hole.swallow()
    with pytest.raises(Unavailable):
        await ask(database)
    assert await asyncio.gather(*(ask(database) for _ in range(5))) == [1] * 5


async def test_callers_do_not_queue_for_ever_behind_a_database_that_never_answers(hole, database):
    await ask(database)
    hole.swallow()
    hole.swallows_new = True
    async with asyncio.timeout(30):  # Taking turns at the ten connections would need 100 seconds.
        outcomes = await asyncio.gather(*(ask(database) for _ in range(500)), return_exceptions=True)
    assert {type(it) for it in outcomes} == {Unavailable}
    hole.swallows_new = False
    assert await ask(database) == 1
