"""With an honest host, people's signatures are needed, and all that could be done without them still can."""

import json

import pytest

from foureyes import Conflict, InvalidInput, NotFound, Refused, SigningKey, usd
from tests.signing.bank import wire


@pytest.mark.long
async def test_signed_votes_pay_once_and_are_proved_offline(branch, bank):
    gate = await branch.ask(5_000)
    assert (await branch.vote(gate)).state == "waiting"
    assert (await branch.vote(gate)).state == "waiting"  # the same vote again
    assert (await branch.vote(gate, "checker2")).stop_reason == "completed"
    assert (await branch.ask(100)).stop_reason == "completed"
    assert bank.books.keys() > {gate.gate_id} and bank.moved == [5_000, 100]
    [start] = await branch.records(gate.run_id, "effect.started")
    assert start.data["key"] == gate.gate_id
    assert (await branch.auditor.replay(gate.run_id)).identical

    verdict = await branch.verdict(run_id=gate.run_id)
    assert (verdict.signed_votes, verdict.is_fully_checked) == (2, True)
    assert verdict.voters == f"2 votes signed, as required since {verdict.signed_since}"
    assert (await branch.verdict()).cautions == []
    assert "the host's word" in branch.verify(await branch.export(), trust=None).voters


@pytest.mark.long
async def test_a_token_alone_or_another_key_cannot_vote(branch, bank):
    gate = await branch.ask(500)
    for key, told in (
        (None, "A token alone"),
        (SigningKey.generate(), "not enrolled"),
        (branch.key_of("checker2"), "not enrolled"),
    ):
        for choice in ("approve", "reject"):
            with pytest.raises(Refused, match=told):
                await branch.vote(gate, branch.with_key("checker1", key), choice)
    assert {it.data["rule"] for it in await branch.records(gate.run_id, "vote.refused")} == {"signature"}
    assert (await branch.auditor.replay(gate.run_id)).identical
    assert (await branch.vote(gate, choice="reject")).stop_reason == "rejected" and bank.moved == []
    await branch.verdict()


@pytest.mark.long
async def test_a_signature_made_elsewhere_counts_for_its_own_vote_alone(branch):
    gate, other, client = await branch.ask(500), await branch.ask(500), branch.with_key("checker1", None)
    statement = await client.statement(gate.gate_id, "approve", digest=gate.digest, reason="I have read it.")
    signed = {"signature": branch.key_of("checker1").sign(statement.text), "salt": statement.salt}
    for at, options in (
        (other, {}),
        (gate, {"choice": "reject"}),
        (gate, {"choice": "reject"}),
        (gate, {"salt": bytes(16)}),
    ):
        with pytest.raises(Refused, match="not of this decision"):
            await branch.vote(at, client, **signed | options)
    with pytest.raises(InvalidInput, match="salt"):
        await branch.vote(gate, client, **signed | {"salt": b""})
    with pytest.raises(NotFound):
        await client.statement(gate.gate_id, "approve", digest=other.digest, reason="No.")
    assert (await branch.vote(gate, client, **signed)).stop_reason == "completed"


@pytest.mark.long
async def test_amendments_actions_and_undoing_are_signed_and_proved(branch, bank):
    gate = await branch.ask(5_000)
    await branch.vote(gate, amend={"amount": {"amount": "900"}})
    first = await branch.ask(500, "agent")
    await branch.vote(first, amend={"to": "bob"})  # an edit, which someone else must approve
    await branch.vote(await branch.gate_of(first.run_id), "checker2")
    await branch.vote(await branch.gate_of(first.run_id), "checker2", amend={"amount": usd(499)})
    assert (await branch.auditor.wait(first.run_id)).stop_reason == "completed"
    both = await branch.ask(700, "both")
    await branch.vote(both)
    assert (await branch.auditor.result(both.run_id)).stop_reason == "undone"
    assert bank.moved == [900, 500, 499, 700, -700]
    assert (await branch.verdict()).is_fully_checked
    assert all([(await branch.auditor.replay(it.run_id)).identical for it in (gate, first, both)])


@pytest.mark.slow
@pytest.mark.parametrize("amount", [100, 500])
async def test_a_rollback_works_of_a_run_from_before_and_from_after(young, bank, amount):
    async def paid():
        asked = await young.ask(amount)
        return (await young.vote(asked) if amount > 100 else asked).run_id

    before = await paid()
    await young.local.require_signatures()
    for run_id in before, await paid():
        rollback = await young.operator.roll_back(run_id, reason="It was a slip.")
        assert (await young.vote(await young.gate_of(rollback.run_id))).stop_reason == "completed"
    assert bank.moved == [amount, amount, -amount, -amount]
    assert (await young.verdict()).is_fully_checked
    alone = await young.verdict(run_id=rollback.run_id)
    assert "not in this bundle" in alone.unchecked[0].text


