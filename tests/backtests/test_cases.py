"""Backtests of runs that wait, branch, are amended, undone or stopped."""

import pytest

from foureyes import ChildRun, Event, Refused, StepFailed, Tiers, usd
from foureyes.backtest import wording
from foureyes_agents import Draft
from foureyes_host.store.database import connect
from tests.backtests.drafts import apart, changes, draft_of
from tests.cases.office import DETAILS, PAPER, PAUSE, TIERS, Claim, Office, Paper, Skills, workflow

SEEN = {"text": "Seen."}


class Desk(Office):
    def paying(self, tiers=TIERS, **gate):
        flow = workflow()
        plan = flow.step(self.skills.draft)
        flow.review(self.skills.judge, subject=plan)
        flow.gate(
            "check", subject=plan, group=gate.pop("group", "risk"), tiers=Tiers("draft.amount", tiers), **gate
        )
        flow.step(self.skills.pay)
        return flow

    async def tried(self, flow):
        """No backtest changes the outside world."""
        for run in await self.maker.list_runs():
            await self.maker.wait(run.run_id)
        done, app = list(self.skills.done), draft_of(flow, skills=self.skills.app.skills)
        report = await self.client("auditor", unmask=True).backtest(Draft(app, flow.name))
        assert self.skills.done == done
        assert report.same + len(report.changed) + len(report.apart) == report.runs
        return report

    async def is_same(self, flow, endings):
        report = await self.tried(flow)
        assert (report.changed, report.apart, report.endings_after) == ((), (), endings)


@pytest.fixture
def skills():
    return Skills()


@pytest.fixture
def foureyes_app(skills):
    return skills.app


@pytest.fixture
def desk(local, skills, tmp_path):
    return Desk(local, skills, tmp_path)


async def test_a_vote_carries_over_only_to_the_same_plan_and_to_people_who_may_cast_it(desk, skills):
    run_id = (await desk.start(flow := desk.paying(), amount=usd(5_000))).run_id
    await desk.vote("checker1")
    await desk.vote("checker2", "reject")
    await desk.is_same(flow, {"rejected": 1})

    [fewer] = (await desk.tried(desk.paying({usd(10_000): 1}))).changed
    assert (fewer.differences, fewer.after.gates[0].outcome) == (("effects", "people"), "approved")
    [others] = (await desk.tried(desk.paying(group="legal"))).changed
    assert (others.differences, others.after.gates[0].outcome, others.after.ending) == (
        ("people",),
        None,
        None,
    )

    async def for_bob(ctx, claim):
        return claim.model_copy(update={"payee": "bob"})

    skills.draft.function = for_bob
    [it] = (await desk.tried(flow)).changed
    assert (it.run_id, it.differences, it.plan_fields, it.after.ending) == (
        run_id,
        ("plan",),
        ("payee",),
        None,
    )


async def test_a_rejected_run_comes_first_when_its_gate_is_gone_but_not_when_a_later_one_needs_people(desk):
    await desk.start(desk.paying())
    await desk.vote(choice="reject")
    await desk.rest()
    gateless = workflow()
    gateless.step(desk.skills.draft)
    gateless.step(desk.skills.pay, needs_approval=False)
    assert (await desk.tried(gateless)).differences == {"unchecked": 1, "effects": 1}

    later = workflow()
    plan = later.step(desk.skills.draft)
    later.gate("check", subject=plan, group="risk", tiers=Tiers("draft.amount", {usd(1_000): 0}))
    later.gate("second", subject=plan, group="risk")
    later.step(desk.skills.pay)
    assert (await desk.tried(later)).differences == {"people": 1}


@pytest.mark.long
async def test_amendments_and_rounds_are_gone_through_again(desk):
    flow = desk.paying(may_lower=["draft.amount"])
    lowered = (await desk.start(flow)).run_id
    await desk.vote(amend={"amount": usd(400)})
    await desk.start()
    await desk.vote(amend={"payee": "bob"})
    await desk.vote("checker2", "request_changes")
    await desk.vote("checker3")
    await desk.is_same(flow, {"completed": 2})
    assert list(changes(await desk.tried(desk.paying()))) == [lowered]


