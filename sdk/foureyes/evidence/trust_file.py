"""The trust file: each tenant's first administrators and their keys. It never comes from a host."""

from foureyes.errors import InvalidInput
from foureyes.signing.keys import PublicKey, public_key

Roots = list[tuple[str, PublicKey]]
"""Principals with their keys. A tenant that is marked `unsigned` has none."""

_FORM = "Write `TENANT PRINCIPAL PUBLIC-KEY`, or `TENANT unsigned`."


def read_trust(text: str) -> dict[str, Roots]:
    tenants: dict[str, Roots] = {}
    unsigned, holders = set[str](), dict[tuple[str, str], str]()
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        try:
            match line.split(None, 2):
                case [] | ["format", "1"]:
                    pass
                case [first, *_] if first.startswith("#"):
                    pass
                case [tenant, word] if word.lower() == "unsigned":
                    unsigned.add(tenant.lower())
                case [tenant, principal, rest]:
                    tenant, principal, key = tenant.lower(), principal.lower(), public_key(rest)
                    if holders.setdefault((tenant, key.fingerprint), principal) != principal:
                        raise InvalidInput("That key is another person's too.")
                    tenants.setdefault(tenant, []).append((principal, key))
                case _:
                    raise InvalidInput("")
        except InvalidInput as error:
            raise InvalidInput(
                f"Line {number} of the trust file cannot be read. {_FORM} {error}".strip()
            ) from None
    for tenant, roots in tenants.items():
        if tenant in unsigned:
            raise InvalidInput(f"The trust file has keys for {tenant}, and also marks it as unsigned.")
        if len({principal for principal, _ in roots}) < 2:
            raise InvalidInput(
                f"The trust file needs the keys of two administrators of {tenant}, and has one's."
            )
    if not (tenants or unsigned):
        raise InvalidInput(f"The trust file names no tenant. {_FORM}")
    return tenants | {it: [] for it in unsigned}
