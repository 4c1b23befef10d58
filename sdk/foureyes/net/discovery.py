"""Finding an OpenID provider's endpoints, and how to ask it for a token that is meant for the host."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from foureyes.errors import InvalidInput
from foureyes.net.transport import is_loopback

_OPENID_SCOPES = frozenset(["openid", "profile", "email", "offline_access"])


def checked_url(url: object, what: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url if isinstance(url, str) and url.isprintable() else "")
        schemes = ("https", "http") if is_loopback(parts.hostname or "") else ("https",)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return str(url)
    raise InvalidInput(f"{what} must be an https URL, or an http one on loopback.")


def document_url(issuer: str) -> str:
    return f"{checked_url(issuer, 'The issuer').rstrip('/')}/.well-known/openid-configuration"


def endpoint(document: Any, issuer: str, name: str) -> str:
    """A document that names another issuer must not be used (OpenID Connect Discovery, 4.3)."""
    named = document.get("issuer") if isinstance(document, dict) else None
    if named != issuer:
        raise InvalidInput(f"The provider calls itself {str(named)[:200]!r}, and not {issuer!r}.")
    if name not in document:
        raise InvalidInput(f"The provider has no {name}.")
    return checked_url(document[name], f"The provider's {name}")


def is_entra_v2(issuer: str) -> bool:
    """By the path, since each of Microsoft's clouds has a host of its own."""
    return bool(re.fullmatch(r"https?://[^/]+/[^/]+/v2\.0", issuer))


def token_request(issuer: str, scope: str, audience: str, resource: str) -> tuple[str, dict[str, str]]:
    """The scope to ask for, and the parameters that name the host's audience.

    Entra ID v2 refuses `resource` and takes the audience as a scope. It gives `oid` only for `profile`.
    """
    if not is_entra_v2(issuer):
        return scope, {name: it for name, it in (("audience", audience), ("resource", resource)) if it}
    scopes = list(dict.fromkeys([*scope.split(), "profile"]))
    if (api := resource or audience) and _OPENID_SCOPES.issuperset(scopes):
        scopes.append(f"{api}/.default")
    return " ".join(scopes), {}
