"""An app whose one skill runs whatever a test gives it, with a tool and a gated payment."""

from autogen_core import FunctionCall
from autogen_core.models import CreateResult, RequestUsage
from pydantic import BaseModel

from foureyes import Action, App, Money, Stale, StepContext, Tiers, usd
from foureyes.codec.payloads import as_text


class Wire(BaseModel):
    to: str
    amount: Money


def wire(amount, to="ann"):
    return Wire(to=to, amount=usd(amount))


def calling(*calls):
    """A model's reply that makes these calls, each a name and its arguments."""
    made = [FunctionCall(f"c{at}", as_text(arguments), name) for at, (name, arguments) in enumerate(calls)]
    return CreateResult(finish_reason="function_calls", content=made, usage=RequestUsage(9, 9), cached=False)


class Wires:
    """A wire needs nobody up to $100, one checker up to $1,000 and two up to $10,000."""

    def __init__(self, workflow=None, **options):
        self.app = app = App()
        self.looked_up, self.paid, self.undone = [], {}, []
        self.code = self.before_paying = self.on_lookup = None

        @app.tool
        async def balance(ctx: StepContext, account: str) -> Money:
            """What an account holds."""
            self.looked_up.append(account)
            return await self.on_lookup(account) if self.on_lookup else usd(len(self.looked_up))

        async def was_paid(ctx: StepContext, plan: Wire) -> str | None:
            return f"paid {plan.to}" if ctx.idempotency_key in self.paid else None

        async def take_back(ctx: StepContext, plan: Wire, result: str) -> str:
            self.undone.append(plan)
            return "undone"

        @app.effect(lookup=was_paid, undo=take_back)
        async def pay(ctx: StepContext, plan: Wire) -> str:
            """Send money."""
            if self.before_paying:
                await self.before_paying(plan)
            if plan.to == "closed":
                raise Stale("That account has been closed.")
            self.paid[ctx.idempotency_key] = plan
            return f"paid {plan.to}"

        tiers = Tiers("amount", {usd(100): 0, usd(1_000): 1, usd(10_000): 2})
        self.action = Action(pay, **{"group": "risk", "tiers": tiers, "expires": "24h", **options})

        @app.skill(role="execute", tools=[balance], actions=[self.action])
        async def clerk(ctx: StepContext, request: str) -> str:
            return await self.code(ctx)

        self.balance, self.pay, self.clerk = balance, pay, clerk
        self.flow = app.workflow("wires", owner="platform", **(workflow or {}))
        self.step = self.flow.step(clerk)


def spawning(count):
    """With a second step, which spawns so many more of the first."""
    wires = Wires()

    @wires.app.skill(role="execute", spawns=[wires.clerk])
    async def split(ctx: StepContext, done: str) -> str:
        for _ in range(count):
            ctx.spawn(wires.clerk, done)
        return done

    wires.flow.step(split)
    return wires


def looping(until):
    """Its step runs again, for up to three rounds, until it gives this."""
    wires = Wires()
    wires.flow.loop(wires.step, to=wires.step, when=f"clerk != '{until}'", max_rounds=3)
    return wires
