import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest

from foureyes import Conflict, InvalidInput, NotFound, Refused, usd
from foureyes_protos import runs_pb2
from tests.support.payments import gate_of, settled, submit, vote


async def refusals(system, run):
    return [(it.principal, it.data["rule"]) for it in await system.events(run.run_id, "vote.refused")]


async def test_only_other_people_of_the_group_count_and_each_counts_once(system, payments):
    """A6."""
    run = await submit(system, by="acme/checker3")
    gate = await gate_of(system, run)
    second_key = await system.new_key("acme/checker1", ["checker"], groups=["risk"])
    outsider = await system.new_key("outsider", ["checker"], groups=["legal"])

    for token in (await system.token("acme/checker3"), outsider, await system.token("acme/admin")):
        with pytest.raises(Refused):
            await vote(system, None, gate, token=token)
    await vote(system, "acme/checker1", gate)
    assert (await vote(system, None, gate, token=second_key)).state == "waiting"

    assert (await gate_of(system, run)).approvers == ("acme/checker1",)
    assert await refusals(system, run) == [
        ("acme/checker3", "requester"),
        ("outsider", "not_eligible"),
        ("acme/admin", "not_eligible"),
    ]
    assert payments.paid == []
    await vote(system, "acme/checker2", gate)
    assert (await settled(system, run)).stop_reason == "approved"


async def test_a_vote_is_final_and_repeating_it_is_harmless(system, payments):
    """A4, and A2: sending the votes again after the run has ended pays nothing more."""
    run = await submit(system)
    gate = await gate_of(system, run)
    first = await vote(system, "acme/checker1", gate)
    assert (await vote(system, "acme/checker1", gate)).seq == first.seq
    with pytest.raises(Conflict, match="a vote is final"):
        await vote(system, "acme/checker1", gate, "reject")
    await vote(system, "acme/checker2", gate)
    await settled(system, run)

    assert (await vote(system, "acme/checker2", gate)).stop_reason == "approved"
    with pytest.raises(Conflict, match="closed"):
        await vote(system, "acme/checker3", gate, "reject")
    assert (await settled(system, run)).stop_reason == "approved"
    assert len(payments.paid) == 1


async def test_a_vote_counts_only_for_the_gate_and_digest_that_it_names(system, payments):
    """A3: two gates are open on plans with the same content."""
    runs = [await submit(system, "500"), await submit(system, "500")]
    one, other = [await gate_of(system, run) for run in runs]
    with pytest.raises(Conflict, match="digest"):
        await vote(system, "acme/checker", replace(one, digest=other.digest))
    with pytest.raises(InvalidInput, match="digest"):
        await vote(system, "acme/checker", replace(one, digest=""))
    for gate_id in ("", one.run_id, f"{one.run_id}.check.2", f"{one.run_id}.plan.1"):
        with pytest.raises(NotFound):
            await vote(system, "acme/checker", replace(one, gate_id=gate_id))

    await vote(system, "acme/checker", one)
    assert [(await settled(system, run)).state for run in runs] == ["finished", "waiting"]


async def test_a_new_round_needs_new_votes_and_only_its_plan_runs(system, payments):
    """A2, A3 and A5."""
    run = await submit(system)
    old = await gate_of(system, run)
    await vote(system, "acme/checker1", old)
    await vote(system, "acme/checker2", old, "request_changes", reason="Name the payee.")
    await settled(system, run)
    new = await gate_of(system, run)
    assert (new.approvers, new.subject["feedback"]) == ((), "Name the payee.")

    for stale in (old, replace(new, digest=old.digest), replace(old, digest=new.digest)):
        with pytest.raises(Conflict):
            await vote(system, "acme/checker3", stale)
    assert (await vote(system, "acme/checker3", new)).state == "waiting"
    await vote(system, "acme/checker1", new)
    await settled(system, run)

    [(_, paid)] = payments.paid
    assert paid.model_dump(mode="json") == new.subject
    assert (paid.amount, paid.round) == (usd(5000), 2)
    [started] = await system.events(run.run_id, "effect.started")
    assert started.data["digest"] == new.digest


