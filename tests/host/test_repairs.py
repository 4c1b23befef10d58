"""Overriding a blocked step, and rolling back a run."""

import pytest

from foureyes import App, Conflict, InvalidInput, NotFound, Refused, Stale, StepContext, StepFailed
from tests.support.payments import QUICK, Payments, gate_of, settled, submit, vote


class Books:
    """`book` makes a plan, reserves and then charges, each behind a gate, and writes a letter."""

    def __init__(self, *, undoable=True, **options):
        self.done, self.errors = [], {}
        self.app = app = App()

        def act(what, *facts):
            if what in self.errors:
                raise self.errors[what]
            self.done.append((what, *facts))
            return f"{what} receipt"

        def effect(name, can_undo):
            async def do(ctx: StepContext, plan: str) -> str:
                return act(name, plan)

            async def undo(ctx: StepContext, plan: str, receipt: str) -> str:
                return act(f"un{name}", plan, receipt)

            return app.effect(name=name, undo=undo if can_undo else None)(do)

        def skill(name):
            async def do(ctx: StepContext, text: str) -> str:
                if name in self.errors:
                    raise self.errors[name]
                return text

            return app.skill(role="execute", name=name)(do)

        flow = app.workflow("book", owner="tests", **options)
        plan = flow.step(skill("plan"))
        flow.gate("first", subject=plan, group="risk")
        flow.step(effect("reserve", undoable), retry=QUICK)
        flow.gate("second", subject=plan, group="risk", quorum=2, max_rounds=1)
        flow.step(effect("charge", True), retry=QUICK)
        flow.step(skill("letter"), on_failure="stop")

    async def start(self, system):
        await system.deploy(self.app)
        return await (await (await system.client("acme/maker")).submit("book", "a room")).wait()


async def approve_all(system, run):
    while (run := await settled(system, run)).state == "waiting":
        gate = await gate_of(system, run)
        await vote(system, f"acme/checker{len(gate.approvers) + 1}", gate)
    return run


@pytest.fixture
async def operator(system):
    return await system.client("acme/operator")


async def override(system, step_id, output):
    change = await (await system.client("acme/operator")).override(step_id, output, reason="Done by hand.")
    return await (await system.client("acme/operator2")).second(change, reason="I checked.")


@pytest.mark.long
async def test_an_override_needs_a_second_operator_and_neither_may_then_approve(system, operator):
    books = Books()
    books.errors["plan"] = StepFailed("The model is away.")
    run = await books.start(system)
    step = f"{run.run_id}.plan.1"
    with pytest.raises(InvalidInput, match="The output is not valid: it must be"):
        await operator.override(step, 7, reason="The wrong type.")
    change = await operator.override(step, "a suite", reason="Done by hand.")
    for who in ("acme/operator", "acme/checker", "acme/admin"):
        with pytest.raises(Refused):
            await (await system.client(who)).second(change, reason="Mine.")
    requester = await system.client(token=await system.new_key(run.requester, ["operator"]))
    with pytest.raises(Refused, match="acme/maker"):
        await requester.second(change, reason="It is my run.")
    await (await system.client("acme/operator2")).second(change, reason="I checked.")

    gate = await gate_of(system, run)
    for who in ("acme/operator", "acme/operator2"):
        with pytest.raises(Refused, match="overrode a step"):
            await vote(system, None, gate, token=await system.new_key(who, ["checker"], groups=["risk"]))
    assert (await approve_all(system, run)).stop_reason == "completed"
    assert books.done == [("reserve", "a suite"), ("charge", "a suite")]
    assert await operator.list_dead_letters() == []


async def test_an_override_is_stale_once_its_step_has_been_tried_again(system, operator):
    books = Books()
    books.errors["plan"] = StepFailed("The model is away.")
    run = await books.start(system)
    change = await operator.override(f"{run.run_id}.plan.1", "a suite", reason="Done by hand.")
    await operator.redrive(f"{run.run_id}.plan.1")
    await settled(system, run)
    with pytest.raises(Conflict, match="was not applied"):
        await (await system.client("acme/operator2")).second(change, reason="I checked.")


async def test_no_gate_review_or_unstarted_effect_can_be_overridden(system):
    await system.deploy(Payments().app, without=["approve", "apply", "audit"])
    maker, reviewer = await system.client("acme/maker"), await system.raw_worker("approve", "review")
    unreviewed = await maker.submit("pay", {"amount": "50"})
    await reviewer.succeed(await reviewer.take(), b"{}")
    await system.add_worker(Payments().app, "approve")
    waiting, unapplied = await submit(system, "500"), await maker.submit("pay", {"amount": "50"})
    applier = await system.raw_worker("apply", "pay")
    await applier.succeed(await applier.take())

    for run, step, cause in [
        (waiting, "check", "is a gate"),
        (unreviewed, "review", "is an approval"),
        (unapplied, "pay", "never started"),
    ]:
        with pytest.raises(Conflict, match=cause):
            await override(system, f"{run.run_id}.{step}.1", "paid")
    with pytest.raises(NotFound):
        await override(system, f"{waiting.run_id}.plan.1", "done already")


