"""A step that was cut short is given its recorded answers, and one that failed by itself asks afresh."""

import asyncio
import itertools
import uuid
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from autogen_core.models import UserMessage
from pydantic import BaseModel, Field
from pydantic_core import to_json

from foureyes import Bounds, usd
from foureyes.codec.sets import with_sets_sorted
from foureyes.errors import RetryLater
from tests.support.system import until
from tests.support.wires import Wires, calling, wire


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setattr("foureyes.skills.calls._CATCH_UP_TICKS", 30)


class Said(BaseModel):
    text: str


async def say(ctx, text):
    return (await ctx.model_client.create([UserMessage(content=text, source="user")])).content


async def test_d1_calls_that_finish_in_another_order_each_get_their_own_answer(desk, wires):
    async def later(ctx, account, seconds):
        await asyncio.sleep(seconds)
        return (await ctx.call(wires.balance, account=account)).amount

    async def code(ctx):
        delays = [0, 0.02] if ctx.attempt == 1 else [0.02, 0]
        found = await asyncio.gather(*(later(ctx, *it) for it in zip("ab", delays, strict=True)))
        return f"{found[0]} {found[1]} {await ctx.act(wires.pay, wire(50))}"

    await desk.start(code)
    assert (await desk.ending(), wires.looked_up) == (("completed", "1.00 2.00 paid ann"), ["a", "b"])


@pytest.mark.long
@pytest.mark.parametrize("is_drill", [False, True])
async def test_d3_one_reply_mixes_free_and_gated_calls(desk, wires, is_drill):
    if is_drill:
        desk.local.interrupt_steps()
    pay = [("pay", wire(500, to).model_dump(mode="json")) for to in ("ann", "bob")]
    reply = calling(pay[0], ("balance", {"account": "a"}), pay[1], ("nonsense", {}))
    model = desk.local.script("execute", reply, Said(text="Done."))

    async def code(ctx):
        return (await ctx.ask(Said, task="Pay.")).text

    await desk.start(code)
    ann, bob = await desk.gates()
    await desk.vote(bob, "reject", "Not him.")
    await desk.vote(ann)
    assert await desk.ending() == ("completed", "Done.")
    [_, last] = model.create_calls
    told = [it.content for it in last["messages"][-1].content]
    assert (told[0], told[2]) == ('"paid ann"', "Not done (rejected): Not him.")
    assert (wires.looked_up, len(await desk.events("tool.refused"))) == (["a"], 1)


async def test_d4_an_action_within_a_tool_is_not_asked_for_again_once_that_tool_has_finished(desk, wires):
    contexts = []

    async def nested(_):
        await contexts[-1].act(wires.pay, wire(50))
        return usd(7)

    async def code(ctx):
        contexts.append(ctx)
        found = await ctx.call(wires.balance, account="a")
        return f"{found.amount} {await ctx.act(wires.pay, wire(50))}"

    wires.on_lookup = nested
    await desk.start(code)
    assert (await desk.ending(), len(wires.paid), len(contexts)) == (("completed", "7.00 paid ann"), 2, 3)


@pytest.mark.long
@pytest.mark.parametrize("varies", ["prompt", "plan", "ending"])
async def test_d6_code_that_diverges_is_a_dead_letter_and_asks_for_nothing_more(desk, wires, varies):
    model, clock = desk.local.script("execute", "One.", "Two."), itertools.count(1)

    async def code(ctx):
        now = next(clock)
        await say(ctx, f"It is {now if varies == 'prompt' else 1} o'clock.")
        if varies == "ending" and now > 1:
            return "Nothing was paid."
        try:
            return await ctx.act(wires.pay, wire(now if varies == "plan" else 1))
        except Exception:
            return "It caught that."

    await desk.start(code)
    shown = {
        "prompt": "It is 2 o'clock",
        "plan": '"amount":"2.00"',
        "ending": "did not come again to the action 'pay'",
    }
    letter = await desk.dead_letter()
    assert "diverged" in letter.error and shown[varies] in letter.error
    assert (len(wires.paid), len(model.create_calls)) == (1, 1)

    clock = itertools.repeat(1)
    await desk.operator.redrive(letter.id)
    assert (await desk.ending(), len(wires.paid)) == (("completed", "paid ann"), 1)


