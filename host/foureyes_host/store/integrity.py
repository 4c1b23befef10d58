"""Whether a stored payload is the one that was recorded. Nothing is shown or used without this check."""

from typing import Any

from foureyes.records import payload_digest
from foureyes_host.store.queries import Queries, Row

SALT_BYTES = 16
ALTERED = "is missing from the database or has been altered there"
"""Ends a sentence about a payload that fails the check, and was not erased."""


def digest_of(salt: bytes, body: bytes) -> str | None:
    """`None` for a salt of another length, since moving bytes between salt and body keeps their hash."""
    return payload_digest(salt, body) if len(salt) == SALT_BYTES else None


def intact(digest: str | None, salt: bytes | None, body: bytes | None) -> bytes | None:
    """The body, unless it is gone or does not have this digest."""
    return body if digest and salt and body is not None and digest_of(salt, body) == digest else None


def checked_run(row: Row) -> dict[str, Any]:
    """A run's row, without an input or an output that fails its digest."""
    return {
        **row,
        "input_body": intact(row["request"], row.get("input_salt"), row.get("input_body")),
        "output_body": intact(row["output"], row["output_salt"], row["output_body"]),
    }


async def was_erased(db: Queries, run_id: str) -> bool:
    """By its records, which also tell of the request that an erasure removes from its own run."""
    return bool(await db.value("has_erasure_record", run_id))
