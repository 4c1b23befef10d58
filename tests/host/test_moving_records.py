"""The migration from a row for each record to blocks."""

import asyncio
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from foureyes.errors import Conflict
from foureyes_host.audit.reading import scan_log, with_payloads
from foureyes_host.store.database import Database, connect
from foureyes_host.store.ledger import Payload
from foureyes_host.store.migrate import MIGRATIONS, check_schema, migrate
from tests.support.pgbouncer import PgBouncer
from tests.support.stored import stored_lines
from tests.support.system import until

KEPT, ERASED = Payload.of(b'"kept"'), Payload.of(b'"erased"')
LINES = {
    **{
        ("long", seq): b'{"v":1,"ts":"2026-01-01T00:00:00.000000Z","seq":%d}' % seq for seq in range(1, 6_000)
    },
    **{("damaged", seq): it for seq, it in enumerate([b"", b"", b"a\nb", b"a\nb", b"\xff\0"], 1)},
    **{("gaps", seq): b"alike" for seq in (2, 3, 5)},
    ("paid", 1): f'{{"payload_digest":"{KEPT.digest}"}}'.encode(),
    ("paid", 2): f'{{"payload_digest":"{ERASED.digest}"}}'.encode(),
}
LOG = [("gaps", 1), ("long", 1), ("gaps", 2), ("damaged", 3), ("gaps", 4), ("long", 2), ("gaps", 5)]


@pytest.fixture
async def old(empty_database, monkeypatch):
    """The URL of a database with the schema from before."""
    with monkeypatch.context() as patch:
        earlier = {name: text for name, text in MIGRATIONS.items() if name < "0005"}
        patch.setattr("foureyes_host.store.migrate.MIGRATIONS", earlier)
        await migrate(empty_database)
    async with connect(empty_database) as it:
        await it.copy_records_to_table("records", records=[(*key, line, None) for key, line in LINES.items()])
        await it.execute("INSERT INTO payloads VALUES ('paid', $1, $2, $3)", *KEPT)
        await it.execute(
            "INSERT INTO log_segments VALUES ('acme', 0, now(), $1, $2)", *zip(*LOG, strict=True)
        )
        await it.execute(
            "INSERT INTO log_segments VALUES ('other', 511, now(), '{a,a}', '{1,2}');"
            "INSERT INTO log_tags VALUES ('other', 'by:me', 511)"
        )
    return empty_database


async def assert_moved_whole(url):
    await check_schema(url)
    database = Database(url)
    try:
        assert await stored_lines(SimpleNamespace(sql=database.run)) == LINES
        assert [it async for it in scan_log(database, "acme", 0, len(LOG))] == list(map(LINES.get, LOG))
        paid = await with_payloads(database, [("paid", seq, LINES["paid", seq]) for seq in (1, 2)])
        assert [it[1:] for it in paid] == [KEPT[1:], (None, None)]
        assert await database.fetch("search_tiles", "other", ["by:me"], 0, 1_000) == [(256,), (512,)]
    finally:
        database.close()


async def test_sound_damaged_missing_and_erased_rows_move_as_they_are_though_two_migrate_at_once(old):
    assert sum("0005_blocks" in it for it in await asyncio.gather(migrate(old), migrate(old))) == 1
    await assert_moved_whole(old)


@pytest.mark.slow
async def test_records_move_through_a_pooler(old, postgres):
    with PgBouncer(postgres.url) as pooler:
        await asyncio.gather(migrate(pooler.before(old)), migrate(pooler.before(old)))
    await assert_moved_whole(old)


@pytest.mark.slow
async def test_a_move_that_is_killed_halfway_admits_no_host_and_can_be_run_again(old):
    """It is held up at the last table, when the records have been rewritten."""
    command = [Path(sys.executable).with_name("foureyes"), "migrate", "--database-url", old]
    async with connect(old) as holder, holder.transaction():
        await holder.execute("LOCK log_segments")
        process = await asyncio.create_subprocess_exec(*command)
        waiting = "SELECT FROM pg_locks WHERE NOT granted AND relation = 'log_segments'::regclass"
        try:
            await until(lambda: holder.fetch(waiting))
        finally:
            process.kill()
            await process.wait()
    with pytest.raises(Conflict, match="foureyes migrate"):
        await check_schema(old)
    assert "0005_blocks" in await migrate(old)
    await assert_moved_whole(old)
