"""What the claims of a sound token say about the person who holds it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from foureyes.errors import Unauthenticated
from foureyes.net import discovery
from foureyes.records import HOST
from foureyes_host.access import PRINCIPAL, PRINCIPAL_RULE

_CLAIM_DEPTH = 4
_SUBJECT_CHARS = 255
"""OpenID Connect's own limit."""
_TRUE = (True, "true", "True", "1")


class Person(NamedTuple):
    issuer: str
    subject: str
    """The provider's id for them, which never changes. Empty if the token has none."""
    name: str
    """What the provider calls them today, in lower case."""
    claims: frozenset[tuple[str, str]]
    """Each claim with each of its values."""
    lacks_groups: bool
    """Whether the provider left out their groups, for being too many."""


def person_in(claims: Mapping[str, Any], name_claim: str) -> Person:
    name, pairs = _name(claims, name_claim), frozenset(_pairs("", claims, _CLAIM_DEPTH))
    # Entra ID's `xms_edov` is about the claim `email` alone, so another name may still be used.
    if claims.get("xms_edov", True) not in _TRUE:
        if name == str(claims.get("email")).lower():
            raise refusal("the provider has not verified its email address ('xms_edov' is false)")
        pairs = frozenset(it for it in pairs if it[0] != "email")
    for flag in ("email_verified", f"{name_claim}_verified"):
        if claims.get(flag, True) not in _TRUE or _find(claims, flag) not in (None, *_TRUE):
            raise refusal(f"the provider has not verified its email address ('{flag}' is false)")
    is_elsewhere = _find(claims, "_claim_names.groups") is not None or claims.get("hasgroups") in _TRUE
    return Person(claims["iss"], _subject(claims), name, pairs, is_elsewhere and "groups" not in claims)


def refusal(cause: str, way_out: str = "") -> Unauthenticated:
    return Unauthenticated(f"The sign-in token is refused: {cause}. {way_out}".strip())


def _name(claims: Mapping[str, Any], claim: str) -> str:
    name = _find(claims, claim)
    if not isinstance(name, str):
        raise refusal(
            f"it has no claim '{claim}' to name you by",
            "Have the provider put it in access tokens, or set FOUREYES_OIDC_PRINCIPAL_CLAIM to another.",
        )
    # Some other letters lower to ASCII ones, and would give one person another's name.
    if not name.isascii() or not re.fullmatch(PRINCIPAL, name.lower()):
        why = f"A principal has {PRINCIPAL_RULE}"
    elif name.lower() == HOST:
        why = "That name is the host's own"
    else:
        return name.lower()
    raise refusal(
        f"its claim '{claim}', {name[:70]!a}, cannot be a principal",
        f"{why}. Change it at the provider, or set FOUREYES_OIDC_PRINCIPAL_CLAIM to another claim.",
    )


def _subject(claims: Mapping[str, Any]) -> str:
    """Entra ID's `sub` differs by application, and Okta's is the login, which can change.

    Other providers use `oid` and `uid` for other things, so each counts only beside its provider's own claim.
    """
    if discovery.is_entra_v2(claims["iss"]) and "oid" not in claims:
        raise refusal(
            "it has no claim 'oid'", "Entra ID gives that to a client that asks for the scope 'profile'."
        )
    if "oid" in claims and ("tid" in claims or discovery.is_entra_v2(claims["iss"])):
        claim = "oid"
    else:
        claim = "uid" if "uid" in claims and "cid" in claims else "sub"
    subject = claims.get(claim, "")
    subject = str(subject) if type(subject) is int else subject
    if not (isinstance(subject, str) and subject.isprintable() and len(subject) <= _SUBJECT_CHARS):
        raise refusal(f"its claim '{claim}' is not a line of at most {_SUBJECT_CHARS} characters")
    return subject


def _find(claims: Any, path: str) -> Any:
    """A dot reaches into a nested claim. It may also be part of a claim's name, as in a URL."""
    if not isinstance(claims, Mapping):
        return None
    if path in claims:
        return claims[path]
    inner = (_find(claims[it], path[len(it) + 1 :]) for it in claims if path.startswith(f"{it}."))
    return next((it for it in inner if it is not None), None)


def _pairs(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    """A claim within another is named with a dot. A number or a boolean is spelt as in JSON."""
    if isinstance(value, dict) and depth:
        for inner, each in value.items():
            yield from _pairs(f"{name}.{inner}" if name else inner, each, depth - 1)
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, str | int):
            yield name, each if isinstance(each, str) else str(each).lower()
