"""Getting tokens from an OpenID provider by the device flow (RFC 8628), refreshing them and revoking them."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import httpx
import jwt
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from foureyes.errors import Unauthenticated, Unavailable
from foureyes.net import discovery
from foureyes_cli.tokens import SignIn

_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_EARLY_SECONDS = 30
_PASSING = (
    "access_denied",
    "authorization_declined",
    "expired_token",
    "interaction_required",
    "invalid_grant",
)
"""The refusals that another sign-in may get past."""

_Answer = TypeVar("_Answer", bound=BaseModel)


class _Device(BaseModel):
    device_code: str
    user_code: str
    verification_uri: str = Field(validation_alias=AliasChoices("verification_uri", "verification_url"))
    verification_uri_complete: str | None = None
    expires_in: float = Field(gt=0, allow_inf_nan=False)
    interval: float = Field(default=5, ge=0, le=600)


class _Tokens(BaseModel):
    access_token: str
    refresh_token: str | None = None


class _Denied(Unauthenticated):
    def __init__(self, answer: dict[str, Any]) -> None:
        self.error = str(answer["error"])
        cause = (
            f"{self.error}: {answer['error_description']}" if "error_description" in answer else self.error
        )
        way_out = (
            "Run `foureyes login` again."
            if self.error in _PASSING
            else "Check the client's id, the scope and the audience against what the provider has registered."
        )
        super().__init__(f"The identity provider refused ({cause[:300]}). {way_out}")


def sign_in(
    address: str, issuer: str, client: dict[str, str], scope: str, show: Callable[[str, str], None]
) -> SignIn:
    """`show` is given the page to open and the code to enter there."""
    document = _json(_send("GET", discovery.document_url(issuer)))

    def endpoint(name: str) -> str:
        return discovery.endpoint(document, issuer, f"{name}_endpoint")

    revocation = endpoint("revocation") if "revocation_endpoint" in document else None
    pending = SignIn(address, endpoint("token"), revocation, client)
    device = _ask(endpoint("device_authorization"), {**client, "scope": scope}, _Device)
    show(device.verification_uri_complete or device.verification_uri, device.user_code)
    interval, deadline = max(device.interval, 0.1), time.monotonic() + device.expires_in
    while time.monotonic() < deadline:
        time.sleep(interval)
        try:
            return _with_tokens(pending, grant_type=_GRANT, device_code=device.device_code)
        except _Denied as denial:
            if denial.error == "slow_down":
                interval += 5
            elif denial.error != "authorization_pending":
                raise
        except Unavailable as outage:
            interval *= 2
            if time.monotonic() + interval >= deadline:
                raise outage
    raise Unauthenticated("The code expired before anyone signed in with it. Run `foureyes login` again.")


def refresh(kept: SignIn) -> SignIn:
    return _with_tokens(kept, grant_type="refresh_token", refresh_token=kept.refresh_token or "")


def revoke(kept: SignIn) -> None:
    """The refresh token, if the provider offers that (RFC 7009)."""
    if kept.revocation_endpoint and kept.refresh_token:
        form = {"client_id": kept.client["client_id"], "token": kept.refresh_token}
        if not (response := _send("POST", kept.revocation_endpoint, form)).is_success:
            raise _unexpected(response)


def _with_tokens(kept: SignIn, **grant: str) -> SignIn:
    tokens = _ask(kept.token_endpoint, {**kept.client, **grant}, _Tokens)
    try:
        claims = jwt.decode(tokens.access_token, options={"verify_signature": False})
        life = float(claims["exp"] - claims["iat"])  # not `exp` itself, since this clock may be wrong
    except (jwt.PyJWTError, KeyError, TypeError):
        raise Unauthenticated(
            "The provider's access token is not a JWT with `iat` and `exp`, so no host can check it. "
            "Name the host's audience with --resource or --audience."
        ) from None
    return replace(
        kept,
        access_token=tokens.access_token,
        refresh_token=tokens.refresh_token or kept.refresh_token,
        renew_at=time.time() + life - min(_EARLY_SECONDS, life / 2),
    )


def _ask(url: str, form: dict[str, str], kind: type[_Answer]) -> _Answer:
    response = _send("POST", url, form)
    try:
        return kind.model_validate(_json(response))
    except ValidationError:
        raise _unexpected(response) from None


def _send(method: str, url: str, form: dict[str, str] | None = None) -> httpx.Response:
    try:
        return httpx.request(method, url, data=form, headers={"Accept": "application/json"}, timeout=15)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = str(error) or type(error).__name__
        raise Unavailable(f"The identity provider does not answer at {url}: {cause}.") from None


def _json(response: httpx.Response) -> dict[str, Any]:
    try:
        answer = response.json()
    except ValueError:
        raise _unexpected(response) from None
    if isinstance(answer, dict) and "error" in answer and not response.is_server_error:
        raise _Denied(answer)
    if not (isinstance(answer, dict) and response.is_success):
        raise _unexpected(response)
    return answer


def _unexpected(response: httpx.Response) -> Unavailable:
    return Unavailable(
        f"{response.url} did not answer as an OpenID provider does (HTTP {response.status_code})."
    )
