"""How many people a plan needs, and how its gate opens and closes."""

from collections.abc import Sequence
from typing import Any

from foureyes.engine.eligibility import amount_of, amounts_in, field_of, is_within
from foureyes.engine.repeats import earlier_at
from foureyes.engine.state import GateOutcome, GateState, StepState
from foureyes.engine.walk import Walk
from foureyes.money import Money
from foureyes.records import Entry, EventType
from foureyes.workflow.definition import GateNode, Tier, TierTable
from foureyes.workflow.parts import SUBJECT


def gate_for(
    walk: Walk, node: GateNode, digest: str, *, needs_person: bool = False
) -> tuple[GateState, dict[str, Any]]:
    """With the grounds for its seats. Raises `Ending`, having changed nothing, if nobody may approve it."""
    seats, grounds = _seats(walk, node, digest)
    if walk.progress.applied and (earlier := earlier_at(walk.graph, walk.progress, node.name)):
        grounds["earlier"], needs_person = list(earlier), True
    if not seats and (needs_person or (walk.progress.needs_person and walk.progress.edition >= 2)):
        seats[node.group], grounds["needs_person"] = 1, True
    if not seats and node.spot_check:
        grounds["draw"] = draw = walk.draw()
        if draw < node.spot_check:
            seats[node.group], grounds["spot_check"] = 1, node.spot_check
    expires_at = walk.now + node.expires if node.expires and seats else None
    escalates_at = walk.now + node.escalate.after if node.escalate and seats else None
    gate = GateState(digest, seats, expires_at, escalates_at)
    if seats:
        gate = gate._replace(opened_at=walk.now, is_reviewed=_is_reviewed(walk, node))
    return gate, grounds


def _is_reviewed(walk: Walk, node: GateNode) -> bool:
    """A review is done only if it has approved. An action's plan has none."""
    reviews = walk.graph.reviews_of(node.subject) if node.name in walk.graph.static else ()
    return any(isinstance(walk.progress.marks.get(it.name), list) for it in reviews)


def open_gate(walk: Walk, step: StepState, reason: str, grounds: dict[str, Any]) -> StepState:
    """One that needs nobody passes at once, unless its grounds are a `refusal`."""
    gate = step.gate
    assert gate is not None
    data = {
        "gate": walk.id_of(step),
        "reason": reason,
        "digest": gate.digest,
        "seats": gate.seats,
        "quorum": gate.quorum,
        **grounds,
        "expires_at": gate.expires_at and gate.expires_at.isoformat(),
    }
    walk.entries.append(Entry(EventType.GATE_OPENED, data))
    if refusal := grounds.get("refusal"):
        return close_gate(walk, step, "rejected", refusal)
    if "spot_check" in grounds:
        step = walk.put(step.changed(is_spot_check=True))
    return step if gate.seats else close_gate(walk, step, "approved")


def _seats(walk: Walk, node: GateNode, digest: str) -> tuple[dict[str, int], dict[str, Any]]:
    """How many people it needs of each group, and why."""
    grounds: dict[str, Any] = {"tier": None}
    amounts: list[Money] | None = []
    if isinstance(node.quorum, TierTable):
        amount, tier = _tier(walk, node, node.quorum, digest)
        seats, grounds["tier"] = {node.group: tier.quorum}, f"up to {tier.up_to}"
        amounts = [amount]
    else:
        seats = {node.group: node.quorum}
    for quota in node.also:
        if not quota.when or walk.is_true(walk.graph.thresholds[quota.when], {SUBJECT: walk.value(digest)}):
            seats[quota.group] = max(seats.get(quota.group, 0), quota.quorum)
            grounds.setdefault("thresholds", []).append(quota.when or "true")
    if node.amount and (amounts := amounts_in(walk.value(digest), node)) is None:
        raise walk.ending("failed", f"`{node.amount}` is not an amount{_form(node)}")
    if amounts and (over := _over_their_limits(walk, node, amounts)):
        seats[node.group] += 1  # a person stands in for the agent
        grounds["over_limit"] = over
    return {group: count for group, count in seats.items() if count}, grounds


def _tier(walk: Walk, node: GateNode, table: TierTable, subject: str) -> tuple[Money, Tier]:
    plan = walk.value(subject)
    amount, top = amount_of(field_of(plan, table.field), plan, node), table.tiers[-1].up_to
    if amount is None or amount.currency != top.currency or amount.amount < 0:
        raise walk.ending(
            "failed", f"`{table.field}` is not an amount of zero or more {top.currency}{_form(node)}"
        )
    if amount.amount > top.amount:
        raise walk.ending(table.above, f"`{table.field}` is above {top}, the top tier of '{node.name}'")
    return amount, next(tier for tier in table.tiers if amount.amount <= tier.up_to.amount)


def _form(node: GateNode) -> str:
    if not node.currency:
        return ""
    code = f", and `{node.currency}` must give its code" * ("." in node.currency)
    return f". It must be given, with no more decimal places than its currency has{code}"


def _over_their_limits(walk: Walk, node: GateNode, amounts: list[Money]) -> list[str]:
    """The reviews that approved more than their role may."""
    reviews = (walk.finished(it.name) for it in walk.graph.reviews_before(node))
    return [
        walk.id_of(it)
        for it in reviews
        if it
        and it.limit is not None
        and not is_within(amounts, [Money.model_validate(top) for top in it.limit])
    ]


def close_gate(walk: Walk, step: StepState, outcome: GateOutcome, *own_reasons: str) -> StepState:
    node = walk.graph.gate_of(step.name)
    assert step.gate is not None
    gate = step.gate._replace(outcome=outcome)
    data = {"gate": walk.id_of(step), "digest": gate.digest, "outcome": outcome, "approvers": gate.approvers}
    if outcome == "approved" and node.expires:
        gate = gate._replace(expires_at=(lapses_at := walk.now + node.expires))
        data["expires_at"] = lapses_at.isoformat()
    if outcome == "approved" and gate.votes and gate.is_signed:
        walk.progress.signed_gates = [*walk.progress.signed_gates, step.key]
    if outcome == "withdrawn" and step.is_spot_check:
        walk.progress.needs_person = True  # or the next round would be a second throw
    is_seen = node.name in walk.graph.seen_gates and outcome in node.outcomes
    result = walk.result(step, lambda: _result(walk, gate, own_reasons)) if is_seen else None
    walk.entries.append(Entry(EventType.GATE_CLOSED, data, payload=result))
    state = "cancelled" if outcome == "withdrawn" else "done"
    return walk.put(
        step.changed(state=state, gate=gate, output=result, order=walk.progress.messages * is_seen)
    )


def _result(walk: Walk, gate: GateState, own_reasons: Sequence[str]) -> dict[str, Any]:
    reasons = [walk.value(it.reason)["reason"] for it in gate.votes]
    return {"outcome": gate.outcome, "approvers": gate.approvers, "reasons": [*reasons, *own_reasons]}
