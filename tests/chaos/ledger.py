"""What the harness asked for, and what it was told. Nothing here is read back from foureyes afterwards."""

import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from foureyes_local.identities import TENANTS

MOST_REQUESTS = 8_000 * len(TENANTS)
"""Each change takes an account of its own, and the bank has 10,000 for a tenant. An agent may make two."""

OPENING_LIMIT = 5_000
WITHOUT_ADDRESS = "19999"
PAUSED = "paused"
"""The schedule that is paused throughout."""
MINUTE = timedelta(minutes=1)
_AGENT_EVERY = _DISPUTE_EVERY = 5
_TIERS = ((5_002, 10_000), (10_002, 25_000), (25_002, 250_000))
"""The amounts that need no checker, one and two."""


Moment = IntEnum("Moment", "BEFORE_THE_RUN BESIDE_THE_SUBMIT BEFORE_THE_WAIT AT_THE_WAIT AT_THE_END")


class Send(NamedTuple):
    moment: Moment
    number: int
    """Of the document, which is also its key."""
    by_id: bool


class Claim(NamedTuple):
    """What makes a request a dispute. The request's `limit` is then the amount disputed."""

    dispute_id: str
    sender: str = "maker"
    sends: tuple[Send, ...] = ()
    lowered: int | None = None
    """What an approval is to lower the amount to."""
    follows: "Request | None" = None
    """An earlier one of the same id, whose documents this must not get."""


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
    claim: Claim | None = None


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


class Instant(NamedTuple):
    tenant: str
    schedule: str
    time: datetime

    def __str__(self):
        return f"{self.time:%H:%M} of {self.tenant}'s schedule {self.schedule}"


def minutes(first, last):
    """The whole minutes from one time to another, both included."""
    time = first.replace(second=0, microsecond=0)
    while time <= last:
        if time >= first:
            yield time
        time += MINUTE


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
    documents: dict[Request, list[str]] = field(default_factory=dict)
    """The text of each that was acknowledged for a dispute, in order."""
    shown: dict[Request, str] = field(default_factory=dict)
    """The one that its checker was shown."""
    spoiled: Counter[str] = field(default_factory=Counter)
    """How many of a step's calls about an order a fault kept from the bank."""
    given_up: set[str] = field(default_factory=set)
    """The letters that faults made fail for good."""
    due: set[Instant] = field(default_factory=set)
    """The schedules' times that came during the trial."""
    backfilled: set[Instant] = field(default_factory=set)
    """Those in the period of an acknowledged backfill."""
    seen: Counter[str] = field(default_factory=Counter)

    def outcome(self, request):
        """What the acknowledged votes call for: a stop reason, or waiting."""
        if request.asks:
            return "waiting" if "waiting" in map(self.outcome, request.asks) else "completed"
        if request.claim and request.claim.follows:
            return "out_of_scope" if self.outcome(request.claim.follows) == "refunded" else "waiting"
        choices = self.choices.get(request, ())
        if "reject" in choices:
            return "rejected"
        if len(choices) < request.quorum:
            return "waiting"
        if not request.claim:
            return "approved"
        has_no_letter = (
            request.account == WITHOUT_ADDRESS or f"{self.runs[request]}.letter.1" in self.given_up
        )
        return "undone" if has_no_letter else "refunded"


def draw_requests(seed, count, has_agents=True, has_disputes=True):
    """The tenants use the same keys and account numbers, so whatever confuses them collides."""
    dice, disputes = random.Random(f"requests {seed}"), random.Random(f"disputes {seed}")
    requests = [_draw(dice, *divmod(number, len(TENANTS))) for number in range(count)]
    for at, request in enumerate(requests):
        number, side = divmod(at, len(TENANTS))
        if has_agents and number % _AGENT_EVERY == 1:
            requests[at] = _for_the_agent(dice, request, number, side)
        elif has_disputes and number % _DISPUTE_EVERY == 3:
            requests[at] = _dispute(disputes, request, requests[at - _DISPUTE_EVERY * len(TENANTS)], side)
    return requests


def _dispute(dice, request, last, side):
    if last.claim and last.claim.sends and dice.random() < 0.15:
        return Request(*request[:4], quorum=1, claim=Claim(last.claim.dispute_id, follows=last))
    ballots, is_probed = _people(dice, 1)
    account = WITHOUT_ADDRESS if dice.random() < 0.25 else request.account
    amount = dice.randrange(100, 10_000, 2) + side
    lowered = dice.randrange(2, 100, 2) + side if dice.random() < 0.4 else None
    sender = dice.choice([it for it in ("maker", "checker1", "checker2") if it not in dict(ballots)])
    claim = Claim(f"D-{request.key}", sender, _sends(dice), lowered)
    return Request(request.tenant, request.key, account, amount, 1, ballots, is_probed, claim=claim)


def _sends(dice):
    """A first document, and then perhaps the same again, or another. Now and then none comes."""
    first = dice.choice(list(Moment)[:-1])
    later = sorted(dice.choices([it for it in Moment if it >= first], k=dice.randint(0, 2)))
    sends = [(first, 0), *((it, dice.choice((0, 0, 1))) for it in later)] if dice.random() < 0.95 else []
    return tuple(Send(at, it, at >= Moment.BEFORE_THE_WAIT and dice.random() < 0.5) for at, it in sends)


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
