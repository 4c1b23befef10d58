"""Finding an OpenID provider's endpoints, for the host and for `foureyes login`."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from foureyes.errors import InvalidInput
from foureyes.transport import is_loopback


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
