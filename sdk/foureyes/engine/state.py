"""A run's state as the transition function sees it, and what that function decides."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from foureyes.errors import FoureyesError
from foureyes.ids import StepId
from foureyes.records import Entry
from foureyes.workflow.definition import WorkNode

Choice = Literal["approve", "reject", "request_changes"]
RunPhase = Literal["running", "waiting", "blocked", "finished"]
StepPhase = Literal["queued", "waiting", "dead", "done", "stale"]
GateOutcome = Literal["approved", "rejected", "changes_requested", "expired"]


class Vote(NamedTuple):
    principal: str
    choice: Choice
    reason: str
    """The digest of the voter's reason."""


class GateState(NamedTuple):
    digest: str
    """Of the subject's output: what a vote must name, and all that an effect may run on."""
    quorum: int
    expires_at: datetime | None
    votes: tuple[Vote, ...] = ()
    outcome: GateOutcome | None = None
    used: bool = False


class StepState(NamedTuple):
    name: str
    round: int
    position: int
    """Its place among the run's steps, in the order in which they were made."""
    state: StepPhase
    attempts: int = 0
    output: str | None = None
    gate: GateState | None = None


class RunState(NamedTuple):
    id: str
    requester: str
    request: str
    """The digest of the input. Digests stand for business data throughout."""
    state: RunPhase = "running"
    step_count: int = 0
    stop_reason: str | None = None
    detail: str | None = None
    output: str | None = None


class Known(NamedTuple):
    """What has been loaded of a run beyond its row: at least what `Graph.needs` names."""

    steps: Mapping[str, StepState]
    """The latest round of each node."""
    values: Mapping[str, Any]
    """Payloads, parsed, by digest."""


class Assignment(NamedTuple):
    """A step to deliver."""

    id: StepId
    node: WorkNode
    inputs: tuple[str, ...]
    feedback: str | None = None
    previous: str | None = None


class Decision(NamedTuple):
    run: RunState
    steps: list[StepState]
    """Those that are new or changed."""
    assignments: list[Assignment]
    entries: list[Entry]
    refusal: FoureyesError | None
    """For the caller, once the entries that tell of it are committed."""
