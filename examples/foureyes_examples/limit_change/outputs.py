"""What the steps produce. A model is asked for the parent type, and the skill adds what it may not choose."""

from typing import Literal

from pydantic import Field

from foureyes import Money, Plan, Triage

Method = Literal["rule-based", "model"]


class Classification(Triage):
    account: str | None
    new: Money | None


class LimitTriage(Classification):
    method: Method = "rule-based"


class Proposal(Plan):
    steps: list[str] = Field(min_length=1)
    account: str
    new: Money


class LimitChange(Proposal):
    old: Money
    method: Method = "rule-based"
