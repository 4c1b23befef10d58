"""A step asks for effects, waits with no worker, and is told how each ended."""

import asyncio
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import date
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field

from foureyes import (
    Action,
    ActionRefused,
    App,
    Conflict,
    InvalidInput,
    NotFound,
    Refused,
    RunHandle,
    StepContext,
    StepFailed,
)
from tests.support.system import until
from tests.support.wires import Wires, looping, spawning, wire


def paying(wires, *plans, together=False):
    async def one(ctx, plan):
        try:
            return await ctx.act(wires.pay, plan)
        except ActionRefused as refusal:
            return f"{refusal.outcome}: {refusal.reason}"

    async def code(ctx):
        if together:
            return " | ".join(await asyncio.gather(*(one(ctx, it) for it in plans)))
        return " | ".join([await one(ctx, it) for it in plans])

    return code


async def test_an_action_runs_once_its_tier_has_approved_its_exact_arguments(desk, wires):
    assert (await desk.start(paying(wires, wire(5_000)))).state == "waiting"
    [gate] = await desk.gates()
    assert (gate.subject, gate.request, gate.quorum) == (wire(5_000).model_dump(mode="json"), "Pay them.", 2)
    assert not await desk.local._core.database.run(
        "SELECT FROM deliveries WHERE run_id > '' AND state <> 'held'"
    )
    with pytest.raises(Refused):
        await desk.vote(by="maker")
    await desk.vote()
    assert not wires.paid
    await desk.vote(by="checker2")
    assert await desk.ending() == ("completed", "paid ann")
    assert list(wires.paid.values()) == [wire(5_000)]


async def test_d2_two_requests_with_the_same_arguments_are_decided_apart(desk, wires):
    await desk.start(paying(wires, wire(500), wire(500), wire(600, "bob"), together=True))
    first, second, third = await desk.gates()
    await desk.vote(third)
    await until(lambda: wires.paid)
    await desk.vote(first, "reject", "Once is enough.")
    await desk.vote(second)
    assert await desk.ending() == ("completed", "rejected: Once is enough. | paid ann | paid bob")
    assert len(wires.paid) == 2


@pytest.mark.long
@pytest.mark.parametrize(
    ("plan", "told"),
    [
        (wire(50), "paid ann"),
        (wire(50, "closed"), "stale: That account has been closed."),
        (wire(10_001), "not_allowed: `subject.amount` is above"),
        (wire(-1), "not_allowed: `subject.amount` is not an amount of zero or more"),
    ],
)
async def test_a_request_that_no_person_decides_is_answered_too(desk, wires, plan, told):
    await desk.start(paying(wires, plan))
    assert (await desk.ending())[1].startswith(told)
    assert len(wires.paid) == told.startswith("paid")


@pytest.mark.long
@pytest.mark.parametrize("how", ["reject", "request_changes", "expired"])
async def test_after_a_refusal_even_the_tier_that_needs_nobody_needs_a_person(desk, wires, how):
    await desk.start(paying(wires, wire(500), wire(50)))
    await (desk.local.advance(hours=25) if how == "expired" else desk.vote(choice=how, reason="Less."))
    [gate] = await desk.gates()
    assert (gate.subject["amount"]["amount"], gate.quorum, wires.paid) == ("50.00", 1, {})
    await desk.vote(by="checker2")
    told = {"reject": "rejected: Less.", "request_changes": "changes_requested: Less."}.get(how, "expired: ")
    output = (await desk.ending())[1]
    assert output.startswith(told) and output.endswith("paid ann")


async def test_an_approval_that_lapses_under_a_halt_applies_nothing(desk, wires):
    await desk.start(paying(wires, wire(500)))
    await desk.operator.halt(reason="A check.")
    await desk.vote()
    await desk.local.advance(hours=25)
    if change := await desk.operator.unhalt(reason="Done."):
        await desk.local.client("acme/operator2").second(change, reason="Done.")
    assert "lapsed before it was used" in (await desk.ending())[1]
    assert not wires.paid


@pytest.mark.parametrize("wires", [Wires(max_rounds=2)])
async def test_d8_a_step_that_keeps_asking_for_what_was_refused_ends_its_run(desk, wires):
    await desk.start(paying(wires, *[wire(500)] * 9))
    for _ in range(2):
        await desk.vote(choice="reject")
    assert (await desk.ending())[0] == "max_rounds"


@pytest.mark.long
@pytest.mark.parametrize("caught", [Exception, BaseException])
async def test_d9_a_step_parks_whatever_it_catches(desk, wires, caught):
    cleaned = []

    async def code(ctx):
        try:
            with suppress(caught):
                return await ctx.act(wires.pay, wire(500))
            return "It went on without."
        finally:
            cleaned.append(ctx.attempt)

    assert ((await desk.start(code)).state, cleaned) == ("waiting", [1])
    await desk.vote()
    assert await desk.ending() == ("completed", "paid ann")


async def test_a_plain_function_acts_through_sync(desk, wires):
    await desk.start(lambda ctx: asyncio.to_thread(lambda: ctx.sync(ctx.act(wires.pay, wire(500)))))
    await desk.vote()
    assert await desk.ending() == ("completed", "paid ann")


