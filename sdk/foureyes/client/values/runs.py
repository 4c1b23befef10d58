"""A run, and its steps."""

from dataclasses import dataclass, field
from typing import Any

from foureyes.records import Record


@dataclass(frozen=True)
class Request:
    """Starts a run when it is published on the workflow's first topic, such as `triage/acme`."""

    workflow: str
    input: Any
    key: str = ""
    """Makes the request idempotent within its tenant, and finds the run again."""


@dataclass(frozen=True, slots=True)
class RunStep:
    id: str
    name: str
    round: int
    role: str | None
    """`None` for a gate or a wait."""
    state: str
    """held, queued, running, waiting, dead, joining, done, stale, unresolved, failed or cancelled."""
    attempts: int
    parent: str | None
    """The id of the step that spawned it."""
    asked_by: str | None = None
    """For an action's gate or effect, or a wait, the id of the step that asked."""
    child_run_id: str | None = None
    """The run that it has started."""
    kept_from: str | None = None
    """In a fork, the id of the earlier run's step that it stands for."""


@dataclass(frozen=True, slots=True)
class RunWait:
    """Something that a run is waiting for."""

    step_id: str
    kind: str
    """gate, event, form, timer or run."""
    awaited: str | None
    """The gate's or the form's group or person, the event's name, or the child's workflow."""
    until: str | None
    """When it fires or expires."""
    child_run_id: str | None


@dataclass(frozen=True, slots=True)
class Turn:
    """One thing that a step with actions has said or done."""

    step_id: str
    ts: str
    kind: str
    """said, tool or action; or restart, where an attempt failed and the next asked afresh."""
    name: str | None
    """The name of the tool, of the action, or of the agent that spoke, if that is known."""
    content: Any
    """The words, or the call's arguments."""
    outcome: str | None = None
    """A tool's is answered, failed or refused, once it has one. An action's is waiting, approved, applied,
    rejected, changes_requested, expired, stale, not_allowed, withdrawn or unknown."""
    result: Any = None
    """The call's result, or the reason for refusing it."""
    detail: str | None = None
    """The outcome, in the host's words."""
    gate_id: str | None = None
    approvers: tuple[str, ...] = ()
    """Who approved an action, once its gate has closed."""
    effect_id: str | None = None
    is_masked: bool = False
    is_altered: bool = False
    """Whether `content` or `result` is withheld, as it was altered in the database."""
    is_partial: bool = False
    """Whether `content` or `result` is left out, as erased, removed or too large to come with a gate."""
    amended_by: tuple[str, ...] = ()
    """The approvers who changed an action's arguments, in order."""
    amended: Any = None
    """The arguments after the last amendment. These are the ones that run."""


@dataclass(frozen=True, slots=True)
class StepInput:
    source: str
    """`request`, the name of a step, or `feedback` on the round before."""
    value: Any
    """A list, for a view. `None` if its source did not run, or it is erased, altered or cut."""
    is_masked: bool
    is_cut: bool
    """Whether the value, or the end of its list, is left out for its size."""
    is_altered: bool = False
    """Whether the value, or a part of it, is withheld, as it was altered or removed in the database."""


@dataclass(frozen=True, slots=True)
class StepDetail:
    """A step or a gate. A gate's one input is its subject."""

    id: str
    run_id: str
    inputs: tuple[StepInput, ...]
    records: tuple[Record, ...]


@dataclass(frozen=True, slots=True)
class Pause:
    paused_by: str
    paused_at: str
    reason: str


@dataclass(frozen=True, slots=True)
class Run:
    """A run at one moment. Only `Client.get_run` gives all of it: lists omit its data and its steps."""

    run_id: str
    tenant: str
    workflow: str
    version: str
    key: str
    requester: str
    state: str
    """running, waiting (at a gate or a wait), paused, blocked (on a dead letter) or finished."""
    stop_reason: str | None
    detail: str | None
    """Why it stopped, in a sentence."""
    created_at: str
    finished_at: str | None
    seq: int
    """How many records it has."""
    input: Any
    output: Any
    steps: tuple[RunStep, ...]
    responsible: dict[str, str]
    """The person for each class of decision."""
    is_masked: bool
    """Whether personal data in `title`, `input` or `output` is hidden."""
    is_erased: bool = False
    pauses: tuple[Pause, ...] = field(default=(), compare=False)
    """Who has paused it and why, oldest first. In the answer of `resume`, the pauses that it lifted."""
    unchanged: str | None = field(default=None, compare=False)
    """In the answer of `pause`, `resume` or `vote`, why the call changed nothing. `None` if it did."""
    warnings: tuple[str, ...] = field(default=(), compare=False)
    """What keeps it from finishing, such as a skill with no worker or a form that nobody can fill in."""
    is_altered: bool = False
    """Whether `input` or `output` is withheld, as it was altered or removed in the database."""
    waits: tuple[RunWait, ...] = field(default=(), compare=False)
    """The first 100 things that it is waiting for. `get_run` and lists give them, and `wait` does not."""
    parent: str | None = field(default=None, compare=False)
    """For a child run, the id of the step that started it."""
    forked_from: str | None = field(default=None, compare=False)
    """For a fork, the run that it is from."""
    forks: tuple[str, ...] = field(default=(), compare=False)
    """The runs that were forked from it, oldest first."""
    archive: str | None = field(default=None, compare=False)
    """The file that holds it, once it has left the database. In lists it then has no `key` or `detail`."""
    is_halted: bool = field(default=False, compare=False)
    """Whether it is running, and a halt keeps a step of it from starting. `get_run` and lists give it."""
    title: str | None = field(default=None, compare=False)
    """What it is about, in a line. `get_run` gives it until it is erased, and lists until it is archived."""
    rolled_back_by: str | None = field(default=None, compare=False)
    """The rollback that has undone its effects. `stop_reason` still tells how it ended."""
    matched: tuple[str, ...] = field(default=(), compare=False)
    """In a list, why a search found it, each in a few words."""


def standing(run: Run) -> str:
    """One word for people, in which a halt outweighs the run's state, and a rollback how it ended."""
    if run.is_halted:
        return "halted"
    return "rolled_back" if run.rolled_back_by else run.stop_reason or run.state
