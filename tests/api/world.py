"""A tenant with a workflow for each thing that a caller can meet."""

from typing import Any

from foureyes import Retry, StepFailed, Tiers, usd
from foureyes_local.publishing import publish_all
from tests.cases.office import DETAILS, PAPER, TIERS, Claim, Skills, workflow


def _flows(skills):
    def paying(name, effect, **options):
        flow = workflow(name)
        tiers = Tiers("request.amount", TIERS)
        flow.gate("check", subject=flow.request, group="risk", tiers=tiers, may_lower=["request.amount"])
        flow.step(effect, **options)
        return flow

    echo, waiting = workflow("echo", input=Any, references={}), workflow("waiting")
    asking, failing = workflow("asking"), workflow("failing")
    echo.step(skills.echo)
    waiting.wait(PAPER)
    asking.wait(DETAILS)
    failing.step(skills.clerk)
    blind = paying("blind", skills.blind, retry=Retry(attempts=1))
    return [paying("refund", skills.pay), blind, echo, waiting, asking, failing]


async def _fail(ctx):
    raise StepFailed("It cannot be done.")


class World:
    def __init__(self, system, folder):
        self.system, self.skills, self._folder = system, Skills(), folder
        self.skills.code, self.skills.faults["blind"] = _fail, ConnectionResetError()

    async def open(self):
        await self.system.deploy(self.skills.app)
        await self.system.set_rules({"owners": {"tests": "acme/admin"}})
        self.admins = [await self.system.client(f"acme/{it}") for it in ("admin", "admin2")]
        await publish_all(*self.admins, [it.definition() for it in _flows(self.skills)])
        self.maker = await self.system.client("acme/maker")
        return self

    async def start(self, name, request=None, **claim):
        """Gives its id, once it is at rest."""
        run = await self.maker.submit(name, request or Claim(**claim))
        return (await run.wait()).run_id

    async def gate(self, **claim):
        [gate] = await self.maker.list_gates(await self.start("refund", **claim))
        return gate

    async def one_of_each(self):
        """The names of things that exist, by the parameters that take them."""
        operator, gate = await self.system.client("acme/operator"), await self.gate()
        (path := self._folder / "note.txt").write_text("A note.")
        file = await self.maker.upload(path)
        await self.start("echo", file)
        [form] = await self.maker.list_forms(await self.start("asking"))
        await self.start("waiting", case="18")
        for name in ("failing", "failing", "blind"):
            await self.start(name, amount=usd(50))
        redriven, overridden, unknown = sorted(it.id for it in await operator.list_dead_letters())
        await operator.cancel(unknown.partition(".")[0], reason="So that its effect can be settled.")
        terms = {"cron": "0 0 1 1 *", "zone": "UTC", "owner": "acme/maker"}
        change = await self.admins[0].set_schedule("refund", "echo", "Close the year.", **terms)
        await self.admins[1].second(change, reason="Agreed.")
        (echo := workflow("echo")).step(self.skills.echo)
        return {
            "publication_id": (await self.admins[0].publish_workflow(echo)).run_id,
            "run_id": await self.start("waiting"),
            "paid_run_id": await self.start("refund", amount=usd(50)),
            "gate_id": gate.gate_id,
            "digest": gate.digest,
            "form_id": form.form_id,
            "file_sha256": file.file_sha256,
            "dead_letter_id": redriven,
            "step_id": overridden,
            "effect_id": unknown,
            "name": "refund",
        }
