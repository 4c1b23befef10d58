"""A host with past runs, a proposal that would let some of them through, and its backtest."""

from foureyes import Tiers, usd
from foureyes_agents import Draft
from foureyes_local.publishing import publish_all
from tests.backtests.drafts import draft_of
from tests.cases.office import Claim, Skills, workflow

HOSTILE = "<img src=x onerror=alert(1)>\u202e"


class Proposal:
    def __init__(self, system):
        self.system, self.skills = system, Skills()

    def flow(self, free):
        flow = workflow()
        tiers = Tiers("request.amount", {usd(free): 0, usd(10_000): 1})
        flow.gate("check", subject=flow.request, group="risk", tiers=tiers)
        flow.step(self.skills.pay)
        return flow

    async def open(self):
        """People rejected `rejected`. It proposes to raise what needs nobody from $100 to $600."""
        system = self.system
        await system.add_worker(self.skills.app, "apply")
        await system.token("acme/admin")
        await system.set_rules({"owners": {"tests": "acme/admin"}})
        self.admin, self.seconder, self.auditor, maker, checker = [
            await system.client(f"acme/{it}") for it in ("admin", "admin2", "auditor", "maker", "checker")
        ]
        await publish_all(self.admin, self.seconder, [self.flow(100).definition()])
        for payee, amount, choice in (
            ("ann", 50, None),
            ("ann@example.com", 50, None),
            (HOSTILE, 500, "approve"),
            ("Ann Lee", 600, "reject"),
        ):
            run = await (await maker.submit("case", Claim(payee=payee, amount=usd(amount)))).wait()
            for gate in await checker.list_gates(run.run_id):
                await checker.vote(gate.gate_id, choice, digest=gate.digest, reason="I know Ann Lee.")
            await maker.result(run.run_id)
        self.rejected, self.change = run.run_id, await self.admin.publish_workflow(self.flow(600))
        self.run_id, self.report = self.change.run_id, await self.tried(600, noise=True)
        return self

    def tried(self, free, **options):
        app = draft_of(self.flow(free), skills=self.skills.app.skills)
        return self.auditor.backtest(Draft(app, "case"), **options)
