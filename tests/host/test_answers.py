"""An act's answer says what it changed, and every operator's reason for a stop is kept."""

import asyncio

import pytest

from foureyes import limits, verify
from tests.support.payments import gate_of, settled, submit, vote
from tests.support.system import until


@pytest.fixture
async def operators(system):
    return [await system.client(f"acme/operator{n}") for n in (1, 2)]


def halters(halts):
    return [(it.halted_by, it.reason) for it in halts]


def pausers(run):
    return [(it.paused_by, it.reason) for it in run.pauses]


async def test_an_act_that_changes_nothing_says_so_and_leaves_no_record(system, payments, operators):
    first, second = operators
    done, waiting = await submit(system, "50"), await submit(system, "5000")
    late = await first.cancel(done.run_id, reason="Too late.")
    assert (late.outcome, late.stopped) == ("already_applied", 0)
    assert late.unchanged.startswith("The run had ended already, as approved")

    gate = await gate_of(system, waiting)
    assert (await vote(system, "acme/checker1", gate)).unchanged is None
    assert "cast this vote already" in (await vote(system, "acme/checker1", gate, reason="Again.")).unchanged
    assert (await first.resume(waiting.run_id, reason="r")).unchanged == "The run was not paused."
    left = await first.unhalt(reason="r")
    assert (left, left.lifted) == ([], ())

    assert (await first.cancel(waiting.run_id, reason="Wrong payee.")).unchanged is None
    again = await second.cancel(waiting.run_id, reason="Mine.")
    assert again.unchanged == "The run had ended already, as cancelled: acme/operator1 cancelled it."
    acts = ("run.cancelled", "run.resumed", "halt.lifted", "vote.cast")
    recorded = [(it.event_type, it.principal) for it in await system.log() if it.event_type in acts]
    assert recorded == [("vote.cast", "acme/checker1"), ("run.cancelled", "acme/operator1")]


async def test_cancelling_a_run_that_is_stopping_claims_no_stop(system, payments, operators, monkeypatch):
    monkeypatch.setattr("foureyes_host.api.services.receipts._WAIT_SECONDS", 0)
    release = asyncio.Event()
    payments.on_pay = lambda _: release.wait()
    run = await (await system.client("acme/maker")).submit("pay", {"amount": "50"})
    await until(lambda: payments.paid)
    assert (await operators[0].cancel(run.run_id, reason="r")).unchanged is None
    again = await operators[1].cancel(run.run_id, reason="r")
    assert (again.outcome, again.stopped) == ("unknown", 0)
    assert again.unchanged.startswith("The run was stopping already, as cancelled: acme/operator1")
    release.set()


async def test_each_halt_of_a_scope_is_kept_and_a_retry_adds_none(system, payments, operators):
    first, second = operators
    asked = [(first, "Fraud."), (second, "Fraud."), (first, "Fraud."), (first, "An outage.")]
    receipts = [await who.halt(reason=reason) for who, reason in asked]
    assert [it.unchanged is None for it in receipts] == [True, True, False, True]
    await second.halt(reason="Narrow.", workflow="pay")

    kept = [("acme/operator1", "Fraud."), ("acme/operator2", "Fraud."), ("acme/operator1", "An outage.")]
    assert halters(await first.list_halts()) == [*kept, ("acme/operator2", "Narrow.")]
    left = await first.unhalt(reason="Over.")
    assert (halters(left.lifted), halters(left)) == (kept, [("acme/operator2", "Narrow.")])
    records = [it for it in await system.log(payloads=True) if it.event_type == "halt.set"]
    assert [(it.principal, it.payload["reason"]) for it in records][:3] == kept
    assert (await first.halt(reason="Fraud.")).unchanged is None, "after a lift it is a new halt"


async def test_each_pause_is_kept_even_when_they_arrive_together(system, payments, operators):
    first, second = operators
    run = await submit(system, "500")
    await first.pause(run.run_id, reason="An earlier query.")
    await first.resume(run.run_id, reason="Answered.")
    asked = [(first, "A query."), (second, "A sanctions hit."), (first, "A query.")] * 3
    answers = await asyncio.gather(*(who.pause(run.run_id, reason=reason) for who, reason in asked))
    assert sum(it.unchanged is None for it in answers) == 2

    kept = [("acme/operator1", "A query."), ("acme/operator2", "A sanctions hit.")]
    assert sorted(pausers(await first.get_run(run.run_id))) == kept
    resumed = await first.resume(run.run_id, reason="Cleared.")
    assert (resumed.state, resumed.unchanged, sorted(pausers(resumed))) == ("waiting", None, kept)
    assert (await first.get_run(run.run_id)).pauses == ()
    assert len(await system.events(run.run_id, "run.paused")) == 3


async def test_a_history_with_repeated_halts_and_pauses_replays_and_verifies(
    system, payments, operators, tmp_path
):
    run = await submit(system, "500")
    for operator in operators:
        await operator.halt(reason="r")
        await operator.pause(run.run_id, reason="r")
    await vote(system, "acme/checker", await gate_of(system, run))
    await operators[0].resume(run.run_id, reason="r")
    await operators[0].unhalt(reason="r")
    assert (await settled(system, run)).stop_reason == "approved"

    await system.add_worker(payments.app, "audit")
    auditor = await system.client("acme/auditor")
    assert (await auditor.replay(run.run_id)).identical
    await auditor.export(tmp_path / "bundle.zip")
    verdict = verify(tmp_path / "bundle.zip", (system.witness / "witness.pub").read_text())
    assert (verdict.ok, verdict.effects) == (True, 1)


async def test_one_operators_many_reasons_crowd_out_nobody_elses(system, payments, operators):
    run, (first, second) = await submit(system, "500"), operators
    asked = [(first, "Mine."), *((second, f"Alert {n}.") for n in range(limits.LISTED_REASONS + 2))]
    for who, reason in asked:
        await who.halt(reason=reason)
        await who.pause(run.run_id, reason=reason)
    listed = [reason for _, reason in (asked[0], *asked[3:])]
    assert [it.reason for it in await first.list_halts()] == listed
    assert [it.reason for it in (await first.get_run(run.run_id)).pauses] == listed


async def test_a_reason_is_masked_and_an_altered_one_is_not_shown_as_genuine(system, payments, operators):
    run, (first, second) = await submit(system, "500"), operators
    await first.halt(reason="Card 4111 1111 1111 1111.")
    assert pausers(await first.pause(run.run_id, reason="Card 4111 1111 1111 1111.")) == [
        ("acme/operator1", "Card [card ending 1111].")
    ]
    assert halters((await second.unhalt(reason="r")).lifted) == [
        ("acme/operator1", "Card [card ending 1111].")
    ]

    await first.halt(reason="Card fraud.")
    await system.sql(
        """UPDATE payloads SET body = '{"reason":"Safe."}' WHERE position('"Card ' IN body) > 0"""
    )
    assert (await first.halt(reason="Card fraud.")).unchanged is None
    assert "altered" in (await second.list_halts())[0].reason
    assert "altered" in (await second.resume(run.run_id, reason="r")).pauses[0].reason
