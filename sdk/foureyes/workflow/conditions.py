"""CEL conditions over typed outputs."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from cel_expr_python import cel
from pydantic import ValidationError

from foureyes.errors import InvalidInput
from foureyes.money import Money

_LITERAL = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


class Condition:
    def __init__(self, source: str, names: Collection[str]) -> None:
        if "\0" in source:  # it is quoted in a run's `detail`, which is stored as text
            raise InvalidInput("its condition contains a NUL character")
        self.source = source
        self.reads = tuple(sorted(set(re.findall(r"\w+", source)).intersection(names)))
        environment = cel.NewEnv(variables=dict.fromkeys(self.reads, cel.Type.DYN))
        try:
            self._program = environment.compile(source)
        except RuntimeError as error:
            cause = re.sub(r"^.*?<input>:", "", str(error).splitlines()[0])
            raise InvalidInput(f"its condition does not compile, at {cause}") from None
        if self._program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise InvalidInput("its condition is not a true-or-false expression")

    def check_fields(self, name: str, schema: Mapping[str, Any]) -> None:
        """Refuse a field that the schema of `name` does not list, if it lists any and allows no others."""
        fields = schema.get("properties")
        if isinstance(fields, dict) and not schema.get("additionalProperties"):
            code = _LITERAL.sub("", self.source)
            for field in re.findall(rf"(?<![\w.])(?<!has\(){name}\.(\w+)\b(?!\s*\()", code):
                if field not in fields and f"has({name}.{field})" not in code:
                    raise InvalidInput(
                        f"its condition reads `{name}.{field}`, and '{name}' has only: {', '.join(fields)}"
                    )

    def evaluate(self, values: Mapping[str, Any]) -> bool | None:
        """`None` unless the answer is a real boolean: CEL returns its errors, as values that are truthy."""
        result = self._program.eval(data={name: _for_cel(values[name]) for name in self.reads})
        return bool(result.value()) if result.type() == cel.Type.BOOL else None


def as_money(value: Any) -> Money | None:
    if not isinstance(value, dict) or value.keys() != {"amount", "currency"}:
        return None
    try:
        return Money.model_validate(value)
    except ValidationError:
        return None


def _for_cel(value: Any) -> Any:
    """Money becomes minor units under its currency, so `plan.new.USD` is an error for a sum in euros."""
    if isinstance(value, str):
        # CEL's binding cuts text at a NUL, after which "yes\0, unless" would equal "yes".
        return value.replace("\0", "\ufffd")
    if isinstance(value, list):
        return [_for_cel(item) for item in value]
    if not isinstance(value, dict):
        return value
    if money := as_money(value):
        return {money.currency: money.minor_units}
    return {_for_cel(key): _for_cel(item) for key, item in value.items()}
