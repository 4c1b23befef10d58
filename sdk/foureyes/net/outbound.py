"""Posting to a receiver that the deployment names, such as a webhook's or a log collector's."""

from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from foureyes.errors import InvalidInput
from foureyes.net.transport import may_be_plain

_LONGEST_RETRY_AFTER = 3600.0


def receiver_url(text: str, what: str) -> httpx.URL:
    """Unlike an identity provider's, it may be plain off loopback, if the deployment says so."""
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text)
        schemes = ("https", "http") if may_be_plain(url.host) else ("https",)
        if url.scheme in schemes and url.host and (url.port is None or 0 < url.port < 2**16):
            return url
    raise InvalidInput(f"{what} must be an https URL. Off loopback, http needs FOUREYES_PLAINTEXT=true.")


def retry_after(header: str, now: float) -> float:
    """Seconds, from a count of them or a date."""
    with suppress(ValueError, OverflowError):
        seconds = int(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - now
        return max(0.0, min(seconds, _LONGEST_RETRY_AFTER))
    return 0.0
