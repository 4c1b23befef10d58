"""What replies have in common: exact JSON, pages and records."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, NotRequired, TypeVar, cast

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from foureyes import limits, records
from foureyes.codec import exact_json

_Item = TypeVar("_Item")

Limit = Annotated[int, Field(ge=1, le=limits.HTTP_PAGE_ITEMS, description="The most items to give.")]
Cursor = Annotated[str, Field(description="The `next` of the page before.")]
Place = Annotated[str, Field(pattern=r"^[0-9]{0,15}$", description="The `next` of the page before.")]
USUAL_LIMIT = 50


def as_json(value: object) -> str:
    """One line of ASCII, so that no text in it can end an event of a stream."""
    return exact_json.formatted(value, exact_json.fields_of, separators=(",", ":"))


@dataclass(frozen=True)
class Page(Generic[_Item]):
    """A part of a list."""

    items: Sequence[_Item]
    next: str | None = None
    """Pass it as `cursor` for more. Null on the last page, which may be empty."""


def page_of(items: Sequence[_Item], limit: int, cursor_of: Callable[[_Item], str]) -> Page[_Item]:
    return Page(items, cursor_of(items[-1]) if len(items) == limit else None)


@with_config(ConfigDict(extra="allow", use_attribute_docstrings=True))
class Record(TypedDict):
    """The fields of a record's line, of which these are the main ones, and its business data."""

    ts: str
    event_type: str
    run_id: str | None
    seq: int
    principal: str
    data: dict[str, Any]
    position: NotRequired[int]
    """Its place in the tenant's log, when it was read from there."""
    payload: NotRequired[Any]
    is_masked: NotRequired[bool]
    is_altered: NotRequired[bool]


def shown(record: records.Record) -> Record:
    return cast(Record, records.document_of(record) | ({"is_masked": True} if record.is_masked else {}))


async def page_of_records(source: AsyncIterator[records.Record], limit: int) -> Page[Record]:
    """Its cursor is a position for records of the log, and otherwise a `seq`."""
    items, size = [], 0
    async for record in source:
        items.append(shown(record))
        size += len(record.line) + len(record.body)
        if len(items) == limit or size >= limits.HTTP_PAGE_BYTES:
            return Page(items, str(record.seq if record.position is None else record.position + 1))
    return Page(items)