@pytest.mark.long
async def test_time_comes_from_the_record_and_nothing_expires_on_a_guess(desk, local):
    flow = desk.paying(expires="24h")
    expired = (await desk.start(flow)).run_id
    await local.advance(hours=25)
    slow = (await desk.start()).run_id
    await local.advance(hours=5)
    await desk.vote()
    await desk.is_same(flow, {"expired": 1, "completed": 1})

    shorter = await desk.tried(desk.paying(expires="4h"))
    assert [(it.run_id, it.after.ending) for it in shorter.changed] == [(slow, "expired")]
    longer = await desk.tried(desk.paying(expires="48h"))
    assert (longer.changed, apart(longer)) == ((), {expired: "not_on_record"})


@pytest.mark.long
async def test_events_forms_and_timers_are_answered_from_the_record(desk, local):
    def waiting(paper=PAPER):
        flow = workflow()
        for it in (paper, DETAILS, PAUSE):
            flow.wait(it)
        flow.step(desk.skills.echo, sees=[flow.ref("details")])
        return flow

    late = (await desk.start(flow := waiting())).run_id
    await local.advance(days=15)
    await desk.maker.send("paper", SEEN, run_id=late)
    await desk.start()
    await desk.maker.send("paper", SEEN, run_id=desk.run_id)
    [form] = await desk.client("checker1").list_forms()
    await desk.client("checker1").fill(form.form_id, SEEN)
    await local.advance(hours=2)
    await desk.start()
    await desk.is_same(flow, {"completed": 1, "expired": 1, "waiting": 1})

    # The late event is now in time, and then nobody knows what the form would have said.
    patient = await desk.tried(waiting(Event("paper", Paper, expires="30d")))
    assert [(it.run_id, it.cause, it.step) for it in patient.apart] == [(late, "not_on_record", "details")]


async def test_a_step_is_given_its_waits_and_its_actions_again(desk, skills, local):
    async def code(ctx):
        paper = await ctx.wait(PAPER)
        return [paper.text, await ctx.act(skills.pay, Claim(payee=paper.text))]

    skills.code, flow = code, workflow()
    flow.step(skills.clerk)
    await desk.start(flow)
    await desk.maker.send("paper", SEEN, run_id=desk.run_id)
    await desk.vote(amend={"amount": usd(300)})
    await desk.is_same(flow, {"completed": 1})


async def test_a_child_run_is_on_record_only_for_its_version_and_its_request(desk, skills):
    def child(**options):
        flow = workflow("inner", **options)
        flow.step(skills.echo)
        return flow

    parent = workflow()
    parent.wait(ChildRun("inner"), sees=parent.step(skills.draft))
    await desk.publish(child())
    run = await desk.start(parent)
    await desk.maker.result(run.run_id)
    await desk.is_same(parent, {"completed": 1})
    assert (await desk.tried(parent)).version == run.version
    await desk.is_same(child(), {"completed": 1})

    await desk.publish(child(description="Another version."))
    assert apart(await desk.tried(parent)) == {run.run_id: "not_on_record"}


@pytest.mark.long
async def test_cancelled_blocked_overridden_and_paused_runs_are_no_change(desk, skills):
    flow, original = desk.paying(), skills.draft.function

    async def fails_for_bob(ctx, claim):
        if claim.payee == "bob":
            raise StepFailed("Bob is ann@example.com.")
        return claim

    skills.draft.function = fails_for_bob
    await desk.operator.cancel((await desk.start(flow)).run_id, reason="No longer needed.")
    blocked = (await desk.start(payee="bob")).run_id
    overridden = (await desk.start(payee="bob")).run_id
    change = await desk.operator.override(f"{overridden}.draft.1", Claim(), reason="By hand.")
    await desk.client("operator2").second(change, reason="Yes.")
    await desk.vote()
    await desk.rest()
    skills.faults["pay"] = StepFailed("The bank is closed.")
    await desk.start(amount=usd(5))
    await desk.is_same(flow, {"blocked": 2, "cancelled": 1, "completed": 1})

    await desk.start()
    await desk.operator.pause(desk.run_id, reason="Wait.")
    await desk.vote()
    assert apart(await desk.tried(flow)) == {desk.run_id: "unfinished"}

    skills.draft.function = original
    assert changes(await desk.tried(flow)) == {blocked: "people", overridden: "plan"}


