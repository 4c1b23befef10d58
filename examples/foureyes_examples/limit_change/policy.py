"""The written policy, and the part of it that code enforces whoever reviews."""

from foureyes import Money, usd
from foureyes_examples.limit_change.amounts import Unreadable
from foureyes_examples.limit_change.outputs import LimitChange
from foureyes_examples.limit_change.reading import Reading, read_request

MAXIMUM = usd(250_000)

POLICY = """\
1. A plan changes the daily transfer limit of the one account that the request names.
2. The new limit is in US dollars, above zero and at most 250,000.
3. The new limit is the one requested, or one that a checker asked for in its place. A checker cannot take it
   above both the requested limit and the current one.
4. What the request says of the current limit agrees with the bank.
5. A plan lists its steps and its risks.
"""


def disagreement(reading: Reading, current: Money) -> str | None:
    """How the request contradicts the bank, if it does."""
    if current.currency != reading.new.currency:
        return f"Account {reading.account} is held in {current.currency}, not {reading.new.currency}."
    if reading.old is not None and reading.old != current:
        return f"The request says that the limit is {reading.old}, but the bank has {current}."
    if reading.new != current and reading.direction == ("raise" if reading.new < current else "lower"):
        return f"The request asks to {reading.direction} the limit to {reading.new}, but it is {current} now."
    return None


def breach(plan: LimitChange, request: str) -> tuple[int, str] | None:
    """Which of rules 1 to 4 the plan breaks, if any, and how. No reviewer can waive these."""
    try:
        reading = read_request(request)
    except Unreadable as reason:
        return 1, str(reason)
    if plan.account != reading.account:
        return 1, f"The plan changes account {plan.account}, but the request names account {reading.account}."
    if plan.new.currency != MAXIMUM.currency or not usd(0) < plan.new <= MAXIMUM:
        return 2, f"A limit must be above zero and at most {MAXIMUM}, and {plan.new} is not."
    if contradiction := disagreement(reading, plan.old):
        return 4, contradiction
    if plan.new > max(reading.new, plan.old):
        return 3, f"The plan's limit of {plan.new} is above the {reading.new} that was requested."
    return None
