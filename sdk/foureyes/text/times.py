"""Times as people type them."""

from datetime import UTC, datetime

from foureyes.errors import FoureyesError, InvalidInput


def read_moment(text: str | None, what: str, error: type[FoureyesError] = InvalidInput) -> datetime | None:
    """A date is its midnight, and a time with no offset is in UTC."""
    try:
        parsed = datetime.fromisoformat(text) if text else None
    except ValueError:
        raise error(f"{what} takes a date or a time, such as 2026-01-31 or 2026-01-31T17:00+01:00.") from None
    return parsed and parsed.replace(tzinfo=parsed.tzinfo or UTC)
