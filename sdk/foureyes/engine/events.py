"""What can happen to a run. Leases and retries are the queue's business, and are not here."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from foureyes.engine.state import Choice, Voter
from foureyes.money import Money
from foureyes.records import EDITION


class KeptStep(NamedTuple):
    """A step that a fork does not run again."""

    node: str
    """Its own, or the one that it descends from."""
    origin: str
    """The id of the step that did the work."""
    output: str | None
    order: int
    size: int
    type_name: str
    memory: str | None = None
    parent: str | None = None
    spawned: str | None = None
    """For a spawned step, its parent's origin and its own node."""


class Fork(NamedTuple):
    """How an operator started a run from another."""

    run_id: str
    step: str
    principal: str
    reason: str
    steps: Sequence[KeptStep]
    undone: Sequence[str] = ()
    """The ids of the effects that its earlier runs applied, and that no longer stand."""


class Submitted(NamedTuple):
    """The run has been made, and has no step yet."""

    parent: str | None = None
    """The step of another run that started it, or the run that it rolls back."""
    authors: Sequence[str] = ()
    """Who had a hand in it already: those of that run, or whoever issued the requester's key alone."""
    edition: int = EDITION
    within: Sequence[str] = ()
    """For a child run, the workflows of its ancestors."""
    is_metered: bool = False
    """Whether one of those has a budget."""
    needs_person: bool = False
    """Whether no gate of its parent may pass by itself, and so none of its own."""
    applied: Mapping[str, Sequence[str]] = {}
    """For a fork or its child run, the ids of the effects that earlier runs have applied, by their skills."""
    fork: Fork | None = None


class Upgraded(NamedTuple):
    """A run that an earlier release started follows a later edition of the rules from now on."""

    edition: int
    needs_person: bool
    """Whether its records show a request for changes or an override."""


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
    limit: Sequence[Money] | None = None
    """For a review, its role's approval limit."""


class Ask(NamedTuple):
    """A running step's request for an action or a wait."""

    action: str
    plan: str
    call: int
    """Its number among the step's calls."""
    within: int = 0
    """That of the tool call that made it."""


class Parked(NamedTuple):
    """The attempt has ended without a result. The step runs again once these have been answered."""

    attempt: Attempt
    asks: Sequence[Ask]


class Overridden(NamedTuple):
    """Operators have given a dead letter its result."""

    name: str
    output: str
    size: int
    type_name: str
    operators: Sequence[str]
    """Who asked, then who agreed."""
    change: str
    """The run in which they did."""


class EffectStarted(NamedTuple):
    attempt: Attempt
    halt_epoch: int = 0
    is_found: bool = False
    """Whether its lookup found it applied already, so that it is not run."""


class StartReturned(NamedTuple):
    """The attempt was let start its effect, has not called it, and never will."""

    attempt: Attempt


class Settled(NamedTuple):
    """An unsettled effect's lookup has answered, or two operators have."""

    by: Attempt
    """The attempt that asked the lookup, or the operator who proposed it."""
    round: int
    output: str | None
    """Its result, or `None` if it was not applied."""
    size: int = 0
    seconded_by: Sequence[str] = ()
    change: str | None = None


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


class TakenBack(NamedTuple):
    """The queue has taken back the deliveries of the steps just withdrawn. It makes no record."""

    attempts: Mapping[str, int]
    """How many each step had by then, by its key."""


class Redriven(NamedTuple):
    name: str
    principal: str
    reason: str | None = None


class Voted(NamedTuple):
    name: str
    round: int
    voter: Voter
    choice: Choice
    digest: str
    reason: str
    amended: str | None = None
    """The digest of the plan as the voter would have it."""
    signature: Mapping[str, str] | None = None
    """As it goes on record. It has been checked."""
    flaw: str = ""
    """Why it cannot count for want of a good signature."""


class Expired(NamedTuple):
    """It may be time for a gate to escalate, for a reminder, or for a gate or a wait to end."""

    name: str
    round: int


class Input(NamedTuple):
    """A value from outside the run."""

    digest: str
    size: int
    authors: Sequence[str]
    """Who had a hand in it. For an event or a form, the first is who gave it."""


class Received(NamedTuple):
    """Someone has sent the run an event."""

    event: str
    input: Input


class Filled(NamedTuple):
    """Someone has filled in a form."""

    name: str
    round: int
    input: Input
    groups: Sequence[str]


class ChildStarted(NamedTuple):
    name: str
    run_id: str


class ChildEnded(NamedTuple):
    """A child run has finished, or could not be started."""

    name: str
    result: Input
    stop_reason: str
    needs_person: bool = False
    """Whether people have refused or changed something in it."""


class Reserve(NamedTuple):
    """An attempt asks to make a model call that can use this much at most."""

    attempt: Attempt
    reservation: str
    tokens: int
    cost: int


class Spent(NamedTuple):
    """A reserved call has ended, and used this much."""

    name: str
    reservation: str
    tokens: int
    cost: int


class Lapsed(NamedTuple):
    """An attempt has failed, and will not say what its reserved calls used."""

    name: str


class Cancelled(NamedTuple):
    principal: str
    reason: str


class Paused(NamedTuple):
    """An operator paused or resumed the run."""

    is_paused: bool
    principal: str
    reason: str


class RollbackStarted(NamedTuple):
    """Another run has been started, to undo this one's effects."""

    rollback: str
    principal: str
    reason: str


class ForkStarted(NamedTuple):
    """Another run has been started from this one's outputs."""

    fork: str
    principal: str
    reason: str


class Erased(NamedTuple):
    """The run's business data has been erased."""

    principal: str
    seconded_by: Sequence[str]
    change: str | None
    """The run in which they agreed to it."""


class Tick(NamedTuple):
    """The run's timer may be due."""

    children: Sequence[str] = ()
    """For a run that is stopping, the names of some spawned steps that are still open."""


Event = (
    Submitted
    | Completed
    | Parked
    | Upgraded
    | EffectStarted
    | StartReturned
    | Settled
    | WentStale
    | Died
    | TakenBack
    | Redriven
    | Voted
    | Expired
    | Received
    | Filled
    | ChildStarted
    | ChildEnded
    | Reserve
    | Spent
    | Lapsed
    | Cancelled
    | Overridden
    | Paused
    | RollbackStarted
    | ForkStarted
    | Erased
    | Tick
)
