"""Assertions that were recorded from Chromium's virtual authenticator, one pair for each algorithm."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from foureyes.signing.keys import Signature, public_key

RECORDED = json.loads(Path(__file__).with_name("assertions.json").read_text())


@pytest.mark.parametrize("algorithm", ["ES256", "EdDSA", "RS256"])
def test_a_passkey_has_signed_only_that_statement_at_its_origin_when_unlocked(algorithm):
    it = RECORDED[algorithm]
    key, statement, signature = public_key(it["key"]), it["statement"], Signature.from_json(it["verified"])
    assert key.fingerprint == signature.key and key.has_signed(statement, signature)

    assert not key.has_signed(statement.replace("checker1", "checker2"), signature)
    assert not key.has_signed(statement, Signature.from_json(it["unverified"]))
    assert not public_key(it["key"].replace(key.origin, "http://localhost:1")).has_signed(
        statement, signature
    )
    for part in ("value", "authenticator_data", "client_data"):
        whole = getattr(signature, part)
        for damaged in (b"", whole[:-1], whole + b" ", whole[:-1] + bytes([whole[-1] ^ 1])):
            assert not key.has_signed(statement, replace(signature, **{part: damaged})), part
