"""What an operator sees."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Receipt:
    """What a cancel or a halt achieved. An outcome is stopped, already_applied or unknown."""

    outcome: str
    """The least certain of the effects' outcomes."""
    stopped: int
    """How many steps were stopped."""
    effects: dict[str, str]
    """The outcome of each effect that had started, by its step's id."""
    unchanged: str | None = field(default=None, compare=False)
    """Why the call changed nothing, as when the run had ended already. `None` if it did."""


@dataclass(frozen=True, slots=True)
class Halt:
    """One operator's halt. A scope that several have halted has one for each."""

    tenant: str
    workflow: str | None
    skill: str | None
    halted_by: str
    halted_at: str
    reason: str


class RemainingHalts(list[Halt]):
    """The halts that are still on after `unhalt`."""

    lifted: tuple[Halt, ...]
    """Those that the call lifted. Empty if none was on."""

    def __init__(self, remaining: Iterable[Halt] = (), lifted: Iterable[Halt] = ()) -> None:
        super().__init__(remaining)
        self.lifted = tuple(lifted)


@dataclass(frozen=True, slots=True)
class DeadLetter:
    id: str
    tenant: str
    topic: str
    run_id: str | None
    attempts: int
    cause: str
    error: str
    died_at: str
    title: str | None = field(default=None, compare=False)
    """What its run is about, or else what kind of message it is."""
    workflow: str | None = None
    """`None` unless it is a step."""


@dataclass(frozen=True, slots=True)
class StoredSubscription:
    id: str
    tenant: str
    agent_type: str
    topic_type: str
    is_prefix: bool
    principal: str | None
    """Who serves the agent type. `None` for a workflow's role."""
    stateful: bool
    backlog: int
    """Events that are queued or being handled. A role's steps are not counted."""
    dead_letters: int


@dataclass(frozen=True, slots=True)
class Worker:
    """A runtime that is connected to a host."""

    name: str
    principal: str
    skills: tuple[str, ...]
    """Such as `execute/propose@1`."""
    agent_types: tuple[str, ...]
    """Its agent types that take messages, not steps. The audit agent's is `audit`."""
    running: int
    """Its leases in this tenant."""
    connected_at: str
    seen_at: str


@dataclass(frozen=True, slots=True)
class Backlog:
    """The deliveries of a role or an agent type. Counting stops at 100,000."""

    topic: str
    ready: int
    """How many are queued, including those that wait for a backoff or for a stateful agent."""
    running: int
    parked: int
    """How many a halt or a pause has set aside."""
    dead: int
    oldest_at: str | None
    """When the oldest ready delivery became due."""


@dataclass(frozen=True, slots=True)
class Activity:
    """What a tenant did in one hour."""

    start: str
    submitted: int
    finished: int
    steps: int
    """How many completed."""
    tokens: int
    cost: dict[str, str]
    """A decimal for each currency."""
