"""Agents' names as node names, and substring conditions as CEL."""

import json
import re
from collections.abc import Iterable

from foureyes.errors import InvalidInput
from foureyes.workflow.parts import REQUEST

_TAKEN = frozenset(
    [
        REQUEST,
        *("true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function"),
        *("if", "import", "let", "loop", "package", "namespace", "return", "var", "void", "while"),
        *("bool", "bytes", "double", "dyn", "int", "list", "map", "null_type", "string", "type", "uint"),
    ]
)
"""What a condition would not read as a node's name."""


def node_names(agents: Iterable[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for agent in agents:
        stem = re.sub(r"[^a-z0-9_]", "_", agent.lower())[:50]
        if stem in _TAKEN or not re.match(r"(?!end_\d)[a-z]", stem):
            stem = f"agent_{stem}"
        name, number = stem, 1
        while name in names.values():
            number += 1
            name = f"{stem}_{number}"
        names[agent] = name
    return names


def quoted(text: str) -> str:
    """A CEL literal. Conditions read a NUL as U+FFFD, so they could not tell those two apart."""
    if re.search("[\0\ud800-\udfff\ufffd]", text):
        raise InvalidInput(f"the text {text!a} has a character that a condition cannot match")
    return json.dumps(text, ensure_ascii=False)


def says(node: str, text: str | None) -> str | None:
    return None if text is None else f"{node}.text.contains({quoted(text)})"
