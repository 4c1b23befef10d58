"""A tenant's rules: what holds for all its runs, and for whatever the planner drafts."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError

from foureyes import limits
from foureyes.errors import InvalidInput
from foureyes.money import Money
from foureyes.workflow.definition import Count, Data, Duration, Name, Quorum, SkillName, explain


class Approval(Data):
    group: Name = "risk"
    quorum: Annotated[Quorum, Field(ge=1)] = 1


class Ceilings(Data):
    steps: int = Field(default=50, ge=1, le=limits.RUN_STEPS)
    time: Duration = timedelta(days=7)
    tokens: Count = 1_000_000
    cost: Money | None = None


class Planning(Data):
    approval: Approval = Approval()
    """Who approves a plan, and decides at any gate that `gated` does not account for."""
    gated: dict[SkillName, Approval] = Field(default={}, max_length=limits.WORKFLOW_NODES)
    """Skills that a plan may use only behind a gate. An effect that is not here cannot be planned."""
    ceilings: Ceilings = Ceilings()


class Rules(Data):
    format: Literal[1] = 1
    concurrency: Count | None = None
    """How many of the tenant's steps may be running at once."""
    planning: Planning = Planning()

    @classmethod
    def from_data(cls, data: Any) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InvalidInput(f"The rules are not valid: {explain(error)}.") from None
