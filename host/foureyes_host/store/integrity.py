"""Whether a stored payload is the one that was recorded. Nothing is shown or used without this check."""

from typing import Any

from zstandard import FRAME_HEADER

from foureyes.records import EventType, payload_digest
from foureyes_host.store.blocks import event_type_in, find_lines
from foureyes_host.store.compression import PAYLOADS
from foureyes_host.store.queries import Queries, Row

SALT_BYTES = 16
PREFIX = 20
"""A payload's row has this much of its digest, as the queries that find it know."""
ALTERED = "is missing from the database or has been altered there"
"""Ends a sentence about a payload that fails the check, and was not erased."""
WITHHELD = bytes(SALT_BYTES), b"null"
"""The salt and body that a reader gets for such a payload. They fail its digest as the stored bytes would, so
the audit agent and the verifier still find it, and a careless client has nothing to take for genuine."""


def digest_of(salt: bytes, body: bytes) -> str | None:
    """`None` for a salt of another length, since moving bytes between salt and body keeps their hash."""
    return payload_digest(salt, body) if len(salt) == SALT_BYTES else None


def intact(digest: str | None, salt: bytes | None, stored: bytes | None) -> bytes | None:
    """The body, which may be stored compressed. `None` if it is gone or does not have this digest."""
    if digest and salt and stored is not None:
        for body in (PAYLOADS.decompress(stored) if stored.startswith(FRAME_HEADER) else None, stored):
            if body is not None and digest_of(salt, body) == digest:
                return body
    return None


def checked_run(row: Row) -> dict[str, Any]:
    """A run's row, without an input or an output that fails its digest."""
    return {
        **row,
        "input_body": intact(row["request"], row.get("input_salt"), row.get("input_body")),
        "output_body": intact(row["output"], row["output_salt"], row["output_body"]),
    }


async def was_erased(db: Queries, run_id: str) -> bool:
    """By its records, which also tell of the request that an erasure removes from its own run."""
    erasures = find_lines(db, run_id, lambda line: event_type_in(line) == EventType.PAYLOADS_ERASED)
    return bool([it async for it in erasures])
