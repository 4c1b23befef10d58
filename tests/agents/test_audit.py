import asyncio
import contextlib
import io
import json
import logging

import pytest
import structlog

from foureyes import Conflict
from foureyes.client import sealing
from foureyes.client.values import Summary
from foureyes.records import line_hash
from foureyes.telemetry import logs
from foureyes_host.commit.commits import Commit
from tests.support.payments import Payments, gate_of, settled, submit, vote
from tests.support.stored import alter_lines, replacing
from tests.support.system import until


@pytest.fixture
def host_settings():
    return {"lease_seconds": 600}


@pytest.fixture
async def payments(system):
    """The audit agent is away until a test adds it."""
    payments = Payments()
    await system.deploy(payments.app, without=["audit"])
    return payments


async def summary_of(system, run):
    auditor = await system.client("acme/auditor")

    async def summaries():
        return [it async for it in auditor.records(run.run_id) if b'"run.summarized"' in it.line]

    [summary] = await until(summaries, seconds=15)
    return summary


@pytest.mark.long
async def test_a_summary_says_what_was_asked_and_decided_and_who_did_each(system, payments):
    await system.add_worker(payments.app, "audit")
    approved, vetoed = await submit(system, "500"), await submit(system, "500")
    await vote(system, "acme/checker1", await gate_of(system, approved), "request_changes", reason="Again.")
    await settled(system, approved)
    gate = await gate_of(system, approved)
    await vote(system, "acme/checker2", gate, reason="Good.")
    await vote(system, "acme/checker1", await gate_of(system, vetoed), "reject")

    summary = await summary_of(system, approved)
    assert summary.payload == {
        "workflow": "pay",
        "request": {"amount": "500", "note": "rent"},
        "requested_by": "acme/maker",
        "category": "payment",
        "in_scope": True,
        "triaged_by": "worker/triage",
        "plan": gate.subject,
        "planned_by": "worker/execute",
        "decision": "approve",
        "justification": "It is rent.",
        "reviewed_by": "worker/approve",
        "votes": [{"gate": gate.gate_id, "by": "acme/checker2", "choice": "approve", "reason": "Good."}],
        "overrides": [],
        "applied_by": "worker/apply",
        "stop_reason": "approved",
        "detail": "'pay' completed",
    }
    *chain, _ = await system.records(approved.run_id)
    assert summary.data == {
        "length": len(chain),
        "head": line_hash(chain[-1].line),
        "intact": True,
        "fault": None,
    }
    assert summary.principal == "worker/audit"

    for run, expected in [
        (vetoed, ["rejected", True, "approve", ["reject"]]),
        (await submit(system, note="fraud"), ["rejected", True, "reject", []]),
        (await submit(system, note="chat"), ["out_of_scope", False, None, []]),
    ]:
        it = (await summary_of(system, run)).payload
        assert [
            it["stop_reason"],
            it["in_scope"],
            it["decision"],
            [vote["choice"] for vote in it["votes"]],
        ] == expected
        assert (it["applied_by"], it["plan"] is not None) == (None, it["in_scope"])


@pytest.mark.long
async def test_the_agent_catches_up_after_being_away_and_writes_each_summary_once(system, payments):
    runs = [await submit(system, "5") for _ in range(3)]
    async with system.worker(payments.app, "audit"):
        await summary_of(system, runs[-1])
    runs += [await submit(system, "5") for _ in range(3)]
    unfinished = await submit(system)
    for _ in range(2):
        await system.add_worker(payments.app, "audit")
    await summary_of(system, runs[-1])
    again = (await system.client("worker/audit")).for_tenant("acme")
    await sealing.summarize(again, [Summary(runs[0].run_id, 1, "", "made up", b"{}")], worker="replica")

    summaries = [it for it in await system.log() if it.event_type == "run.summarized"]
    assert [(it.run_id, it.data["intact"]) for it in summaries] == [(run.run_id, True) for run in runs]
    assert unfinished.state == "waiting"


@pytest.mark.long
async def test_an_agent_that_stops_while_a_stretch_is_being_leased_to_it_hands_that_back(
    system, payments, monkeypatch
):
    leased, conclude = asyncio.Event(), Commit.conclude

    async def slowly(commit):
        if (
            any(it.id.startswith("log-") for it in commit.batch.deliveries.changed.values())
            and not leased.is_set()
        ):
            leased.set()
            await asyncio.sleep(1)
        await conclude(commit)

    monkeypatch.setattr(Commit, "conclude", slowly)
    run = await submit(system, "5")
    async with system.worker(payments.app, "audit"):
        await leased.wait()
    await system.add_worker(payments.app, "audit")
    assert (await summary_of(system, run)).data["intact"]


