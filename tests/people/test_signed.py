"""Leavers and shared workers in a tenant that requires signatures."""

import pytest

from foureyes import Conflict, Refused, SigningKey
from foureyes_local import signed
from tests.evidence.test_controls import edit, of
from tests.people.tenants import WHY
from tests.signing.bank import Bank, Branch, wire
from tests.support.bundles import forged

pytestmark = pytest.mark.slow


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def foureyes_app(bank):
    return bank.app


@pytest.fixture
async def branch(local, bank, tmp_path):
    await local.require_signatures()
    return Branch(local, bank, tmp_path)


def breaks(branch, path, forgery):
    return [it.rule for it in branch.verify(forged(path, branch.local.witness_key.parent, forgery)).failures]


async def test_a_leavers_signatures_stand_and_their_return_is_signed_and_needs_a_new_key(branch):
    await branch.vote(gate := await branch.ask(5_000), "checker1")
    await branch.local.add_identity("acme/checker4", ["checker"], groups=["risk"])
    for name in ("checker3", "checker4"):
        await branch.admin.revoke_signing_key(branch.key_of(name).fingerprint)
    removal = await branch.admin.remove_person("acme/checker1", **WHY)
    assert "wire.check" in [it.name for it in removal.warnings], "those who cannot sign fill no place"
    assert (await branch.vote(gate, "checker2")).stop_reason == "completed"

    with pytest.raises(Refused, match="must be signed"):
        unsigned = await branch.with_key("admin", None).reinstate_person("acme/checker1", **WHY)
        await branch.with_key("admin2", None).second(unsigned, **WHY)
    await branch.agree(await branch.admin.reinstate_person("acme/checker1", **WHY))
    await branch.agree((await branch.admin.create_key("acme/checker1", ["checker"], groups=["risk"])).change)
    with pytest.raises(Conflict, match="enrolled already"):
        await branch.admin.enrol(branch.key_of("checker1").public, principal="acme/checker1")
    await branch.verdict()
    assert breaks(branch, await branch.export(), edit("person.reinstated", data={"change": None})) == [
        "unsigned"
    ]


async def test_a_signed_tenant_joins_and_its_effects_wait_for_its_line_in_the_trust_file(branch, bank):
    local, keys = branch.local, {it: SigningKey.generate() for it in signed.roots_of("initech")}
    await local._bootstrap("initech")
    one, other = map(local.client, keys)
    one._signing_key, other._signing_key = keys.values()
    await other.second(await one.set_rules({"owners": {"tests": "initech/admin"}}), **WHY)
    await signed.require_signatures(one, other, keys, bank.app.definitions())
    local._signing_keys.update(keys)
    maker, operator, auditor = [
        await local.add_identity(f"initech/{it}", [it], tenant="initech")
        for it in ("maker", "operator", "auditor")
    ]
    for tenant in ("acme", "globex"):
        change = await local.client(f"{tenant}/admin").offer_workers("initech", **WHY)
        await local.client(f"{tenant}/admin2").second(change, **WHY)
    await other.second(await one.join_workers(**WHY), **WHY)

    run = await maker.submit("wire", wire(50))
    assert (await run.wait()).state == "blocked"
    [letter] = await operator.list_dead_letters()
    assert (letter.cause, bank.moved) == ("unproven", [])
    assert "does not name the tenant initech" in str(letter.error)
    local.trust += signed.trust_text(["initech"], keys)
    for worker in local._appliers:
        worker.trust(local.trust, [])
    await operator.redrive(letter.id)
    assert ((await run.result()).stop_reason, bank.moved) == ("completed", [50])

    await branch.verdict()
    assert breaks(branch, await branch.export(), edit("sharing.offered", data={"change": None})) == [
        "unsigned"
    ]
    await auditor.export(path := branch.folder / "initech.zip")
    assert branch.verify(path).failures == []

    def add_a_role(records):
        [key] = [it for it in of(records, "key.created") if it["data"]["holder"] == "worker/execute"]
        key["data"]["roles"].append("worker:apply")
        return records

    assert breaks(branch, path, add_a_role) == ["unsigned"]
