"""Which principal an account at the identity provider is. It outlasts the account's name."""

from typing import NamedTuple

from foureyes import limits
from foureyes.errors import Unauthenticated
from foureyes_host.api.sign_in.person import Person
from foureyes_host.store.queries import Queries


class Account(NamedTuple):
    principal: str
    is_new: bool
    """Whether the account, or the name that it now has, is yet to be stored."""


async def account_of(db: Queries, person: Person) -> Account:
    if known := await db.fetch("names_of_account", person.issuer, person.subject):
        return Account(known[0]["principal"], all(it["name"] != person.name for it in known))
    principal = await db.value("last_holder_of_name", person.name) or person.name
    others = await db.fetch("accounts_of_principal", principal)
    # When a company changes provider, only a person's latest name links their two accounts.
    if not others or (
        others[0]["name"] == person.name and all(it["issuer"] != person.issuer for it in others)
    ):
        return Account(principal, bool(person.subject))
    if not person.subject:
        raise Unauthenticated(
            "The sign-in token has no claim 'sub', so the host cannot tell whether you are the "
            f"{person.name} that it knows. Have the provider put 'sub' in access tokens."
        )
    return Account(await _numbered(db, person.name), True)


async def _numbered(db: Queries, name: str) -> str:
    """A principal for someone whose name was another person's first."""
    number = 1
    while True:
        number += 1
        suffix = f"~{number}"
        principal = name[: limits.NAME_CHARS - len(suffix)] + suffix
        if not await db.value("is_principal_in_use", principal):
            return principal
