"""A run's state as the transition function sees it, and what that function decides."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from foureyes.errors import FoureyesError
from foureyes.ids import StepId
from foureyes.money import Money
from foureyes.records import Entry
from foureyes.workflow.definition import WorkNode

Choice = Literal["approve", "reject", "request_changes"]
RunPhase = Literal["running", "waiting", "paused", "blocked", "finished"]
StepPhase = Literal[
    "held", "queued", "waiting", "dead", "joining", "done", "stale", "unresolved", "failed", "cancelled"
]
GateOutcome = Literal["approved", "rejected", "changes_requested", "edited", "expired", "withdrawn"]
Mark = Literal["active", "skipped", "barred"] | list[str]
"""Where a node stands in the current round. Once it is done, the successors to which its edges are live.

A barred node is skipped by one source's condition, so its other sources are not without a route.
"""

OPEN: frozenset[StepPhase] = frozenset(["held", "queued", "waiting", "dead", "joining"])


class Voter(NamedTuple):
    """A principal's authority at one moment."""

    principal: str
    roles: tuple[str, ...]
    groups: tuple[str, ...]
    """None, unless it is a person."""
    limits: Mapping[str, Sequence[Money]] = {}
    """For each group in which it has one."""


class Vote(NamedTuple):
    principal: str
    choice: Choice
    reason: str
    """The digest of the voter's reason."""
    seats: Sequence[str] = ()
    """The groups in which an approval may count. It counts in one."""
    is_signed: bool = False


class GateState(NamedTuple):
    digest: str
    """Of the subject's output: what a vote must name, and all that an effect may run on."""
    seats: Mapping[str, int]
    """How many people it needs of each group."""
    expires_at: datetime | None
    """Once it is approved, when the approval lapses."""
    escalates_at: datetime | None = None
    is_escalated: bool = False
    votes: tuple[Vote, ...] = ()
    outcome: GateOutcome | None = None
    used: Sequence[str] = ()
    """The effects that have used its approval."""
    opened_at: datetime | None = None
    """Only if it needs people. This and what follows decide nothing: they are for the report on oversight."""
    is_reviewed: bool = False
    """Whether an agent's review had approved the plan by then."""
    is_amended: bool = False

    @property
    def quorum(self) -> int:
        return sum(self.seats.values())

    @property
    def approvers(self) -> list[str]:
        return [vote.principal for vote in self.votes if vote.choice == "approve"]

    @property
    def is_signed(self) -> bool:
        """Whether every vote is, which holds too where there is none."""
        return all(vote.is_signed for vote in self.votes)

    @property
    def due_at(self) -> datetime | None:
        return self.expires_at if self.is_escalated else self.escalates_at or self.expires_at


