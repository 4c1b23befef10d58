"""What a person signs, and what follows from it. Signers, hosts and verifiers must all agree on these."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

PROPOSE, AMEND = "propose", "amend"
"""What a statement can say, beside a vote's choices."""
FOUNDING = "founding"
"""The gate at which a first administrator's key is agreed. It is unsigned, and proves nothing."""

_TERMS = {
    "workflow": ("workflow", "version"),
    "rules": ("rules",),
    "signer": ("principal", "roles", "groups", "key"),
    "key": ("principal", "roles", "groups", "key_id"),
    "reinstate": ("principal",),
    "offer": ("to", "workers"),
    "join": ("workers",),
    "override": ("step", "applied"),
    "erasure": ("runs",),
    "release": ("hold",),
    "schedule": ("name", "workflow", "cron", "zone", "owner"),
    "unschedule": ("name",),
}


class Ballot(NamedTuple):
    tenant: str
    gate: str
    digest: str
    workflow: str
    version: str
    choice: str
    reason: str
    """The salted digest of `reason_body`."""
    terms: str = ""
    """At a change's gate, the hash of its terms."""

    @property
    def statement(self) -> str:
        lines = [f"{name} {it}" for name, it in zip(self._fields, self, strict=True) if it]
        if not all(it.isprintable() for it in lines):  # or one field could pass for two
            raise ValueError("a field of the statement has a control character")
        return "\n".join(["foureyes decision 1", *lines, ""])


def reason_body(reason: str, amend: bytes = b"") -> bytes:
    """The payload of a signed vote. `amend` is the JSON of the fields that it replaces."""
    return orjson.dumps({"reason": reason} | ({"amend": orjson.Fragment(amend)} if amend else {}))


def key_statement(tenant: str, principal: str, key: str) -> str:
    return f"foureyes key 1\ntenant {tenant}\nprincipal {principal}\nkey {key}\n"


def terms_of(proposal: Mapping[str, Any]) -> dict[str, Any]:
    """What a change does, with no business data, so that it can stay when its proposal is erased."""
    return {it: proposal.get(it) for it in ("change", "tenants", *_TERMS[proposal["change"]])}


def hash_of(terms: Mapping[str, Any]) -> str:
    return hashlib.sha256(orjson.dumps(terms, option=orjson.OPT_SORT_KEYS)).hexdigest()


def effect_key(gate: str, effect: str, *, is_first: bool, part: int | None) -> str:
    """The idempotency key of an effect whose approval is signed. Nothing in it is the host's to choose."""
    return gate if is_first and part is None else f"{gate}.{effect if part is None else part + 1}"
