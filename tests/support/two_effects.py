"""An app whose bank can fail before or after it applies an effect."""

from copy import copy

from foureyes import App, Money, StepContext, Tiers, usd
from tests.support.payments import QUICK, gate_of, settled, vote


class TwoEffects:
    """`refund` plans an amount, refunds it and then notifies, each behind a gate that needs nobody up to 100.

    Feedback on the plan is taken as the new amount. `before`, `after` and `lookups` hold the errors that a
    skill raises, by its name. The stored samples hold this definition, so it must not change.
    """

    def __init__(self, *, lookup=True, **options):
        self.bank, self.before, self.after, self.lookups, self.called = {}, {}, {}, {}, []
        self.app = app = App()

        @app.skill(role="execute")
        async def plan(ctx: StepContext, amount: str) -> dict[str, Money]:
            self._raise(self.before, "plan")
            return {"amount": usd(ctx.feedback.reason if ctx.feedback else amount)}

        flow = app.workflow("refund", owner="tests", **options)
        planned = flow.step(plan)
        tiers = Tiers("plan.amount", {usd(100): 0, usd(1_000): 1, usd(10_000): 2})
        for name, rounds in [("refund", 3), ("notify", 1)]:
            flow.gate(f"before_{name}", subject=planned, group="risk", tiers=tiers, max_rounds=rounds)
            flow.step(self._effect(name, lookup), retry=QUICK)

    def _raise(self, errors, name):
        if name in errors:
            # A shared error's traceback would keep a gRPC channel until exit, where gRPC cannot free it.
            raise copy(errors[name])

    def _act(self, ctx, name):
        self.called.append(name)
        self._raise(self.before, name)
        self.bank[ctx.idempotency_key] = f"{name} receipt"
        self._raise(self.after, name)
        return f"{name} receipt"

    def _effect(self, name, lookup):
        async def do(ctx: StepContext, plan: dict[str, Money]) -> str:
            return self._act(ctx, name)

        async def find(ctx: StepContext, plan: dict[str, Money]) -> str | None:
            self._raise(self.lookups, name)
            return self.bank.get(ctx.idempotency_key)

        async def undo(ctx: StepContext, plan: dict[str, Money], receipt: str) -> str:
            return self._act(ctx, f"undo {receipt}")

        return self.app.effect(name=name, lookup=find if lookup else None, undo=undo)(do)


async def ask(system, amount="50"):
    """The run, once it has finished or needs a person."""
    return await (await (await system.client("acme/maker")).submit("refund", amount)).wait()


async def ask_for(system, run, amount):
    """As the first checker, who sends the plan back."""
    await vote(system, "acme/checker1", await gate_of(system, run), "request_changes", reason=amount)
    return await settled(system, run)


async def override_plan(system, run, amount="50"):
    change = await (await system.client("acme/operator")).override(
        f"{run.run_id}.plan.1", {"amount": usd(amount)}, reason="Worked out by hand."
    )
    await (await system.client("acme/operator2")).second(change, reason="I checked.")
    return await settled(system, run)
