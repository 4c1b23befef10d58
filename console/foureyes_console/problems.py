"""How an error is shown."""

import re

from foureyes.errors import (
    Conflict,
    FoureyesError,
    InvalidInput,
    NotFound,
    Refused,
    Unauthenticated,
    Unavailable,
)

_KINDS: dict[type[FoureyesError], tuple[int, str]] = {
    InvalidInput: (400, "That cannot be used"),
    Unauthenticated: (401, "You are not signed in"),
    Refused: (403, "You may not do that"),
    NotFound: (404, "Not found"),
    Conflict: (409, "That cannot be done now"),
    Unavailable: (503, "A service is out of reach"),
    FoureyesError: (500, "Something went wrong"),
}


def _kind(error: FoureyesError) -> tuple[int, str]:
    return next(told for kind, told in _KINDS.items() if isinstance(error, kind))


def status_of(error: FoureyesError) -> int:
    return _kind(error)[0]


def title_of(error: FoureyesError) -> str:
    return _kind(error)[1]


def text_of(error: FoureyesError) -> str:
    """Without a last sentence that sends the reader to the command line."""
    return re.sub(r"(?<=\.) (See |Run )?`foureyes [^`]*`[^.`]*\.$", "", str(error))
