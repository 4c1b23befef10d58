"""Workflows between which every figure is counted, and people who work through a mix of their runs."""

from contextlib import suppress
from decimal import Decimal

from autogen_core.models import CreateResult, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient
from pydantic import BaseModel

from foureyes import (
    Action,
    ActionRefused,
    App,
    Bounds,
    ChildRun,
    Escalation,
    Money,
    Refused,
    Review,
    StepContext,
    Tiers,
    usd,
)
from foureyes_local.local import _ABLE
from tests.support.system import until

PRICES = '{"priced": {"input": 3000, "output": 15000}}'
TIERS = {usd(100): 0, usd(1_000): 1, usd(10_000): 2}
PAUSES = [0, 0, 0, 7, 20, 100, 400, 2_000, 5_000, 20_000, 90_000]
"""In seconds. Three of the longest are less than a gate's life."""

app = App()


class Claim(BaseModel):
    amount: Money
    note: str = ""


class Remark(BaseModel):
    text: str


@app.skill(role="execute")
async def plan(ctx: StepContext, claim: Claim) -> Claim:
    await ctx.ask(Remark, note=claim.note)
    return claim


@app.skill(role="approve")
async def review(ctx: StepContext, claim: Claim) -> Review:
    await ctx.ask(Remark, note=claim.note)
    decision = {"fraud": "reject", "vague": "request_changes" if ctx.round == 1 else None}.get(claim.note)
    return Review(
        decision=decision or "approve", justification="Read.", required_changes=[], citations=["plan.note"]
    )


@app.effect()
async def pay(ctx: StepContext, claim: Claim) -> str:
    return "paid"


@app.effect()
async def tip(ctx: StepContext, plan: Claim) -> str:
    return "tipped"


@app.effect()
async def file(ctx: StepContext, claim: Claim) -> str:
    return "filed"


@app.skill(role="execute", actions=[Action(tip, group="risk", tiers=Tiers("amount", TIERS), expires="5d")])
async def errand(ctx: StepContext, claim: Claim) -> str:
    for _ in range(2):
        with suppress(ActionRefused):
            return await ctx.act(tip, claim)
    return "refused"


flow = app.workflow("claim", owner="claims", input=Claim)
flow.review(review, subject=(planned := flow.step(plan)))
options = {"subject": planned, "group": "risk", "may_lower": ["plan.amount"], "expires": "5d"}
check = flow.gate(
    "check", tiers=Tiers("plan.amount", TIERS), escalate=Escalation(after="4d", to="heads"), **options
)
flow.gate("again", tiers=Tiers("plan.amount", {usd(4_000): 0, usd(10_000): 1}), **options)
flow.step(pay)
flow.end("paid")
flow.end("declined", after=check.on("rejected"))

app.workflow("errand", owner="claims", input=Claim).step(errand)

flow = app.workflow("parent", owner="claims", input=Claim, bounds=Bounds(tokens=10**6))
flow.wait(ChildRun("claim"), sees=flow.request)

flow = app.workflow("sampled", owner="claims", input=Claim)
tiers = Tiers("request.amount", TIERS)
flow.gate(
    "check", subject=flow.request, group="risk", tiers=tiers, spot_check=1, may_lower=["request.amount"]
)
flow.step(file)

CASES = [
    ("claim", 50, "", []),
    ("claim", 50_000, "", []),
    ("claim", 500, "fraud", []),
    ("claim", 500, "vague", ["approve"]),
    ("claim", 500, "", ["refused", "approve twice"]),
    ("claim", 500, "", ["reject"]),
    ("claim", 500, "", ["request_changes", "approve", "approve"]),
    ("claim", 500, "", ["edit", "approve", "approve"]),
    ("claim", 500, "", ["escalate", "approve"]),
    ("claim", 500, "", ["expire"]),
    ("claim", 2_000, "", ["approve", "cancel"]),
    ("claim", 2_000, "", ["lower", "reject"]),
    ("claim", 9_000, "", ["lower", "approve", "approve"]),
    ("errand", 50, "", []),
    ("errand", 500, "", ["reject", "approve"]),
    ("errand", 500, "", ["edit", "approve"]),
    ("errand", 500, "", ["expire", "request_changes"]),
    ("parent", 2_000, "", ["approve", "approve"]),
    ("parent", 500, "", ["cancel"]),
    *(("sampled", 50, "", [it]) for it in ("approve", "reject", "lower", "cancel")),
    ("sampled", 500, "", ["approve"]),
]
"""A workflow, a claim's amount and note, and what then happens at its gates."""


def use_models(local):
    """The planning one has a price, and the reviewing one has none."""
    for role, name in (("execute", "priced"), ("approve", "unknown")):
        usage = RequestUsage(prompt_tokens=111, completion_tokens=7)
        reply = CreateResult(finish_reason="stop", content='{"text": "Seen."}', usage=usage, cached=False)
        local.use_model(role, ReplayChatCompletionClient([reply] * 200, model_info=_ABLE), name=name)


async def start(local, workflow, amount, note=""):
    run = await local.client("acme/maker").submit(workflow, Claim(amount=usd(amount), note=note))
    await run.wait()
    return run


async def act(local, run, what, by):
    """At the run's one open gate, which may be its child's."""
    maker = local.client("acme/maker")
    children = [it.child_run_id for it in (await maker.get_run(run.run_id)).waits if it.child_run_id]
    [gate] = await until(lambda: maker.list_gates(*children or [run.run_id]))
    vote = {"digest": gate.digest, "reason": "I have read it."}
    if what in ("escalate", "expire"):
        await local.advance(days=4 if what == "escalate" else 5)
    elif what == "cancel":
        await local.client("acme/operator").cancel(run.run_id, reason="Not needed.")
    elif what == "refused":
        with suppress(Refused):
            await maker.vote(gate.gate_id, "approve", **vote)
    elif what in ("lower", "edit"):
        lowered = {"amount": usd(Decimal(gate.subject["amount"]["amount"]) - 1)}
        await by.vote(gate.gate_id, "approve", amend=lowered if what == "lower" else {"note": "x"}, **vote)
    else:
        for _ in what.split():
            await by.vote(gate.gate_id, what.split()[0], **vote)
    await run.wait()


async def work_through(local, random):
    checkers = [local.client(f"acme/checker{it}") for it in (1, 2, 3)]
    for workflow, amount, note, acts in random.sample(CASES, len(CASES)):
        run = await start(local, workflow, amount, note)
        for what, checker in zip(acts, random.sample(checkers, 3), strict=False):
            if "escalate" not in acts and (pause := random.choice(PAUSES)):
                await local.advance(seconds=pause)
            await act(local, run, what, checker)
        await run.result()
