"""Who may read which figures, what is refused, and that nothing is counted twice."""

import asyncio
from datetime import UTC, datetime, timedelta

import orjson
import pytest

from foureyes import InvalidInput, Refused, limits
from foureyes_host.commit.batch import Batch
from foureyes_host.store.database import connect
from tests.oversight.counting import count, flattened
from tests.support.payments import Payments, gate_of, one_step, settled, submit, vote
from tests.support.system import until


@pytest.fixture
def host_settings():
    prices = {"dollars": {"input": 1, "output": 2}, "euros": {"input": 3, "output": 4, "currency": "EUR"}}
    return {"lease_seconds": 600, "prices": prices}


async def reads(system):
    return [it for it in await system.log() if it.event_type == "oversight.read"]


async def test_only_an_auditor_reads_people_and_each_such_read_is_recorded(system):
    await system.deploy(Payments().app, without=["audit"])
    await vote(system, "acme/checker1", await gate_of(system, await submit(system, "500")))
    admin, second, operator, auditor = [
        await system.client(f"acme/{it}") for it in ("admin", "admin2", "operator", "auditor")
    ]
    await second.second(await admin.set_rules({"concurrency": 9}), reason="Agreed.")

    for client, workflows in ((operator, ["pay"]), (auditor, ["change", "pay"])):
        report = await client.get_oversight()
        assert ([it.workflow for it in report.workflows], report.people) == (workflows, [])
    with pytest.raises(Refused, match="auditor"):
        await operator.get_oversight(people=True)
    assert await reads(system) == []

    report = await auditor.get_oversight(workflow="pay", people=True)
    assert [(it.person, it.workflow, it.approved) for it in report.people] == [("acme/checker1", "pay", 1)]
    [read] = await reads(system)
    assert (read.principal, read.fields["chain"]) == ("acme/auditor", "access/acme")
    assert [read.data[it] for it in ("since", "until", "workflow")] == [report.since, report.until, "pay"]

    foreign = await (await system.client("globex/auditor")).get_oversight(people=True)
    assert (foreign.workflows, foreign.people) == ([], [])


async def test_what_is_sent_again_or_committed_again_is_counted_once(system, monkeypatch):
    """On two hosts, whose first commits of the votes fail on a lock."""
    other = await system.add_host()
    await system.deploy(Payments().app, without=["audit"])
    maker, order = await system.client("acme/maker"), {"amount": "5000"}
    [run, *_] = [await (await maker.submit("pay", order, key="same")).wait() for _ in range(3)]
    gate, write, failed = await gate_of(system, run), Batch.write, []
    voters = [
        await system.client(f"acme/checker{it}", host=at) for it in (1, 2) for at in (other, system.host)
    ]

    async def noting_failures(batch, lock_wait):
        try:
            await write(batch, lock_wait)
        except Exception:
            failed.extend(it.event_type for _, it in batch.ledger.entries)
            raise

    monkeypatch.setattr(Batch, "write", noting_failures)
    async with connect(system.url) as connection, connection.transaction():
        await connection.execute("LOCK unsequenced IN SHARE MODE")
        votes = asyncio.gather(
            *(it.vote(gate.gate_id, "approve", digest=gate.digest, reason="Read.") for it in voters)
        )
        await until(lambda: "vote.cast" in failed)
    await votes
    await settled(system, run)

    figures = flattened(await (await system.client("acme/auditor", host=other)).get_oversight(people=True))
    assert figures == count(await system.log())
    assert [figures[None, "pay", "", it] for it in ("started", "finished", "gates.approved")] == [1, 1, 1]


async def test_a_cost_that_is_not_known_is_never_counted_as_zero(system):
    await system.publish(one_step())
    await (await system.client("acme/maker")).submit("job", "text")
    worker = await system.raw_worker()
    lease, usage = await worker.take(), {"prompt_tokens": 1_000, "completion_tokens": 100}
    calls = [
        {"model": "dollars", **usage},
        {"model": "dollars", **usage, "gate": "not.a.gate"},
        {"model": "euros", **usage},
        {"model": "unlisted", **usage, "cost": {"amount": "9", "currency": "USD"}},
        {"model": "dollars"},
        {"model": "dollars", **usage, "status": 429},
    ]
    for position, facts in [*enumerate(calls, 1), (len(calls), calls[0])]:
        await worker.note(lease, "model.called", orjson.dumps(facts), position)

    [it] = (await (await system.client("acme/operator")).get_oversight()).workflows
    assert (it.model_calls, it.unpriced_calls, it.tokens) == (5, 2, 4_400)
    assert it.cost == {"EUR": "0.0034", "USD": "0.0024"}


async def test_a_report_that_cannot_be_made_says_why(system, monkeypatch):
    await system.publish(one_step())
    await (await system.client("acme/maker")).submit("job", "text")
    auditor, now = await system.client("acme/auditor"), datetime.now(UTC)
    monkeypatch.setattr(limits, "REPORT_FIGURES", 0)
    for options, cause in [
        ({"zone": "Europe/Berln"}, "nearest is Europe/Berlin"),
        ({"by": "hour"}, "day, week or month"),
        ({"workflow": "a\x00"}, "not a valid name"),
        ({"since": now.replace(tzinfo=None)}, "need a time zone"),
        ({"since": now, "until": now}, "must end after it starts"),
        ({"since": now + timedelta(days=2)}, "starts after today"),
        ({"since": datetime.min.replace(tzinfo=UTC)}, "years 2000 to 2999"),
        ({"until": datetime.max.replace(tzinfo=UTC)}, "years 2000 to 2999"),
        ({"since": now - timedelta(days=401), "by": "day"}, "at most 400 periods"),
        ({}, "over 0 figures"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            await auditor.get_oversight(people=True, **options)
    assert await reads(system) == []
