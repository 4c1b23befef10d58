"""People's keys come, multiply and go, and every one leads back to the trust file."""

import pytest

from foureyes import Conflict, InvalidInput, NotFound, Refused, SigningKey
from foureyes_local import signed

pytestmark = pytest.mark.slow


async def hire(branch, name, roles, groups=(), by=("admin", "admin2")):
    """A token, and no signing key yet."""
    one, other = (getattr(branch, it) if isinstance(it, str) else it for it in by)
    made = await one.create_key(f"acme/{name}", roles, groups=groups)
    await other.second(made.change, reason="Hired.")
    branch.local._tokens[f"acme/{name}"] = made.token
    return branch.with_key(name, key := SigningKey.generate()), key


async def test_a_person_asks_and_two_administrators_agree(branch):
    dora, key = await hire(branch, "dora", ["checker"], ["risk"])
    gate = await branch.ask(500)
    assert "has no signing key" in (await dora.list_gates())[0].objection
    with pytest.raises(Refused, match="only themselves"):
        await dora.enrol(key.public, principal="acme/checker1")
    change = await dora.enrol(f"{key.public} dora@her-laptop")
    [asked] = await branch.admin.list_gates(change.run_id)
    assert (asked.quorum, asked.subject["fingerprint"], asked.subject["groups"]) == (
        2,
        key.fingerprint,
        ["risk"],
    )
    assert (await branch.agree(change, "admin")).state == "waiting" and await dora.list_signers() == []
    await branch.agree(change)
    [me] = await dora.list_signers()
    assert (me.principal, [it.public for it in me.keys]) == ("acme/dora", [key.public])
    assert (await branch.vote(gate, dora)).stop_reason == "completed"
    with pytest.raises(Conflict, match="enrolled already, for acme/dora"):
        await branch.checker1.enrol(key.public)
    await branch.verdict()


async def test_a_second_device_is_added_and_a_lost_one_spoils_nothing(branch, bank):
    lost, new = branch.key_of("checker1"), SigningKey.generate()
    await branch.vote(half := await branch.ask(5_000))
    with pytest.raises(Refused, match="not enrolled"):
        await branch.with_key("checker1", new).add_signing_key(new.public)
    with pytest.raises(InvalidInput, match="signing key"):
        await branch.with_key("checker1", None).add_signing_key(new.public)
    await branch.checker1.add_signing_key(new.public)
    with pytest.raises(NotFound):
        await branch.checker2.revoke_signing_key(lost.fingerprint)
    await branch.local.advance(minutes=1)
    me = await branch.admin.revoke_signing_key(lost.fingerprint.lower())
    assert [bool(it.revoked_at) for it in me.keys] == [True, False]
    await branch.local.advance(minutes=1)

    with pytest.raises(Refused, match="revoked"):
        await branch.vote(gate := await branch.ask(500))
    with pytest.raises(Conflict, match="enrolled already"):
        await branch.with_key("checker1", new).add_signing_key(lost.public)
    await branch.vote(gate, branch.with_key("checker1", new))
    await branch.vote(half, "checker2")
    assert bank.moved == [500, 5_000] and (await branch.verdict()).is_fully_checked


async def test_the_chain_leads_back_after_both_first_administrators_have_gone(branch, bank):
    heirs = []
    for name in ("erin", "fred"):
        client, key = await hire(branch, name, ["admin"])
        await signed.enrol(branch.admin, branch.admin2, f"acme/{name}", key)
        heirs.append(client)
    for name in ("admin", "admin2"):
        await heirs[0].revoke_signing_key(branch.key_of(name).fingerprint)
    await branch.local.advance(days=400)
    with pytest.raises(Refused, match="not enrolled to sign as admin"):
        await branch.admin.set_rules({"concurrency": 5})
    dora, key = await hire(branch, "dora", ["checker"], ["risk"], by=heirs)
    await signed.enrol(*heirs, "acme/dora", key)
    await branch.vote(await branch.ask(500), dora)
    assert bank.moved == [500] and (await branch.verdict()).is_fully_checked


async def test_a_lost_administrator_is_replaced_only_through_the_trust_file(branch):
    await branch.admin.revoke_signing_key(branch.key_of("admin2").fingerprint)
    with pytest.raises(Conflict, match="enrol their own signing keys first"):
        await branch.checker1.enrol(SigningKey.generate().public)
    second = branch.with_key("admin2", key := SigningKey.generate())
    await branch.agree(await second.enrol(key.public), "admin")
    await second.second(await branch.admin.set_rules({"concurrency": 5}), reason="Fine.")
    bundle = await branch.export()
    assert {it.rule for it in branch.verify(bundle).failures} == {"unsigned", "signer"}
    assert branch.verify(bundle, trust=f"{branch.local.trust}acme acme/admin2 {key.public}").failures == []
