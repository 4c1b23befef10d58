"""What the pages say where a passkey cannot sign. test_passkeys.py has the browser."""

import pytest

from foureyes import SigningKey
from foureyes_host.api.services.open_gates import OpenGates
from foureyes_local import signed
from tests.signing.bank import Bank, wire
from tests.support.console import Visitor, serving, soup, words


@pytest.fixture
async def gate(system):
    """In a tenant that requires signatures, whose checker has only an SSH key."""
    await system.publish(app := Bank().app)
    keys = {f"acme/{it}": SigningKey.generate() for it in ("admin", "admin2", "checker")}
    clients = [await system.client(name, signing_key=key) for name, key in keys.items()]
    await signed.require_signatures(*clients[:2], keys, [it for it in app.definitions() if it.name == "wire"])
    run = await (await (await system.client("acme/maker")).submit("wire", wire(500))).wait()
    return (await clients[2].list_gates(run.run_id))[0]


@pytest.mark.long
async def test_a_console_at_an_address_says_that_passkeys_need_a_name(system, gate, visitor):
    checker = await visitor("acme/checker")
    page = f"/t/acme/gates/{gate.gate_id}"
    answer = await checker.send_form(page, "/vote", choice="approve", reason="Kept.")
    assert answer.status_code == 403 and "Passkeys work at a name, such as localhost" in words(answer)
    assert soup(answer).textarea.text == "Kept." and "You may approve" not in words(answer)
    keys = words(await checker.get("/t/acme/keys"))
    assert "Passkeys work at a name" in keys and "Make a passkey" not in keys
    assert await system.events(gate.run_id, "vote.cast") == []


@pytest.mark.long
async def test_a_plan_that_is_not_the_one_to_be_signed_is_withheld(gate, visitor, monkeypatch):
    honest = OpenGates._add_signing

    async def swap(self, shown, *rest):
        await honest(self, shown, *rest)
        shown.subject = shown.subject.replace(b"500", b"5")

    monkeypatch.setattr(OpenGates, "_add_signing", swap)
    page = soup(await (await visitor("acme/checker")).get(f"/t/acme/gates/{gate.gate_id}"))
    assert "Do not approve." in page.find(id="altered").text and not page.find("button", value="approve")


@pytest.mark.long
async def test_a_registration_that_is_not_a_devices_enrols_nothing(system, tmp_path):
    async with serving(system.host.address, tmp_path, "localhost") as url, Visitor(url) as admin:
        await admin.post("/sign-in", data={"key": await system.token("acme/admin")})

        async def make(**fields):
            return await admin.send_form("/t/acme/keys", "/make", **fields)

        assert "Check that JavaScript is on" in words(await make())
        prompt = (await make(touch="1")).json()
        assert prompt["options"]["authenticatorSelection"]["userVerification"] == "required"
        assert "not asked for" in words(await make(credential="AAAA", ticket="none"))
        assert "cannot be read" in words(await make(credential="é", **prompt["fields"]))
        assert "cannot be used" in words(await make(credential="AAAA", **prompt["fields"]))
        assert await (await system.client("acme/admin")).list_gates() == []
