"""Opening and closing gates."""

from foureyes.engine.state import GateOutcome, GateState, StepState
from foureyes.engine.walk import Walk
from foureyes.records import Entry, EventType
from foureyes.workflow.conditions import as_money
from foureyes.workflow.definition import GateNode, Tier, TierTable


def open_gate(walk: Walk, node: GateNode, reason: str) -> StepState:
    digest = walk.digest(node.subject)
    if digest is None:
        raise walk.stop("failed", f"'{node.name}' has nothing to decide on, as '{node.subject}' did not run")
    tier = None
    if isinstance(node.quorum, TierTable):
        tier = _tier(walk, node, node.quorum, digest)
        quorum = tier.quorum
    else:
        quorum = node.quorum
    walk.make_room(1)
    expires_at = walk.now + node.expires if node.expires and quorum else None
    round = walk.progress.rounds[node.name] = walk.progress.rounds.get(node.name, 0) + 1
    walk.progress.marks[node.name] = "active"
    gate = GateState(digest, quorum, expires_at)
    step = walk.add(StepState(node.name, round, walk.step_count + 1, "waiting", gate=gate))
    data = {
        "gate": walk.id_of(step),
        "reason": reason,
        "digest": digest,
        "group": node.group,
        "quorum": quorum,
        "tier": tier and f"up to {tier.up_to}",
        "expires_at": expires_at and expires_at.isoformat(),
    }
    walk.entries.append(Entry(EventType.GATE_OPENED, data))
    return step if quorum else close_gate(walk, step, "approved")


def _tier(walk: Walk, node: GateNode, table: TierTable, subject: str) -> Tier:
    value = walk.value(subject)
    for key in table.field.split(".")[1:]:
        value = value.get(key) if isinstance(value, dict) else None
    amount, top = as_money(value), table.tiers[-1].up_to
    if amount is None or amount.currency != top.currency or amount.amount < 0:
        raise walk.stop("failed", f"`{table.field}` is not an amount of zero or more {top.currency}")
    if amount > top:
        raise walk.stop(table.above, f"`{table.field}` is above {top}, the top tier of '{node.name}'")
    return next(tier for tier in table.tiers if amount <= tier.up_to)


def close_gate(walk: Walk, step: StepState, outcome: GateOutcome) -> StepState:
    assert step.gate is not None
    data = {
        "gate": walk.id_of(step),
        "digest": step.gate.digest,
        "outcome": outcome,
        "approvers": [vote.principal for vote in step.gate.votes if vote.choice == "approve"],
    }
    walk.entries.append(Entry(EventType.GATE_CLOSED, data))
    gate = step.gate._replace(outcome=outcome)
    return walk.put(step._replace(state="cancelled" if outcome == "withdrawn" else "done", gate=gate))
