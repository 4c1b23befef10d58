"""The sample bank's client.

A refusal is a `StepFailed`, since another attempt cannot help. A server or network error is httpx's own,
so the step is retried.
"""

import asyncio
import os
import ssl
from functools import lru_cache
from typing import Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, TypeAdapter

from foureyes.errors import InvalidInput, Stale, StepFailed
from foureyes.money import Money
from foureyes.net import transport
from foureyes_examples.bank.protocol import (
    Account,
    Change,
    Confirmation,
    Entry,
    LimitRequest,
    ListedRefund,
    Order,
    Posting,
    PostingRequest,
    fits_header,
    token_from_environment,
)

__all__ = ["Account", "Bank", "Change", "Entry", "Posting", "shared_bank"]

_Found = TypeVar("_Found", bound=BaseModel)

_REFUNDS = TypeAdapter(list[ListedRefund])


class Bank:
    def __init__(self, url: str, token: str | None = None) -> None:
        address = httpx.URL(url)
        if address.scheme != "https" and not transport.may_be_plain(address.host):
            raise InvalidInput(
                f"The bank at {address.host} is off loopback, and so needs TLS. Use https:// in "
                "SAMPLE_BANK_URL, or set FOUREYES_PLAINTEXT=true."
            )
        if trusted := os.environ.get("FOUREYES_TLS_CA") or None:
            transport.read_authorities(trusted, "FOUREYES_TLS_CA")
        self._authorization = {} if token is None else {"Authorization": f"Bearer {token}"}
        self._http = httpx.AsyncClient(
            base_url=url,
            timeout=httpx.Timeout(10, connect=3),
            # The pool's bookkeeping is quadratic in its size, and the bank has one writer anyway.
            limits=httpx.Limits(max_connections=16, keepalive_expiry=30),
            verify=ssl.create_default_context(cafile=trusted),
            trust_env=False,
        )

    @classmethod
    def from_environment(cls) -> Self:
        url = os.environ.get("SAMPLE_BANK_URL", "")
        if not url.startswith(("http://", "https://")):
            raise InvalidInput("Set SAMPLE_BANK_URL to the sample bank's http:// or https:// address.")
        return cls(url, token_from_environment())

    async def account(self, tenant: str, account: str) -> Account | None:
        response = await self._http.get(_path(tenant, "accounts", account))
        if _error_code(response) == "not_found":
            return None
        found = _accepted(response).json()
        limit = Money(amount=found["daily_limit"], currency=found["currency"])
        return Account(account=found["account"], daily_limit=limit)

    async def set_limit(self, tenant: str, account: str, new: Money, *, expect: Money, key: str) -> Change:
        """Change the limit once for `key`. Raises `Stale` if the limit is no longer `expect`."""
        response = await self._http.put(
            _path(tenant, "accounts", account, "daily-limit"),
            json=LimitRequest(new=new, expect=expect).model_dump(mode="json"),
            headers=self._write_headers(key),
        )
        return Change.model_validate_json(_accepted(response).content)

    async def find_change(self, tenant: str, key: str) -> Change | None:
        return await self._find(Change, tenant, "changes", key)

    async def post(self, tenant: str, run_id: str, entries: list[Entry], *, key: str) -> Posting:
        """Post all of the entries to the ledger, once for `key`."""
        response = await self._http.post(
            _path(tenant, "postings"),
            json=PostingRequest(run_id=run_id, entries=entries).model_dump(mode="json"),
            headers=self._write_headers(key),
        )
        return Posting.model_validate_json(_accepted(response).content)

    async def find_posting(self, tenant: str, key: str) -> Posting | None:
        return await self._find(Posting, tenant, "postings", key)

    async def refunds(self, tenant: str, dispute_id: str) -> list[ListedRefund]:
        response = await self._http.get(_path(tenant, "refunds"), params={"dispute_id": dispute_id})
        return _REFUNDS.validate_json(_accepted(response).content)

    async def carry_out(self, tenant: str, order: Order, *, key: str) -> Confirmation:
        """Once for `key`. Raises `Stale` for a second refund of one dispute, or a second reversal."""
        response = await self._http.post(
            _path(tenant, order.kind), json=order.model_dump(mode="json"), headers=self._write_headers(key)
        )
        return Confirmation.model_validate_json(_accepted(response).content)

    async def find_order(self, tenant: str, key: str) -> Confirmation | None:
        return await self._find(Confirmation, tenant, "orders", key)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _find(self, kind: type[_Found], *path: str) -> _Found | None:
        response = await self._http.get(_path(*path))
        if _error_code(response) == "not_found":
            return None
        return kind.model_validate_json(_accepted(response).content)

    def _write_headers(self, key: str) -> dict[str, str]:
        if not fits_header(key):
            raise StepFailed("An idempotency key is 1 to 512 visible ASCII characters.")
        return {"Idempotency-Key": key, **self._authorization}


def shared_bank() -> Bank:
    """Made on first use, so that importing an app needs no bank. Its connections belong to one event loop."""
    return _bank_on(asyncio.get_running_loop())


@lru_cache(maxsize=1)
def _bank_on(loop: asyncio.AbstractEventLoop) -> Bank:
    return Bank.from_environment()


def _path(*parts: str) -> str:
    # Dots too, or the part ".." would be resolved before it is sent.
    return "".join("/" + quote(part, safe="", errors="surrogatepass").replace(".", "%2E") for part in parts)


def _error_code(response: httpx.Response) -> str | None:
    """The bank's own word for a refusal. A bare 404, as from a wrong address, proves nothing absent."""
    code: str | None = response.headers.get("Bank-Error")
    return code


def _accepted(response: httpx.Response) -> httpx.Response:
    if code := _error_code(response):
        kind = Stale if code == "stale" else StepFailed
        raise kind(f"The bank refused: {response.json()['message']}")
    if response.is_client_error and response.status_code not in (408, 429):
        raise StepFailed(f"The bank's address answered HTTP {response.status_code}. Check SAMPLE_BANK_URL.")
    return response.raise_for_status()