TAMPERINGS = {
    "a principal": replacing("acme/maker", "acme/other"),
    "the ending": replacing("approved", "rejected", seq=-1),
    "a run's id": lambda lines: replacing(json.loads(lines[3])["run_id"], "other", seq=3)(lines),
    "a first line that is not JSON": lambda _: {1: b"junk"},
    "a line of the wrong shape": lambda _: {3: b"[]"},
    "a removed record": lambda _: {3: None},
    "a damaged block": "UPDATE records SET lines = 'junk' WHERE chain = $1 AND seq = count",
    "a payload": "UPDATE payloads SET body = '{}' WHERE chain = $1",
    "a payload and its salt": "UPDATE payloads SET body = '{}', salt = '' WHERE chain = $1",
}


@pytest.mark.long
@pytest.mark.parametrize("short", [0, 1_000], ids=["read in parts", "read in one call"])
async def test_tampering_is_reported_and_does_not_stop_the_audit_of_other_runs(
    system, payments, monkeypatch, short
):
    monkeypatch.setattr("foureyes_agents.auditing.agent._SHORT", short)
    runs = {"before": await submit(system, "5")}
    for name, edit in TAMPERINGS.items():
        runs[name] = await submit(system, "5")
        run_id = runs[name].run_id
        await (alter_lines(system, run_id, edit) if callable(edit) else system.sql(edit, run_id))
    runs["after"] = await submit(system, "5")
    await system.add_worker(payments.app, "audit")

    intact = {name: (await summary_of(system, run)).data["intact"] for name, run in runs.items()}
    assert intact == {"before": True, **dict.fromkeys(TAMPERINGS, False), "after": True}


async def test_an_ending_is_checked_against_the_record_that_follows_it(system, payments):
    run = await submit(system, "500")
    gate = await gate_of(system, run)
    await vote(system, "acme/checker1", gate, "reject")
    with pytest.raises(Conflict, match="closed"):
        await vote(system, "acme/checker2", gate)
    await alter_lines(system, run.run_id, replacing("rejected", "approved", holding="run.finished"))
    await system.add_worker(payments.app, "audit")

    assert not (await summary_of(system, run)).data["intact"]


async def test_an_ending_that_names_no_finished_run_does_not_stop_the_audit(system, payments, caplog):
    waiting = await submit(system)
    for other in ("nothing", waiting.run_id):
        run_id = (await submit(system, "5")).run_id
        await alter_lines(system, run_id, replacing(run_id, other, seq=-1))
    last = await submit(system, "5")
    await system.add_worker(payments.app, "audit")
    assert (await summary_of(system, last)).data["intact"]

    def alarms():
        own = (it for it in caplog.records if (it.name, it.levelname) == ("foureyes", "ERROR"))
        return {json.loads(it.message).get("run_id") for it in own}

    await until(lambda: {"nothing", waiting.run_id} <= alarms())


@pytest.fixture
def json_logs(system, monkeypatch):
    """What is logged from now on, as a service would log it."""
    monkeypatch.setattr(logging.root, "handlers", [])
    levels = {name: logging.getLogger(name).level for name in ("", "foureyes", *logs._TALKATIVE)}
    monkeypatch.setattr(logging.getLogger("foureyes"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("foureyes"), "propagate", True)
    with contextlib.redirect_stderr(io.StringIO()) as written:
        logs.configure("test")
    yield written
    structlog.contextvars.clear_contextvars()
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)


async def test_records_and_logs_hold_no_business_data(system, payments, json_logs):
    async def fail_once(ctx):
        raise ConnectionError(f"no answer about {payments.paid[0][1].note}")

    payments.on_pay = fail_once
    await system.add_worker(payments.app, "audit")
    run = await submit(system, "987.65", "Zebediah")
    await vote(system, "acme/checker", await gate_of(system, run), reason="Zebediah is known.")
    await summary_of(system, run)

    log, printed = await system.log(payloads=True), json_logs.getvalue()
    assert {it.event_type for it in log if b"Zebediah" in it.body} == {
        *["run.submitted", "step.completed", "step.retried", "tool.started", "tool.finished"],
        *["vote.cast", "run.summarized"],
    }
    assert '"error": "ConnectionError"' in printed
    rows = await system.sql("SELECT runs::text FROM runs UNION ALL SELECT steps::text FROM steps")
    for text in [printed, *(it.line.decode() for it in log), *(row[0] for row in rows)]:
        assert "Zebediah" not in text and "987.65" not in text
