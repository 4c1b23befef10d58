"""A workflow's input schema as the fields of a form, and that form as a request."""

import asyncio
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from starlette.datastructures import UploadFile

from foureyes import File
from foureyes.codec import payloads
from foureyes.errors import InvalidInput
from foureyes_console.visit import Visit

_KINDS = {"string": "text", "integer": "number", "number": "number"}


@dataclass(frozen=True)
class Field:
    id: str
    name: str | None
    """`None` where it is the whole request."""
    kind: str
    """text, number, choice, money, file, files or json."""
    is_required: bool
    help: str
    choices: Sequence[Any] = ()
    takes_one: bool = True
    """For files, whether a single one may stand outside a list."""


def fields_of(schema: dict[str, Any]) -> list[Field]:
    whole = _field("field", None, schema, schema, is_required=True)
    if whole.kind != "json" or not schema.get("properties"):
        return [whole]
    parts, required = schema["properties"], schema.get("required", [])
    names = dict.fromkeys([*required, *parts])  # a stored schema's keys are sorted, and its lists are not
    return [
        _field(f"field{number}", name, parts.get(name), schema, is_required=name in required)
        for number, name in enumerate(names)
    ]


def _field(id: str, name: str | None, schema: Any, root: dict[str, Any], *, is_required: bool) -> Field:
    def resolved(it: Any) -> dict[str, Any]:
        named = isinstance(it, dict) and it.get("$ref", "").removeprefix("#/$defs/")
        found = root.get("$defs", {}).get(named, it)
        return found if isinstance(found, dict) else {}

    def kind_of(it: dict[str, Any]) -> str:
        names = set(it.get("properties", ()))
        if "file_sha256" in names:
            return "file"
        if "file_sha256" in resolved(it.get("items")).get("properties", ()):
            return "files"
        if "enum" in it or it.get("type") == "boolean":
            return "choice"
        return "money" if names == {"amount", "currency"} else _KINDS.get(str(it.get("type")), "json")

    help = schema.get("description", "") if isinstance(schema, dict) else ""
    schema = resolved(schema)
    options = [it for it in map(resolved, schema.get("anyOf", [schema])) if it.get("type") != "null"]
    kinds = set(map(kind_of, options))
    kind = "files" if kinds == {"file", "files"} else kind_of(options[0]) if len(options) == 1 else "json"
    choices = options[0].get("enum", [True, False]) if kind == "choice" else ()
    return Field(id, name, kind, is_required, help, choices, "file" in kinds)


async def read_request(visit: Visit, fields: Sequence[Field]) -> Any:
    """A field that is left empty is left out, so that its default applies."""
    values = {it.name: await _value(visit, it) for it in fields}
    for it in fields:
        if it.is_required and values[it.name] is None:
            raise InvalidInput(f"'{it.name or 'Request'}' is empty, and is needed.")
    return values.get(None, {name: value for name, value in values.items() if value is not None})


async def _value(visit: Visit, field: Field) -> Any:
    if field.kind in ("file", "files"):
        sent = [it for it in visit.form.getlist(field.id) if isinstance(it, UploadFile) and it.filename]
        files = [await _stored(visit, it) for it in sent]
        return files[0] if len(files) == 1 and field.takes_one else files or None
    if not (text := visit.text(field.id)):
        return None
    if field.kind == "money":
        return {"amount": text, "currency": visit.text(f"{field.id}_currency").upper()}
    return (
        text if field.kind == "text" else payloads.parse(text.encode(), f"field '{field.name or 'Request'}'")
    )


async def _stored(visit: Visit, sent: UploadFile) -> File:
    with TemporaryDirectory(prefix="foureyes-console-") as folder:
        with open(path := Path(folder, "file"), "wb") as copy:
            await asyncio.to_thread(lambda: shutil.copyfileobj(sent.file, copy))
        return await visit.client.upload(path, name=sent.filename)
