"""A bank whose wires need people by their amount, and the people around it."""

from pydantic import BaseModel

from foureyes import Action, App, Client, Money, Retry, StepContext, StepFailed, Tiers, usd, verify
from foureyes_local.relay import connect_within

TIERS = {usd(100): 0, usd(1_000): 1, usd(50_000): 2}


class Wire(BaseModel):
    to: str
    amount: Money


def wire(amount, to="ann"):
    return Wire(to=to, amount=usd(amount))


class Bank:
    def __init__(self, tiers=TIERS):
        self.app = app = App()
        self.books = {}
        """What each idempotency key did."""
        self.calls = 0

        async def find(ctx: StepContext, plan: Wire) -> str | None:
            return "Paid" if ctx.idempotency_key in self.books else None

        async def find_recall(ctx: StepContext, plan: Wire, result: str) -> str | None:
            return "Recalled" if ctx.idempotency_key in self.books else None

        async def recall(ctx: StepContext, plan: Wire, result: str) -> str:
            self.books[ctx.idempotency_key] = -plan.amount.amount
            return "Recalled"

        @app.effect(lookup=find, undo=recall, undo_lookup=find_recall)
        async def pay(ctx: StepContext, plan: Wire) -> str:
            self.calls += 1
            self.books[ctx.idempotency_key] = plan.amount.amount
            return "Paid"

        @app.effect(lookup=find)
        async def write(ctx: StepContext, plan: Wire) -> str:
            raise StepFailed("There is no address.")

        @app.effect()
        async def shred(ctx: StepContext, plan: Wire) -> str:
            self.books["shredded"] = 0
            return "Shredded"

        gated = {"group": "risk", "tiers": Tiers("amount", tiers), "may_lower": ["amount"]}

        @app.skill(role="execute", actions=[Action(pay, **gated)])
        async def clerk(ctx: StepContext, request: Wire) -> list[str]:
            return [await ctx.act(pay, request), await ctx.act(pay, request)]

        @app.skill(role="execute")
        async def fail(ctx: StepContext, request: Wire) -> Wire:
            raise StepFailed("It needs an operator.")

        def workflow(name, **options):
            flow = app.workflow(name, owner="tests", input=Wire, references={"payee": "request.to"})
            by_amount = Tiers("request.amount", tiers)
            flow.gate(
                "check",
                subject=flow.request,
                group="risk",
                tiers=by_amount,
                may_lower=["request.amount"],
                **options,
            )
            return flow

        workflow("wire").step(pay)
        workflow("shred").step(shred)
        both = workflow("both", undo_on_failure=True)
        both.step(pay)
        both.step(write, same_approval=True, retry=Retry(attempts=1))
        app.workflow("agent", owner="tests", input=Wire).step(clerk)
        app.workflow("stuck", owner="tests", input=Wire).step(fail)

    @property
    def moved(self):
        return list(self.books.values())


class Branch:
    def __init__(self, local, bank, folder):
        self.local, self.bank, self.folder = local, bank, folder

    def __getattr__(self, name):
        return self.local.client(f"acme/{name}")

    def with_key(self, name, key):
        """That person's token, with another signing key or none."""
        client = Client._on(connect_within(self.local._routes, self.local._token(f"acme/{name}")))
        self.local._exits.push_async_callback(client.close)
        client._signing_key = key
        return client

    def key_of(self, name):
        return self.local._signing_keys[f"acme/{name}"]

    async def ask(self, amount, workflow="wire", to="ann"):
        """Gives its gate, or the run if it needs nobody."""
        run = await (await self.maker.submit(workflow, wire(amount, to))).wait()
        return await self.gate_of(run.run_id) if run.state == "waiting" else run

    async def gate_of(self, run_id):
        await self.auditor.wait(run_id)
        [gate] = await self.auditor.list_gates(run_id)
        return gate

    async def vote(self, gate, by="checker1", choice="approve", **options):
        voter = getattr(self, by) if isinstance(by, str) else by
        await voter.vote(gate.gate_id, choice, digest=gate.digest, reason="I have read it.", **options)
        return await self.auditor.wait(gate.run_id)

    async def agree(self, change, by="admin2"):
        return await getattr(self, by).second(change, reason="I have read it.")

    async def records(self, run_id, event_type):
        return [it async for it in self.auditor.records(run_id) if it.event_type == event_type]

    async def refusal(self, run_id):
        """The error of the run's dead letter, which must be for want of proof."""
        assert (await self.auditor.wait(run_id)).state == "blocked"
        [letter] = [it for it in await self.operator.list_dead_letters() if it.run_id == run_id]
        assert letter.cause == "unproven", letter
        return letter.error

    async def export(self, **scope):
        await self.local.settle()
        await self.auditor.export(path := self.folder / "bundle.zip", **scope)
        return path

    def verify(self, path, **options):
        return verify(path, self.local.witness_key.read_text(), **{"trust": self.local.trust} | options)

    async def verdict(self, **scope):
        """Of a log that must have no fault."""
        verdict = self.verify(await self.export(**scope))
        assert verdict.failures == []
        return verdict