async def test_cancelling_withdraws_open_gates_and_waits_for_an_effect_that_has_started(desk, wires):
    started, release = asyncio.Event(), asyncio.Event()
    wires.before_paying = lambda _: started.set() or release.wait()
    await desk.start(paying(wires, wire(500), wire(600, "bob"), together=True))
    first, second = await desk.gates()
    await desk.vote(first)
    await started.wait()
    cancelling = asyncio.create_task(desk.operator.cancel(desk.run.run_id, reason="No."))
    await until(lambda: desk.events("run.stopping"))
    release.set()
    assert (await cancelling).outcome == "already_applied"
    with pytest.raises(Conflict, match="closed"):
        await desk.vote(second)
    assert (await desk.ending())[0] == "cancelled"
    assert list(wires.paid.values()) == [wire(500)]


@pytest.mark.long
async def test_a_paused_run_applies_nothing_until_it_is_resumed(desk, wires):
    await desk.start(paying(wires, wire(500)))
    await desk.operator.pause(desk.run.run_id, reason="Wait.")
    await desk.vote()
    await desk.local.settle()
    assert not wires.paid
    await desk.operator.resume(desk.run.run_id, reason="Go on.")
    assert await desk.ending() == ("completed", "paid ann")


async def test_an_effect_that_fails_blocks_the_run_and_its_override_is_the_answer(desk, wires):
    async def fail(_):
        raise StepFailed("The bank is confused.")

    wires.before_paying = fail
    await desk.start(paying(wires, wire(50)))
    change = await desk.operator.override((await desk.dead_letter()).id, "paid by hand", reason="Done.")
    await desk.local.client("acme/operator2").second(change, reason="Seen.")
    assert await desk.ending() == ("completed", "paid by hand")


@pytest.mark.long
async def test_a_rollback_undoes_actions_in_reverse(desk, wires):
    await desk.start(paying(wires, wire(50), wire(500, "bob")))
    await desk.vote()
    await desk.ending()
    rollback = await desk.operator.roll_back(desk.run.run_id, reason="A mistake.")
    desk.run = RunHandle(rollback.run_id, desk.maker)
    await desk.vote()
    await desk.ending()
    assert wires.undone == [wire(500, "bob"), wire(50)]


@pytest.mark.parametrize("wires", [looping(until="paid ann 2")])
async def test_an_effect_that_an_earlier_round_applied_needs_a_person_who_is_shown_the_first(desk, wires):
    async def code(ctx):
        return f"{await ctx.act(wires.pay, wire(50))} {ctx.round}"

    await desk.start(code)
    [first] = wires.paid
    assert [it.data.get("repeats") for it in await desk.events("gate.opened")] == [None, first]
    await desk.vote()
    assert await desk.ending() == ("completed", "paid ann 2")


@pytest.mark.parametrize("wires", [spawning(3)])
async def test_spawned_steps_act_and_are_cancelled_with_their_gates(desk, wires):
    async def code(ctx):
        return await ctx.act(wires.pay, wire(500)) if "-" in ctx.idempotency_key else "first"

    await desk.start(code)
    await desk.vote((await desk.gates())[0])
    assert len(await desk.gates()) == 2
    await desk.operator.cancel(desk.run.run_id, reason="Enough.")
    assert ((await desk.ending())[0], await desk.gates(), len(wires.paid)) == ("cancelled", [], 1)


async def test_an_effect_that_is_not_listed_or_a_plan_of_another_type_is_a_dead_letter(desk, wires):
    await desk.start(lambda ctx: ctx.act(wires.pay.undo, wire(1)))
    letter = await desk.dead_letter()
    assert "does not list an action" in letter.error
    wires.code = lambda ctx: ctx.act(wires.pay, {"to": "ann"})
    await desk.operator.redrive(letter.id)
    assert "amount: Field required" in (await desk.dead_letter()).error


async def test_a_vote_at_an_action_that_nobody_asked_for_finds_no_gate(desk, wires):
    await desk.start(paying(wires, wire(500)))
    [gate] = await desk.gates()
    for name in ("pay_gate-99.1", "pay_gate.1", "pay_gate-2.2", "clerk-2.1"):
        with pytest.raises(NotFound):
            await desk.local.client("acme/checker1").vote(
                f"{gate.run_id}.{name}", "approve", digest=gate.digest, reason="r"
            )


@dataclass
class Stamp:
    on: date = field(default_factory=date.today)


class Ticket(BaseModel):
    id: UUID = Field(default_factory=uuid4)


class Steady(BaseModel):
    tags: list[str] = Field(default_factory=lambda: ["new"])
    parts: list["Steady"] = []


@pytest.mark.parametrize(
    ("plan", "named"), [(Ticket, "id"), (list[Ticket], "id"), (Stamp, "on"), (Steady, None)]
)
def test_a_plan_whose_default_would_differ_on_resuming_is_refused_when_it_is_declared(plan, named):
    @App().effect()
    async def file(ctx: StepContext, plan: plan) -> str:
        return "filed"

    with pytest.raises(InvalidInput, match=f"`{named}` a new default") if named else nullcontext():
        assert Action(file, group="risk").name == "file"
