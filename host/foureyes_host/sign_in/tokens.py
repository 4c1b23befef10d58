"""Checking a token, and reading whose it is."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import jwt

from foureyes.errors import Unauthenticated
from foureyes.records import HOST
from foureyes_host.access import PRINCIPAL
from foureyes_host.settings import HostSettings
from foureyes_host.sign_in.provider import Jwk, SigningKeys

_ALGORITHMS = ["EdDSA", *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512))]
_SKEW_SECONDS = 60
"""How far the provider's clock may be ahead. Expiry gets no such allowance."""
_CLAIM_DEPTH = 4


class Identity(NamedTuple):
    principal: str
    claims: frozenset[tuple[str, str]]
    """Each claim with each of its values."""
    issued_at: int
    expires_at: int


class Verifier:
    def __init__(self, settings: HostSettings) -> None:
        self._settings = settings
        self._keys = SigningKeys(settings.oidc_issuer, settings.oidc_keys_seconds)

    async def verify(self, token: str) -> Identity:
        # What needs no key comes first, so that an expired token is refused while the provider is down too.
        header, claims = self._read(token)
        if header.get("alg") not in _ALGORITHMS:
            raise _refusal("it is not signed with an asymmetric algorithm")
        keys = await self._keys.named(header.get("kid"))
        if not any(_is_signed(token, header["alg"], key) for key in keys):
            raise _refusal("its signature is not by one of the provider's current keys")
        pairs = frozenset(_pairs("", claims, _CLAIM_DEPTH))
        return Identity(self._principal(claims), pairs, int(claims["iat"]), int(claims["exp"]))

    def _read(self, token: str) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        try:
            header = jwt.get_unverified_header(token)
            claims = jwt.decode(
                token,
                issuer=self._settings.oidc_issuer,
                audience=self._settings.oidc_audience,
                leeway=_SKEW_SECONDS,
                options={
                    "verify_signature": False,
                    "verify_iss": True,
                    "verify_aud": True,
                    "verify_iat": True,
                    "verify_nbf": True,
                    "require": ["iss", "aud", "exp", "iat"],
                },
            )
            has_expired = int(claims["exp"]) <= time.time()
        except jwt.InvalidIssuerError:
            raise _refusal("it is from another issuer") from None
        except jwt.InvalidAudienceError:
            raise _refusal("it is meant for another audience") from None
        except jwt.ImmatureSignatureError:
            raise _refusal("it is not valid yet") from None
        except jwt.MissingRequiredClaimError as error:
            raise _refusal(f"it has no claim '{error.claim}'") from None
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError):
            raise _refusal("it is malformed") from None
        if has_expired:
            raise _refusal("it has expired")
        return header, claims

    def _principal(self, claims: Mapping[str, Any]) -> str:
        claim = self._settings.oidc_principal_claim
        name = claims.get(claim)
        if not isinstance(name, str):
            raise _refusal(f"it has no claim '{claim}' to name you by")
        # Some other letters lower to ASCII ones, and would give one person another's name.
        if not name.isascii() or not re.fullmatch(PRINCIPAL, name.lower()) or name.lower() == HOST:
            raise _refusal(f"its claim '{claim}' cannot be a principal")
        if claims.get("email_verified", True) not in (True, "true"):
            raise _refusal("the provider has not verified its email address")
        return name.lower()


def _refusal(cause: str) -> Unauthenticated:
    return Unauthenticated(f"The sign-in token is refused: {cause}. `foureyes login` gets another.")


def _is_signed(token: str, algorithm: str, key: Jwk) -> bool:
    if key.get("alg", algorithm) == algorithm:
        with suppress(jwt.PyJWTError):
            jwt.PyJWS(options={"verify_signature": True, "enforce_minimum_key_length": True}).decode(
                token, jwt.PyJWK(key, algorithm), [algorithm]
            )
            return True
    return False


def _pairs(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    """A claim within another is named with a dot. A number or a boolean is spelt as in JSON."""
    if isinstance(value, dict) and depth:
        for inner, each in value.items():
            yield from _pairs(f"{name}.{inner}" if name else inner, each, depth - 1)
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, str | int):
            yield name, each if isinstance(each, str) else str(each).lower()
