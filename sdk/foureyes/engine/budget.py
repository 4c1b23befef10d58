"""Tokens and cost. Each model call reserves the most it can use, so calls side by side cannot overspend."""

from decimal import Decimal

from foureyes.engine.events import Lapsed, Reserve, Spent
from foureyes.engine.state import StepState
from foureyes.engine.walk import Walk
from foureyes.errors import Busy
from foureyes.money import Money
from foureyes.records import AUDIT, Entry, EventType
from foureyes.workflow.definition import WorkNode

BILLION = 10**9


def as_decimal(cost: int) -> str:
    return f"{(Decimal(cost) / BILLION).normalize():f}"


def _is_over(cost: int, bound: Money | None) -> bool:
    return bound is not None and cost > bound.amount * BILLION


def _excess(walk: Walk, step: StepState, tokens: int, cost: int, own_cost: int) -> tuple[str, str] | None:
    """The bound that so much more would pass, as a stop reason and its detail."""
    bounds, progress, node = walk.graph.bounds, walk.progress, walk.graph.node_of(step.name)
    own_bound = node.max_cost if isinstance(node, WorkNode) else None
    if bounds.tokens is not None and progress.tokens + tokens > bounds.tokens:
        return "max_tokens", f"'{step.name}' could take the run past {bounds.tokens:,} tokens"
    if _is_over(progress.cost + cost, bounds.cost):
        return "budget_exceeded", f"'{step.name}' could take the run's cost past {bounds.cost}"
    if _is_over(step.cost + own_cost, own_bound):
        return "step_budget_exceeded", f"'{step.name}' could cost more than its {own_bound}"
    return None


def reserve(walk: Walk, event: Reserve) -> None:
    step = walk.acting(event.attempt.name)
    progress, attempt, tokens, cost = walk.progress, event.attempt, event.tokens, event.cost
    if event.reservation in step.holds:
        return
    data = {"step": walk.id_of(step), "hold": event.reservation, "tokens": tokens, "cost": as_decimal(cost)}
    node = walk.graph.traits_of(step.name)
    origin = attempt.principal, (node and node.role) or AUDIT, attempt.worker
    if excess := _excess(walk, step, tokens, cost, cost):
        walk.entries.append(Entry(EventType.BUDGET_REFUSED, data, *origin))
        raise walk.ending(*excess)
    own = sum(reserved for _, reserved in step.holds.values())
    if _excess(walk, step, tokens + progress.held_tokens, cost + progress.held_cost, cost + own):
        raise Busy("Calls that are under way hold the rest of the budget.")
    walk.put(step.changed(holds={**step.holds, event.reservation: [tokens, cost]}))
    progress.held_tokens += tokens
    progress.held_cost += cost
    walk.entries.append(Entry(EventType.BUDGET_RESERVED, data, *origin))


def spend(walk: Walk, event: Spent) -> None:
    step = walk.spender(event.name)
    if event.reservation in step.holds:
        step = walk.put(_release(walk, step, event.reservation, event.tokens, event.cost))
        if excess := _excess(walk, step, 0, 0, 0):  # the model's server used more than it was allowed
            raise walk.ending(*excess)


def lapse_attempt(walk: Walk, event: Lapsed) -> None:
    is_lookup = any(key.startswith(f"{event.name}.") for key in walk.progress.unsettled)
    if not is_lookup:
        walk.put(lapse(walk, walk.work_in(event.name, "queued")))


def lapse(walk: Walk, step: StepState) -> StepState:
    """What was reserved and never accounted for counts as spent."""
    for reservation, (tokens, cost) in step.holds.items():
        step = _release(walk, step, reservation, tokens, cost)
    return step


def _release(walk: Walk, step: StepState, reservation: str, tokens: int, cost: int) -> StepState:
    progress, others = walk.progress, dict(step.holds)
    reserved_tokens, reserved_cost = others.pop(reservation)
    progress.held_tokens -= reserved_tokens
    progress.held_cost -= reserved_cost
    progress.tokens += tokens
    progress.cost += cost
    data = {"step": walk.id_of(step), "hold": reservation, "tokens": tokens, "cost": as_decimal(cost)}
    walk.entries.append(Entry(EventType.BUDGET_SPENT, data))
    return step.changed(holds=others, cost=step.cost + cost)
