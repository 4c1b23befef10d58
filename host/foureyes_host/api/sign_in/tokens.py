"""Checking that a token is the provider's, is meant for this host, and is current."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import jwt

from foureyes.errors import Unauthenticated
from foureyes_host.api.sign_in.person import Person, person_in, refusal
from foureyes_host.api.sign_in.provider import Jwk, SigningKeys
from foureyes_host.settings import HostSettings

_ALGORITHMS = ["EdDSA", *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512))]
_SKEW_SECONDS = 60
"""How far the provider's clock may be ahead. Expiry gets no such allowance."""
_GRAPH = ("00000003-0000-0000-c000-000000000000", "https://graph.microsoft.com")
_AGAIN = "`foureyes login` gets another."


class Identity(NamedTuple):
    person: Person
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
            raise refusal("it is not signed with an asymmetric algorithm")
        keys = await self._keys.named(header.get("kid"))
        if not any(_is_signed(token, header["alg"], key) for key in keys):
            raise refusal("its signature is not by one of the provider's current keys", _AGAIN)
        person = person_in(claims, self._settings.oidc_principal_claim)
        return Identity(person, int(claims["iat"]), int(claims["exp"]))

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
            raise _misdirected(token, "issuer") from None
        except jwt.InvalidAudienceError:
            raise _misdirected(token, "audience") from None
        except jwt.ImmatureSignatureError:
            raise refusal("it is not valid yet") from None
        except jwt.MissingRequiredClaimError as error:
            raise refusal(f"it has no claim '{error.claim}'") from None
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError):
            raise refusal("it is malformed") from None
        if has_expired:
            raise refusal("it has expired", _AGAIN)
        return header, claims


def _misdirected(token: str, wrong: Literal["issuer", "audience"]) -> Unauthenticated:
    """Three mistakes in setting up Entra ID end here, and the token's claims tell them apart."""
    claims = jwt.decode(token, options={"verify_signature": False})
    cause = "it is from another issuer" if wrong == "issuer" else "it is meant for another audience"
    if claims.get("aud") in _GRAPH:
        return refusal(
            "it is meant for Microsoft Graph",
            "Name the host's API in FOUREYES_OIDC_SCOPE, or with --scope, as in api://APP_ID/.default.",
        )
    if claims.get("ver") == "1.0" and wrong == "issuer":
        return refusal(
            f"{cause}, and is an Entra ID v1 token",
            "For v2 tokens, set api.requestedAccessTokenVersion to 2 in the manifest of the host's API.",
        )
    if claims.get("ver") == "2.0" and wrong == "audience":
        return refusal(cause, "With Entra ID, FOUREYES_OIDC_AUDIENCE is the API's application id, a GUID.")
    return refusal(cause)


def _is_signed(token: str, algorithm: str, key: Jwk) -> bool:
    if key.get("alg", algorithm) == algorithm:
        with suppress(jwt.PyJWTError):
            jwt.PyJWS(options={"verify_signature": True, "enforce_minimum_key_length": True}).decode(
                token, jwt.PyJWK(key, algorithm), [algorithm]
            )
            return True
    return False
