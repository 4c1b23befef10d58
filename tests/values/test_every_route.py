"""Generated types, sent by every route through a real host."""

import asyncio
import random

import pytest
from autogen_core import AgentId, MessageContext, RoutedAgent, message_handler

from foureyes import App, InvalidInput, Retry, RunHandle, StepContext
from foureyes.codec import payloads
from foureyes.codec.typed import of_class
from foureyes_local import Local
from tests.values.generated import Generator

ONCE = Retry(attempts=1)
ROUTES = {"request", "tool", "tool result", "spawn", "output", "effect", "receipt", "undo", "undo's receipt"}


class Case:
    """A type, and a workflow that sends its value by each route and notes what arrives."""

    def __init__(self, app, seed, may_be_unsound):
        generator = Generator(random.Random(seed), may_be_unsound)
        self.kind, self.make = kind, make = generator.record()
        self.unsound, self.name, self.arrived = generator.unsound, f"case{seed}", {}
        arrived = self.arrived

        @app.skill(role="execute", name=f"child{seed}")
        async def child(ctx: StepContext, value: kind) -> bool:
            arrived["spawn"] = value
            return True

        async def look(ctx: StepContext, value: kind) -> kind:
            arrived["tool"] = value
            return make()

        look.__name__ = f"look{seed}"
        tool = app.tool(look)

        @app.skill(role="execute", name=f"propose{seed}", tools=[tool], spawns=[child])
        async def propose(ctx: StepContext, request: kind | str) -> kind:
            if request == "output":
                return make()
            arrived["request"] = request
            ctx.spawn(child, make())
            arrived["tool result"] = await ctx.call(tool, value=make())
            return make()

        @app.skill(role="execute", name=f"read{seed}")
        async def read(ctx: StepContext, plan: kind, receipt: kind) -> bool:
            arrived.update(output=plan, receipt=receipt)
            return True

        async def undo(ctx: StepContext, plan: kind, receipt: kind) -> bool:
            arrived.update({"undo": plan, "undo's receipt": receipt})
            return True

        @app.effect(name=f"pay{seed}", undo=undo)
        async def pay(ctx: StepContext, plan: kind) -> kind:
            arrived["effect"] = plan
            return make()

        flow = app.workflow(self.name, owner="risk", input=kind | str)
        plan = flow.step(propose, name="plan", retry=ONCE)
        flow.gate("check", subject=flow.request if seed % 2 and not self.unsound else plan, group="risk")
        flow.step(read, name="read", sees=[plan, flow.step(pay, name="pay", retry=ONCE)], retry=ONCE)


async def approve(local, run):
    assert (await run.wait()).state == "waiting", await local.client("acme/operator").list_dead_letters()
    checker = local.client("acme/checker1")
    [gate] = await checker.list_gates(run.run_id)
    await checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="Fine.")
    assert (await run.wait()).state == "finished", await local.client("acme/operator").list_dead_letters()


async def through_a_workflow(local, case):
    maker, operator = local.client("acme/maker"), local.client("acme/operator")
    if case.unsound:
        with pytest.raises(InvalidInput, match=f"(?i){case.unsound}"):
            await maker.submit(case.name, case.make())
        for route in ("output", "spawn"):
            run = await maker.submit(case.name, route)
            assert (await run.wait()).state == "blocked"
            [letter] = [it for it in await operator.list_dead_letters() if it.run_id == run.run_id]
            assert case.unsound in letter.error.lower()
            assert not await maker.list_gates(run.run_id)
        return
    run = await maker.submit(case.name, case.make())
    await approve(local, run)
    await approve(local, RunHandle((await operator.roll_back(run.run_id, reason="A test.")).run_id, operator))
    assert case.arrived == dict.fromkeys(ROUTES, case.make())


async def as_a_message(sender, receiver, case):
    kind = case.kind

    class Echo(RoutedAgent):
        @message_handler
        async def echo(self, message: kind, ctx: MessageContext) -> kind:
            case.arrived["message"] = message
            self.kept = message
            return message

        async def save_state(self):
            return {"kept": self.kept}

        async def load_state(self, state):
            self.kept = of_class(kind).read(payloads.as_text(state["kept"]))

    await Echo.register(receiver, case.name, lambda: Echo(""))
    sending = sender.send_message(case.make(), AgentId(case.name, "one"))
    if case.unsound:
        with pytest.raises(InvalidInput, match=f"(?i){case.unsound}"):
            await sending
    else:
        assert await sending == case.arrived.pop("message") == case.make()
        state = await receiver.agent_save_state(AgentId(case.name, "one"))
        assert state == {"kept": case.make()}


@pytest.mark.long
@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 120), marks=pytest.mark.slow)], ids=str)
async def test_a_value_arrives_equal_by_every_route_or_is_refused_before_anyone_votes(
    seeds, _emptied_database
):
    app = App()
    cases = [Case(app, seed, may_be_unsound=seed % 3 == 0) for seed in seeds]
    assert 3 < sum(bool(it.unsound) for it in cases) < len(cases) / 2
    async with Local(app, database_url=_emptied_database) as local:
        sender, receiver = local.durable_runtime(), local.durable_runtime(stateful=[it.name for it in cases])
        await sender.start()
        await receiver.start()
        for case in cases:
            await as_a_message(sender, receiver, case)
        await asyncio.gather(*(through_a_workflow(local, it) for it in cases))