async def test_an_unknown_outcome_blocks_until_people_say_what_happened(system, operator):
    books = Books()
    books.errors["reserve"] = ConnectionError()
    run = await approve_all(system, await books.start(system))
    [dead] = await operator.list_dead_letters()
    assert (dead.cause, dead.attempts) == ("unknown_outcome", 2)

    await override(system, dead.id, "found in the ledger")
    assert (await approve_all(system, run)).stop_reason == "completed"
    assert books.done == [("charge", "a room")]


@pytest.mark.long
async def test_a_rollback_undoes_in_reverse_order_behind_a_gate_as_strict_as_the_strictest(system, operator):
    books = Books()
    run = await books.start(system)
    with pytest.raises(Conflict, match="has not finished"):
        await operator.roll_back(run.run_id, reason="Too soon.")
    await approve_all(system, run)
    rollback = await operator.roll_back(run.run_id, reason="Booked in error.")
    with pytest.raises(Conflict, match="rolling it back already"):
        await operator.roll_back(run.run_id, reason="Twice.")
    gate = await gate_of(system, rollback)
    assert (gate.seats, gate.subject["rolls_back"], len(books.done)) == ({"risk": 2}, run.run_id, 2)

    assert (await approve_all(system, rollback)).stop_reason == "completed"
    assert books.done[2:] == [
        ("uncharge", "a room", "charge receipt"),
        ("unreserve", "a room", "reserve receipt"),
    ]
    assert [it.data["rollback"] for it in await system.events(run.run_id, "rollback.started")] == [
        rollback.run_id
    ]
    assert (await settled(system, run)).stop_reason == "completed"
    with pytest.raises(Conflict, match="no applied effect left"):
        await operator.roll_back(run.run_id, reason="Again.")


@pytest.mark.long
async def test_a_second_rollback_undoes_only_what_the_first_did_not(system, operator):
    books = Books()
    run = await approve_all(system, await books.start(system))
    books.errors["unreserve"] = Stale("It has moved.")
    assert (
        await approve_all(system, await operator.roll_back(run.run_id, reason="r"))
    ).stop_reason == "stale"
    books.errors.clear()
    await approve_all(system, await operator.roll_back(run.run_id, reason="r"))
    assert [it[0] for it in books.done] == ["reserve", "charge", "uncharge", "unreserve"]


async def test_a_run_with_an_effect_that_has_no_undo_is_not_half_rolled_back(system, operator):
    run = await approve_all(system, await Books(undoable=False).start(system))
    with pytest.raises(Conflict, match="'reserve' has no undo"):
        await operator.roll_back(run.run_id, reason="r")


@pytest.mark.long
@pytest.mark.parametrize(
    ("failing", "undone"), [(None, []), ("letter", ["uncharge", "unreserve"]), ("charge", ["unreserve"])]
)
async def test_a_definition_can_ask_for_a_rollback_on_failure(system, operator, failing, undone):
    books = Books(rollback_on_failure=True)
    books.errors[failing] = Stale("It cannot be done.")
    await approve_all(system, await books.start(system))
    for rollback in await operator.list_runs(workflow="rollback"):
        assert (rollback.state, rollback.requester) == ("waiting", "acme/maker")
        await approve_all(system, rollback)
    assert [it[0] for it in books.done if it[0].startswith("un")] == undone


async def test_a_rollback_that_cannot_be_made_on_failure_is_recorded(system, operator):
    books = Books(rollback_on_failure=True)
    books.errors["reserve"] = ConnectionError()
    run = await approve_all(system, await books.start(system))
    assert (await operator.cancel(run.run_id, reason="r")).outcome == "unknown"
    [record] = await system.events(run.run_id, "rollback.refused")
    assert "is unknown" in record.payload["reason"]


async def test_no_workflow_can_run_an_undo(system):
    books = Books()
    [definition] = books.app.definitions()
    nodes = [
        it.model_copy(update={"skill": "charge-undo"}) if it.name == "charge" else it
        for it in definition.nodes
    ]
    with pytest.raises(InvalidInput, match="only in a rollback"):
        await (await system.client("acme/admin")).publish_workflow(
            definition.model_copy(update={"nodes": tuple(nodes)})
        )
