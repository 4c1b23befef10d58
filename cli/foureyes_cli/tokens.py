"""What a sign-in gives: its tokens, and where to refresh and revoke them."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class SignIn:
    address: str
    token_endpoint: str
    revocation_endpoint: str | None
    client: dict[str, str]
    """The parameters that every request for a token repeats."""
    access_token: str = ""
    refresh_token: str | None = None
    renew_at: float = 0