class StepState(NamedTuple):
    name: str
    round: int
    position: int
    """Its place among the run's steps, in the order in which they were made."""
    state: StepPhase
    attempts: int = 0
    output: str | None = None
    root: str | None = None
    """The key of the static step that a spawned one descends from."""
    gate: GateState | None = None

    order: int = 0
    """Its output's place among the run's outputs. The request is 0."""
    size: int = 0
    type_name: str = ""
    seen: int = 0
    """How many outputs the run had when this round began."""
    memory: str | None = None
    started: bool = False
    """Whether an effect has been let change the outside world."""
    was_started: bool = False
    """Whether it had been before its latest start, so that giving that one back does not clear it."""
    approval: str | None = None
    """The key of the gate whose approval an effect has used."""
    limit: Sequence[Mapping[str, str]] | None = None
    """A reviewing agent's approval limit, as it was when it decided."""
    cause: str | None = None
    """Why it is dead, or how a wait has ended."""
    error: str | None = None
    cost: int = 0
    holds: Mapping[str, Collection[int]] = {}
    """Its reservations: the tokens and cost set aside for each model call that is under way."""
    pending: int = 0
    """Its children that have not settled."""

    parent: str | None = None
    depth: int = 0
    input: str | None = None
    """What a spawned step, a wait or an effect with no gate was given."""
    sees: Collection[str] = ()
    blockers: int = 0
    """The siblings that it still waits for."""
    dependents: Collection[str] = ()

    awaited: Mapping[str, str] = {}
    """For each action that it waits for, by the number of its call, the key of its gate or its effect."""
    answers: Sequence[Sequence[Any]] = ()
    """The call, action, outcome, detail and payload of each that has ended, until they all have."""
    refusals: int = 0
    """How many of its actions have been refused since one was last applied."""
    caller: str | None = None
    """For an action's gate or effect, the key of the step that asked."""
    call: int = 0
    """The number of that request. For the step that asks, that of its latest."""
    repeats: str | None = None
    """For such a gate, the key of the same effect, which an earlier round has applied."""
    amended: Sequence[str] = ()
    """For such a gate whose plan has been changed, the digest of the first, and who last changed it."""
    is_spot_check: bool = False
    """Whether it is a gate that needs a person only because its plan was drawn."""

    until: str | None = None
    """When a timer fires, or another wait expires."""
    reminds_at: str | None = None
    reminders: int = 0
    child: str | None = None
    """The id of the run that it has started."""

    undoes: str | None = None
    """The key of the effect that it takes back."""
    kept_from: str | None = None
    """In a fork, the id of the earlier run's step that it stands for."""

    @property
    def key(self) -> str:
        return f"{self.name}.{self.round}"

    @property
    def outcome(self) -> str | None:
        """Of a gate or a wait."""
        return self.gate.outcome if self.gate else self.cause

    @property
    def due_at(self) -> datetime | None:
        """When time next changes a gate or a wait."""
        if self.state != "waiting":
            return None
        if self.gate:
            return self.gate.due_at
        return datetime.fromisoformat(due) if (due := self.reminds_at or self.until) else None

    @property
    def is_applying(self) -> bool:
        """A run that is stopping waits for such an effect."""
        return self.started and self.state == "queued"

    def changed(self, **changes: Any) -> "StepState":
        """As `_replace`, which goes through all of the many fields."""
        fields = list(self)
        for name, value in changes.items():
            fields[_PLACES[name]] = value
        return tuple.__new__(StepState, fields)


_PLACES = {name: place for place, name in enumerate(StepState._fields)}


