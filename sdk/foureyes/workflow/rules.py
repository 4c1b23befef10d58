"""A tenant's rules: what holds for all its runs, and for whatever the planner drafts."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator
from pydantic_core import PydanticKnownError

from foureyes import limits
from foureyes.codec import payloads
from foureyes.errors import InvalidInput
from foureyes.money import Money
from foureyes.workflow.parts import (
    Count,
    Data,
    Duration,
    Name,
    Person,
    Quorum,
    SkillName,
    listed,
    read_duration,
)
from foureyes.workflow.problems import explain

ROLE_GROUP = "role-"
"""Each role of a person is also a group, such as `role-admin`, for the host's own gates."""


def is_role_group(group: str) -> bool:
    return group.startswith(ROLE_GROUP)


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


Limit = Annotated[tuple[Money, ...], Field(max_length=limits.CURRENCIES), BeforeValidator(listed)]
"""The most that may be approved in each currency, and nothing in any other."""


class Limits(Data):
    people: dict[Person, Limit] = Field(default={})
    groups: dict[Name, Limit] = Field(default={})
    roles: dict[Name, Limit] = Field(default={})
    """Of the agents that review."""

    def of_voter(self, principal: str, group: str) -> Limit | None:
        own, common = self.people.get(principal), self.groups.get(group)
        if own is None or common is None:
            return common if own is None else own
        return tuple(min(one, other) for one in own for other in common if one.currency == other.currency)


class ClaimRule(Data):
    """Whoever signs in with `value` as, or among, the values of `claim` gets these roles and groups."""

    claim: str = Field(min_length=1, max_length=limits.NAME_CHARS)
    value: str = Field(min_length=1, max_length=1_000)
    roles: tuple[Literal["maker", "checker", "operator", "auditor", "admin", "unmask"], ...] = Field(
        min_length=1
    )
    groups: tuple[Name, ...] = ()

    @model_validator(mode="after")
    def _votes_in_groups(self) -> Self:
        if bool(self.groups) != ("checker" in self.roles) or any(map(is_role_group, self.groups)):
            raise ValueError(
                f"a checker needs groups, no other role has any, and none starts with {ROLE_GROUP}"
            )
        return self


def _with_a_unit(value: object) -> object:
    """Beside `retention_days`, 90 reads as days, and pydantic would take it for seconds."""
    value = read_duration(value)
    if not (isinstance(value, timedelta) or (isinstance(value, str) and value.startswith("P"))):
        raise PydanticKnownError("time_delta_type")
    return value


Age = Annotated[Duration, BeforeValidator(_with_a_unit)]


class Rules(Data):
    format: Literal[1] = 1
    concurrency: Count | None = None
    """How many of the tenant's steps may be running at once."""
    owners: dict[Person, Person] = Field(default={})
    """The person who holds each office that a workflow names as responsible."""
    limits: Limits = Limits()
    retention_days: int = Field(default=184, ge=0, le=36_500)
    """How long after a run has finished its data may not be erased. Six months can be 184 days."""
    archive_after: Age | None = None
    """How long after its last record a finished run leaves the database."""
    erase_after: Age | None = None
    """How long after a run has finished its data is erased, if `retention_days` have passed too."""
    sign_in: tuple[ClaimRule, ...] = Field(default=(), max_length=1_000)
    planning: Planning = Planning()
    signed: bool = False
    """Whether every vote and every change needs its people's own signatures."""

    @classmethod
    def from_data(cls, data: Any) -> Self:
        payloads.check_values(data, "set of rules")
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InvalidInput(f"The rules are not valid: {explain(error)}.") from None
