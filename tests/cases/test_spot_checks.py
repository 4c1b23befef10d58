"""A share of the plans that would need nobody go to a person, and nobody can get round the draw."""

import json
import math
import random

import pytest

from foureyes import Action, Conflict, InvalidInput, StepContext, Tiers, load_workflow, usd, verify
from foureyes.engine.gates import gate_for
from foureyes.evidence.replay import replay
from foureyes.workflow.yaml_text import as_yaml
from foureyes_cli.commands.gates import print_gate
from foureyes_host.core import random_draw
from foureyes_workers.notifier.notices import NoticeType, notice_of
from foureyes_workers.notifier.summaries import summarize
from tests.actions.test_forgeries import then
from tests.cases.office import PAPER, TIERS, Claim, Paper, Skills, workflow
from tests.evidence.test_controls import drop, edit
from tests.support.bundles import forged
from tests.support.engine import Engine, graph_of

SMALL = {"amount": usd(20)}
TABLE = {"field": "request.amount", "tiers": [{"up_to": {"amount": "100", "currency": "USD"}, "quorum": 0}]}
GATE = {"kind": "gate", "name": "check", "subject": "request", "group": "risk", "quorum": TABLE}
REQUEST = {"amount": {"amount": "20", "currency": "USD"}}


@pytest.fixture
def skills():
    skills = Skills()
    booking = Action(skills.book, group="risk", tiers=Tiers("amount", TIERS), spot_check=0.5)

    @skills.app.skill(role="execute", actions=[booking])
    async def booker(ctx: StepContext, claim: Claim) -> list[str]:
        return [await ctx.act(skills.book, claim) for _ in range(3)]

    skills.booker = booker
    return skills


def checked(skills, share=0.05, name="case", tiers=TIERS):
    flow = workflow(name)
    flow.gate(
        "check", subject=flow.request, group="risk", tiers=Tiers("request.amount", tiers), spot_check=share
    )
    flow.step(skills.pay)
    return flow


def draws(local, *numbers):
    local._draw = iter(numbers).__next__


def skipped(at=0):
    return then(drop("vote.cast", at), edit("gate.opened", at, {"seats": {}, "quorum": 0}))


async def test_a_picked_plan_waits_for_a_person_who_is_told_why(office, skills, capsys):
    office.local.spot_check("all")
    assert (await office.start(checked(skills), **SMALL)).state == "waiting"
    gate = await office.gate()
    assert (gate.seats, gate.spot_check, skills.done) == ({"risk": 1}, 0.05, [])
    [opened] = await office.records("gate.opened")
    notice = json.loads(notice_of(NoticeType.GATE_OPENED, opened, "").body)
    assert notice["data"]["spot_check"] == 0.05
    assert dict(summarize(notice, [], show_names=False).facts)["Why"].startswith("A spot check")
    print_gate(gate)
    assert "5% of such plans are picked at random" in capsys.readouterr().out
    await office.vote()
    await office.ending()
    told = " ".join(it.text for it in await office.auditor.explain(office.run_id))
    assert "was a spot check: the host drew 0.000000, which is below the share of 0.050000" in told
    forgeries = {
        "skipped": (skipped(), "spot_check"),
        "no draw": (then(skipped(), edit("gate.opened", 0, {"draw": None})), "spot_check"),
        "a draw out of range": (then(skipped(), edit("gate.opened", 0, {"draw": 7})), "spot_check"),
        "a lower share": (then(skipped(), edit("gate.opened", 0, {"spot_check": 0})), "spot_check"),
        "an outsider's vote": (edit("vote.cast", 0, principal="acme/operator"), "quorum"),
    }
    office.check_forgeries(forgeries)


@pytest.mark.long
async def test_a_skipped_check_fails_after_an_erasure_too(office, skills, tmp_path):
    office.local.spot_check("all")
    await office.start(checked(skills), **SMALL)
    await office.vote()
    await office.ending()
    await office.erase(run_id=office.run_id)
    await office.auditor.export(bundle := tmp_path / "erased.zip")
    key = office.local.witness_key

    def skip(records):
        own = [it for it in records if it["run_id"] == office.run_id]
        kept = skipped()(list(own))
        return [it for it in records if it not in own or it in kept]

    assert verify(bundle, key.read_text()).failures == []
    assert "spot_check" in {
        it.rule for it in verify(forged(bundle, key.parent, skip), key.read_text()).failures
    }


async def test_other_plans_pass_or_wait_as_before(office, skills):
    await office.start(checked(skills), **SMALL)
    await office.ending()
    assert [it.data["draw"] for it in await office.records("gate.opened")] == [0.999999]
    office.local.spot_check("all")
    await office.start(amount=usd(500))
    [opened] = await office.records("gate.opened")
    assert ((await office.gate()).spot_check, "draw" in opened.data) == (None, False)


