"""JSON Schemas that a definition pins for its input and its outputs."""

import json
from decimal import Decimal
from typing import Any, NoReturn

import jsonschema_rs
import orjson

from foureyes import limits
from foureyes.codec import exact_json
from foureyes.errors import InvalidInput
from foureyes.money import explain_minor_units, with_minor_units
from foureyes.privacy.detectors import mask_text
from foureyes.workflow.cost import Budget
from foureyes.workflow.schema_cost import Outline

_EXPLAINED = limits.SCHEMA_COST // 200
"""To explain a failed choice, the validator keeps every error of every branch, each with its value."""


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("a schema must be complete in itself")


def schema_room() -> Budget:
    """For the schemas of one workflow."""
    return Budget(
        limits.SCHEMA_PARTS, f"its schema takes the workflow past {limits.SCHEMA_PARTS:,} parts of schemas"
    )


class Schema:
    def __init__(self, schema: dict[str, Any], room: Budget | None = None) -> None:
        try:
            self._outline = Outline(schema, room or schema_room())
            self._validator = jsonschema_rs.Draft202012Validator(
                with_minor_units(schema),
                retriever=_refuse_to_fetch,
                mask="the value",
                pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=limits.PATTERN_BACKTRACKS),
            )
        except InvalidInput:
            raise
        except (ValueError, orjson.JSONEncodeError, jsonschema_rs.ReferencingError) as error:
            raise InvalidInput(f"its schema is not valid ({str(error).splitlines()[0][:300]})") from None

    def check(self, value: Any, what: str) -> int:
        """Gives the most that it cost."""
        try:
            size, checked = len(orjson.dumps(value)), value
        except orjson.JSONEncodeError:  # the validator takes a long decimal only as a plain `Decimal`
            body = exact_json.dumps(value)
            size, checked = len(body), json.loads(body, parse_float=Decimal)
        per_byte = self._outline.per_byte
        if per_byte is None or (cost := size * per_byte) > limits.SCHEMA_COST:
            cost = self._count(value, what)
        if self._validator.is_valid(checked):
            return cost
        cause = "it is too large to say where"
        if not self._outline.has_deep_choices or self._is_explained(value, what, size):
            cause = self._cause(checked)
        raise InvalidInput(f"The {what} does not match its schema: {cause}.")

    def _count(self, value: Any, what: str) -> int:
        budget = Budget(
            limits.SCHEMA_COST,
            f"The {what} would cost more than the limit of {limits.SCHEMA_COST:,} to check against its "
            "schema. Make it smaller, or the schema simpler.",
        )
        self._outline.spend(value, budget)
        return limits.SCHEMA_COST - budget.left

    def _is_explained(self, value: Any, what: str, size: int) -> bool:
        return self._count(value, what) * (1 + size // 20_000) <= _EXPLAINED

    def _cause(self, value: Any) -> str:
        try:
            self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            error = _about_money(error) or error
            place = ".".join(map(str, error.instance_path))
            cause = explain_minor_units(error.schema_path) or error.message
            return mask_text((f"{place}: {cause}" if place else cause)[:1000])[:300]
        return "a pattern could not be matched within its limit"


def _about_money(error: jsonschema_rs.ValidationError) -> jsonschema_rs.ValidationError | None:
    """Looks inside a failed choice too, as an optional amount is one."""
    if explain_minor_units(error.schema_path):
        return error
    inside = (it for branch in getattr(error.kind, "context", ()) for it in branch)
    return next(filter(None, map(_about_money, inside)), None)