async def test_a_draft_that_fails_or_refuses_the_request_is_a_change_that_quotes_nothing(desk, skills):
    await desk.start(flow := desk.paying(), amount=usd(5))

    async def broken(ctx, claim):
        raise KeyError(claim.payee)

    skills.draft.function = broken
    [it] = (report := await desk.tried(flow)).changed
    assert (it.differences, it.after.ending, it.step, it.error) == (
        ("ending",),
        "blocked",
        "draft",
        "KeyError",
    )
    assert '"ann"' not in report.model_dump_json()

    narrow = workflow(input=int)
    narrow.step(skills.echo)
    assert [it.after.ending for it in (await desk.tried(narrow)).changed] == ["refused"]


@pytest.mark.long
async def test_the_draw_of_a_spot_check_is_no_change(desk, local):
    flow, runs = desk.paying(spot_check=0.5), []
    await desk.publish(flow)
    local.spot_check("all")
    for choice in ("approve", "reject", None):
        runs.append((await desk.start(amount=usd(50))).run_id)
        if choice:
            await desk.vote(choice=choice)
            await desk.rest()
    local.spot_check("none")
    runs.append((await desk.start(amount=usd(50))).run_id)
    await desk.is_same(flow, {"completed": 2, "rejected": 1, "waiting": 1})
    assert (await desk.tried(desk.paying(spot_check=0.9))).same == 4
    assert changes(await desk.tried(desk.paying())) == {
        runs[0]: "people",
        runs[1]: "unchecked effects people",
        runs[2]: "effects people",
    }
    assert changes(always := await desk.tried(desk.paying(spot_check=1))) == {runs[3]: "people"}
    assert always.same == 3
    assert changes(await desk.tried(desk.paying({usd(1_000): 1}))) == dict.fromkeys(runs, "people")


@pytest.mark.long
async def test_another_share_changes_the_runs_whose_draw_lies_between(desk):
    await desk.publish(desk.paying(spot_check=0.5))
    runs = [(await desk.start(amount=usd(50))).run_id for _ in range(6)]
    draws = {it.run_id: it.data["draw"] async for it in desk.auditor.records(*runs) if "draw" in it.data}
    assert len(draws) == 6
    for share in (0.01, 0.5, 0.99):
        report = await desk.tried(desk.paying(spot_check=share))
        assert changes(report).keys() == {id for id, it in draws.items() if (it < share) != (it < 0.5)}
        assert report.apart == ()


@pytest.mark.long
async def test_runs_that_a_new_spot_check_could_pick_are_counted_apart(desk):
    free = (await desk.start(desk.paying(), amount=usd(50))).run_id
    dear = (await desk.start(amount=usd(5_000))).run_id
    report = await desk.tried(desk.paying(spot_check=0.5))
    assert (report.same, report.changed, apart(report)) == (1, (), {free: "spot_check"})
    assert wording.caveat(report) == "1 run that needed nobody could now be picked for a spot check."
    assert changes(await desk.tried(desk.paying(spot_check=1))) == {free: "people"}
    [it] = (await desk.tried(desk.paying({usd(10_000): 0}, spot_check=0.5))).changed
    assert it.run_id == dear
    assert "'check' needs nobody, unless a spot check picks it" in wording.course(it.after)


@pytest.mark.long
@pytest.mark.parametrize("who", ["admin", "maker", "checker1", "operator"])
async def test_only_an_auditor_may_backtest_even_where_there_are_no_runs(desk, who):
    draft = Draft(draft_of(flow := desk.paying(), skills=desk.skills.app.skills), flow.name)
    with pytest.raises(Refused, match="only an auditor"):
        await desk.client(who).backtest(draft)
    assert (await desk.auditor.backtest(draft)).found == 0


async def test_a_fork_and_an_altered_run_are_counted_apart(desk, _foureyes_database):
    flow = desk.paying()
    first, altered = (await desk.start(flow, amount=usd(5))).run_id, (await desk.start(amount=usd(6))).run_id
    fork = await desk.operator.fork(first, from_step="judge", reason="Again.")
    await desk.rest(fork.run_id)
    async with connect(_foureyes_database) as owner:
        await owner.execute("UPDATE payloads SET salt = $2 WHERE chain = $1", altered, bytes(16))
    report = await desk.tried(flow)
    assert (report.same, apart(report)) == (1, {fork.run_id: "fork", altered: "altered"})
