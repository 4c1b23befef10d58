"""A run as a transaction holds it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from foureyes.engine.state import Known, RunState, StepState
from foureyes.workflow.graph import Graph
from foureyes_host.store.ledger import Chain


@dataclass(slots=True)
class LiveRun:
    state: RunState
    graph: Graph
    chain: Chain
    key: str
    created_at: datetime
    finished_at: datetime | None = None
    summarized: bool = False
    stored: RunState | None = None
    """What its row holds, unless this transaction made it."""
    tags: set[str] = field(default_factory=set)
    """Those that this transaction gives it."""
    steps: dict[str, StepState] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    families: set[str] = field(default_factory=set)
    draws: list[float] = field(default_factory=list)
    """For the event at hand, so that deciding it twice gives the same. Nobody sees one before its commit."""

    def copy(self) -> "LiveRun":
        """For the next batch, since whoever was answered with this one must not see what is not committed."""
        it = self.chain
        chain = Chain(it.id, it.tenant, it.id, it.seq, it.head, it.on_behalf_of, it.responsible)
        fixed = self.key, self.created_at, self.finished_at, self.summarized
        return LiveRun(self.state, self.graph, chain, *fixed, stored=self.state, steps=self.steps.copy())

    @property
    def tenant(self) -> str:
        return self.chain.tenant

    @property
    def known(self) -> Known:
        return Known(self.steps, self.values, self.families, draws=self.draws)

    @property
    def is_metered(self) -> bool:
        return self.graph.is_metered or self.state.progress.is_metered

    @property
    def workflows(self) -> list[str]:
        """Those whose halts stop it."""
        return [self.graph.name, *self.state.progress.within]

    def is_looked_up(self, step_id: str) -> bool:
        """Whether it is an effect that may only have its lookup asked."""
        return self.is_unsettled(step_id) or step_id.partition(".")[2] in self.state.progress.in_doubt

    def is_unsettled(self, step_id: str) -> bool:
        """Whether it is an effect that was withdrawn after it had started, with its outcome unknown."""
        return step_id.partition(".")[2] in self.state.progress.unsettled

    def as_row(self, output_body: bytes | None = None) -> dict[str, Any]:
        """The columns that a caller is told of."""
        state = self.state
        return {
            "id": state.id,
            "tenant": self.chain.tenant,
            "workflow": self.graph.name,
            "version": self.graph.version,
            "key": self.key,
            "requester": state.requester,
            "state": state.state,
            "stop_reason": state.stop_reason,
            "detail": state.detail,
            "created_at": self.created_at,
            "finished_at": self.finished_at,
            "seq": self.chain.seq,
            "output": state.output,
            "output_body": output_body,
        }
