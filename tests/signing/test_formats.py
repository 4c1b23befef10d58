"""Keys, statements and the trust file, against OpenSSH and against what people type."""

import random
import subprocess
from pathlib import Path

import pytest

from foureyes import Client, InvalidInput, Signature, SigningKey, verify
from foureyes.evidence.trust_file import read_trust
from foureyes.signing.keys import public_key
from foureyes.signing.statements import Ballot

HISTORIES = Path(__file__).parents[1] / "evidence/histories"
ANA, BEN = SigningKey.generate(), SigningKey.generate()
TRUST = f"acme ana {ANA.public}\nacme ben {BEN.public}\nsandbox unsigned\n"


def ssh_keygen(*arguments, **options):
    return subprocess.run(
        ["ssh-keygen", *map(str, arguments)], check=True, capture_output=True, text=True, **options
    ).stdout


def test_a_key_that_openssh_made_signs_as_openssh_does(tmp_path):
    ssh_keygen("-t", "ed25519", "-N", "", "-f", path := tmp_path / "id")
    key = SigningKey.load(path)
    theirs = Signature.from_ssh(ssh_keygen("-Y", "sign", "-n", "foureyes", "-f", path, input="Yes.\n"))
    assert key.sign("Yes.\n") == theirs == SigningKey.load(f"{path}.pub").sign("Yes.\n")
    assert public_key(Path(f"{path}.pub").read_text()).has_signed("Yes.\n", theirs)
    other = Signature.from_ssh(ssh_keygen("-Y", "sign", "-n", "git", "-f", path, input="Yes.\n"))
    assert not public_key(key.public).has_signed("Yes.\n", other)


def test_a_key_with_a_passphrase_asks_for_it(tmp_path, monkeypatch):
    ssh_keygen("-t", "ed25519", "-N", "open sesame", "-a", "1", "-f", path := tmp_path / "id")
    (asker := tmp_path / "ask").touch(0o700)
    monkeypatch.setenv("SSH_ASKPASS", str(asker))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    key = SigningKey.load(path)
    asker.write_text("#!/bin/sh\necho open sesame\n")
    assert public_key(key.public).has_signed("Yes.", key.sign("Yes."))
    asker.write_text("#!/bin/sh\necho wrong\n")
    with pytest.raises(InvalidInput, match="passphrase"):
        key.sign("Yes.")


def test_what_is_not_a_usable_key_is_refused(tmp_path):
    ssh_keygen("-t", "ecdsa", "-N", "", "-f", other := tmp_path / "ecdsa")
    ANA.save(own := tmp_path / "own")
    assert (SigningKey.load(own).public, own.stat().st_mode & 0o777) == (ANA.public, 0o600)
    with pytest.raises(FileExistsError):
        BEN.save(own)
    for path, told in (
        (other, "not an OpenSSH Ed25519 key"),
        (tmp_path / "absent", "cannot be read"),
        (tmp_path, "cannot be read"),
    ):
        with pytest.raises(InvalidInput, match=told):
            SigningKey.load(path)
    with pytest.raises(InvalidInput, match="private key"):
        public_key(own.read_text())


def test_no_damaged_key_or_signature_is_taken_or_crashes():
    chance, statement = random.Random(20), "foureyes decision 1\n"
    signature = ANA.sign(statement)
    for text in [ANA.public, "passkey https://a.example AAAA pQECAyYgASFYIA=="] * 200:
        at = chance.randrange(len(text))
        damaged = (
            text[:at] + chance.choice(["", "A", "=", " ", "\0", "é"]) + text[at + chance.choice([1, 99]) :]
        )
        try:
            key = public_key(damaged)
        except InvalidInput:
            continue
        assert key.has_signed(statement, signature) == (key.text == ANA.public)
    for size in (0, 63, 64, 65):
        assert not public_key(ANA.public).has_signed(
            statement, Signature(ANA.fingerprint, chance.randbytes(size))
        )


def test_two_ballots_never_share_a_statement():
    chance, words = random.Random(20), ["", "a", "a b", "gate a", "b\ngate a", "terms a"]
    seen = {}
    for _ in range(5_000):
        ballot = Ballot(*chance.choices(words, k=8))
        try:
            assert seen.setdefault(ballot.statement, ballot) == ballot
        except ValueError:
            assert any("\n" in it for it in ballot)
    assert len(seen) > 500


def test_a_trust_file_as_people_save_it_is_the_same():
    def read(text):
        return {name: [(who, key.text) for who, key in it] for name, it in read_trust(text).items()}

    saved = f"\ufeff# Ours\r\nformat 1\r\n\r\n  ACME\tAna  {ANA.public} ana@laptop \r\n"
    saved += f"acme ben {BEN.public}\r\nsandbox Unsigned"
    assert read(saved) == read(TRUST) == {"acme": [("ana", ANA.public), ("ben", BEN.public)], "sandbox": []}


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("acme ben", "acme ana", "two administrators"),
        (BEN.public, ANA.public, "Line 2 .* another person's"),
        (BEN.public, BEN.public[:-9], "Line 2 .* one whole line"),
        ("acme ben ", "", "Line 2"),
        ("sandbox", "acme", "also marks it as unsigned"),
        ("sandbox unsigned", "format 2", "Line 3"),
        (TRUST, "# nothing yet", "names no tenant"),
    ],
    ids=range(7),
)
def test_a_faulty_trust_file_is_refused_with_its_cause(old, new, told):
    with pytest.raises(InvalidInput, match=told):
        read_trust(TRUST.replace(old, new))


def test_the_stored_signed_history_verifies():
    bundle, keys, trust = (HISTORIES / f"signed-1.{it}" for it in ("zip", "pub", "trust"))
    verdict = verify(bundle, keys.read_text(), trust=trust.read_text())
    assert (verdict.failures, verdict.is_fully_checked, verdict.approved) == ([], True, 22)
    assert not verify(bundle, keys.read_text(), trust=TRUST).ok
    mistyped = verify(bundle, keys.read_text(), trust=trust.read_text().replace("acme/admin ", "admin "))
    assert "of acme/admin was enrolled with no signatures, and the trust file" in mistyped.failures[0].text
    stale = verify(bundle, keys.read_text(), trust="acme unsigned")
    assert not stale.is_fully_checked and "marks the tenant as unsigned" in stale.unchecked[0].text
    with pytest.raises(InvalidInput, match="does not name"):
        verify(bundle, keys.read_text(), trust="sandbox unsigned")


async def test_a_key_that_cannot_be_read_stops_a_vote_and_no_halt(system, tmp_path):
    token = await system.token("acme/operator")
    async with Client(system.host.address, token, signing_key=tmp_path / "lost") as operator:
        await operator.halt(reason="It must stop.")
        with pytest.raises(InvalidInput, match="cannot be read"):
            await operator.vote("a.b.1", "approve", digest="0", reason="Yes.")
