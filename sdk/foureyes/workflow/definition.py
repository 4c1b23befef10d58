"""A workflow as data. It pins every control, so that redeploying a worker changes none of them."""

import hashlib
import re
from datetime import timedelta
from typing import Annotated, Any, Literal

import rfc8785
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from foureyes import limits
from foureyes.errors import InvalidInput
from foureyes.money import Money

REQUEST = "request"
"""How conditions and `sees` name the run's input."""

_UNITS = {"ms": "milliseconds", "s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _duration(value: object) -> object:
    if isinstance(value, str) and (match := re.fullmatch(r"([0-9]{1,8}) ?(ms|s|m|h|d)", value)):
        return timedelta(**{_UNITS[match[2]]: int(match[1])})
    return value


Duration = Annotated[timedelta, BeforeValidator(_duration), Field(gt=timedelta(0), le=timedelta(days=3650))]
NodeName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,62}$")]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]{0,62}$")]
Rounds = Annotated[int, Field(ge=1, le=1000)]
Quorum = Annotated[int, Field(ge=0, le=100)]


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Retry(_Data):
    """The wait doubles after each failed attempt, up to `max_backoff`, and is jittered down by up to half."""

    attempts: int = Field(default=5, ge=1, le=1000)
    backoff: Duration = timedelta(seconds=1)
    max_backoff: Duration = timedelta(minutes=5)


class _Node(_Data):
    name: NodeName
    after: NodeName | None = None
    when: str | None = Field(default=None, max_length=limits.CONDITION_CHARS)


class WorkNode(_Node):
    """A node that a worker runs."""

    role: Name
    skill: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,62}$")
    version: int = Field(default=1, ge=1, le=2**31 - 1)
    sees: tuple[NodeName, ...] = Field(default=(), max_length=limits.STEP_INPUTS)
    prompt: str = ""
    policy: str = ""
    tools: tuple[str, ...] = ()
    output_schema: dict[str, Any] = {}
    retry: Retry = Retry()
    timeout: Duration = timedelta(minutes=10)


class StepNode(WorkNode):
    kind: Literal["step"] = "step"


class ReviewNode(WorkNode):
    """An agent's decision on the output of `subject`, which is the first thing that it sees."""

    kind: Literal["review"] = "review"
    subject: NodeName
    redo: NodeName
    max_rounds: Rounds = 3


class EffectNode(WorkNode):
    """A change to the outside world. It sees the subject of `gate`, and nothing else."""

    kind: Literal["effect"] = "effect"
    gate: NodeName


class Tier(_Data):
    up_to: Money
    quorum: Quorum


class TierTable(_Data):
    """How many people an amount needs. Above the last tier, the run ends with the stop reason `above`."""

    field: str = Field(pattern=r"^\w+(\.\w+)*$")
    tiers: tuple[Tier, ...] = Field(min_length=1)
    above: Name = "rejected"


class GateNode(_Node):
    """People's decision on the output of `subject`."""

    kind: Literal["gate"] = "gate"
    subject: NodeName
    group: Name
    quorum: Annotated[Quorum, Field(ge=1)] | TierTable = 1
    expires: Duration | None = None
    redo: NodeName
    max_rounds: Rounds = 3


class EndNode(_Node):
    kind: Literal["end"] = "end"
    stop_reason: Name


Node = Annotated[StepNode | ReviewNode | EffectNode | GateNode | EndNode, Field(discriminator="kind")]


class Definition(_Data):
    format: Literal[1] = 1
    name: Name
    owner: str = Field(min_length=1, max_length=limits.NAME_CHARS)
    input_schema: dict[str, Any] = {}
    nodes: tuple[Node, ...] = Field(min_length=1, max_length=limits.WORKFLOW_NODES)

    def canonical(self) -> bytes:
        """RFC 8785 JSON. Its SHA-256 is the definition's version."""
        try:
            return rfc8785.dumps(self.model_dump(mode="json"))
        except rfc8785.CanonicalizationError as error:
            raise InvalidInput(f"The workflow '{self.name}' cannot be written as JSON: {error}.") from None

    @classmethod
    def from_data(cls, data: Any) -> "Definition":
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InvalidInput(f"The workflow definition is not valid: {explain(error)}.") from None


def version_of(canonical: bytes) -> str:
    return hashlib.sha256(canonical).hexdigest()


def explain(error: ValidationError) -> str:
    """Where and how the first few values are wrong, without quoting them."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'the value'}: {problem['msg']}"
        for problem in error.errors(include_url=False, include_input=False)[:3]
    )
