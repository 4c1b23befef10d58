"""What the bank's server and its client agree on: the values, the form of a key and the write token."""

import os
import re
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ConfigDict

from foureyes.errors import InvalidInput
from foureyes.money import Money


class Account(BaseModel):
    model_config = ConfigDict(frozen=True)

    account: str
    daily_limit: Money


class LimitRequest(BaseModel):
    """Set the limit to `new`, provided that it is still `expect`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    new: Money
    expect: Money


class Change(BaseModel):
    """A change that the bank has applied."""

    model_config = ConfigDict(frozen=True)

    account: str
    old: Money
    new: Money
    key: str
    applied_at: AwareDatetime


def fits_header(text: str) -> bool:
    """Whether a key or token crosses HTTP unchanged."""
    return re.fullmatch(r"[!-~]{1,512}", text) is not None


def token_from_environment() -> str | None:
    """The write token. One that is set but unusable is an error, lest a bank start with open writes."""
    token, file = os.environ.get("SAMPLE_BANK_TOKEN"), os.environ.get("SAMPLE_BANK_TOKEN_FILE")
    if token is not None and file is not None:
        raise InvalidInput("Set SAMPLE_BANK_TOKEN or SAMPLE_BANK_TOKEN_FILE, not both.")
    if file is not None:
        try:
            token = Path(file).read_text(errors="replace").strip()
        except OSError as error:
            raise InvalidInput(f"SAMPLE_BANK_TOKEN_FILE ({file}) cannot be read: {error.strerror}.") from None
    if token is not None and not fits_header(token):
        variable = "SAMPLE_BANK_TOKEN" if file is None else "SAMPLE_BANK_TOKEN_FILE"
        raise InvalidInput(f"{variable} must hold 1 to 512 visible ASCII characters.")
    return token