@pytest.mark.slow
async def test_a_planned_run_works(branch, bank):
    await branch.agree(await branch.admin.set_rules({"planning": {"gated": {"pay": {"quorum": 2}}}}))
    await branch.local.advance(seconds=10)
    node = {"after": [], "sees": ["request"], "when": None, "skill": None}
    nodes = [
        node | {"name": "check", "kind": "gate"},
        node | {"name": "pay", "kind": "step", "skill": "pay", "after": ["check"]},
    ]
    bounds = dict.fromkeys(["max_steps", "max_seconds", "max_tokens", "max_cost"])
    branch.local.script("plan", json.dumps({"reason": "It is asked for.", "nodes": nodes, **bounds}))
    planning = await branch.maker.plan("Pay Ann.", input=wire(50))
    gate = await branch.gate_of((await branch.vote(await branch.gate_of(planning.run_id))).output["run_id"])
    await branch.vote(gate)
    await branch.vote(gate, "checker2")
    rollback = await branch.operator.roll_back(gate.run_id, reason="It was a slip.")
    for name in ("checker1", "checker2"):
        await branch.vote(await branch.gate_of(rollback.run_id), name)
    assert bank.moved == [50, -50] and (await branch.verdict()).is_fully_checked


@pytest.mark.slow
async def test_an_effect_with_no_lookup_is_refused(branch, bank):
    run = await branch.vote(await branch.ask(500, "shred"))
    assert "no lookup" in await branch.refusal(run.run_id) and bank.books == {}
    assert (await branch.operator.list_dead_letters())[0].topic == "apply/acme"
    assert "1 effect had no proof" in (await branch.verdict()).warnings[0]


@pytest.mark.slow
async def test_every_change_needs_both_signatures(branch):
    stuck = await branch.ask(1, "stuck")
    [letter] = await branch.operator.list_dead_letters()
    hold = await branch.admin.place_hold(reference="payee=bob", reason="A case.")
    cron = {"cron": "0 0 1 1 *", "zone": "UTC", "owner": "acme/maker"}

    async def key(it):
        return (await it.create_key("acme/dora", ["checker"], groups=["risk"])).change

    for role, propose in [
        ("admin", lambda it: it.set_rules({"retention_days": 0})),
        ("admin", key),
        ("admin", lambda it: it.release_hold(hold.hold_id, reason="It is over.")),
        ("admin", lambda it: it.set_schedule("yearly", "wire", wire(1), **cron)),
        ("admin", lambda it: it.remove_schedule("yearly", reason="No more.")),
        ("operator", lambda it: it.override(letter.id, wire(1), reason="By hand.")),
        ("admin", lambda it: it.erase(run_id=stuck.run_id, reason="It was asked for.")),
    ]:
        await branch.local.settle()
        change = await propose(branch.with_key(role, None))
        assert change.needs_signature
        with pytest.raises(Refused, match="proposer has yet to sign"):
            await branch.agree(change, f"{role}2")
        await getattr(branch, role).vote(change.gate_id, "propose", digest=change.digest, reason="Mine.")
        with pytest.raises(Refused, match="A token alone"):
            await branch.with_key(f"{role}2", None).second(change, reason="Fine.")
        assert (await branch.agree(change, f"{role}2")).stop_reason == "approved"
    await branch.verdict()


@pytest.mark.slow
async def test_a_client_signs_its_own_proposals(branch):
    await branch.ask(1, "stuck")
    [letter] = await branch.operator.list_dead_letters()
    hold = await branch.admin.place_hold(reference="payee=bob", reason="A case.")
    cron = {"cron": "0 0 1 1 *", "zone": "UTC", "owner": "acme/maker"}
    await branch.agree(await branch.admin.release_hold(hold.hold_id, reason="It is over."))
    await branch.agree(await branch.admin.set_schedule("yearly", "wire", wire(1), **cron))
    await branch.agree(await branch.admin.remove_schedule("yearly", reason="No more."))
    await branch.agree(await branch.operator.override(letter.id, wire(1), reason="By hand."), "operator2")
    dora = await branch.local.add_identity("acme/dora", ["checker"], groups=["risk"])
    assert (await branch.vote(await branch.ask(500), dora)).stop_reason == "completed"
    await branch.verdict()


