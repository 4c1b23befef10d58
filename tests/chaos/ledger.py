"""What the harness asked for, and what it was told. Nothing here is read back from foureyes afterwards."""

import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from foureyes_local.identities import TENANTS

MOST_REQUESTS = 8_000 * len(TENANTS)
"""Each change takes an account of its own, and the bank has 10,000 for a tenant. An agent may make two."""

OPENING_LIMIT = 5_000
_AGENT_EVERY = 5
_TIERS = ((5_002, 10_000), (10_002, 25_000), (25_002, 250_000))
"""The amounts that need no checker, one and two."""


class Request(NamedTuple):
    tenant: str
    key: str
    account: str
    limit: int
    quorum: int = 0
    ballots: tuple[tuple[str, str], ...] = ()
    """Which checker is to vote, and how."""
    is_probed: bool = False
    """Whether the other tenant tries to read it and to vote on it."""
    asks: tuple["Request", ...] = ()
    """If it goes to the agent, the changes that the agent is to ask for. They have the ballots."""
    is_in_turn: bool = False
    """Whether the agent asks for them one after the other, and not in one reply."""


class Vote(NamedTuple):
    principal: str
    choice: str
    digest: str


class Answer(NamedTuple):
    """Of the model."""

    pid: int
    asked_at: datetime
    turn: tuple[str, int] | None = None
    """For an agent, its step and how many messages it sent."""
    attempt: int | None = None


@dataclass
class Ledger:
    requests: list[Request]
    runs: dict[Request, str] = field(default_factory=dict)
    """The run that each request was acknowledged with."""
    votes: dict[str, list[Vote]] = field(default_factory=dict)
    """The acknowledged ones, by run."""
    choices: dict[Request, list[str]] = field(default_factory=dict)
    """Those of the same votes, by the request or the agent's ask whose gate was seen."""
    told: dict[tuple[str, str], set[bool]] = field(default_factory=dict)
    """Whether an agent told the model that its action was applied, by run and account."""
    answers: list[Answer] = field(default_factory=list)
    """Each answer's text holds its index here."""
    dead_letters: dict[str, str] = field(default_factory=dict)
    """The error of each that the operator saw, by its step."""
    killers: set[str] = field(default_factory=set)
    """The steps that were told to kill their workers."""
    crossings: list[str] = field(default_factory=list)
    """What one tenant was shown, or let do, of the other's."""
    surprises: list[str] = field(default_factory=list)
    """Errors and deaths that no fault excuses."""
    checkpoints: dict[str, str] = field(default_factory=dict)
    """One of each tenant's log, from the middle of the faults."""
    seen: Counter[str] = field(default_factory=Counter)

    def outcome(self, request):
        """What the acknowledged votes call for: approved, rejected or waiting, or an agent's completed."""
        if request.asks:
            return "waiting" if "waiting" in map(self.outcome, request.asks) else "completed"
        choices = self.choices.get(request, ())
        if "reject" in choices:
            return "rejected"
        return "approved" if len(choices) >= request.quorum else "waiting"


def draw_requests(seed, count, has_agents=True):
    """The tenants use the same keys and account numbers, so whatever confuses them collides."""
    dice = random.Random(f"requests {seed}")
    requests = [_draw(dice, *divmod(number, len(TENANTS))) for number in range(count)]
    for at, request in enumerate(requests):
        number, side = divmod(at, len(TENANTS))
        if has_agents and number % _AGENT_EVERY == 1:
            requests[at] = _for_the_agent(dice, request, number, side)
    return requests


def _for_the_agent(dice, request, number, side):
    asks = []
    for account in (request.account, str(19_999 - number // _AGENT_EVERY))[: dice.choice((1, 2))]:
        quorum = dice.choice((1, 1, 2))
        is_same = quorum == 1 and number % 2 == side and dice.random() < 0.8
        limit = OPENING_LIMIT if is_same else dice.randrange(*_TIERS[quorum], 2) + side
        asks.append(Request(request.tenant, request.key, account, limit, quorum, *_people(dice, quorum)))
    return Request(*asks[0][:4], asks=tuple(asks), is_in_turn=dice.random() < 0.3)


def _draw(dice, number, side):
    [quorum] = dice.choices(range(3), (5, 3, 2))
    limit = dice.randrange(*_TIERS[quorum], 2) + side
    if quorum == 0 and number % 2 == side and dice.random() < 0.8:
        # The bank refuses a change from a limit that is no longer there, which would hide a repeat. For a
        # change to the same limit, only the idempotency key stands in the way. The tenants take
        # turns at it, so that no two requests have the same text.
        limit = OPENING_LIMIT
    return Request(
        TENANTS[side], f"request-{number}", str(10_000 + number), limit, quorum, *_people(dice, quorum)
    )


def _people(dice, quorum):
    """The ballots, and whether it is probed."""
    choices = ["approve"] * quorum
    if quorum:
        choices[-1:] = dice.choices((["approve"], ["reject"], []), (14, 5, 1))[0]
    checkers = dice.sample(("checker1", "checker2", "checker3"), len(choices))
    ballots = tuple(zip(checkers, choices, strict=True))
    return ballots, bool(quorum) and dice.random() < 0.2
