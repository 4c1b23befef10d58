"""Prompts and replies go into records, whatever they hold, and stay out of logs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from autogen_core import EVENT_LOGGER_NAME
from pydantic_core import to_json

from foureyes import limits

_calling: ContextVar[bool] = ContextVar("calling_a_model", default=False)

# The first two quote the reply. The others would be printed for most servers that are not OpenAI's.
_WARNINGS = (
    "Pydantic serializer warnings",
    "Tool call function arguments field is not a string",
    "Resolved model mismatch",
    "Finish reason mismatch",
)


def storable(text: str) -> str:
    """The text with lone surrogates and NULs spelt out, since UTF-8 and Postgres refuse them."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}[{len(text) - length} more characters]"


def fitted(payload: object) -> tuple[object, bool]:
    """A payload of lists, dicts and scalars within the limit, and whether that took cutting it."""
    length = limits.PAYLOAD_BYTES
    whole = fitting = _cut(payload, None)
    while len(to_json(fitting)) > limits.PAYLOAD_BYTES:
        length //= 2
        fitting = _cut(whole, length)
    return fitting, fitting is not whole


def storable_data(value: object) -> object:
    return _cut(value, None)


def _cut(value: object, length: int | None) -> object:
    if isinstance(value, str):
        return storable(value) if length is None else clipped(value, length)
    if isinstance(value, dict):
        return {key: _cut(item, length) for key, item in value.items()}
    if isinstance(value, list):
        return [_cut(item, length) for item in value[:length]]
    return value


def keep_out_of_logs() -> None:
    """Drop AutoGen's log events within `unlogged`, and the warnings of its client, for the whole process."""
    logging.getLogger(EVENT_LOGGER_NAME).addFilter(_outside_a_call)
    for message in _WARNINGS:
        warnings.filterwarnings("ignore", message, UserWarning)


@contextmanager
def unlogged() -> Iterator[None]:
    token = _calling.set(True)
    try:
        yield
    finally:
        _calling.reset(token)


def _outside_a_call(record: logging.LogRecord) -> bool:
    return not _calling.get()
