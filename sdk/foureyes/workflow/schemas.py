"""JSON Schemas that a definition pins for its input and its outputs."""

from typing import Any, NoReturn

import jsonschema_rs

from foureyes.detectors import mask_text
from foureyes.errors import InvalidInput


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("a schema must be complete in itself")


class Schema:
    def __init__(self, schema: dict[str, Any]) -> None:
        try:
            self._validator = jsonschema_rs.Draft202012Validator(
                schema, retriever=_refuse_to_fetch, mask="the value"
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise InvalidInput(f"its schema is not valid ({str(error).splitlines()[0]})") from None

    def check(self, value: Any, what: str) -> None:
        try:
            self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            place = ".".join(map(str, error.instance_path))
            cause = f"{place}: {error.message}" if place else error.message
            raise InvalidInput(
                f"The {what} does not match its schema: {mask_text(cause[:1000])[:300]}."
            ) from None
