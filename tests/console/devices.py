"""People who have passkeys, on Chromium's virtual authenticator."""

from playwright.async_api import expect

from tests.support.console import press


class Device:
    def __init__(self, page):
        self._page, self._session, self._id = page, None, None

    async def plug_in(self, credentials=()):
        """In place of the one that was there."""
        if self._session:
            await self._send("removeVirtualAuthenticator")
        else:
            self._session = await self._page.context.new_cdp_session(self._page)
            await self._session.send("WebAuthn.enable")
        able = dict.fromkeys(["hasResidentKey", "hasUserVerification", "isUserVerified"], True)
        options = {"protocol": "ctap2", "transport": "internal", **able}
        made = await self._session.send("WebAuthn.addVirtualAuthenticator", {"options": options})
        self._id = made["authenticatorId"]
        for it in credentials:
            await self._send("addCredential", credential=it)
        return self

    async def credentials(self):
        return (await self._send("getCredentials"))["credentials"]

    async def unlocks(self, answer):
        await self._send("setUserVerified", isUserVerified=answer)

    async def _send(self, method, **arguments):
        return await self._session.send(f"WebAuthn.{method}", {"authenticatorId": self._id, **arguments})


async def told(page, text):
    """Waits for the page that a touch leads to."""
    await expect(page.locator("main > .note[role]:visible")).to_contain_text(text)
    await page.wait_for_load_state()


async def make_passkey(page):
    """Gives its fingerprint."""
    await page.goto("/t/acme/keys")
    await press(page, "Make a passkey")
    fingerprint = await page.locator("#new .fingerprint").text_content()
    await page.wait_for_load_state()
    return fingerprint


async def decide(page, gate_id, button="Approve", receipt="Your approval is recorded."):
    await page.goto(f"/t/acme/gates/{gate_id}")
    await page.get_by_label("Reason").fill("I have read it.\nAll of it, café included.")
    await press(page, button)
    await told(page, receipt)


async def sign_proposal(page, gate_id):
    await page.goto(f"/t/acme/gates/{gate_id}")
    await press(page, "Sign your proposal")
    await told(page, "Proposed and signed.")
