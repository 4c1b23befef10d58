"""What must come before an effect, in a form that holds for any workflow that reaches it."""

import hashlib
from typing import Self

from foureyes.money import Money
from foureyes.text.wording import percent
from foureyes.workflow.definition import Applier, Approval, GateNode, Quota, ReviewNode, TierTable
from foureyes.workflow.graph import Graph
from foureyes.workflow.parts import SUBJECT, Data


class Guard(Data):
    gate: GateNode | None
    """With no place in a graph, and with `subject` for what it approves. `None` if it needs no approval."""
    reviews: tuple[str, ...]
    """Those whose approval always comes first, each as its skill and a digest of its instructions."""

    @classmethod
    def of(cls, graph: Graph, effect: Applier) -> Self:
        if effect.gate is None:
            return cls(gate=None, reviews=())
        gate = graph.gates[effect.gate]
        certain = graph.shape.dominators.get(effect.name, ())
        reviews = sorted({_identity(it) for it in graph.reviews_before(gate) if it.name in certain})
        kept = gate.model_dump(include=set(Approval.model_fields))
        return cls(
            gate=about(GateNode(name="gate", subject=SUBJECT, **kept), SUBJECT), reviews=tuple(reviews)
        )

    def lacks(self, needed: "Guard") -> str | None:
        """What it would have to add to be as strict."""
        own, other = self.gate, needed.gate
        if other is None or own is None:
            return f"a gate for the group '{other.group}'" if other else None
        if own.group != other.group:
            return f"the group '{other.group}'"
        if not _covers(own.quorum, other.quorum):
            return _describe(other.quorum)
        for quota in other.also:
            if not any(_meets(it, quota) for it in own.also):
                return f"{quota.quorum} of '{quota.group}'" + (f" when `{quota.when}`" if quota.when else "")
        if other.amount_field not in (None, own.amount_field):
            return f"approval limits on `{other.amount_field}`"
        if other.amount_field and own.currency != other.currency:
            return f"amounts in `{other.currency}`" if other.currency else "amounts of the type Money"
        if other.expires and not (own.expires and own.expires <= other.expires):
            return f"an expiry within {other.expires}"
        if own.escalate and not (
            other.escalate
            and other.escalate.to == own.escalate.to
            and other.escalate.after <= own.escalate.after
        ):
            return "no other escalation than its own"
        if lowered := set(own.may_lower) - set(other.may_lower):
            return f"a new review and another approver when `{min(lowered)}` is lowered"
        has_person = _covers(own.quorum, 1) or any(it.when is None for it in own.also)
        if own.spot_check < other.spot_check and not has_person:
            return f"spot checks on {percent(other.spot_check)} of the plans that need nobody"
        if (missing := set(needed.reviews) - set(self.reviews)) and not has_person:
            skill = min(missing).partition(" ")[0]
            return f"the review '{skill}' with the same prompt and policy, or a person in every tier"
        return None


def _identity(review: ReviewNode) -> str:
    instructions = review.model_dump_json(include={"role", "version", "prompt", "policy"})
    return f"{review.skill} {hashlib.sha256(instructions.encode()).hexdigest()}"


def about(gate: GateNode, subject: str) -> GateNode:
    """The same gate, on another step's output."""

    def moved(field: str) -> str:
        return ".".join([subject, *field.split(".")[1:]])

    quorum = gate.quorum
    if isinstance(quorum, TierTable):
        quorum = quorum.model_copy(update={"field": moved(quorum.field)})
    amount = gate.amount and moved(gate.amount)
    fields = {"quorum": quorum, "amount": amount, "may_lower": tuple(map(moved, gate.may_lower))}
    currency = moved(gate.currency) if gate.currency and "." in gate.currency else gate.currency
    return gate.model_copy(update={"subject": subject, "currency": currency, **fields})


def _meets(own: Quota, needed: Quota) -> bool:
    return own.group == needed.group and own.quorum >= needed.quorum and own.when in (None, needed.when)


def _covers(own: int | TierTable, needed: int | TierTable) -> bool:
    if isinstance(needed, int):
        return needed <= (own if isinstance(own, int) else min(tier.quorum for tier in own.tiers))
    if isinstance(own, int) or own.field != needed.field:
        return False
    top, highest = own.tiers[-1].up_to, needed.tiers[-1].up_to
    if top.currency != highest.currency or top > highest:
        return False
    edges = [tier.up_to for tier in (*own.tiers, *needed.tiers) if tier.up_to <= top]
    return all(_quorum_at(own, amount) >= _quorum_at(needed, amount) for amount in edges)


def _quorum_at(table: TierTable, amount: Money) -> int:
    return next(tier.quorum for tier in table.tiers if amount <= tier.up_to)


def _describe(quorum: int | TierTable) -> str:
    if isinstance(quorum, int):
        return f"a quorum of {quorum}"
    tiers = ", ".join(f"{tier.quorum} up to {tier.up_to}" for tier in quorum.tiers)
    return f"tiers on `{quorum.field}` of at least {tiers}, and none above"
