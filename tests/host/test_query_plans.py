"""A plan is made once for a connection, often while its tables are empty, and must suit them when full."""

import json
import re

import pytest

from foureyes_host.store.database import BEGIN, connect
from foureyes_host.store.migrate import migrate
from foureyes_host.store.queries import SQL
from foureyes_host.store.writes import statement

MAY_PASS_OVER_ROWS = {
    "keys": "a tenant has few",
    "logs": "one row a tenant",
    "workflows": "a tenant has few",
    "unsequenced": "it is read whole",
    "deliveries_leased": "only work under way",
    "deliveries_ready": "its condition names the queue",
    "deliveries_parked": "only what a halt or a pause has parked",
    "deliveries_pkey": "only while a halt is on, and within one run",
    "exports_pkey": "only the latest few",
    "messages_by_queue": "only for an operator's commands",
    "sends_by_age": "only what is due to be forgotten",
    "runs_by_tenant": "only for lists",
    "steps_pkey": "only for a join on spawned steps, or to cancel them, and within one run",
    "publications_pkey": "one workflow's versions, and only to publish another",
    "oversight_pkey": "only for a report, and within its period",
    "rosters": "one row for each host and tenant",
    "records_pkey": "at most 63 blocks past the end of a range",
    "tenants": "one row a tenant",
    "run_tags_pkey": "only to match a search's other tags",
    "log_tags_pkey": "only to match a search's other tags",
    "references_by_run": "a delete checks the index's own condition again",
    "files_sha256_tenant_key": "one row a tenant, for each hash",
    "archivers": "one row a tenant",
    "loose_files": "a tenant has few",
    "run_profiles_tenant_digest_key": "many runs share each",
    "archived_runs_pkey": "only for lists, and within their profiles' runs",
    "archived_tags_by_mark": "only the runs of one reference",
    "archives_by_position": "only to match a search's tags",
}
ONLY_FOR_A_SCRAPE = {"queue_metrics", "known_topics"}
ONCE_IN_A_TENANTS_LIFE = {"open_runs_and_votes"}
"""It reads the queue, when signatures are proposed."""


def scans(plan):
    if "Relation Name" in plan and "Scan" in plan["Node Type"]:
        yield plan
    for child in plan.get("Plans", ()):
        yield from scans(child)


async def scans_of(connection, name):
    is_write = re.search(r"{(text|shared)}", SQL[name])
    await connection.execute(f"PREPARE {name} AS {statement((), name) if is_write else SQL[name]}")
    count = await connection.fetchval(
        "SELECT cardinality(parameter_types) FROM pg_prepared_statements WHERE name = $1", name
    )
    arguments = f"({', '.join(['NULL'] * count)})" if count else ""
    [plan] = json.loads(await connection.fetchval(f"EXPLAIN (FORMAT JSON) EXECUTE {name}{arguments}"))
    return scans(plan["Plan"])


def is_by_primary_key(scan, keys):
    columns = keys.get(scan.get("Index Name"))
    return bool(columns) and all(f"({column} = " in scan.get("Index Cond", "") for column in columns)


@pytest.mark.long
@pytest.mark.parametrize("upkeep", ["SELECT", "VACUUM ANALYZE"])
async def test_no_query_enters_an_index_by_a_later_column(empty_database, upkeep):
    """That reads the whole index, though the plan shows no filter."""
    await migrate(empty_database)
    async with connect(empty_database) as connection:
        await connection.execute(upkeep)
        first = await connection.fetch(
            "SELECT indexrelid::regclass::text, attname::text FROM pg_index"
            " JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]"
        )
        await connection.execute(BEGIN)
        sideways = {
            (name, scan["Index Name"])
            for name in SQL.keys() - ONLY_FOR_A_SCRAPE - ONCE_IN_A_TENANTS_LIFE
            for scan in await scans_of(connection, name)
            if (column := dict(first).get(scan.get("Index Name")))
            and not re.search(rf"\b{column}\b", scan.get("Index Cond", column))
            and scan["Relation Name"] not in MAY_PASS_OVER_ROWS
        }
    assert sorted(sideways) == []


def test_the_end_of_a_range_is_found_by_order_and_limit():
    """A `max` that was planned for a small table reads the whole range."""
    ends = {name for name, text in SQL.items() if re.search(r"SELECT m(in|ax)\(\w+\) FROM", text)}
    assert ends == {"unpark_tenant", "last_unsequenced"}


@pytest.mark.long
@pytest.mark.parametrize("upkeep", ["SELECT", "VACUUM ANALYZE"])
async def test_no_query_reads_a_growing_table_to_find_a_few_rows(empty_database, upkeep):
    await migrate(empty_database)
    async with connect(empty_database) as connection:
        await connection.execute(upkeep)
        rows = await connection.fetch(
            "SELECT indexrelid::regclass::text, array_agg(attname::text) FROM pg_index"
            " JOIN pg_attribute ON attrelid = indexrelid WHERE indisunique GROUP BY 1"
        )
        await connection.execute(BEGIN)
        sifting = {
            (name, scan.get("Index Name"))
            for name in SQL.keys() - ONLY_FOR_A_SCRAPE - ONCE_IN_A_TENANTS_LIFE
            for scan in await scans_of(connection, name)
            if ("Filter" in scan or "Index Cond" not in scan)
            and not is_by_primary_key(scan, dict(rows))
            and scan["Relation Name"] not in MAY_PASS_OVER_ROWS
        }
    assert {it for it in sifting if it[1] not in MAY_PASS_OVER_ROWS} == set()
    assert {name for name, index in sifting if index == "runs_by_tenant"} == {"list_runs"}
    assert {name for name, index in sifting if index == "records_pkey"} == {"read_blocks"}
    assert {name for name, index in sifting if index == "oversight_pkey"} == {"sum_oversight"}
    assert {name for name, index in sifting if index == "deliveries_pkey"} == {"nodes_to_start"}
    in_archives = {name for name, index in sifting if index in ("archived_runs_pkey", "archives_by_position")}
    assert in_archives == {"list_archived_runs", "archived_runs_before", "search_archives"}
    by_tag = {name for name, index in sifting if index in ("run_tags_pkey", "log_tags_pkey")}
    assert by_tag == {"search_runs", "search_tiles"}
    assert {name for name, index in sifting if index == "steps_pkey"} == {
        "descendants",
        "open_children",
        "waiting_steps",
    }
