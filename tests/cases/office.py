"""Skills from which a test builds its own workflow, and the people around its runs in local mode."""

import asyncio
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel

from foureyes import (
    Action,
    App,
    ChildRun,
    Event,
    Form,
    GateResult,
    Money,
    Review,
    Sensitive,
    StepContext,
    Tiers,
    Timer,
    usd,
    verify,
)
from foureyes_local.publishing import publish_all
from tests.support.bundles import forged

TIERS = {usd(100): 0, usd(1_000): 1, usd(10_000): 2}


class Claim(BaseModel):
    case: str = "17"
    payee: str = "ann"
    amount: Money = usd(500)
    pay_at: datetime | None = None


class Paper(BaseModel):
    text: Annotated[str, Sensitive]


PAPER = Event("paper", Paper, expires="14d", remind="5d")
DETAILS = Form("details", Paper, group="risk", prompt="What did they say?", expires="3d")
PAUSE = Timer("pause", "1h")


class Skills:
    """`done` lists what the outside world has had done to it. `faults` has errors to raise, by effect."""

    def __init__(self):
        app = self.app = App()
        self.done, self.faults, self.faults_after, self.reviewed = [], {}, {}, []
        self.code = None
        self._by_key = {}

        @app.skill(role="execute")
        async def draft(ctx: StepContext, claim: Claim) -> Claim:
            return claim

        @app.skill(role="execute")
        async def echo(ctx: StepContext, value: Any) -> Any:
            return value

        @app.skill(role="execute")
        async def quote(ctx: StepContext, result: GateResult) -> str:
            return f"{result.outcome}: {' / '.join(result.reasons)}"

        @app.skill(role="approve")
        async def judge(ctx: StepContext, claim: Claim) -> Review:
            self.reviewed.append(claim)
            return Review(decision="approve", justification="Fine.", required_changes=[], citations=["claim"])

        self.draft, self.echo, self.quote, self.judge = draft, echo, quote, judge
        self.pay, self.book, self.write = (self._effect(it) for it in ("pay", "book", "write"))
        self.blind = self._effect("blind", has_lookup=False)
        self.notify = self._effect("notify", has_undo=False)
        paying = Action(self.pay, group="risk", tiers=Tiers("amount", TIERS), may_lower=["amount"])

        @app.skill(role="execute", waits=[PAPER, DETAILS, PAUSE], actions=[paying])
        async def clerk(ctx: StepContext, claim: Claim) -> Any:
            return await self.code(ctx)

        self.inner = ChildRun("inner", output=str)

        @app.skill(role="execute", waits=[self.inner])
        async def foreman(ctx: StepContext, claim: Claim) -> Any:
            return await self.code(ctx)

        self.clerk, self.foreman = clerk, foreman

    def _effect(self, name, *, has_lookup=True, has_undo=True):
        def do(ctx, what, claim):
            if fault := self.faults.get(what):
                raise fault
            self.done.append(result := f"{what} {claim.payee} {claim.amount.amount:.0f}")
            self._by_key[ctx.idempotency_key] = result
            if fault := self.faults_after.get(what):
                raise fault
            return result

        async def effect(ctx: StepContext, claim: Claim) -> str:
            if self.faults.get(name) is TimeoutError:
                await asyncio.Event().wait()
            return do(ctx, name, claim)

        async def undo(ctx: StepContext, claim: Claim, result: str) -> str:
            assert result.startswith(name)
            return do(ctx, f"un{name}", claim)

        async def lookup(ctx, *_):
            if fault := self.faults.get(f"look up {name}"):
                raise fault
            return self._by_key.get(ctx.idempotency_key)

        lookups = {"lookup": lookup, "undo_lookup": lookup} if has_lookup else {}
        return self.app.effect(name=name, undo=undo if has_undo else None, **lookups)(effect)


def workflow(name="case", **options):
    return App().workflow(
        name, **{"owner": "tests", "input": Claim, "references": {"case": "request.case"}} | options
    )


class Office:
    def __init__(self, local, skills, folder):
        self.local, self.skills, self.folder = local, skills, folder
        self.maker, self.operator, self.auditor = map(self.client, ("maker", "operator", "auditor"))

    def client(self, name, **options):
        return self.local.client(f"acme/{name}", **options)

    async def publish(self, *flows):
        await publish_all(self.client("admin"), self.client("admin2"), [it.definition() for it in flows])

    async def start(self, flow="case", **claim):
        """Publishes the workflow, unless it is given by its name. Gives the run once it is at rest."""
        if not isinstance(flow, str):
            await self.publish(flow)
        self.run_id = (await self.maker.submit(getattr(flow, "name", flow), Claim(**claim))).run_id
        return await self.rest()

    async def rest(self, run_id=None):
        await self.maker.wait(run_id or self.run_id)
        return await self.maker.get_run(run_id or self.run_id)

    async def gate(self, run_id=None):
        await self.maker.wait(run_id or self.run_id)
        [gate] = await self.maker.list_gates(run_id or self.run_id)
        return gate

    async def vote(self, by="checker1", choice="approve", reason="In order.", run_id=None, **options):
        gate = await self.gate(run_id)
        return await self.client(by).vote(gate.gate_id, choice, digest=gate.digest, reason=reason, **options)

    async def records(self, event_type, run_id=None):
        return [it async for it in self.auditor.records(run_id or self.run_id) if it.event_type == event_type]

    async def erase(self, **what):
        await self.local.set_rules({"retention_days": 0})
        await self.local.settle()
        await self.client("admin2").second(
            await self.client("admin").erase(**what, reason="Asked."), reason="Yes."
        )

    async def ending(self, run_id=None):
        """Its stop reason and output, once it has been replayed and explained, and the log verified."""
        run = await self.maker.result(run_id or self.run_id)
        assert (await self.client("auditor", unmask=True).replay(run.run_id)).difference is None
        assert not [it for it in await self.auditor.explain(run.run_id) if "caused the record" in it.text]
        await self.auditor.export(bundle := self.folder / "all.zip")
        self.verdict = verify(bundle, self.local.witness_key.read_text())
        assert self.verdict.failures == []
        return run.stop_reason, run.output

    def check_forgeries(self, forgeries):
        """Each is a change to the bundle that `ending` exported, with the one rule that it must break."""
        key = self.local.witness_key

        def rules(change):
            def from_the_run_on(records):
                first = next(at for at, it in enumerate(records) if it["run_id"] == self.run_id)
                return records[:first] + change(records[first:])

            verdict = verify(forged(self.folder / "all.zip", key.parent, from_the_run_on), key.read_text())
            return " ".join(sorted({it.rule for it in verdict.failures}))

        assert rules(lambda records: records) == ""
        broken = {name: rules(change) for name, (change, _) in forgeries.items()}
        assert broken == {name: rule for name, (_, rule) in forgeries.items()}
