"""What changed between two definitions, as lines."""

import difflib
from typing import Any, NamedTuple

import yaml

from foureyes.workflow.definition import Definition


class Line(NamedTuple):
    sign: str
    """`+`, `-`, a space, or `@` where unchanged lines are left out."""
    text: str


def as_text(definition: Any) -> str:
    return yaml.safe_dump(Definition.from_data(definition).brief(), sort_keys=False, allow_unicode=True)


def differences(old: Any, new: Any) -> list[Line]:
    lines = list(difflib.unified_diff(as_text(old).split("\n"), as_text(new).split("\n"), lineterm=""))
    return [Line(it[0], "" if it[0] == "@" else it[1:]) for it in lines[3:]]
