"""What each step of a dispute does. None needs a model."""

from functools import partial

from foureyes import App, StepContext, Triage
from foureyes_examples.bank.client import shared_bank
from foureyes_examples.bank.protocol import Confirmation, Letter, Order, Refund, Reversal
from foureyes_examples.dispute.values import Dispute, Document, RefundPlan

app = App()


@app.skill(role="triage")
async def screen_dispute(ctx: StepContext, request: Dispute) -> Triage:
    """Decide whether the bank could refund this, before the customer is kept waiting."""
    # On record, so that a backtest is told what the bank said then.
    obstacle = await ctx.once("obstacle", partial(_obstacle, ctx.tenant, request))
    reason = obstacle or "The bank can refund it."
    return Triage(in_scope=not obstacle, category="dispute", reason=reason, citations=["request"])


async def _obstacle(tenant: str, dispute: Dispute) -> str | None:
    bank, number = shared_bank(), str(dispute.account)
    if dispute.amount.amount <= 0:
        return f"A refund must be above zero, and {dispute.amount} is not."
    if len(number) > 200 or (account := await bank.account(tenant, number)) is None:
        return "The bank has no such account."
    if dispute.amount.currency != account.daily_limit.currency:
        return f"The account is held in {account.daily_limit.currency}, not {dispute.amount.currency}."
    if not all(it.reversed for it in await bank.refunds(tenant, dispute.dispute_id)):
        return "This dispute has been refunded already."
    return None


@app.skill(role="execute")
async def propose_refund(ctx: StepContext, request: Dispute, document: Document) -> RefundPlan:
    """Propose to refund all that is disputed."""
    return RefundPlan(
        dispute_id=request.dispute_id,
        account=str(request.account),
        amount=request.amount,
        reason=request.reason,
        document=document.text,
    )


async def _carry_out(ctx: StepContext, order: Order) -> Confirmation:
    return await shared_bank().carry_out(ctx.tenant, order, key=ctx.idempotency_key)


async def find_order(ctx: StepContext, *_: object) -> Confirmation | None:
    return await shared_bank().find_order(ctx.tenant, ctx.idempotency_key)


async def reverse_refund(ctx: StepContext, plan: RefundPlan, refund: Confirmation) -> Confirmation:
    """Take the refund back."""
    return await _carry_out(ctx, Reversal(refund_key=refund.key))


@app.effect(lookup=find_order, undo=reverse_refund, undo_lookup=find_order)
async def pay_refund(ctx: StepContext, plan: RefundPlan) -> Confirmation:
    """Refund the amount, unless another run has refunded this dispute meanwhile."""
    return await _carry_out(ctx, Refund(dispute_id=plan.dispute_id, account=plan.account, amount=plan.amount))


async def retract_letter(ctx: StepContext, plan: RefundPlan, letter: Confirmation) -> Confirmation:
    """A letter cannot be called back, so send another."""
    text = f"We are taking back the refund of {plan.amount} for your dispute {plan.dispute_id}."
    return await _carry_out(ctx, Letter(account=plan.account, text=text))


@app.effect(lookup=find_order, undo=retract_letter, undo_lookup=find_order)
async def send_letter(ctx: StepContext, plan: RefundPlan) -> Confirmation:
    """Tell the customer of the refund."""
    text = f"We have refunded {plan.amount} for your dispute {plan.dispute_id}."
    return await _carry_out(ctx, Letter(account=plan.account, text=text))
