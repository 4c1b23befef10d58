"""The keys under which a type's fields are written and read.

pydantic lets a field be read under one key and written under another, so that a model cannot read its own
JSON. A definition pins both: a request's schema has the keys that are read, and an output's those that are
written. So a value is written with the keys of the schema that it will be checked against, and is read
under either, or under its fields' names.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_core import core_schema

Path = list[str | int]
_WITH_FIELDS = ("model-fields", "dataclass-args", "typed-dict")
_SCHEMA_KEYS = frozenset(
    {"schema", "items_schema", "keys_schema", "values_schema", "extras_schema", "choices", "steps"}
    | {"definitions", "lax_schema", "strict_schema", "json_schema", "python_schema", "arguments_schema"}
)


@dataclass
class Spelling:
    """One field's keys."""

    name: str
    in_input: str
    in_output: str
    own: list[Path]
    """Where pydantic itself looks for it."""
    added: list[Path]


class Spellings:
    """Makes a copy of a pydantic core schema that reads every spelling, and writes that of an input."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self.fields: list[Spelling] = []
        self.computed: set[str] = set()
        """The keys of the fields that are written in an output and never read."""
        self.untyped: set[tuple[type | None, str]] = set()
        """The classes and names of the fields that may have `Any` in them."""
        self.has_any = False
        self.is_changed = False
        self._maybe_any = 0
        self._unions: list[dict[str, Any]] = []
        self.schema = self._copy(schema, None, {})
        for union in self._unions:
            self._find_tag_anywhere(union)

    def _copy(self, part: Any, owner: type | None, config: Mapping[str, Any]) -> Any:
        if isinstance(part, list | tuple):
            return type(part)(self._copy(it, owner, config) for it in part)
        if not isinstance(part, dict):
            return part
        kind, copy = part.get("type"), dict(part)
        if kind in ("model", "dataclass", "typed-dict"):
            owner, config = part.get("cls"), part.get("config") or {}
            copy["config"] = {**config, "validate_by_alias": True}
        self.has_any |= kind == "any"
        self._maybe_any += kind in ("any", "definition-ref")
        for key in _SCHEMA_KEYS & part.keys():
            if kind == "tagged-union" and key == "choices":
                copy[key] = {tag: self._copy(it, owner, config) for tag, it in part[key].items()}
                self._unions.append(copy)
            else:
                copy[key] = self._copy(part[key], owner, config)
        return self._with_fields(copy, owner, config) if kind in _WITH_FIELDS else copy

    def _with_fields(self, schema: dict[str, Any], owner: type | None, config: Mapping[str, Any]) -> Any:
        is_list = isinstance(given := schema["fields"], list)
        fields = {it["name"]: it for it in given} if is_list else dict(given)
        spellings = [_spelling(name, it, config) for name, it in fields.items()]
        taken = {path[0] for it in spellings for path in it.own}
        for key in ("in_input", "in_output", "name"):
            for it in spellings:
                # A field's name may be the start of its own path, and is then looked at after it.
                spelt = getattr(it, key)
                if [spelt] not in it.own + it.added and (spelt not in taken or spelt == it.own[0][0]):
                    it.added.append([spelt])
                    taken.add(spelt)
        for it in spellings:
            before = self._maybe_any
            field = fields[it.name] = self._copy(fields[it.name], owner, config)
            if self._maybe_any > before:
                self.untyped.add((owner, it.name))
            if field.get("validation_alias") or field.get("serialization_alias"):
                field.update(validation_alias=it.own + it.added, serialization_alias=it.in_input)
                self.is_changed = True
        self.fields += spellings
        schema["fields"] = list(fields.values()) if is_list else fields
        computed = {it.get("alias", it["property_name"]) for it in schema.get("computed_fields", ())}
        self.computed |= computed
        if computed and "ref" not in schema and config.get("extra_fields_behavior") in ("forbid", "allow"):
            self.is_changed = True
            return core_schema.no_info_before_validator_function(partial(_without, computed), schema)
        return schema

    def _find_tag_anywhere(self, union: dict[str, Any]) -> None:
        tag = union["discriminator"]
        if not callable(tag):
            paths = _paths(tag)
            for it in self.fields:
                if [it.name] in paths:
                    paths += (path for path in it.own + it.added if path not in paths)
            union["discriminator"] = paths if len(paths) > 1 else tag


def _paths(alias: Any) -> list[Path]:
    if isinstance(alias, str):
        return [[alias]]
    return list(alias) if isinstance(alias[0], list) else [alias]


def _spelling(name: str, field: Mapping[str, Any], config: Mapping[str, Any]) -> Spelling:
    alias = field.get("validation_alias") if config.get("validate_by_alias", True) else None
    own = _paths(alias or name)
    in_input = next((str(path[0]) for path in own if len(path) == 1), name)
    if config.get("validate_by_name") and [name] not in own:
        own.append([name])
    return Spelling(name, in_input, field.get("serialization_alias") or name, own, [])


def _without(keys: set[str], data: Any) -> Any:
    return {key: it for key, it in data.items() if key not in keys} if isinstance(data, dict) else data