@dataclass
class Progress:
    """All that routing reads. Its size follows the definition's, however many steps the run has."""

    marks: dict[str, Mark] = field(default_factory=dict)
    rounds: dict[str, int] = field(default_factory=dict)
    open: dict[str, int] = field(default_factory=dict)
    """How many steps are in each state that is not final."""
    children: int = 0
    """How many of those were spawned."""
    messages: int = 1
    last_output: str | None = None
    tokens: int = 0
    cost: int = 0
    """In billionths of the bound's currency, as all costs are here."""
    held_tokens: int = 0
    held_cost: int = 0
    timer: str | None = None
    """When the run next needs a `Tick`."""
    ending: list[Any] | None = None
    """The stop reason, detail and output of a run that is stopping."""
    swept: str = ""
    """The name of the last child that was cancelled."""
    is_paused: bool = False
    authors: Sequence[str] = ()
    """Whoever has had a hand in what the run proposes, and so cannot approve or apply it."""
    rollbacks: Sequence[str] = ()
    is_erased: bool = False
    edition: int = 1
    needs_person: bool = False
    """Whether someone has asked for changes, overridden a step or refused an action, or one has expired.

    A spot check that was withdrawn counts too. No gate may then pass by itself.
    """
    acted: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each skill that an action has applied, the keys of the first static step and effect to do so."""
    unsettled: Sequence[str] = ()
    """The keys of effects that were withdrawn after they had started, and whose outcomes are unknown."""
    amended: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each output that approvers have changed, the digest of what it is now, and who last changed it."""
    signed_gates: Sequence[str] = ()
    """The keys of the gates that people have approved, each with a signature."""
    undoing: Sequence[str] = ()
    """The keys of the effects that a stopping run has yet to undo, in that order."""
    in_doubt: Sequence[str] = ()
    """The keys of effects that failed for good after they had started, and whose lookups are being asked."""
    kept: Sequence[Sequence[Any]] = ()
    """The name, digest, size and sender of each event that no wait has taken yet."""
    listening: Sequence[Sequence[str]] = ()
    """The event and the key of each wait for one."""
    parent: str | None = None
    """For a child run, the id of the step that waits for it."""
    within: Sequence[str] = ()
    """For a child run, the workflows of its ancestors."""
    is_metered: bool = False
    """Whether one of those has a budget."""
    forked_from: str | None = None
    forked_at: str = ""
    """For a fork, the run and the step that the operator named."""
    forks: Sequence[str] = ()
    applied: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a fork or its child run, the ids of the effects that earlier runs have applied, by their skills."""

    @property
    def is_undo_dead(self) -> bool:
        return bool(self.undoing) and "dead" in self.open

    def current(self, digest: str) -> str:
        """What stands for an output."""
        return self.amended[digest][0] if digest in self.amended else digest

    def amendment(self, digest: str) -> Sequence[str]:
        """If that is a changed plan, the digest of the first, and who last changed it."""
        return next(([first, by] for first, (now, by) in self.amended.items() if now == digest), ())

    def copy(self) -> "Progress":
        """Every transition makes one, and `dataclasses.replace` takes five times as long."""
        copy = Progress.__new__(Progress)
        copy.__dict__ = self.__dict__.copy()
        copy.marks, copy.rounds, copy.open = self.marks.copy(), self.rounds.copy(), self.open.copy()
        return copy


class RunState(NamedTuple):
    id: str
    requester: str
    request: str
    """The digest of the input. Digests stand for business data throughout."""
    progress: Progress
    state: RunPhase = "running"
    step_count: int = 0
    stop_reason: str | None = None
    detail: str | None = None
    output: str | None = None

    def key_of(self, name: str) -> str:
        """Of a node's latest round, or of a spawned step, which has only one."""
        return f"{name}.{self.progress.rounds.get(name, 1)}"


class Known(NamedTuple):
    """What has been loaded of a run beyond its row."""

    steps: Mapping[str, StepState]
    """By key."""
    values: Mapping[str, Any]
    """Payloads, parsed, by digest."""
    families: Container[str]
    """The keys of the steps whose descendants are all among `steps`."""
    results: Mapping[str, str] = {}
    """The digests of the results of the gates that this event closes, by their keys."""
    draws: Sequence[float] = ()
    """Random numbers from 0 up to 1. Each gate that this event opens takes the next, if it needs one."""


class Missing(Exception):
    """The transition needs more than is known. Load this, and ask again."""

    def __init__(
        self,
        *,
        steps: Collection[str] = (),
        values: Collection[str] = (),
        family: str = "",
        results: Mapping[str, Any] | None = None,
        draws: int = 0,
    ) -> None:
        """`results` are values to make payloads of, since a digest needs a random salt.

        `draws` is how many more random numbers to add. Some may go unused.
        """
        self.draws = draws
        self.steps, self.values, self.family, self.results = steps, values, family, results or {}


class Shown(NamedTuple):
    """One of a step's inputs: a single output, which may be absent, or a list of them."""

    source: str
    digests: list[str]
    orders: list[int]
    is_list: bool = False


class Assignment(NamedTuple):
    """A step to deliver."""

    id: StepId
    node: WorkNode
    inputs: list[Shown]
    feedback: str | None = None
    previous: str | None = None
    memory: str | None = None
    unresolved: Collection[tuple[str | None, ...]] = ()
    """The name, cause, input and error of each child that the join went on without."""


class Transition(NamedTuple):
    """What an event does to a run."""

    run: RunState
    steps: Mapping[str, StepState]
    """Those that are new or changed, by key."""
    assignments: list[Assignment]
    withdrawn: list[str]
    """The ids of steps whose deliveries must go. An unsettled effect's stays, to ask its lookup."""
    woken: list[str]
    """The ids of steps that have waited, and whose deliveries are now ready again."""
    entries: list[Entry]
    refusal: FoureyesError | None
    """For the caller, once the entries that tell of it are committed."""
