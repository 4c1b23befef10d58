"""What can happen to a run. Leases and retries are the queue's business, and are not here."""

from typing import NamedTuple

from foureyes.engine.state import Choice


class Submitted(NamedTuple):
    """The run has been made, and has no step yet."""


class Attempt(NamedTuple):
    """One try at the latest round of a step, and who made it."""

    name: str
    number: int
    principal: str
    worker: str | None


class Completed(NamedTuple):
    attempt: Attempt
    output: str


class WentStale(NamedTuple):
    """An effect found that the outside state is not what its plan assumed."""

    attempt: Attempt
    error: str


class Died(NamedTuple):
    """The step has become a dead letter."""

    attempt: Attempt
    cause: str
    error: str | None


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


Event = Submitted | Completed | WentStale | Died | Redriven | Voted | Expired
