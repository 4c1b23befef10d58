"""Whoever may read an action's gate sees what led to it, masked, and never a prompt."""

from typing import Annotated

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core.models import UserMessage
from pydantic import BaseModel

from foureyes import Action, ActionRefused, App, NotFound, Sensitive, StepContext, StepFailed, limits
from tests.support.wires import Wires, calling, looping, wire

CARD = "4111 1111 1111 1111"


class Said(BaseModel):
    text: str


def brief(turns):
    return [(it.kind, it.name, it.outcome) for it in turns]


async def say(ctx, prompt="A secret prompt."):
    return (await ctx.model_client.create([UserMessage(content=prompt, source="user")])).content


async def two_payments(desk):
    pay = [("pay", wire(500, to).model_dump(mode="json")) for to in ("ann", "bob")]
    first = calling(("balance", {"account": "a"}), ("nonsense", {}))
    first.thought = f"I will look at {CARD} first."
    desk.local.script("execute", first, calling(*pay), Said(text="Done."))

    async def code(ctx):
        return (await ctx.ask(Said, task="A secret prompt.")).text

    await desk.start(code)
    return await desk.gates()


async def test_a_gate_has_its_action_and_all_that_the_agent_said_and_did_but_no_prompt(desk):
    ann, bob = await two_payments(desk)
    assert (ann.action, ann.asked_by, ann.repeats) == ("pay", f"{ann.run_id}.clerk.1", None)
    said, looked, refused, *asked = ann.conversation
    assert (said.content, ann.is_masked) == ("I will look at [card ending 1111] first.", True)
    assert (looked.name, looked.content, looked.result["amount"]) == ("balance", {"account": "a"}, "1.00")
    assert (refused.outcome, refused.detail) == ("refused", "unknown_tool")
    assert [(it.gate_id, it.content) for it in asked] == [(it.gate_id, it.subject) for it in (ann, bob)]
    assert not ann.is_conversation_cut

    checker = desk.local.client("acme/checker1", unmask=True)
    [whole, _] = await checker.inbox()
    assert CARD in whole.conversation[0].content and "secret" not in repr(whole)
    assert [(it.action, it.conversation) for it in await checker.inbox(brief=True)] == [("pay", ())] * 2
    with pytest.raises(NotFound):
        await desk.local.client("globex/checker1").conversation(ann.run_id)


@pytest.mark.long
async def test_each_action_shows_its_outcome_as_soon_as_it_has_one(desk):
    ann, bob = await two_payments(desk)
    await desk.vote(ann)
    await desk.local.settle()
    [bob] = await desk.gates()
    paid = bob.conversation[-2]
    assert (paid.outcome, paid.result, paid.approvers) == ("applied", "paid ann", ("acme/checker1",))
    await desk.vote(bob, "request_changes", "Less.")
    await desk.ending()
    *_, again, refused, last = await desk.maker.conversation(bob.run_id)
    assert (again.effect_id, again.result) == (paid.effect_id, "paid ann")
    assert (refused.outcome, refused.result) == ("changes_requested", {"reason": "Less."})
    assert (last.kind, last.content) == ("said", '{"text":"Done."}')
    steps = (await desk.maker.get_run(bob.run_id)).steps
    assert [it.asked_by for it in steps] == [None, *[bob.asked_by] * 3]


async def test_a_cancelled_run_and_a_failed_attempt_are_told_as_they_were(desk, wires):
    desk.local.script("execute", "First.", "Second.")

    async def code(ctx):
        if await say(ctx) == "First.":
            raise StepFailed("No.")
        return await ctx.act(wires.pay, wire(500))

    await desk.start(code)
    await desk.operator.redrive((await desk.dead_letter()).id)
    await desk.gates()
    await desk.operator.cancel(desk.run.run_id, reason="No.")
    said = ("said", None, None)
    told = brief(await desk.maker.conversation(desk.run.run_id))
    assert told == [said, ("restart", None, None), said, ("action", "pay", "withdrawn")]


