"""The identity provider's signing keys."""

import asyncio
import math
import time
from typing import Any

import httpx
import orjson

from foureyes import limits
from foureyes.errors import InvalidInput, Unavailable
from foureyes.net import discovery
from foureyes.telemetry import logs

_log = logs.get_logger()

_PAUSE_SECONDS = 5.0
"""The least time between two fetches, since anyone can send a token that names an unknown key."""
_FETCH_SECONDS = 5.0

Jwk = dict[str, Any]


class SigningKeys:
    """Keys older than `life` seconds are never used, even while the provider is down."""

    def __init__(self, issuer: str, life: float) -> None:
        self._issuer = issuer
        self._life = life
        self._keys: list[Jwk] = []
        self._fetched_at = self._tried_at = -math.inf
        self._refreshing: asyncio.Task[None] | None = None

    async def named(self, kid: str | None) -> list[Jwk]:
        """Those that a token with this `kid` may have been signed with."""
        if found := self._fresh(kid):
            return found
        if not self._refreshing and time.monotonic() - self._tried_at >= min(_PAUSE_SECONDS, self._life):
            self._refreshing = asyncio.create_task(self._refresh())
        if self._refreshing:
            await asyncio.shield(self._refreshing)  # others wait for it too, if this caller hangs up
        if not (found := self._fresh(kid)) and self._fetched_at < self._tried_at:
            raise Unavailable(
                "The host cannot get the identity provider's signing keys. Its log has the cause. "
                "Try again shortly."
            )
        return found

    def _fresh(self, kid: str | None) -> list[Jwk]:
        if time.monotonic() - self._fetched_at >= self._life:
            return []
        return [key for key in self._keys if kid in (None, key.get("kid"))]

    async def _refresh(self) -> None:
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                keys = await self._fetch()
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            _log.error("provider.unavailable", issuer=self._issuer, cause=str(error) or type(error).__name__)
            self._tried_at = time.monotonic()
        else:
            self._keys = keys
            self._fetched_at = self._tried_at = time.monotonic()
        finally:
            self._refreshing = None

    async def _fetch(self) -> list[Jwk]:
        # Loading the trusted roots takes long enough to hold up every other call.
        async with await asyncio.to_thread(httpx.AsyncClient) as http:
            document = await _get(http, discovery.document_url(self._issuer))
            key_set = await _get(http, discovery.endpoint(document, self._issuer, "jwks_uri"))
        keys = key_set.get("keys") if isinstance(key_set, dict) else None
        if not isinstance(keys, list):
            raise InvalidInput("The provider's jwks_uri does not hold a key set.")
        return [key for key in keys if isinstance(key, dict) and key.get("use", "sig") == "sig"]


async def _get(http: httpx.AsyncClient, url: str) -> Any:
    body = bytearray()
    async with http.stream("GET", url) as response:
        async for part in response.raise_for_status().aiter_bytes():
            body += part
            if len(body) > limits.MIB:
                raise InvalidInput(f"{url} is larger than 1 MiB.")
    return orjson.loads(body)
