"""What the host's statements really read while it works beside large tables, as auto_explain reports it."""

import json
from functools import partial

import asyncpg
import pytest

from foureyes_host.store.connections import open_connection
from foureyes_host.store.migrate import migrate
from foureyes_host.store.queries import SQL
from tests.host.test_query_plans import scans
from tests.support.payments import Payments, gate_of, settled, submit, vote
from tests.support.system import System, until

ROWS = 30_000
MOST_ROWS, MOST_PAGES_A_ROW = 500, 8

# Copies of a real row, of the same tenant and queue, with these columns changed.
ID = "lpad(n::text, 25, '0')"
COPIES = {
    "runs": f"'id', {ID}, 'key', {ID}",
    "run_tags": f"'run_id', {ID}",
    "steps": f"'run_id', {ID}",
    "records": f"'chain', {ID}",
    "payloads": f"'chain', {ID}",
    "open_gates": f"'id', {ID}, 'run_id', {ID}",
    "gate_groups": f"'gate_id', {ID}, 'due_at', now() + interval '1 year'",
    "log_segments": "'start', -n, 'entries', 'old:1', 'size', 1",
    "log_tags": "'start', -n",
}
TIMERS = (
    f"INSERT INTO timers SELECT {ID}, 'acme', now() + interval '1 day' FROM generate_series(1, {ROWS}) AS n"
)
BACKLOG = f"""
INSERT INTO deliveries (
    id, tenant, queue, run_id, envelope, state, due_at, attempt, attempt_base, reported, notes, effect_attempt
)
SELECT {ID}, 'a-busy-tenant', 'step:triage/triage@1', {ID}, '{{}}', 'ready', now(), 0, 0, 0, 0, 0
FROM generate_series(1, {ROWS}) AS n
"""
EXPLAIN_TO_THE_CLIENT = "LOAD 'auto_explain'" + "".join(
    f"; SET auto_explain.log_{it}"
    for it in (
        "min_duration = 0",
        "level = notice",
        "format = json",
        "analyze = on",
        "timing = off",
        "buffers = on",
        "nested_statements = on",
    )
)
HOT = {
    *("claim_deliveries", "due_lanes", "due", "lock_runs", "lock_deliveries", "get_steps"),
    *("sequence_records", "logs_to_offer", "get_run", "list_runs", "list_inbox"),
    *("read_segments", "read_blocks", "read_payloads"),
    *("search_runs", "runs_among", "newest_with_references", "given_names", "tiles_with_any"),
    *("runs_to_title", "latest_outputs", "small_payloads", "tags_among"),
}


@pytest.fixture
def executed(monkeypatch):
    plans = []

    def hear(_, notice):
        if notice.message.startswith("duration:"):
            plans.append(json.loads(notice.message.partition("plan:")[2]))

    async def explaining(url, **options):
        connection = await open_connection(url, **options)
        await connection.execute(EXPLAIN_TO_THE_CLIENT)
        return connection

    async def listen(connection):
        """The pool drops a connection's listeners each time that it takes it back."""
        connection.add_log_listener(hear)

    monkeypatch.setattr("foureyes_host.store.database.open_connection", explaining)
    monkeypatch.setattr(asyncpg, "create_pool", partial(asyncpg.create_pool, setup=listen))
    return plans


async def work(system, payments):
    """A run that waits for its worker, is paused, waits for two votes, and is then read and sealed."""
    maker, auditor = await system.client("acme/maker"), await system.client("acme/auditor")
    submitted = await maker.submit("pay", {"amount": "5000"}, references=["account=12345"])
    async with system.worker(payments.app, "triage"):
        run = await submitted.wait()
    gate = await gate_of(system, run)
    assert await (await system.client("acme/checker1")).inbox(limit=2)
    assert await (await system.client("acme/checker1")).inbox(limit=2, search="12345", workflow="pay")
    assert await maker.get_step(gate.gate_id)
    operator = await system.client("acme/operator")
    await operator.pause(run.run_id, reason="A look.")
    await operator.resume(run.run_id, reason="In order.")
    for checker in ("acme/checker1", "acme/checker2"):
        await vote(system, checker, gate)
    assert (await settled(system, run)).stop_reason == "approved"
    assert run.run_id in [it.run_id for it in await maker.list_runs(limit=5)]
    await maker.get_run(run.run_id)
    for text in ("12345", "checker1", "Pay", run.run_id, run.run_id[:14], gate.gate_id):
        assert [it.run_id for it in await maker.list_runs(search=text, limit=1)] == [run.run_id]
    assert await anext(auditor.search(workflow="pay"))

    async def is_sealed():
        log = await auditor.get_log()
        return log.sealed == log.size and await system.events(run.run_id, "run.summarized")

    await until(is_sealed)


def pages_of(plan):
    return plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]


def is_wasteful(scan):
    loops = scan["Actual Loops"]
    rows = (scan["Actual Rows"] + scan.get("Rows Removed by Filter", 0)) * loops
    pages = pages_of(scan) - sum(map(pages_of, scan.get("Plans", ())))
    return rows > MOST_ROWS or pages > MOST_PAGES_A_ROW * (rows + loops + 1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*active log listener")
@pytest.mark.parametrize(
    ("while_small", "once_large"), [("SELECT", "SELECT"), ("ANALYZE", "SELECT"), ("SELECT", "ANALYZE")]
)
async def test_no_statement_of_a_run_reads_more_because_the_tables_are_large(
    empty_database, executed, while_small, once_large
):
    """Until the next ANALYZE, the host keeps the plans that it made while the tables were small."""
    await migrate(empty_database)
    payments = Payments(title="Pay {plan.amount}")
    async with System(empty_database, lease_seconds=600) as system:
        await system.deploy(payments.app, without=["triage"])
        async with system.worker(payments.app, "triage"):
            for note in ("one", "two"):  # With one run, each of its columns would be taken for unique.
                await submit(system, note=note)
        await system.sql(while_small)
        await work(system, payments)
        filling = [
            f"INSERT INTO {table} SELECT copy.* FROM generate_series(1, {ROWS}) AS n, jsonb_populate_record("
            f"(SELECT it FROM {table} AS it LIMIT 1), jsonb_build_object({changes})) AS copy"
            for table, changes in COPIES.items()
        ]
        for statement in [*filling, TIMERS, BACKLOG, once_large]:
            await system.sql(statement)
        executed.clear()
        await work(system, payments)

    names = {text: name for name, text in SQL.items()}
    assert {names.get(it["Query Text"]) for it in executed} >= HOT
    wasteful = {
        (names.get(it["Query Text"], it["Query Text"]), scan.get("Index Name", scan["Relation Name"]))
        for it in executed
        for scan in scans(it["Plan"])
        if is_wasteful(scan) and not scan["Relation Name"].startswith("pg_")
    }
    assert wasteful == set()