async def test_the_voter_is_the_holder_of_the_key(system, payments):
    """A5 and A7: a vote has no field for a name, and its reason is only text."""
    assert set(runs_pb2.VoteRequest.DESCRIPTOR.fields_by_name) == {
        "tenant",
        "gate_id",
        "digest",
        "choice",
        "reason",
        "amend",
        "signature",
        "salt",
    }
    run = await submit(system, "500")
    reason = '", "principal": "acme/cfo", "amount": "500000'
    await vote(system, "acme/checker", await gate_of(system, run), reason=reason)
    await settled(system, run)

    [cast] = await system.events(run.run_id, "vote.cast")
    assert (cast.principal, cast.payload) == ("acme/checker", {"reason": reason})
    assert [payment.amount for _, payment in payments.paid] == [usd(500)]


async def test_expiry_never_approves_and_a_late_vote_is_refused(system, payments):
    """A8, whether the vote or the sweep comes first."""
    runs = [await submit(system), await submit(system)]
    gates = [await gate_of(system, run) for run in runs]
    await system.host.skip(hours=23)
    for gate in gates:
        assert (await vote(system, "acme/checker1", gate)).state == "waiting"

    system.host.core.database.clock_offset += timedelta(hours=1)
    with pytest.raises(Conflict, match="expired"):
        await vote(system, "acme/checker2", gates[0])
    maker = await system.client("acme/maker")
    assert [(await maker.result(run.run_id)).stop_reason for run in runs] == ["expired", "expired"]
    with pytest.raises(Conflict, match="expired"):
        await vote(system, "acme/checker2", gates[1])

    for run in runs:
        assert await refusals(system, run) == [("acme/checker2", "closed")]
    assert (payments.paid, await maker.list_gates()) == ([], [])


@pytest.mark.long
async def test_votes_in_the_same_instant_on_two_hosts_are_both_kept(system, payments):
    """A9."""
    maker = await system.client("acme/maker")
    runs = await maker.submit_many("pay", [{"amount": "5000"}] * 20)
    await asyncio.gather(*(run.wait() for run in runs))
    checkers = [
        await system.client("acme/checker1"),
        await system.client("acme/checker2", host=await system.add_host()),
    ]

    for gate in await maker.list_gates():
        await asyncio.gather(
            *(it.vote(gate.gate_id, "approve", digest=gate.digest, reason="ok") for it in checkers)
        )

    assert {(await run.result()).stop_reason for run in runs} == {"approved"}
    closed = [it for it in await system.log() if it.event_type == "gate.closed"]
    assert [sorted(it.data["approvers"]) for it in closed] == [["acme/checker1", "acme/checker2"]] * 20
    assert len(payments.paid) == 20


@pytest.mark.long
async def test_racing_votes_on_two_hosts_never_make_one_person_two_or_pay_after_a_rejection(system, payments):
    """A4 and A6."""
    maker, other = await system.client("acme/maker"), await system.add_host()
    runs = await maker.submit_many("pay", [{"amount": "5000"}] * 10)
    await asyncio.gather(*(run.wait() for run in runs))
    second_key = await system.new_key("acme/checker1", ["checker"], groups=["risk"])
    await asyncio.gather(*map(system.token, ["acme/checker1", "acme/checker2", "acme/checker3"]))

    for gate in await maker.list_gates():
        await asyncio.gather(
            vote(system, "acme/checker1", gate), vote(system, None, gate, token=second_key, host=other)
        )
        assert (await gate_of(system, gate)).approvers == ("acme/checker1",)
        racing = (
            vote(system, "acme/checker2", gate),
            vote(system, "acme/checker3", gate, "reject", host=other),
        )
        lost = [isinstance(it, Conflict) for it in await asyncio.gather(*racing, return_exceptions=True)]
        is_paid = (await settled(system, gate)).stop_reason == "approved"
        assert lost == [not is_paid, is_paid]
        assert any(key.startswith(gate.run_id) for key, _ in payments.paid) == is_paid


async def test_an_agent_sends_a_plan_back_a_bounded_number_of_times(system, payments):
    assert (await submit(system, "50", "vague")).stop_reason == "approved"
    run = await submit(system, "50", "hopeless")

    assert run.stop_reason == "max_rounds"
    steps = (await (await system.client("acme/maker")).get_run(run.run_id)).steps
    assert [it.name for it in steps] == ["triage", *["plan", "review"] * 3]
    assert [(it.round, it.feedback) for _, it in payments.paid] == [(2, "It is vague.")]


async def test_a_person_sends_a_plan_back_a_bounded_number_of_times(system, payments):
    run = await submit(system)
    for expected in (None, "max_rounds"):
        await vote(system, "acme/checker", await gate_of(system, run), "request_changes")
        assert (await settled(system, run)).stop_reason == expected
    assert payments.paid == []
