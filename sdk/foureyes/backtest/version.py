"""A version of a workflow that is being tried, with all that its trials share."""

from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from foureyes.backtest.spending import Spending
from foureyes.errors import InvalidInput
from foureyes.files import File
from foureyes.skills.context import Model, StepContext
from foureyes.skills.functions import Effect, Skill
from foureyes.skills.step import Step
from foureyes.workflow.app import App
from foureyes.workflow.definition import Definition, WorkNode
from foureyes.workflow.graph import Graph
from foureyes.workflow.rules import Limits
from foureyes_protos import workers_pb2


class Code(Protocol):
    """What runs a version's steps. `foureyes_agents.Draft` is one."""

    app: App
    workflow: str
    fresh: bool

    def _definition(self) -> Definition: ...

    def _model_name(self, role: str) -> str | None:
        """If the role has a model that can be asked."""

    def _model(self, role: str, recorded: str | None) -> Model | None:
        """Where the role has none, one that goes by the `recorded` name, and is never reached."""

    async def _attempt(
        self, skill: Skill, step: Step, context: StepContext
    ) -> tuple[str, workers_pb2.Outcome]:
        """Gives the name of its output's class, and how it ended."""

    def _failed(self, node: str, error: Exception) -> None:
        """Hears of an error of which a report keeps only the class."""

    async def _close(self) -> None: ...


@dataclass(frozen=True)
class Version:
    graph: Graph
    code: Code
    is_fresh: bool
    """Whether its model is asked even what is on record."""
    spending: Spending
    limits: Limits
    read_file: Callable[[File], AsyncIterator[bytes]]

    def __post_init__(self) -> None:
        budget = self.spending.budget
        for node in self.graph.work.values():
            if node.name not in self.effects:
                self.skill_of(node)
                if model := self.code._model_name(node.role):
                    budget.check_price(model, budget.currency)
                    budget.check_price(model, self.graph.currency)

    @cached_property
    def effects(self) -> frozenset[str]:
        return frozenset(name for name, it in self.graph.traits.items() if it.applies)

    @cached_property
    def _skills(self) -> Mapping[tuple[str, str, int], Skill]:
        return {
            (it.role, it.name, it.version): it for it in self.code.app.skills if not isinstance(it, Effect)
        }

    def skill_of(self, node: WorkNode) -> Skill:
        """Never an effect, whatever a definition calls it."""
        if (skill := self._skills.get((node.role, node.skill, node.version))) is None:
            raise InvalidInput(
                f"Version {self.graph.version[:12]} of '{self.graph.name}' needs the skill '{node.skill}' of "
                f"the role '{node.role}' at version {node.version}, which the app lacks."
            )
        return skill
