import pytest

from foureyes_host.audit.sequencer import sequence
from foureyes_host.store.database import Database, connect
from foureyes_host.store.migrate import migrate


@pytest.mark.long
@pytest.mark.parametrize(
    ("tenants", "is_busy", "seconds", "short"),
    [(50, False, 0.25, 50), (50, True, 0.25, 4), (1_190, True, 0.25, 10), (1_190, True, 1, 40)],
)
async def test_long_stretches_are_offered_at_once_and_short_ones_in_turn(
    empty_database, tenants, is_busy, seconds, short
):
    await migrate(empty_database)
    database = Database(empty_database)
    async with connect(empty_database) as connection:
        await connection.execute(
            f"""INSERT INTO logs (tenant, size) SELECT 't' || n, 3 FROM generate_series(1, {tenants}) n;
            INSERT INTO seals (tenant, sealed_at) SELECT 't' || n, now() + n * interval '1 ms'
            FROM generate_series(1, {tenants}) n;
            INSERT INTO logs (tenant, size) VALUES ('long', 500);
            INSERT INTO seals (tenant, sealed_at) VALUES ('long', now() + interval '1 hour')"""
        )
    lanes, *_ = await sequence(database, is_busy, seconds)
    database.close()
    assert {it.tenant for it in lanes} == {"long", *(f"t{n}" for n in range(1, short + 1))}


@pytest.mark.parametrize(
    ("tenants", "is_busy", "records", "pauses"),
    [(100, True, 3, True), (99, True, 3, False), (100, False, 3, False), (100, True, 500, False)],
)
async def test_only_a_busy_host_with_many_short_stretches_and_no_long_one_pauses(
    _emptied_database, tenants, is_busy, records, pauses
):
    database = Database(_emptied_database)
    await database.run(
        "INSERT INTO unsequenced (tenant, ts, tags, entries, size)"
        " SELECT 't' || n, now(), '{by:me}', '', CASE n WHEN 1 THEN $2 ELSE 3 END"
        " FROM generate_series(1, $1) n",
        *(tenants, records),
    )
    turn = await sequence(database, is_busy, 0.25)
    tiles = await database.run("SELECT start FROM log_tags WHERE tenant = 't1' ORDER BY 1")
    database.close()
    assert (turn.is_done, turn.pause > 0) == (True, pauses)
    assert [it["start"] for it in tiles] == list(range(0, records, 256))