@pytest.mark.parametrize("wires", [looping(until="paid bob")])
async def test_a_gate_that_repeats_an_effect_shows_the_first(desk, wires):
    await desk.start(lambda ctx: ctx.act(wires.pay, wire(50, ["ann", "bob"][ctx.round - 1])))
    [gate], [first] = await desk.gates(), wires.paid
    assert gate.repeats == gate.repeated.effect_id == first
    assert (gate.repeated.content["to"], gate.repeated.result) == ("ann", "paid ann")
    assert [it.content["to"] for it in gate.conversation] == ["bob"]
    told = " ".join(it.text for it in await desk.maker.explain(gate.run_id, brief=True))
    assert "because it repeats an effect. An earlier round had applied the same effect, as 'pay-3'" in told


def _with_a_plain_step():
    wires = Wires()

    @wires.app.skill(role="execute", tools=[wires.balance])
    async def plain(ctx: StepContext, done: str) -> str:
        await ctx.call(wires.balance, account="b")
        return await say(ctx)

    wires.flow.step(plain)
    return wires


@pytest.mark.parametrize("wires", [_with_a_plain_step()])
async def test_the_calls_of_a_step_with_no_actions_stay_for_auditors(desk, wires):
    desk.local.script("execute", "Mine.", "Not yours.")
    await desk.start(say)
    await desk.ending()
    assert [it.content for it in await desk.maker.conversation(desk.run.run_id)] == ["Mine."]
    assert await desk.maker.conversation(desk.run.run_id, f"{desk.run.run_id}.plain.1") == []


@pytest.mark.long
@pytest.mark.parametrize(
    ("limit", "value", "shown"),
    [
        ("GATE_RECORDS", 3, ["Last."]),
        ("GATE_CONVERSATION_BYTES", 10_000, ["Last."]),
        ("BRIEF_BYTES", 10_000, ["First.", None, "Last."]),
    ],
)
async def test_a_gate_says_when_its_conversation_is_cut(desk, wires, monkeypatch, limit, value, shown):
    desk.local.script("execute", *(words := ["First.", "long " * 4_000, "Last."]))

    async def code(ctx):
        for _ in words:
            await say(ctx)
        return await ctx.act(wires.pay, wire(500))

    await desk.start(code)
    monkeypatch.setattr(limits, limit, value)
    [gate] = await desk.gates()
    assert ([it.content for it in gate.conversation[:-1]], gate.is_conversation_cut) == (shown, True)
    assert [it.content for it in await desk.maker.conversation(gate.run_id)][:-1] == words


