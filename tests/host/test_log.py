import asyncio
import hashlib
import json
from collections import defaultdict

import asyncpg
import pytest

from foureyes_host.store import blocks
from foureyes_host.store.database import Transaction
from foureyes_host.store.queries import SQL
from foureyes_host.store.writes import Writes
from tests.support.payments import one_step
from tests.support.stored import stored_lines
from tests.support.system import until


@pytest.mark.long
async def test_appends_from_two_hosts_fork_no_chain_and_the_log_has_each_record_once(system, payments):
    """A16."""
    hosts = [system.host, await system.add_host()]
    for role in payments.app.roles:
        await system.add_worker(payments.app, role, host=hosts[1])
    makers = [await system.client("acme/maker", host=host) for host in hosts]
    shared = await (await makers[0].submit("pay", {"amount": "5000"})).wait()

    async def append(maker):
        runs = await maker.submit_many("pay", [{"amount": "5"}] * 20)
        for _ in range(15):
            refused = [
                maker.vote(f"{shared.run_id}.check.1", "approve", digest="d", reason="r"),
                maker.list_keys(),
            ]
            await asyncio.gather(*refused, return_exceptions=True)
        await asyncio.gather(*(run.result() for run in runs))

    await asyncio.gather(*map(append, makers))

    log, chains = await system.log(payloads=True), defaultdict(list)
    for record in log:
        fields = json.loads(record.line)
        earlier = chains[fields["chain"]]
        assert fields["seq"] == len(earlier) + 1
        assert fields["prev"] == (hashlib.sha256(earlier[-1].line).hexdigest() if earlier else "0" * 64)
        assert fields["ts"].endswith("Z") and (not earlier or earlier[-1].ts <= fields["ts"])
        assert fields["payload_digest"] == (
            hashlib.sha256(record.salt + record.body).hexdigest() if record.body else None
        )
        earlier.append(record)
    stored = (await stored_lines(system)).values()
    assert sorted(it.line for it in log) == sorted(it for it in stored if json.loads(it)["tenant"] == "acme")
    assert len(chains["access/acme"]) == len(await system.events(shared.run_id, "vote.refused")) == 30


async def test_a_record_that_commits_late_is_placed_late_and_not_skipped(system):
    """A16."""
    await system.publish(one_step())
    maker, line = await system.client("acme/maker"), b'{"late":true}'
    connection = await asyncpg.connect(system.url)
    async with connection.transaction():
        writes = Writes()
        writes.add("insert_records", blocks.pack("late", 1, [line]))
        writes.add("insert_unsequenced", [("acme", "", "late:1", 1, "{}", "[]")], "now")
        await writes.execute(Transaction(None, connection))
        run = await maker.submit("job", "text")
        before = await system.log()
    await connection.close()
    await maker.submit("job", "text")

    after = await system.log()
    assert run.run_id in {it.run_id for it in before}
    assert after[: len(before)] == before
    assert [it.line for it in after].count(line) == 1


async def test_a_read_to_the_end_of_the_log_has_all_that_was_committed_before_it(system):
    await system.publish(one_step())
    maker, auditor = await system.client("acme/maker"), await system.client("acme/auditor")
    start = (await auditor.get_log()).size

    async def runs_from(position):
        return {it.run_id async for it in auditor.tail(position)}

    connection = await asyncpg.connect(system.url)
    async with connection.transaction():
        await until(lambda: connection.fetchval(SQL["try_sequencer_lock"]))
        run = await maker.submit("job", "text")
        reads = asyncio.gather(runs_from(start), runs_from(-1))
        await asyncio.wait([reads], timeout=0.2)
    await connection.close()
    assert await reads == [{run.run_id}] * 2
