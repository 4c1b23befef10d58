"""The rules' order, wording and tolerances, from a TOML text."""

import tomllib
from decimal import Decimal
from importlib.resources import files
from typing import Literal, Self, get_args

from pydantic import ConfigDict, Field, ValidationError, model_validator

from foureyes import StepFailed
from foureyes_examples.reconcile.books import Value

Kind = Literal["duplicate", "unknown_contract", "outside_term", "wrong_currency", "overpriced"]

RULEBOOK = files(__package__).joinpath("rulebook.toml").read_text(encoding="utf-8")


class Rule(Value):
    model_config = ConfigDict(extra="forbid")

    id: str = Field(min_length=1, max_length=20)
    kind: Kind
    text: str = Field(min_length=1, max_length=500)
    tolerance_days: int = Field(default=0, ge=0)
    tolerance_percent: Decimal = Field(default=Decimal(0), ge=0, max_digits=10)

    @model_validator(mode="after")
    def _has_no_idle_tolerance(self) -> Self:
        if self.tolerance_days and self.kind != "outside_term":
            raise ValueError("only outside_term has tolerance_days")
        if self.tolerance_percent and self.kind != "overpriced":
            raise ValueError("only overpriced has tolerance_percent")
        return self


class _Rulebook(Value):
    model_config = ConfigDict(extra="forbid")

    rules: list[Rule]


def read_rules(text: str) -> list[Rule]:
    try:
        rules = _Rulebook.model_validate(tomllib.loads(text, parse_float=Decimal)).rules
    except tomllib.TOMLDecodeError as error:
        raise StepFailed(f"The rulebook is not valid TOML: {error}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = " ".join(str(part + 1) if isinstance(part, int) else part for part in first["loc"])
        raise StepFailed(f"The rulebook is not valid at {where}: {first['msg']}.") from None
    kinds = get_args(Kind)
    if sorted(rule.kind for rule in rules) != sorted(kinds) or len({rule.id for rule in rules}) < len(rules):
        raise StepFailed(
            f"The rulebook needs one rule, with an id of its own, for each of {', '.join(kinds)}."
        )
    return rules