async def test_gates_and_conversations_that_pass_a_frame_come_whole_in_pages(desk, monkeypatch):
    gates = await two_payments(desk)
    turns = await desk.maker.conversation(desk.run.run_id)
    for where, value in (
        ("foureyes.limits.FRAME_BYTES", 1_000),
        ("foureyes_host.audit.conversations.PAGE", 2),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(where, value)
            assert await desk.maker.conversation(desk.run.run_id) == turns
            assert [(it, list(it.conversation)) for it in await desk.gates()] == [(it, turns) for it in gates]


async def test_a_result_that_was_altered_in_the_database_is_withheld_and_marked(desk):
    await two_payments(desk)
    [digest] = [it.fields["payload_digest"] for it in await desk.events("tool.finished")]
    await desk.local._core.database.run(f"UPDATE payloads SET salt = 'x' WHERE prefix = '{digest[:20]}'")
    looked = (await desk.gates())[0].conversation[1]
    assert (looked.result, looked.is_altered) == (None, True)


def _with_a_team():
    wires = Wires()

    def build(ctx):
        agents = [AssistantAgent(it, ctx.model_client) for it in ("front", "back")]
        return RoundRobinGroupChat(agents, max_turns=3)

    team = wires.app.agent("team", role="execute", build=build, tools=[wires.balance], actions=[wires.action])
    wires.app.workflow("team", owner="platform").step(team)
    return wires


@pytest.mark.long
@pytest.mark.parametrize("wires", [_with_a_team()])
async def test_a_teams_words_are_told_once_with_who_said_them(desk):
    look = calling(("balance", {"account": "a"}))
    look.thought = "I will look."
    desk.local.script("execute", look, "It is enough.", calling(("pay", wire(500).model_dump(mode="json"))))
    desk.run = await desk.maker.submit("team", "Pay them.")
    await desk.vote()
    await desk.ending()
    assert [(it.name, it.content, it.result) for it in await desk.maker.conversation(desk.run.run_id)] == [
        ("front", "I will look.", None),
        ("balance", {"account": "a"}, {"amount": "1.00", "currency": "USD"}),
        ("back", "It is enough.", None),
        ("pay", wire(500).model_dump(mode="json"), "paid ann"),
    ]


class Letter(BaseModel):
    to: Annotated[str, Sensitive]
    copies: int


class TestPersonalData:
    @pytest.fixture
    def foureyes_app(self):
        app, self.heard = App(), []

        @app.tool
        async def find(ctx: StepContext) -> str:
            return "Zebedee"

        @app.effect()
        async def post(ctx: StepContext, plan: Letter) -> Letter:
            return plan

        @app.skill(role="execute", tools=[find], actions=[Action(post, group="risk")])
        async def write(ctx: StepContext, request: str) -> str:
            found = [await ctx.call(find), await ctx.once("name", lambda: "Zebedee"), await say(ctx)]
            try:
                await ctx.act(post, Letter(to=found[0], copies=9))
            except ActionRefused as refusal:
                found.append(refusal.reason)
            self.heard = [*found, (await ctx.act(post, Letter(to=found[0], copies=1))).to]
            return "Sent."

        app.workflow("wires", owner="platform").step(write)
        return app

    async def everything(self, desk, client):
        run_id = desk.run.run_id
        found = [await client.list_gates(run_id), await client.conversation(run_id)]
        found += [await client.get_step(it.id) for it in (await client.get_run(run_id)).steps]
        found += [it async for it in client.story(run_id, follow=False)]
        found += await client.explain(run_id, brief=True)
        if client is not desk.maker:
            found += [*await client.explain(run_id), *[it async for it in client.records(run_id)]]
        return repr(found)

    async def refused_once(self, desk):
        desk.local.script("execute", "Write to Zebedee.")
        await desk.start(None)
        await desk.vote(choice="reject", reason=f"Not to {CARD}.")
        return (await desk.gates())[0]

    async def test_readers_see_it_masked_and_the_step_resumes_on_what_was_said(self, desk):
        gate = await self.refused_once(desk)
        assert (gate.subject, gate.is_masked) == ({"to": "[masked]", "copies": 1}, True)
        found, said, refused, _ = gate.conversation
        assert (found.result, said.content) == ("[masked]", "[masked]")
        assert refused.result == {"reason": "Not to [card ending 1111]."}
        await desk.vote(gate)
        await desk.run.result()
        assert self.heard == ["Zebedee", "Zebedee", "Write to Zebedee.", f"Not to {CARD}.", "Zebedee"]
        for reader in (desk.maker, desk.auditor):
            assert "Zebedee" not in (seen := await self.everything(desk, reader)) and CARD not in seen
        whole = await desk.local.client("acme/checker1", unmask=True).conversation(gate.run_id)
        assert [whole[1].content, whole[-1].result["to"]] == ["Write to Zebedee.", "Zebedee"]

    async def test_an_erasure_leaves_only_what_happened(self, desk):
        await desk.vote(await self.refused_once(desk))
        await desk.run.result()
        await desk.local.settle()
        unmasking = desk.local.client("acme/auditor", unmask=True)
        assert "Zebedee" in await self.everything(desk, unmasking)
        await desk.local.advance(days=185)
        change = await desk.local.client("acme/admin").erase(run_id=desk.run.run_id, reason="Asked for.")
        await desk.local.client("acme/admin2").second(change, reason="Agreed.")
        assert "Zebedee" not in (seen := await self.everything(desk, unmasking)) and CARD not in seen
        turns = await unmasking.conversation(desk.run.run_id)
        assert brief(turns)[-2:] == [("action", "post", "rejected"), ("action", "post", "applied")]
        assert {(it.content, it.result, it.is_partial) for it in turns} == {(None, None, True)}


@pytest.mark.long
async def test_a_conversation_and_its_model_calls_read_the_same_once_archived(desk):
    await desk.local.set_rules({"archive_after": "1m"})
    for gate in await two_payments(desk):
        await desk.vote(gate)
    await desk.ending()
    await desk.local.settle()
    run_id, reader = desk.run.run_id, desk.local.client("acme/auditor", unmask=True)

    async def read():
        records = [it async for it in reader.records(run_id)]
        return records, await desk.maker.conversation(run_id), await desk.maker.get_run(run_id)

    before = await read()
    await desk.local.advance(minutes=3)
    assert (after := await read()) == before
    assert after[-1].archive
