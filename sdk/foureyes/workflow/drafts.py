"""What the planner is told and what it answers: a definition, less what only the host may fill in."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from foureyes.workflow.definition import ActionNode
from foureyes.workflow.parts import Data
from foureyes.workflow.rules import Ceilings


class OfferedSkill(Data):
    """As a worker advertises it."""

    role: str
    name: str
    version: int
    description: str
    inputs: dict[str, Any]
    """The schema of each parameter, in order."""
    output: dict[str, Any]
    prompt: str
    tools: tuple[str, ...]
    is_effect: bool
    spawns: bool
    decides: bool
    undo: bool
    actions: tuple[ActionNode, ...] = ()
    """With no schemas, which each effect's own worker gives, and with names that mean nothing."""


class Usable(Data):
    """A skill as the planner is shown it."""

    name: str
    description: str
    inputs: dict[str, Any]
    output: dict[str, Any]
    needs_gate: bool


class Brief(Data):
    goal: str
    request: Any
    """What the planned run will be given."""
    skills: list[Usable]
    ceilings: Ceilings


class DraftNode(BaseModel):
    name: str = Field(description="Lower-case letters, digits and underscores.")
    kind: Literal["step", "gate"]
    skill: str | None = Field(default=None, description="For a step, a skill's name.")
    after: list[str] = Field(default=[], description="The nodes that it waits for.")
    sees: list[str] = Field(
        default=[],
        description='An earlier step, or "request", for each input. A gate sees what it approves.',
    )
    when: str | None = Field(default=None, description="A CEL condition over earlier steps' outputs.")

    @model_validator(mode="after")
    def _is_named_for_its_skill(self) -> Self:
        self.skill = self.skill or (self.name if self.kind == "step" else None)
        return self


class Draft(BaseModel):
    nodes: list[DraftNode]
    reason: str = Field(description="One sentence.")
    max_steps: int | None = None
    max_seconds: int | None = None
    max_tokens: int | None = None
    max_cost: str | None = Field(default=None, description="A decimal amount, in the ceiling's currency.")
