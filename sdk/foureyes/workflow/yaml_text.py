"""A definition as YAML that reads back with the same version. Defaults are left out."""

import sys
from datetime import timedelta
from typing import Any

import yaml
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from foureyes.money import Money
from foureyes.workflow.definition import Definition
from foureyes.workflow.document import NUMBER

_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_FIRST = ("name", "kind", "step", "to", "after", "join", "when", "role", "skill", "subject", "gate", "sees")
_LAST = ("input_schema", "output_schema")


def as_yaml(definition: Definition) -> str:
    text = yaml.dump(
        as_data(definition), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )
    # Only text in double quotes has any such character, and there an escape means the same.
    return "".join(it if it == "\n" or it.isprintable() else f"\\U{ord(it):08X}" for it in text)


def as_data(value: Any, *, defaults: bool = False) -> Any:
    """A definition, or a part of one, as a person would write it."""
    if isinstance(value, BaseModel) and not isinstance(value, Money):
        fields = type(value).model_fields
        last = () if isinstance(value, Definition) else _LAST
        names = sorted(
            fields, key=lambda it: _FIRST.index(it) if it in _FIRST else len(_FIRST) + (it in last)
        )
        return {
            name: as_data(item, defaults=defaults)
            for name in names
            if (item := getattr(value, name)) != ("step" if name == "kind" else fields[name].default)
            or (defaults and item is not None)
        }
    if isinstance(value, tuple):
        return [as_data(item, defaults=defaults) for item in value]
    if isinstance(value, timedelta):
        for unit, milliseconds in _UNITS.items():
            count, rest = divmod(value, timedelta(milliseconds=milliseconds))
            if not rest and count < 10**8:
                return f"{count}{unit}"
    return to_jsonable_python(value, inf_nan_mode="null")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = '"' if not text.replace("\n", "").isprintable() else "|" if "\n" in text else None
    return dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, style or ("'" if NUMBER.match(text) else None)
    )


def _list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    are_names = all(isinstance(it, str) and it.isidentifier() for it in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=are_names)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(list, _list)
