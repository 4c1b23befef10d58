"""What someone with every right in the database does to the log is caught."""

import json

import asyncpg
import pytest

from foureyes import FoureyesError
from foureyes.evidence import merkle
from foureyes_host.store.database import connect
from tests.support.bundles import member, rechained
from tests.support.stored import alter_lines, put_lines, replacing, stored_lines
from tests.support.system import until

ATTACKS = {
    "edit": replacing("checker1", "checker3", holding="vote.cast"),
    "delete": lambda _: {5: None},
    "reorder": lambda lines: {2: lines[3], 3: lines[2]},
    "truncate": "WITH cut AS (DELETE FROM log_segments"
    " WHERE tenant = 'acme' AND start > 20 AND $1 <> '' RETURNING start)"
    " , unsealed AS (UPDATE seals SET sealed = 0 WHERE tenant = 'acme')"
    " UPDATE logs SET (size, offered) = (SELECT min(start), min(start) FROM cut) WHERE tenant = 'acme'",
    "drop a run": "WITH gone AS (DELETE FROM runs WHERE id = $1) DELETE FROM records WHERE chain = $1",
}


async def carry_out(system, attack, run_id):
    await (alter_lines(system, run_id, attack) if callable(attack) else system.sql(attack, run_id))


async def sealed(desk):
    async def is_sealed():
        log = await desk.auditor.get_log()
        return log.sealed == log.size

    await desk.system.events((await desk.pay("5")).run_id, "run.finished")
    await until(lambda: desk.system.sql("SELECT FROM runs HAVING bool_and(summarized)"))
    await until(is_sealed)


async def pad(desk):
    """So that what came before is no longer among the records that each seal reads again."""
    maker = await desk.system.client("acme/maker")
    for run in await maker.submit_many("pay", [{"amount": "5"}] * 15):
        await run.result()


async def alarm(desk):
    await desk.pay("5")

    async def raised():
        return (await desk.auditor.get_log()).alarm

    return await until(raised)


@pytest.mark.long
@pytest.mark.parametrize("attack", ATTACKS)
async def test_the_audit_agent_refuses_to_sign_a_log_whose_end_was_altered(desk, attack):
    run = await desk.pay()
    await sealed(desk)
    await carry_out(desk.system, ATTACKS[attack], run.run_id)
    assert "that were sealed" in await alarm(desk)
    with pytest.raises(FoureyesError, match="refuses to seal"):
        await desk.export()
    assert sum(b"audit.alarm" in it for it in (await stored_lines(desk.system)).values()) == 1


@pytest.mark.long
@pytest.mark.parametrize("attack", [it for it in ATTACKS if it != "truncate"])
async def test_an_old_record_that_was_altered_fails_its_export(desk, attack):
    run = await desk.pay()
    await pad(desk)
    await sealed(desk)
    await carry_out(desk.system, ATTACKS[attack], run.run_id)
    if attack in ("delete", "drop a run"):
        with pytest.raises(FoureyesError, match="no record at position"):
            await desk.export()
    else:
        assert [it.chain for it in desk.verify(await desk.export()).failures] == [run.run_id]


@pytest.mark.long
async def test_a_log_that_is_rebuilt_consistently_is_refused_and_a_new_witness_is_caught_by_since(unaudited):
    desk, system = unaudited, unaudited.system
    async with system.worker(None, "audit"):
        await desk.pay()
        await pad(desk)
        await sealed(desk)
        earlier = member(await desk.export(), "checkpoint").decode()
        await sealed(desk)

        old = [json.loads(it.line.replace(b"checker1", b"checker3")) for it in await system.log()]
        tree = merkle.Frontier()
        await put_lines(
            system, dict(zip([(it["chain"], it["seq"]) for it in old], rechained(old), strict=True))
        )
        async with connect(system.url) as connection, connection.transaction():
            for record, line in zip(old, rechained(old), strict=True):
                tree.add(merkle.leaf_hash(line))
                chain, head = record["chain"], merkle.sha256(line).hexdigest()
                for table in ("runs", "chains"):
                    await connection.execute(f"UPDATE {table} SET head = $2 WHERE id = $1", chain, head)
            for (start, end), hash in tree.kept.items():
                await connection.execute(
                    "UPDATE log_subtrees SET hash = $3 WHERE (start, width) = ($1, $2)",
                    start,
                    end - start,
                    hash,
                )
        assert "are not those that were sealed" in await alarm(desk)

    for file in system.witness.glob("witness.sqlite*"):  # the attacker gets at the agent's volume too
        file.unlink()
    await system.sql("UPDATE seals SET alarm = NULL")
    await system.add_worker(None, "audit")
    await sealed(desk)
    rebuilt = await desk.export()
    assert desk.verify(rebuilt).ok
    assert "has been rewritten" in desk.verify(rebuilt, since=earlier).failures[0].text


@pytest.mark.parametrize(
    "statement",
    ["UPDATE records SET lines = ''", "DELETE FROM records", "TRUNCATE records", "DELETE FROM log_segments"],
)
async def test_the_hosts_own_role_cannot_alter_records(system, statement):
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        async with system.host.core.database.transaction() as db:
            await db.run(statement)
