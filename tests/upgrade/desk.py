"""The app whose runs the stored samples hold. Releases run it too, so it uses only their public names.

Its definitions must not change. Add a workflow instead.
"""

import asyncio
from dataclasses import dataclass
from typing import Annotated

from autogen_core import MessageContext, RoutedAgent, event, rpc, type_subscription
from pydantic import BaseModel, ConfigDict, Field

from foureyes import (
    App,
    Bounds,
    Escalation,
    File,
    Money,
    Retry,
    Sensitive,
    StepContext,
    StepFailed,
    Tiers,
    usd,
)

QUICK = Retry(attempts=3, backoff="1ms")
NAMES = b"Ada\nGrace\nunlisted\n" + b" " * 2**20
"""A file for the workflow `screen`, long enough to be stored in two parts."""


class Order(BaseModel):
    account: str
    amount: str
    holder: Annotated[str, Sensitive] = "Ada Lovelace"
    note: str = ""


class Payment(BaseModel):
    amount: Money
    note: str


class Wording(BaseModel):
    text: str


class Listing(BaseModel):
    names: File


class Refund(BaseModel):
    percent: int
    notify: bool = True


class Limit(BaseModel):
    daily_limit: int = Field(0, alias="dailyLimit")


class LimitByName(Limit):
    model_config = ConfigDict(populate_by_name=True)


class Desk:
    """`applied` stands for the outside system. While `is_faulty`, certain inputs make a step fail or hang."""

    def __init__(self, *, is_faulty=False, applied=(), limit=Limit):
        self.app, self.is_faulty, self.applied = App(), is_faulty, dict(applied)
        self._add_pay()
        self._add_screen()
        self._add_gated("notify", str)
        self._add_gated("urgent", str, escalate=Escalation(after="4h", to="board"), expires="8h")
        self._add_gated("timed", str, bounds=Bounds(time="12h"))
        self._add_gated("refund", Refund)
        self._add_gated("limit", limit)
        self._add_gated("limit-by-name", LimitByName)

    async def _misbehave(self, note, **faults):
        if self.is_faulty and note in faults:
            if faults[note] is None:
                await asyncio.Event().wait()
            raise faults[note]

    def _apply(self, ctx, receipt):
        assert ctx.idempotency_key not in self.applied, "an effect was repeated"
        self.applied[ctx.idempotency_key] = receipt
        return receipt

    def _add_pay(self):
        """Up to 100 needs nobody, up to 1,000 one checker, and up to 10,000 two."""
        app = self.app

        @app.tool
        async def balance(ctx: StepContext, account: str) -> str:
            return f"{account} has enough"

        @app.skill(role="execute", tools=[balance])
        async def plan(ctx: StepContext, order: Order) -> Payment:
            await ctx.call(balance, account=order.account)
            await self._misbehave(order.note, broken=StepFailed("No plan."), flaky=OSError(), slow=None)
            note = (await ctx.ask(Wording, account=order.account)).text if order.note == "ask" else order.note
            return Payment(amount=usd(ctx.feedback.reason if ctx.feedback else order.amount), note=note)

        async def find(ctx: StepContext, payment: Payment) -> str | None:
            return self.applied.get(ctx.idempotency_key)

        async def recall(ctx: StepContext, payment: Payment, receipt: str) -> str:
            return self._apply(ctx, f"Undid: {receipt}")

        @app.effect(lookup=find, undo=recall)
        async def pay(ctx: StepContext, payment: Payment) -> str:
            receipt = self._apply(ctx, f"Paid {payment.amount}")
            await self._misbehave(payment.note, unanswered=None)
            return receipt

        references, bounds = {"account": "request.account"}, Bounds(tokens=1_000_000)
        flow = app.workflow("pay", owner="desk", input=Order, references=references, bounds=bounds)
        planned = flow.step(plan, retry=Retry(attempts=3, backoff="10m", max_backoff="10m"))
        tiers = Tiers("plan.amount", {usd(100): 0, usd(1_000): 1, usd(10_000): 2})
        flow.gate("check", subject=planned, group="risk", tiers=tiers)
        flow.step(pay, retry=QUICK)

    def _add_screen(self):
        app = self.app

        @app.skill(role="triage")
        async def screen(ctx: StepContext, name: str) -> str:
            await self._misbehave(name, unlisted=StepFailed("No such person."))
            return f"{name}: clear"

        @app.skill(role="triage", spawns=[screen])
        async def split(ctx: StepContext, listing: Listing) -> None:
            for name in (await ctx.read(listing.names)).decode().split():
                ctx.spawn(screen, name)

        @app.skill(role="triage")
        async def report(ctx: StepContext, screened: list[str]) -> File:
            return await ctx.save("report.txt", "\n".join(sorted(screened)).encode())

        flow = app.workflow("screen", owner="desk", input=Listing)
        flow.step(report, sees=[flow.step(split).spawned()])

    def _add_gated(self, name, kind, bounds=None, **gate):
        """One checker approves the request itself. The effect has no lookup."""

        async def undo(ctx: StepContext, request: kind, receipt: str) -> str:
            return self._apply(ctx, f"Undid {name}: {request}")

        async def do(ctx: StepContext, request: kind) -> str:
            receipt = self._apply(ctx, f"Did {name}: {request}")
            await self._misbehave(str(request), dropped=ConnectionError())
            return receipt

        flow = self.app.workflow(name, owner="desk", input=kind, bounds=bounds)
        flow.gate("check", subject=flow.request, group="risk", **gate)
        flow.step(self.app.effect(name=f"do-{name}", undo=undo)(do), name="do", retry=QUICK)


@dataclass
class Visit:
    page: str


@dataclass
class Visited:
    pages: list[str]


@type_subscription("visits")
class Guestbook(RoutedAgent):
    def __init__(self):
        super().__init__("Remembers each visit, in order.")
        self.pages = []

    @event
    async def on_visit(self, message: Visit, ctx: MessageContext) -> None:
        self.pages.append(message.page)

    @rpc
    async def on_visited(self, message: Visited, ctx: MessageContext) -> Visited:
        return Visited(self.pages)

    async def save_state(self):
        return {"pages": self.pages}

    async def load_state(self, state):
        self.pages = state["pages"]


async def approve(checker, run_id, choice="approve", reason="I have read it."):
    """Gives the run, once it has finished or needs a person again."""
    [gate] = await checker.list_gates(run_id)
    await checker.vote(gate.gate_id, choice, digest=gate.digest, reason=reason)
    return await checker.wait(run_id)


app = Desk().app
