"""Keys: how a token is made, and how one is checked against its stored hash."""

import asyncio
import hashlib
import hmac
import re
import secrets
import time
from contextlib import suppress

from foureyes.errors import Unauthenticated, Unavailable
from foureyes.ids import new_id
from foureyes_host.access import Caller
from foureyes_host.database import Database

_TOKEN = re.compile(r"fe_([0-9a-f]{25})_[0-9a-f]{64}")
_CACHE_SECONDS = 1.0
"""How long another host may go on accepting a key that has been revoked."""


def new_token() -> tuple[str, str]:
    """A key's id, and its token."""
    key_id = new_id()
    return key_id, f"fe_{key_id}_{secrets.token_hex(32)}"


def token_hash(token: str) -> bytes:
    """A fast hash is enough, since a token holds 256 random bits."""
    return hashlib.sha256(token.encode()).digest()


class Authenticator:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: dict[str, tuple[float, Caller]] = {}

    async def authenticate(self, token: str) -> Caller:
        now = time.monotonic()
        if (known := self._known.get(token)) and known[0] > now:
            return known[1]
        if not token:
            raise Unauthenticated(
                "The call has no key, and there is no anonymous access. Set FOUREYES_TOKEN."
            )
        match = _TOKEN.fullmatch(token)
        rows = await self._database.fetch("get_key", match[1], self._database.clock_offset) if match else []
        if not rows or not hmac.compare_digest(rows[0]["secret_hash"], token_hash(token)):
            raise Unauthenticated(
                "The host does not know this key. Check FOUREYES_TOKEN. A new key may be waiting for a "
                "second "
                "administrator."
            )
        [key] = rows
        if key["revoked_at"]:
            raise Unauthenticated("This key has been revoked. Ask an administrator for another.")
        if key["has_expired"]:
            raise Unauthenticated("This key has expired, or been rotated. Ask an administrator for another.")
        caller = Caller(
            key["id"],
            key["principal"],
            frozenset(key["tenants"]),
            frozenset(key["roles"]),
            tuple(key["groups"]),
            key["confined"],
            key["sponsor"],
        )
        self._known[token] = now + _CACHE_SECONDS, caller
        return caller

    async def until_revoked(self, token: str) -> None:
        """Raises `Unauthenticated` then, and never returns."""
        while True:
            await asyncio.sleep(_CACHE_SECONDS)
            with suppress(Unavailable):
                await self.authenticate(token)

    def forget(self) -> None:
        self._known.clear()