async def test_d6_the_test_kit_shows_a_prompt_that_holds_the_time_though_there_is_no_action(desk):
    desk.local.interrupt_steps()
    desk.local.script("execute", "One.", "Two.")
    await desk.start(lambda ctx: say(ctx, f"Now is {datetime.now(UTC)}."))
    assert "It differs from a model call in record" in (await desk.dead_letter()).error


async def test_the_time_and_a_random_id_are_the_same_in_every_attempt(desk):
    desk.local.interrupt_steps()
    model, seen = desk.local.script("execute", "One."), set()

    def new_id() -> uuid.UUID:
        return uuid.uuid4()

    async def code(ctx):
        seen.add(values := (await ctx.now(), await ctx.once("id", new_id), await ctx.once("id", uuid.uuid4)))
        return await say(ctx, str(values))

    await desk.start(code)
    assert (await desk.ending(), len(model.create_calls)) == (("completed", "One."), 1)
    [values] = seen
    assert [type(it) for it in values] == [datetime, uuid.UUID, str] and str(values[1]) != values[2]


async def test_a_tools_error_is_raised_again_as_its_own_class(desk, wires):
    async def missing(account):
        raise KeyError(account)

    async def code(ctx):
        try:
            await ctx.call(wires.balance, account="a")
        except KeyError as error:
            return f"{error} {await ctx.act(wires.pay, wire(50))}"

    wires.on_lookup = missing
    await desk.start(code)
    assert (await desk.ending(), wires.looked_up) == (("completed", "'a' paid ann"), ["a"])


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__("Declined.")
        self.code = code


async def test_a_tool_whose_error_cannot_be_made_again_is_run_again(desk, wires):
    async def decline(_):
        raise Declined(code=51)

    async def code(ctx):
        try:
            await ctx.call(wires.balance, account="a")
        except Declined as error:
            return f"{error.code} {await ctx.act(wires.pay, wire(50))}"

    wires.on_lookup = decline
    await desk.start(code)
    assert (await desk.ending(), wires.looked_up) == (("completed", "51 paid ann"), ["a", "a"])


async def test_calls_side_by_side_are_answered_in_their_first_order(desk, wires):
    async def code(ctx):
        order = []

        async def look_up(account):
            await ctx.call(wires.balance, account=account)
            order.append(account)

        await asyncio.gather(look_up("slow"), look_up("quick"))
        return await ctx.act(wires.pay, wire(50, " ".join(order)))

    wires.on_lookup = lambda account: asyncio.sleep(0.1 * (account == "slow"), usd(1))
    await desk.start(code)
    assert await desk.ending() == ("completed", "paid quick slow")


async def test_a_refusal_that_cancels_other_tasks_comes_after_they_have_reached_their_actions(desk, wires):
    async def later(ctx):
        await asyncio.sleep(0.01)
        await ctx.act(wires.pay, wire(50))

    async def code(ctx):
        with suppress(ExceptionGroup):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(ctx.act(wires.pay, wire(10_001)))
                tasks.create_task(later(ctx))
        return "One was refused."

    await desk.start(code)
    assert (await desk.ending(), len(wires.paid)) == (("completed", "One was refused."), 1)


async def test_a_step_that_polls_for_its_action_still_parks(desk, wires, monkeypatch):
    monkeypatch.setattr("foureyes.skills.calls._BUSY_TICKS", 10)

    async def code(ctx):
        paying = asyncio.create_task(ctx.act(wires.pay, wire(50)))
        while not paying.done():
            await ctx.call(wires.balance, account="a")
        return paying.result()

    await desk.start(code)
    assert await desk.ending() == ("completed", "paid ann")


async def test_once_refuses_a_call_within_it_before_anything_is_asked_for(desk, wires):
    await desk.start(lambda ctx: ctx.once("paid", lambda: ctx.act(wires.pay, wire(50))))
    assert ("must make no call" in (await desk.dead_letter()).error, wires.paid) == (True, {})


def test_sets_are_written_in_one_order_and_lists_in_their_own():
    class Tagged(BaseModel):
        tags: set[str] = Field(serialization_alias="labels")
        parts: list[frozenset[int]]
        order: list[str]

    value = Tagged(tags=set("zyxwv"), parts=[frozenset([8, 1])], order=["b", "a"])
    assert with_sets_sorted(to_json(value), value) == (
        b'{"labels":["v","w","x","y","z"],"parts":[[1,8]],"order":["b","a"]}'
    )


