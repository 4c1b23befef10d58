"""What a dispute is opened with, what it waits for, and what a checker is shown."""

from pydantic import BaseModel, ConfigDict, Field

from foureyes import Money
from foureyes_examples.bank.protocol import DisputeId


class Dispute(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dispute_id: DisputeId
    account: str | int
    amount: Money
    reason: str


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = Field(min_length=1)


class RefundPlan(BaseModel):
    dispute_id: DisputeId
    account: str = Field(min_length=1, max_length=200)
    amount: Money
    reason: str
    document: str
