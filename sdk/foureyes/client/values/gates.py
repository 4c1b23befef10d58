"""What people are asked to decide."""

from dataclasses import dataclass, field
from typing import Any

from foureyes.client.values.runs import Turn


@dataclass(frozen=True, slots=True)
class EarlierEffect:
    """An effect that an earlier run applied, and that a fork could apply again."""

    step_id: str
    run_id: str
    skill: str
    plan: Any
    """`None` in a brief list, and if it is too large to come with the gate or can no longer be read."""
    result: Any
    approvers: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Gate:
    gate_id: str
    run_id: str
    tenant: str
    workflow: str
    requester: str
    request: Any
    digest: str
    """The hash of `subject`. A vote names it, and only the plan that has it can run."""
    subject: Any
    group: str
    quorum: int
    seats: dict[str, int]
    """How many people it needs of each group. `quorum` is their sum."""
    approvers: tuple[str, ...]
    expires_at: str | None
    escalates_at: str | None
    escalated_to: str | None
    version: str
    objection: str | None
    """Why the caller may not approve."""
    obstacle: str | None
    """Why nobody can pass it."""
    is_masked: bool
    """Whether personal data in `request`, `subject` or a turn is hidden."""
    opened_at: str
    may_reject: bool
    """Whether the caller may reject, or ask for changes."""
    warnings: tuple[str, ...] = field(default=(), compare=False)
    """Such as that a skill has no worker, or that a proposed key is in a group that no workflow uses."""
    is_altered: bool = False
    """Whether `request` or `subject` is withheld, as it was altered or removed in the database."""
    action: str | None = None
    """The action that a step has asked for, whose arguments are `subject`."""
    asked_by: str | None = None
    """The id of the step that asked for the action."""
    conversation: tuple[Turn, ...] = field(default=(), compare=False)
    """What that step has said and done. A brief list leaves it out."""
    is_conversation_cut: bool = field(default=False, compare=False)
    """Whether `conversation` lacks its start or a large payload. `Client.conversation` gives it whole."""
    repeats: str | None = None
    """The id of the same effect, if an earlier round has applied it."""
    repeated: Turn | None = field(default=None, compare=False)
    """The earlier action that applied it. A brief list leaves it out."""
    effects: tuple[str, ...] = ()
    """The skills of the effects that this approval lets run, in order."""
    undo_on_failure: bool = False
    """Whether the earlier effects are undone, with no new vote, if a later one fails for good."""
    may_lower: tuple[str, ...] = ()
    """The amounts that an approver may lower, as paths within `subject`."""
    amended_by: str | None = None
    """The approver who last changed the plan."""
    original: Any = None
    """The plan before any approver changed it."""
    may_amend: bool = False
    """Whether the caller may change the plan. Someone whose limit is too low to approve it still may."""
    needs_signature: bool = False
    """Whether a vote here is refused without the voter's signature."""
    signing_keys: tuple[str, ...] = ()
    """The caller's public keys that may sign here."""
    may_propose: bool = False
    """Whether it is the caller's own proposal, which they have yet to sign."""
    terms: Any = None
    """For a change that can be signed, what its signatures say that it does."""
    forked_from: str | None = None
    """For a fork, the run that it is from."""
    earlier: tuple[EarlierEffect, ...] = field(default=(), compare=False)
    """In a fork or its child run, the effects that approving could repeat, oldest first."""
    spot_check: float | None = None
    """If the plan would have needed nobody, and was picked at random: the share of such plans that are."""
    title: str | None = field(default=None, compare=False)
    """What its run is about, in a line."""
    round: int = 1
    """It counts from 1, and goes up when the plan has been sent back or edited."""
    last_round: int = 1
    """A request for changes in that round ends the run, unless this is an action's gate."""
    ends_on_reject: bool = True
    """Whether a rejection ends the run, as neither a branch nor an agent goes on from it."""
    is_paused: bool = field(default=False, compare=False)
    """Whether its run is paused, so that votes count and nothing starts."""
    is_halted: bool = field(default=False, compare=False)
    """Whether a halt covers what it approves, which is to the same effect."""
    place: str = field(default="", compare=False)
    """Pass it to `Client.inbox` as `after`, for the gates that follow this one."""
    needs_caller: bool = field(default=False, compare=False)
    """Whether it can be sent back, and the next round would have too few approvers without the caller."""


@dataclass(frozen=True, slots=True)
class Change:
    """A proposal that waits at a gate for a second person."""

    run_id: str
    gate_id: str
    digest: str
    tenant: str
    needs_signature: bool = False
    """Whether its proposer has a signing key, and has yet to sign it."""
