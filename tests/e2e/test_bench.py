"""`foureyes bench`, for what it does and not for how fast."""

import asyncio
import json
import subprocess
import sys

import pytest

from foureyes_host.store.database import connect

pytestmark = pytest.mark.slow

TABLES = "SELECT count(*) FROM pg_stat_user_tables"


def bench(*options):
    command = [sys.executable, "-m", "foureyes_cli", "bench", "--runs", "30", "--latency-runs", "2", *options]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(("options", "records"), [([], 15), (["--work", "agent", "--prose"], 30)])
def test_it_verifies_the_records_of_every_run_that_it_made(options, records):
    done = bench("--json", *options)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert (figures["runs"], figures["concurrency"]) == (30, 30)
    assert figures["verified_records"] >= records * (200 + 2 + 30)
    assert 500 < figures["bytes_per_run"] < 200_000


async def test_it_leaves_alone_a_database_that_has_a_table(empty_database):
    async with connect(empty_database) as connection:
        await connection.execute("CREATE SCHEMA bank; CREATE TABLE bank.accounts ()")
        done = await asyncio.to_thread(bench, "--database-url", empty_database)
        assert await connection.fetchval(TABLES) == 1
    assert done.returncode == 1
    assert "not empty: it has the table bank.accounts" in done.stderr