@pytest.mark.slow
async def test_erasure_leaves_signatures_checkable(branch):
    await branch.vote(gate := await branch.ask(5_000), amend={"amount": usd(900)})
    await branch.agree(await branch.admin.set_rules({"retention_days": 0}))
    await branch.local.settle()
    await branch.agree(await branch.admin.erase(reference="payee=ann", reason="She asked."))
    verdict = await branch.verdict(run_id=gate.run_id)
    assert (verdict.signed_votes, verdict.not_checkable) == (1, 1)
    assert b"payee=ann" not in b"".join(verdict.changes)
    await branch.verdict()


@pytest.mark.slow
async def test_the_proposal_lists_what_it_would_block_and_the_host_then_blocks_it(young, bank, monkeypatch):
    half, untouched = await young.ask(5_000), await young.ask(500)
    await young.vote(half)
    with pytest.raises(Conflict, match="enrol their signing keys first"):
        await young.admin.set_rules({"signed": True})
    monkeypatch.setattr("foureyes_workers.process.RoleRuntime.trust", lambda *_: None)
    await young.local.require_signatures()
    [proposal] = [
        run.input
        for it in await young.admin.list_runs(workflow="change")
        if "remarks" in (run := await young.admin.get_run(it.run_id)).input
    ]
    assert proposal["remarks"] == {
        "blocked_run_count": 1,
        "blocked_runs": [half.run_id],
        "workflows_to_publish_again": [],
        "people_with_no_signing_key": [],
    }
    warned = {
        it.run_id for it in await young.checker2.list_gates() if "unsigned vote" in "".join(it.warnings)
    }
    assert warned == {half.run_id}
    await young.vote(half, "checker2")
    assert "approved without" in await young.refusal(half.run_id)
    assert (await young.vote(untouched)).stop_reason == "completed" and bank.moved == [500]
    verdict = await young.verdict()
    assert verdict.unsigned_votes > 0 and "who voted is the host's word" in verdict.voters


@pytest.mark.slow
async def test_a_workflow_that_was_not_published_under_signatures_does_not_start(young, monkeypatch):
    waiting = await young.ask(500)
    monkeypatch.setattr(young.local._app, "definitions", list)
    await young.local.require_signatures()
    with pytest.raises(Conflict, match="publish it again"):
        await young.ask(500)
    await young.vote(waiting)
    assert "not published under signatures" in await young.refusal(waiting.run_id)
    await young.agree(await young.admin.publish_workflow(young.bank.app.workflows[0]))
    await young.operator.redrive((await young.operator.list_dead_letters())[0].id)
    assert (await young.auditor.result(waiting.run_id)).stop_reason == "completed"
    await young.verdict()


@pytest.mark.slow
async def test_other_tenants_are_unaffected_and_two_can_switch_it_off(branch, bank):
    maker, checker = (branch.local.client(f"globex/{it}") for it in ("maker", "checker1"))
    run = await (await maker.submit("wire", wire(500))).wait()
    [gate] = await checker.list_gates()
    await checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="Fine.")
    assert (await maker.result(run.run_id)).stop_reason == "completed"
    assert list(bank.books) == [f"{run.run_id}.pay.1"]

    await branch.agree(await branch.admin.set_rules({"signed": False}))
    run = await branch.vote(await branch.ask(500), branch.with_key("checker1", None))
    assert "too few people signed" in await branch.refusal(
        run.run_id
    )  # its trust file still names the tenant
    await branch.verdict()


@pytest.mark.slow
async def test_a_persons_limit_and_groups_are_those_that_were_signed(branch):
    await branch.agree(await branch.admin.set_rules({"limits": {"people": {"acme/checker1": usd(600)}}}))
    with pytest.raises(Refused, match="limit"):
        await branch.vote(await branch.ask(700))
    made = await branch.admin.create_key("acme/operator", ["operator", "checker"], groups=["risk"])
    await branch.agree(made.change)
    branch.local._tokens["acme/operator"] = made.token
    operator = branch.with_key("operator", branch.key_of("operator"))
    with pytest.raises(Refused, match="enrol them again"):
        await branch.vote(gate := await branch.ask(700), operator)
    await branch.agree(await branch.admin.enrol(principal="acme/operator"))
    assert (await branch.vote(gate, operator)).stop_reason == "completed"
    assert await branch.admin.enrol(principal="acme/operator") is None
    await branch.verdict()
