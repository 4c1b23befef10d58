"""What can happen to a run. Leases and retries are the queue's business, and are not here."""

from collections.abc import Sequence
from typing import NamedTuple

from foureyes.engine.state import Choice


class Submitted(NamedTuple):
    """The run has been made, and has no step yet."""

    parent: str | None = None
    """The step of another run that started it."""


class Attempt(NamedTuple):
    """One try at the latest round of a step, and who made it."""

    name: str
    number: int
    principal: str
    worker: str | None


class Spawn(NamedTuple):
    """A step that a result adds. Its edges are indexes among the same result's spawns."""

    role: str
    skill: str
    version: int
    input: str
    sees: Sequence[int] = ()
    after: Sequence[int] = ()


class Completed(NamedTuple):
    attempt: Attempt
    output: str
    size: int = 0
    type_name: str = ""
    memory: str | None = None
    spawns: Sequence[Spawn] = ()


class EffectStarted(NamedTuple):
    attempt: Attempt


class WentStale(NamedTuple):
    """An effect found that the outside state is not what its plan assumed."""

    attempt: Attempt
    error: str


class Died(NamedTuple):
    """The step has become a dead letter."""

    attempt: Attempt
    cause: str
    error: str | None
    exhausted: bool = False
    """Whether it would have been tried again, had it any attempts left."""


class Redriven(NamedTuple):
    name: str
    principal: str


class Voted(NamedTuple):
    name: str
    round: int
    principal: str
    groups: tuple[str, ...]
    """Those in which the principal may vote: none, unless it is a person who is a checker."""
    choice: Choice
    digest: str
    reason: str


class Expired(NamedTuple):
    """A gate's time may be up."""

    name: str
    round: int


class Reserve(NamedTuple):
    """An attempt asks leave for a model call that can use this much at most."""

    attempt: Attempt
    hold: str
    tokens: int
    cost: int


class Spent(NamedTuple):
    """A reserved call has ended, and used this much."""

    name: str
    hold: str
    tokens: int
    cost: int


class Lapsed(NamedTuple):
    """An attempt has failed, and will not say what its reserved calls used."""

    name: str


class Cancelled(NamedTuple):
    principal: str
    reason: str


class Tick(NamedTuple):
    """The run's alarm may be due."""

    children: Sequence[str] = ()
    """For a run that is stopping, the names of some spawned steps that are still open."""


Event = (
    Submitted
    | Completed
    | EffectStarted
    | WentStale
    | Died
    | Redriven
    | Voted
    | Expired
    | Reserve
    | Spent
    | Lapsed
    | Cancelled
    | Tick
)
