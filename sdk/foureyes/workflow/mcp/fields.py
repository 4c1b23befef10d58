"""Holds the fields that a gateway's file names to its tools' schemas, so that a slip shows at once."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from foureyes.codec.exact_json import leaves
from foureyes.privacy.masking import EVERYTHING
from foureyes.workflow.definition import GateNode, TierTable
from foureyes.workflow.parts import SUBJECT
from foureyes.workflow.problems import require

_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_READ = re.compile(rf"\b{SUBJECT}(?:\.\w+\b(?!\s*\())+")


def _schema_at(tool: str, schema: Any, path: str) -> dict[str, Any]:
    """It is empty where the schema does not say, as behind a reference."""
    for key in path.split(".")[1:]:
        if not isinstance(fields := schema.get("properties"), dict):
            return {}
        require(
            key in fields, f"The rule of '{tool}' names `{key}`, and the tool has only: {', '.join(fields)}."
        )
        schema = fields[key] if isinstance(fields[key], dict) else {}
    return dict(schema)


def check_rule(tool: str, gate: GateNode, schema: dict[str, Any]) -> None:
    for path in (it for text in gate.thresholds for it in _READ.findall(_QUOTED.sub("", text))):
        _schema_at(
            tool, schema, re.sub(r"\.[A-Z]{3}$", "", path)
        )  # a condition reads `Money` by its currency
    if gate.currency and "." in gate.currency:
        _schema_at(tool, schema, gate.currency)
    for path in filter(
        None, [gate.amount, gate.quorum.field if isinstance(gate.quorum, TierTable) else None]
    ):
        field, name = _schema_at(tool, schema, path), path.partition(".")[2]
        kinds = {it.get("type") for it in (field, *field.get("anyOf", ())) if isinstance(it.get("type"), str)}
        is_plain = not kinds.isdisjoint(["number", "integer", "string"])
        require(
            gate.currency or not is_plain,
            f"`{name}` of '{tool}' is a plain number, so its rule needs a `currency`.",
        )
        require("boolean" not in kinds, f"`{name}` of '{tool}' is not an amount.")


def check_sensitive(names: Iterable[str], tools: Sequence[dict[str, Any]]) -> None:
    places = (place for place, _ in leaves(tools))
    known = {
        EVERYTHING,
        *(it[at + 1] for it in places for at in range(len(it) - 1) if it[at] == "properties"),
    }
    for name in names:
        advice = f" Write `{name.rpartition('.')[2]}` alone, which is masked at any depth." * ("." in name)
        require(name in known, f"`sensitive` names `{name}`, which no tool takes or gives.{advice}")