async def test_each_action_is_drawn_once_however_often_its_step_resumes(office, skills):
    (flow := workflow()).step(skills.booker)
    office.local.interrupt_steps()
    draws(office.local, 0.5, 0.499999, 0.7)
    await office.start(flow, **SMALL)
    assert ((await office.gate()).spot_check, len(skills.done)) == (0.5, 1)
    await office.vote()
    await office.ending()
    assert [it.data["draw"] for it in await office.records("gate.opened")] == [0.5, 0.499999, 0.7]


@pytest.mark.long
async def test_a_signed_tenants_worker_applies_only_what_the_draw_or_a_signature_allows(
    office, skills, monkeypatch
):
    await office.local.require_signatures()
    await office.start(checked(skills), payee="free", **SMALL)
    await office.ending()
    office.local.spot_check("all")
    await office.start(payee="signed", **SMALL)
    await office.vote()
    await office.ending()
    assert skills.done == ["pay free 20", "pay signed 20"]

    for hide in ((), ("draw",)):

        def ignoring(*given, hide=hide):
            gate, grounds = gate_for(*given)
            return gate._replace(seats={}), {name: it for name, it in grounds.items() if name not in hide}

        monkeypatch.setattr("foureyes.engine.kinds.gate.gate_for", ignoring)
        assert (await office.start(payee="skipped", **SMALL)).state == "blocked"
        [dead] = await office.records("step.dead")
        assert (dead.data["cause"], len(skills.done)) == ("unproven", 2)


async def test_going_back_from_a_spot_check_is_no_second_throw(office, skills):
    flow = workflow()
    plan = flow.step(skills.draft, name="plan")
    flow.gate("check", subject=plan, group="risk", tiers=Tiers("plan.amount", TIERS), spot_check=0.05)
    flow.step(skills.pay)
    flow.loop(flow.wait(PAPER, after=plan), to=plan, when="paper.text == 'Again.'", max_rounds=3)
    office.local.spot_check("all")
    await office.start(flow, **SMALL)
    office.local.spot_check("none")
    await office.maker.send("paper", Paper(text="Again."), run_id=office.run_id)
    assert ((await office.gate()).gate_id[-7:], skills.done) == ("check.2", [])
    await office.vote()
    await office.maker.send("paper", Paper(text="Done."), run_id=office.run_id)
    await office.ending()
    passed = then(drop("vote.cast", 0), edit("gate.opened", 1, {"seats": {}, "draw": 0.9}))
    office.check_forgeries({"a second throw": (passed, "four_eyes")})


async def test_a_fork_from_an_open_spot_check_is_no_second_throw(office, skills):
    office.local.spot_check("all")
    await office.start(checked(skills), **SMALL)
    office.local.spot_check("none")
    fork = await office.operator.fork(office.run_id, reason="Again.")
    assert ((await office.gate(fork.run_id)).quorum, skills.done) == (1, [])


async def test_a_lower_share_is_a_loosening(office, skills):
    admin = office.client("admin")
    await office.publish(checked(skills, 0.1))
    for share in (0.05, 0):
        with pytest.raises(Conflict, match="spot checks on 10% of the plans that need nobody"):
            await office.publish(checked(skills, share, "other"))
    await office.publish(checked(skills, 0.2, "other"), checked(skills, 0, "strict", {usd(100): 1}))
    change = await admin.publish_workflow(checked(skills, 0.05).definition())
    [gate] = await admin.list_gates(change.run_id)
    assert gate.subject["loosens"] == [
        "'pay' will no longer need spot checks on 10% of the plans that need nobody."
    ]


@pytest.mark.parametrize("share", [5, -0.1, "5%", True, 1e-7, math.nan])
def test_a_share_that_is_none_is_refused(share):
    with pytest.raises(InvalidInput, match="For one plan in 20"):
        graph_of(GATE | {"spot_check": share})


def test_a_file_keeps_the_share(skills, tmp_path):
    definition = checked(skills, 0.000001).definition()
    (file := tmp_path / "flow.yaml").write_text(as_yaml(definition))
    assert load_workflow(file).canonical() == definition.canonical()


def test_it_needs_a_tier_of_nobody_and_is_left_out_of_other_definitions():
    with pytest.raises(InvalidInput, match="no tier that needs nobody"):
        graph_of(GATE | {"quorum": 1, "spot_check": 0.5})
    assert b"spot_check" not in graph_of(GATE | {"spot_check": 0}).definition.canonical()


@pytest.mark.long
@pytest.mark.parametrize("share", [0.01, 0.25, 0.9, 1])
def test_the_share_is_picked_and_replay_picks_the_same(share, monkeypatch):
    monkeypatch.setattr("secrets.randbelow", random.Random(21).randrange)
    graph, count = graph_of(GATE | {"spot_check": share}), 2_000
    runs = [Engine(graph, REQUEST, draw=random_draw) for _ in range(count)]
    picked = sum(it.run.state == "waiting" for it in runs)
    assert abs(picked - count * share) <= 3 * math.sqrt(count * share * (1 - share))
    for it in runs[:20]:
        again = replay(graph.definition.model_dump(mode="json"), it.records)
        assert (again.identical, again.state) == (True, it.run.state)
