"""The API holds no signing key. tests/signing/test_commands.py has it pass on people's signatures."""

import pytest

from foureyes import SigningKey


@pytest.mark.long
async def test_the_server_never_signs_with_a_key_of_its_own_environment(http, system, monkeypatch, tmp_path):
    keys = await system.enrol("admin", "admin2")
    keys["admin"].save(path := tmp_path / "key")
    monkeypatch.setenv("FOUREYES_SIGNING_KEY", str(path))
    admin, proposed = await http("admin"), {"key": SigningKey.generate().public, "principal": "acme/admin2"}
    change = (await admin.post("/v1/signers", json=proposed)).json()["change"]
    assert change["needs_signature"]
    vote = {"choice": "propose", "digest": change["digest"], "reason": "Mine."}
    refused = await admin.post(f"/v1/gates/{change['gate_id']}/votes", json=vote)
    assert refused.status_code == 403 and "A token alone" in refused.text
