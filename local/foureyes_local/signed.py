"""Having a tenant require signatures, where one program holds everyone's keys, as a dev stack does."""

from collections.abc import Mapping, Sequence

from foureyes.client.client import Client
from foureyes.signing.private_keys import SigningKey
from foureyes.workflow.definition import Definition
from foureyes_local.publishing import REASON, publish_all

DECIDERS = frozenset(["checker", "operator", "admin"])
"""The roles whose holders sign."""


def roots_of(tenant: str) -> tuple[str, str]:
    return f"{tenant}/admin", f"{tenant}/admin2"


def trust_text(tenants: Sequence[str], keys: Mapping[str, SigningKey], unsigned: Sequence[str] = ()) -> str:
    lines = [f"{tenant} {name} {keys[name].public}" for tenant in tenants for name in roots_of(tenant)]
    return "".join(f"{it}\n" for it in (*lines, *(f"{tenant} unsigned" for tenant in unsigned)))


async def enrol(admin: Client, second: Client, principal: str, key: SigningKey) -> None:
    if change := await admin.enrol(key.public, principal=principal):
        await second.second(change, reason=REASON)


async def require_signatures(
    admin: Client, second: Client, people: Mapping[str, SigningKey], definitions: Sequence[Definition]
) -> None:
    """The two clients have their signing keys, and are the first of `people`. It can be repeated."""
    enrolled = {it.principal for it in await admin.list_signers()}
    for principal, key in people.items():
        if principal not in enrolled:
            await enrol(admin, second, principal, key)
    await publish_all(admin, second, definitions)
    if change := await admin.set_rules({"signed": True}):
        await second.second(change, reason=REASON)
