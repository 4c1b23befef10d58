"""What all changes that need a second person have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from foureyes.codec import payloads
from foureyes.records import HOST, HOST_ROLES, Entry, EventType
from foureyes.workflow.definition import Definition
from foureyes.workflow.graph import Graph
from foureyes.workflow.parts import REQUEST
from foureyes.workflow.rules import ROLE_GROUP
from foureyes_host.commit.batch import Batch, Command
from foureyes_host.commit.wants import Wants
from foureyes_host.runs.submit import Submit
from foureyes_host.store.live_run import LiveRun

GATE = "second"
Subject = dict[str, Any]
"""All that the second person is shown, and all that is then applied."""


class Consent(NamedTuple):
    by: str
    seconded_by: Sequence[str] = ()
    run_id: str | None = None

    def entry(self, event_type: EventType, data: dict[str, Any]) -> Entry:
        return Entry(
            event_type, {**data, "seconded_by": list(self.seconded_by), "change": self.run_id}, self.by
        )


class Change(ABC):
    workflow: str
    """The host's workflow in which it is decided."""
    role: str
    """That of whoever may agree to it."""
    proposer: str = HOST
    """Set before a proposal is described, for the record of a refusal."""

    if TYPE_CHECKING:  # as for a `Command`

        @property
        @abstractmethod
        def tenant(self) -> str: ...

    @property
    def parent(self) -> str | None:
        """The step of another run that it is about."""
        return None

    @classmethod
    @abstractmethod
    def from_subject(cls, subject: Subject) -> "Change": ...

    @abstractmethod
    def want(self, wants: Wants) -> None: ...

    @abstractmethod
    async def describe(self, batch: Batch) -> Subject | None:
        """Raises if it cannot be made, and gives `None` if it would change nothing.

        It is asked again before it is applied, and is stale unless it gives the same.
        """

    def interested(self, batch: Batch) -> Sequence[str]:
        """Those who may not agree to it, besides its proposer."""
        return ()

    @abstractmethod
    async def apply(self, batch: Batch, consent: Consent) -> None: ...

    def sensitive(self, batch: Batch) -> frozenset[str]:
        """The names of the fields to mask in its subject, once that has been described."""
        return frozenset()


@dataclass(slots=True)
class Propose(Command[LiveRun | None]):
    principal: str
    tenant: str
    change: Change

    def want(self, wants: Wants) -> None:
        self.change.want(wants)
        wants.is_uncached = True

    async def apply(self, batch: Batch) -> LiveRun | None:
        self.change.proposer = self.principal
        if (subject := await self.change.describe(batch)) is None:
            return None
        graph = _workflow(self.change.workflow, self.change.role, self.change.sensitive(batch))
        submit = Submit(self.principal, self.tenant, graph.name, payloads.dump(subject, "change"))
        return await submit.start_own(batch, graph, self.change.parent, self.change.interested(batch))


@dataclass(slots=True)
class Impose(Command[None]):
    """With no second person. No RPC leads here with a change that needs one."""

    principal: str
    change: Change

    @property
    def tenant(self) -> str:
        return self.change.tenant

    def want(self, wants: Wants) -> None:
        self.change.want(wants)

    async def apply(self, batch: Batch) -> None:
        if await self.change.describe(batch) is not None:
            await self.change.apply(batch, Consent(self.principal))


@lru_cache
def _workflow(name: str, role: str, sensitive: frozenset[str]) -> Graph:
    effect = {"role": HOST_ROLES[1], "skill": "apply_change", "gate": GATE, "sees": [REQUEST]}
    nodes = [
        {"kind": "gate", "name": GATE, "subject": REQUEST, "group": ROLE_GROUP + role, "expires": "7d"},
        {"kind": "effect", "name": "apply", "after": GATE, **effect},
        {"kind": "end", "name": "approved", "after": "apply", "stop_reason": "approved"},
    ]
    return Graph(
        Definition.from_data({"name": name, "owner": HOST, "sensitive": sorted(sensitive), "nodes": nodes})
    )
