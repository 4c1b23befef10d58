"""The OpenAPI 3.1 document, made from the operations' signatures."""

import inspect
import re
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from pydantic import ConfigDict, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue
from pydantic_core import core_schema

from foureyes_api import problems
from foureyes_api.operation import BYTES, EVENTS, HEADERS, JSON, Operation, Upload
from foureyes_api.replies import Record, as_json
from foureyes_api.routes import OPERATIONS

_ABOUT = (
    "Runs, events, forms, gates, files, halts, dead letters, schedules and records. Numbers keep every digit "
    "in both directions. Ignore keys of a reply that you do not know."
)
_BINARY = {"type": "string", "format": "binary"}
_EVENT = {
    "description": "Each event of the stream.",
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("id", "event", "data")},
    "required": ["data"],
}
_RETRY = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}


class _Plain(GenerateJsonSchema):
    """Without fields' titles, and without defaults, which stand for a value that is left out."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def normalize_name(self, name: str) -> str:
        return super().normalize_name(re.sub(r"^Page\[(\w+)\]$", r"\1Page", name))

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        """A reply has all the fields of its dataclass."""
        described = super().dataclass_schema(schema)
        return described | {"required": list(described["properties"])}


@cache
def text() -> str:
    return as_json(document())


def document() -> dict[str, Any]:
    sent = {it.handler.__name__: it.body for it in OPERATIONS if it.body not in (None, Upload)}
    given = {
        it.handler.__name__: it.signature.return_annotation for it in OPERATIONS if it.media_type == JSON
    }
    bodies, of_bodies = _schemas(sent, "validation")
    replies, of_replies = _schemas(given | {"problem": problems.Problem, "record": Record}, "serialization")
    paths: dict[str, dict[str, Any]] = {}
    for it in OPERATIONS:
        name = it.handler.__name__
        paths.setdefault(it.path, {})[it.method.lower()] = _operation(it, bodies.get(name), replies.get(name))
    return {
        "openapi": "3.1.0",
        "info": {"title": "foureyes", "version": version("foureyes"), "description": _ABOUT},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "schemas": of_bodies | of_replies,
            "responses": {str(it): _failure(it, replies["problem"]) for it in problems.STATUSES.values()},
        },
    }


def _schemas(types: dict[str, Any], mode: JsonSchemaMode) -> tuple[dict[str, Any], dict[str, Any]]:
    """The schema of each type, and the named schemas that those refer to."""
    fields: dict[str, Any] = {name: (kind, ...) for name, kind in types.items()}
    whole = create_model("Whole", __config__=ConfigDict(use_attribute_docstrings=True), **fields)
    schema = whole.model_json_schema(
        ref_template="#/components/schemas/{model}", schema_generator=_Plain, mode=mode
    )
    return schema["properties"], {name: it | {"title": name} for name, it in schema["$defs"].items()}


def _operation(it: Operation, body: object, reply: object) -> dict[str, Any]:
    summary, _, more = (inspect.getdoc(it.handler) or "").partition("\n\n")
    success: dict[str, Any] = {"description": HTTPStatus(it.status).phrase}
    if it.status != HTTPStatus.NO_CONTENT:
        schema = reply or (_EVENT if it.media_type == EVENTS else _BINARY)
        success["content"] = {it.media_type: {"schema": schema}}
    responses = {str(it.status): success}
    if it.media_type == EVENTS:
        responses["204"] = {"description": "The stream has ended, and nothing follows that event."}
    for status in map(str, problems.STATUSES.values()):
        responses[status] = {"$ref": f"#/components/responses/{status}"}
    described: dict[str, Any] = {
        "operationId": it.handler.__name__,
        "tags": [it.handler.__module__.rpartition(".")[2]],
        "summary": summary,
        "description": more or summary,
        "parameters": _parameters(it),
        "responses": responses,
    }
    if it.body:
        content = {JSON: {"schema": body}} if body else {BYTES: {"schema": _BINARY}}
        described["requestBody"] = {"required": True, "content": content}
    return described


def _parameters(it: Operation) -> list[dict[str, Any]]:
    schemas, listed = it.parameters.model_json_schema(schema_generator=_Plain)["properties"], []
    for name, field in it.parameters.model_fields.items():
        described = {
            "name": HEADERS.get(name, name),
            "in": it.place_of(name),
            "required": field.is_required(),
        }
        if field.description:
            described["description"] = schemas[name].pop("description")
        if not field.is_required() and field.default != "":
            schemas[name]["default"] = field.default
        listed.append(described | {"schema": schemas[name]})
    return listed


def _failure(status: int, problem: object) -> dict[str, Any]:
    described = {
        "description": HTTPStatus(status).phrase,
        "content": {problems.MEDIA_TYPE: {"schema": problem}},
    }
    return described | ({"headers": _RETRY} if status in (409, 429, 503) else {})
