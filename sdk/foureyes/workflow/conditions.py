"""CEL conditions over typed outputs."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import Any

from cel_expr_python import cel
from pydantic import ValidationError

from foureyes import limits
from foureyes.codec.exact_json import is_long, leaves, with_long
from foureyes.errors import InvalidInput
from foureyes.money import Money
from foureyes.workflow.condition_cost import SCALAR, VALUE, Estimator, Path, Size
from foureyes.workflow.cost import Budget

_LITERAL = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_NUMBER = re.compile(r"(?<![\w.])(?:[0-9]*\.)?[0-9]+(?:[eE][-+]?[0-9]{1,4})?")
_MONEY = {"amount", "currency"}
_UNCLEAR = "is neither true nor false"
_TOO_COSTLY = f"would take the cost of conditions past the limit of {limits.CONDITION_COST:,}"
_TURNS = 10_000
"""The library's own bound on the turns of all its macros, which cannot be set."""
_READING = 150
_AMOUNT = Size.containing([Size(VALUE + 3), SCALAR])


def condition_budget() -> Budget:
    return Budget(limits.CONDITION_COST, _TOO_COSTLY)


@lru_cache(maxsize=64)
def _environment(names: tuple[str, ...]) -> Any:
    return cel.NewEnv(variables=dict.fromkeys(names, cel.Type.DYN))


@dataclass(slots=True)
class _Wanted:
    is_whole: bool = False
    paths: list[Path] = field(default_factory=list)
    """Those that end here or further in."""
    fields: dict[str, "_Wanted"] = field(default_factory=dict)


class Condition:
    def __init__(self, source: str, names: Collection[str]) -> None:
        if "\0" in source:  # it is quoted in a run's `detail`, which is stored as text
            raise InvalidInput("its condition contains a NUL character")
        self.source = source
        self.reads = tuple(sorted(set(re.findall(r"\w+", source)).intersection(names)))
        try:
            self._program = _environment(self.reads).compile(source)
        except RuntimeError as error:
            cause = re.sub(r"^.*?<input>:", "", str(error).splitlines()[0])
            raise InvalidInput(f"its condition does not compile, at {cause}") from None
        if self._program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise InvalidInput("its condition is not a true-or-false expression")
        self._estimator = Estimator(self._program.serialize(), self.reads)
        self._wanted = _Wanted()
        for path in self._estimator.paths:
            wanted = self._wanted
            for key in path:
                wanted = wanted.fields.setdefault(key, _Wanted())
                wanted.paths.append(path)
            wanted.is_whole = True
        self.uses = frozenset(self._wanted.fields)
        """Those of `reads` that are its variables, and not only words in it."""
        if self._estimator.cost(dict.fromkeys(self._estimator.paths, SCALAR)) > limits.CONDITION_COST:
            raise InvalidInput(f"its condition {_TOO_COSTLY}, whatever it reads")

    def check_fields(self, name: str, schema: Mapping[str, Any]) -> None:
        """Refuse a field that the schema of `name` does not list, if it lists any and allows no others."""
        fields = schema.get("properties")
        if isinstance(fields, dict) and not schema.get("additionalProperties"):
            code = _LITERAL.sub("", self.source)
            for read in re.findall(rf"(?<![\w.])(?<!has\(){name}\.(\w+)\b(?!\s*\()", code):
                if read not in fields and f"has({name}.{read})" not in code:
                    raise InvalidInput(
                        f"its condition reads `{name}.{read}`, and '{name}' has only: {', '.join(fields)}"
                    )

    def decide(self, values: Mapping[str, Any], budget: Budget, *, may_round: bool = False) -> bool:
        """An error completes a sentence on the condition."""
        sizes: dict[Path | str, Size] = dict.fromkeys(self._estimator.paths, SCALAR)
        wanted = self._wanted.fields.items()
        data = {name: _narrowed(values[name], it, sizes, budget) for name, it in wanted}
        budget.spend(self._estimator.cost(sizes))
        long: list[int | Decimal] = []

        def round_off(number: int | Decimal) -> float:
            long.append(number)
            return float(number)

        rounded = with_long(data, round_off)
        if long and not may_round:
            self._check_rounding(data)
        try:
            result = self._program.eval(data=rounded)
        except RuntimeError as error:
            if "Iteration budget" in str(error):
                raise InvalidInput(f"goes through more than the limit of {_TURNS:,} items") from None
            raise InvalidInput(_UNCLEAR) from None
        if result.type() != cel.Type.BOOL:  # CEL returns its errors, as values that are truthy
            raise InvalidInput(_UNCLEAR)
        return bool(result.value())

    def _check_rounding(self, data: Mapping[str, Any]) -> None:
        """CEL has 64 bits. Rounding keeps the order of numbers, unless it makes two of them one."""
        literals = map(Decimal, _NUMBER.findall(_LITERAL.sub("", self.source)))
        numbers = [it for _, it in leaves(data) if isinstance(it, int | float | Decimal)]
        exact = {
            Decimal(repr(it)).copy_abs() if isinstance(it, float) else Decimal(it).copy_abs()
            for it in numbers
        }
        rounded = Counter(map(float, exact.union(literals)))
        if any(rounded[abs(float(it))] > 1 for it in numbers if is_long(it)):
            raise InvalidInput("reads a number with too many digits to tell it from another")

    def evaluate(self, values: Mapping[str, Any]) -> bool | None:
        """On its own. `None` unless the answer is a real boolean. A run that went on got the same answer."""
        try:
            return self.decide(values, condition_budget(), may_round=True)
        except InvalidInput:
            return None


def as_money(value: Any) -> Money | None:
    if not isinstance(value, dict) or value.keys() != _MONEY:
        return None
    try:
        return Money.model_validate(value)
    except ValidationError:
        return None


def _narrowed(value: Any, wanted: _Wanted, sizes: dict[Path | str, Size], budget: Budget) -> Any:
    """Only the fields that are read, so that the rest of a large output costs nothing."""
    if not wanted.is_whole and isinstance(value, dict) and value.keys() != _MONEY:
        fields = wanted.fields.items()
        return {key: _narrowed(value[key], it, sizes, budget) for key, it in fields if key in value}
    value, size = _for_cel(value, budget)
    for each in wanted.paths:
        sizes[each] = size
    return value


def _for_cel(value: Any, budget: Budget) -> tuple[Any, Size]:
    """Money becomes minor units under its currency, so `plan.new.USD` is an error for a sum in euros."""
    if isinstance(value, str):
        weight = len(value) if value.isascii() else len(value.encode(errors="replace"))
        budget.spend(weight)
        # CEL's binding cuts text at a NUL, after which "yes\0, unless" would equal "yes".
        return value.replace("\0", "\ufffd"), Size(VALUE + weight)
    if not isinstance(value, list | dict):
        return value, SCALAR
    if money := as_money(value):
        budget.spend(10 * _READING)
        return {money.currency: money.minor_units}, _AMOUNT
    members = value if isinstance(value, list) else [*value, *value.values()]
    budget.spend(_READING * (len(members) + 3))
    read = [_for_cel(it, budget) for it in members]
    items, size = [it for it, _ in read], Size.containing([it for _, it in read])
    if isinstance(value, list):
        return items, size
    return dict(zip(items[: len(value)], items[len(value) :], strict=True)), size
