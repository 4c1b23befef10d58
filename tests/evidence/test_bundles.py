"""Exports verify, and no altered copy does."""

import hashlib
from base64 import b64decode
from datetime import datetime

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from foureyes import Conflict, InvalidInput, verify
from foureyes_agents.auditing import signing
from tests.evidence.test_merkle import tree_hash
from tests.support.bundles import altered, claiming, member
from tests.support.payments import submit


def failure(verdict):
    return verdict.failures[0].check, verdict.failures[0].rule


async def test_a_whole_log_can_be_checked_with_nothing_but_the_two_specifications(desk):
    await desk.pay()
    path = await desk.export()
    text, signature = member(path, "checkpoint").decode().split("\n\n")
    origin, size, root = text.split("\n")
    lines = member(path, "records.jsonl").splitlines()
    assert (origin, int(size)) == ("foureyes/acme", len(lines))
    assert b64decode(root) == tree_hash([hashlib.sha256(b"\0" + it).digest() for it in lines])

    name, id, key = (desk.system.witness / "witness.pub").read_text().strip().split("+", 2)
    dash, signer, signed = signature.split()
    assert (dash, signer, b64decode(signed)[:4].hex()) == ("\u2014", name, id)
    assert hashlib.sha256(f"{name}\n".encode() + b64decode(key)).hexdigest()[:8] == id
    Ed25519PublicKey.from_public_bytes(b64decode(key)[1:]).verify(b64decode(signed)[4:], f"{text}\n".encode())


@pytest.mark.long
async def test_a_tenant_a_period_and_a_run_each_verify_and_extend_earlier_exports(desk):
    await desk.pay()
    earlier = member(await desk.export(), "checkpoint").decode()
    straddling = await submit(desk.system, "500")
    maker = await desk.system.client("acme/maker")
    for run in await maker.submit_many("pay", [{"amount": "5"}] * 30):
        await run.result()
    inside = await desk.pay()
    await (await desk.system.client("acme/operator")).cancel(straddling.run_id, reason="r")
    later = await desk.pay("5")
    period = {
        "since": datetime.fromisoformat(inside.created_at),
        "until": datetime.fromisoformat(later.created_at),
    }

    for scope, runs in [
        ({}, 34),
        (period, 2),
        ({"run_id": inside.run_id}, 1),
        ({"run_id": straddling.run_id}, 1),
    ]:
        rows = []
        verdict = desk.verify(await desk.export(**scope), since=earlier, on_run=rows.append)
        assert (verdict.failures, verdict.unchecked, +verdict.hidden) == ([], [], {})
        assert len(rows) >= runs if scope == period else len(rows) == runs
        assert {it.run_id for it in rows} & {inside.run_id, straddling.run_id}
    assert verdict.checkpoint.size > 512


EDITS = {
    "edit": lambda it, at: [*it[:at], it[at].replace(b"acme/", b"acme/x", 1), *it[at + 1 :]],
    "delete": lambda it, at: it[:at] + it[at + 1 :],
    "swap": lambda it, at: [*it[:at], it[at + 1], it[at], *it[at + 2 :]],
    "repeat": lambda it, at: [*it[:at], it[at - 1], *it[at:]],
    "truncate": lambda it, at: it[:at],
    "garble": lambda it, at: [*it[:at], b"\xff{\n", *it[at + 1 :]],
}


@pytest.mark.long
async def test_an_altered_record_is_named_in_every_kind_of_bundle(desk):
    run = await desk.pay()
    for scope in ({}, {"run_id": run.run_id}, {"since": datetime.fromisoformat(run.created_at)}):
        path = await desk.export(**scope)
        count = member(path, "records.jsonl").count(b"\n")
        for name, edit in EDITS.items():
            for at in (1, count // 2, count - 2):
                verdict = desk.verify(altered(path, records=lambda lines, edit=edit, at=at: edit(lines, at)))
                assert [it.line for it in verdict.failures] == [at + 1], (scope, name, verdict.failures)


@pytest.mark.long
async def test_nothing_else_in_a_bundle_can_be_altered_either(desk, tmp_path_factory):
    await desk.pay()
    run = await desk.pay()
    whole, one = await desk.export(), await desk.export(run_id=run.run_id)
    period = await desk.export(since=datetime.fromisoformat(run.created_at))

    def replacing(old, new):
        return lambda lines: [it.replace(old, new) for it in lines]

    for copy, expected in [
        (lambda: altered(whole, payloads=replacing(b"5000", b"50")), ("integrity", "payload")),
        (lambda: altered(whole, payloads=lambda it: [b"{}\n", *it[1:]]), ("completeness", "payload")),
        (lambda: altered(whole, checkpoint=replacing(b"acme", b"globex")), ("integrity", "signature")),
        (lambda: altered(one, controls=lambda it: it[:-1]), ("completeness", "length")),
        (
            lambda: altered(one, controls=lambda it: [it[0].replace(b"acme/", b"x/"), *it[1:]]),
            ("integrity", "chain"),
        ),
        (lambda: altered(one, statement=replacing(b"controls", b"access")), ("integrity", "signature")),
        (lambda: claiming(one, run_id="another"), ("completeness", "statement")),
        (lambda: claiming(period, since="2020-01-01T00:00:00Z"), ("completeness", "period")),
        (lambda: claiming(period, scope="tenant"), ("completeness", "chain")),
        (
            lambda: altered(whole, **{f"definitions/{run.version}": replacing(b"100.00", b"999.00")}),
            ("integrity", "definition"),
        ),
    ]:
        assert failure(desk.verify(copy())) == expected

    signing.rotate(other := tmp_path_factory.mktemp("other"))
    assert failure(verify(whole, (other / "witness.pub").read_text())) == ("integrity", "signature")
    with pytest.raises(InvalidInput, match="Line 1 of the key file"):
        verify(whole, "a key")
    with pytest.raises(InvalidInput, match="earlier checkpoint is not a checkpoint"):
        desk.verify(whole, since="a note\n")
    with pytest.raises(InvalidInput, match=r"pub is not a zip file, or is damaged\.$"):
        desk.verify(other / "witness.pub")


@pytest.mark.long
async def test_what_is_left_out_is_not_checkable_and_has_not_passed(desk):
    await desk.pay()
    rows = []
    verdict = desk.verify(await desk.export(payloads=False), on_run=rows.append)
    assert (verdict.ok, len(verdict.unchecked), verdict.hidden["left out"] > 0) == (True, 1, True)
    assert [it.controls for it in rows] == ["not checkable"]
    assert verdict.approvals.endswith(" checked in full, 1 not checkable, 0 failed")


@pytest.mark.long
async def test_the_key_can_be_rotated_and_old_bundles_still_verify(desk):
    old, old_key = await desk.export(), (desk.system.witness / "witness.pub").read_text()
    signing.rotate(desk.system.witness)
    await desk.pay("5")
    new = await desk.export()
    assert desk.verify(old).ok and desk.verify(new, since=member(old, "checkpoint").decode()).ok
    assert failure(verify(new, old_key)) == ("integrity", "signature")


async def test_an_export_waits_for_the_audit_agent_which_catches_up(unaudited):
    await unaudited.pay()
    log = await unaudited.auditor.get_log()
    assert (log.sealed, log.size > 0) == (0, True)
    with pytest.raises(Conflict, match="Is it running"):
        await unaudited.export(patience=0.1)
    await unaudited.system.add_worker(None, "audit")
    assert unaudited.verify(await unaudited.export()).records >= log.size
