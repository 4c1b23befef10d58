"""What a batch's commands need locked and loaded before they are applied."""

from dataclasses import dataclass, field

from foureyes.ids import StepId
from foureyes_host.store.ledger import ChainKind, chain_id


@dataclass(slots=True)
class Wants:
    runs: set[str] = field(default_factory=set)
    steps: set[StepId] = field(default_factory=set)
    chains: set[str] = field(default_factory=set)
    deliveries: set[str] = field(default_factory=set)
    directories: set[str] = field(default_factory=set)
    sends: set[str] = field(default_factory=set)
    workflows: set[tuple[str, str]] = field(default_factory=set)
    keys: set[tuple[str, str]] = field(default_factory=set)
    """Idempotency keys, with their tenants."""
    tenants: set[str] = field(default_factory=set)
    """Beyond those of the runs and chains."""
    is_alone: bool = False
    """Whether no other batch, on any host, may overlap this one."""
    is_uncached: bool = False
    """Whether its runs must be read from the database."""

    @property
    def locks(self) -> set[str]:
        return self.runs | self.chains | self.deliveries

    def step(self, step: StepId) -> None:
        self.runs.add(step.run_id)
        self.steps.add(step)

    def chain(self, kind: ChainKind, tenant: str) -> None:
        self.chains.add(chain_id(kind, tenant))

    def directory(self, tenant: str) -> None:
        self.chain("messages", tenant)
        self.directories.add(tenant)
