"""Tokens and cost. A model call's most is reserved first, so calls side by side cannot overspend."""

from decimal import Decimal

from foureyes.engine.events import Reserve, Spent
from foureyes.engine.state import StepState
from foureyes.engine.walk import Walk
from foureyes.errors import Busy
from foureyes.money import Money
from foureyes.records import Entry, EventType

BILLION = 10**9


def as_decimal(cost: int) -> str:
    return f"{(Decimal(cost) / BILLION).normalize():f}"


def _is_over(cost: int, bound: Money | None) -> bool:
    return bound is not None and cost > bound.amount * BILLION


def _excess(walk: Walk, step: StepState, tokens: int, cost: int, own_cost: int) -> tuple[str, str] | None:
    """The bound that so much more would pass, as a stop reason and its detail."""
    bounds, progress, own_bound = walk.graph.bounds, walk.progress, walk.work_of(step).max_cost
    if bounds.tokens is not None and progress.tokens + tokens > bounds.tokens:
        return "max_tokens", f"'{step.name}' could take the run past {bounds.tokens:,} tokens"
    if _is_over(progress.cost + cost, bounds.cost):
        return "budget_exceeded", f"'{step.name}' could take the run's cost past {bounds.cost}"
    if _is_over(step.cost + own_cost, own_bound):
        return "step_budget_exceeded", f"'{step.name}' could cost more than its {own_bound}"
    return None


def reserve(walk: Walk, step: StepState, event: Reserve) -> None:
    progress, attempt, tokens, cost = walk.progress, event.attempt, event.tokens, event.cost
    if event.hold in step.holds:
        return
    data = {"step": walk.id_of(step), "hold": event.hold, "tokens": tokens, "cost": as_decimal(cost)}
    origin = attempt.principal, walk.work_of(step).role, attempt.worker
    if excess := _excess(walk, step, tokens, cost, cost):
        walk.entries.append(Entry(EventType.BUDGET_REFUSED, data, *origin))
        raise walk.stop(*excess)
    own = sum(held for _, held in step.holds.values())
    if _excess(walk, step, tokens + progress.held_tokens, cost + progress.held_cost, cost + own):
        raise Busy("Calls that are under way hold the rest of the budget.")
    walk.put(step._replace(holds={**step.holds, event.hold: [tokens, cost]}))
    progress.held_tokens += tokens
    progress.held_cost += cost
    walk.entries.append(Entry(EventType.BUDGET_RESERVED, data, *origin))


def spend(walk: Walk, step: StepState, event: Spent) -> None:
    if event.hold in step.holds:
        step = walk.put(_release(walk, step, event.hold, event.tokens, event.cost))
        if excess := _excess(walk, step, 0, 0, 0):  # the model's server used more than it was allowed
            raise walk.stop(*excess)


def lapse(walk: Walk, step: StepState) -> StepState:
    """What was reserved and never accounted for counts as spent."""
    for hold, (tokens, cost) in step.holds.items():
        step = _release(walk, step, hold, tokens, cost)
    return step


def _release(walk: Walk, step: StepState, hold: str, tokens: int, cost: int) -> StepState:
    progress, holds = walk.progress, dict(step.holds)
    held_tokens, held_cost = holds.pop(hold)
    progress.held_tokens -= held_tokens
    progress.held_cost -= held_cost
    progress.tokens += tokens
    progress.cost += cost
    data = {"step": walk.id_of(step), "hold": hold, "tokens": tokens, "cost": as_decimal(cost)}
    walk.entries.append(Entry(EventType.BUDGET_SPENT, data))
    return step._replace(holds=holds, cost=step.cost + cost)