async def test_a_tool_whose_result_misses_its_type_is_run_again_and_not_given_another_value(desk, wires):
    async def code(ctx):
        found = await ctx.call(wires.balance, account="a")
        return f"{found} {await ctx.act(wires.pay, wire(50))}"

    wires.on_lookup = lambda _: asyncio.sleep(0, (1, 2))
    await desk.start(code)
    assert (await desk.ending(), wires.looked_up) == (("completed", "(1, 2) paid ann"), ["a", "a"])


@pytest.mark.long
@pytest.mark.parametrize(("error", "last"), [(RetryLater("Busy."), "Two."), (ValueError("Bad."), "Three.")])
async def test_an_outage_keeps_the_answers_and_a_skills_own_failure_those_before_its_last_action(
    desk, wires, error, last
):
    desk.local.script("execute", "One.", "Two.", "Three.")

    async def code(ctx):
        said = [await say(ctx, "a"), await ctx.act(wires.pay, wire(50)), await say(ctx, "b")]
        if ctx.attempt == 2:
            raise error
        return " ".join(said)

    wires.code = code
    desk.run = await desk.maker.submit("wires", "Pay.")
    await until(lambda: desk.events("step.retried"))
    await desk.local.advance(seconds=1)
    assert (await desk.ending(), len(wires.paid)) == (("completed", f"One. paid ann {last}"), 1)


@pytest.mark.long
@pytest.mark.parametrize("wires", [Wires({"bounds": Bounds(tokens=2_000)})])
async def test_a_recorded_answer_costs_no_budget_and_a_wait_no_attempt(desk, wires):
    desk.local.script("execute", "One.")

    async def code(ctx):
        await say(ctx, "a")
        for _ in range(6):
            await ctx.act(wires.pay, wire(1))
        if ctx.attempt == 7:
            raise ValueError("Once.")
        return "Done."

    wires.code = code
    desk.run = await desk.maker.submit("wires", "Pay.")
    await until(lambda: desk.events("step.retried"))
    await desk.local.advance(seconds=1)
    assert await desk.ending() == ("completed", "Done.")
    assert len(await desk.events("budget.reserved")) == 1


@pytest.mark.long
@pytest.mark.parametrize("cut", ["lost", "halt", "drain"])
async def test_no_tool_is_run_again_after_a_lost_worker_a_halt_or_a_drain(system, wires, cut):
    is_stuck = asyncio.Event()

    async def code(ctx):
        found = [(await ctx.call(wires.balance, account=it)).amount for it in "aab"]
        if ctx.attempt == 1:
            await ctx.now()  # so that the last tool's end has been committed too
            is_stuck.set()
            await asyncio.Event().wait()
        return " ".join(map(str, found))

    wires.code = code
    await system.publish(wires.app)
    maker, operator = await system.client("acme/maker"), await system.client("acme/operator")
    async with system.worker(wires.app, "execute") as first:
        run = await maker.submit("wires", "Look.")
        await is_stuck.wait()
        if cut == "lost":
            await system.host.skip(seconds=5)
        elif cut == "halt":
            await operator.halt(reason="A check.")
            if change := await operator.unhalt(reason="Done."):
                await (await system.client("acme/operator2")).second(change, reason="Done.")
        else:
            await first.close(0)
        await system.add_worker(wires.app, "execute")
        assert ((await run.result()).output, wires.looked_up) == ("1.00 2.00 3.00", list("aab"))


async def test_a_step_does_not_resume_on_an_answer_that_was_altered(desk, wires, _foureyes_database):
    async def code(ctx):
        await ctx.call(wires.balance, account="a")
        return await ctx.act(wires.pay, wire(500))

    await desk.start(code)
    [finished] = await desk.events("tool.finished")
    prefix = finished.fields["payload_digest"][:20]
    await desk.local._core.database.run("DELETE FROM payloads WHERE prefix = $1", prefix)
    await desk.vote()
    assert f"record {finished.seq} is altered" in (await desk.dead_letter()).error
