"""The skills against the real sample bank. Only a model's replies are scripted."""

import json
import os
import subprocess
import sys
from uuid import uuid4

import pytest
from autogen_ext.models.replay import ReplayChatCompletionClient

from foureyes import Stale, StepContext, StepFailed, usd
from foureyes.skills.step import Step
from foureyes_agents.models import ChatModel
from foureyes_examples.limit_change import app, flow
from foureyes_examples.limit_change.outputs import LimitChange
from foureyes_examples.limit_change.skills import check_policy, classify, propose, set_limit

REQUEST = "Increase daily transfer limit for account 12345 to $50,000."
APPROVE = {
    "decision": "approve",
    "justification": "Fine.",
    "required_changes": [],
    "citations": ["policy:1", "plan"],
}


@pytest.fixture(scope="module", autouse=True)
def bank(tmp_path_factory):
    database = tmp_path_factory.mktemp("bank") / "bank.db"
    command = [sys.executable, "-m", "foureyes_examples.bank", "--port", "0", "--database", database]
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("SAMPLE_BANK")]:
            patch.delenv(name)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                patch.setenv("SAMPLE_BANK_URL", process.stdout.readline().split()[-1])
                yield
            finally:
                process.kill()


class Steps:
    """Runs skills for a tenant of its own, and stands in for the journal."""

    def __init__(self):
        self.tenant = uuid4().hex

    async def note(self, step, event_type, facts, payload):
        pass

    def context(self, skill, replies=None, **fields):
        tools = [tool.name for tool in skill.tools]
        where = {"id": uuid4().hex, "tenant": self.tenant, "run_id": "r", "workflow": flow.name}
        step = Step(
            **where, round=1, attempt=1, skill=skill.name, version=1, inputs=(), tools=tools, **fields
        )
        client = replies and ReplayChatCompletionClient([json.dumps(reply) for reply in replies])
        return StepContext(step, skill.tools, self, client and ChatModel(client, name="replay"))

    async def run(self, skill, *inputs, **options):
        return await skill.function(self.context(skill, **options), *inputs)

    async def plan(self, request=REQUEST, **options):
        return await self.run(propose, request, await self.run(classify, request), **options)

    async def replan(self, previous, reason, **options):
        feedback = json.dumps({"reason": reason})
        return await self.plan(previous=previous.model_dump_json(), feedback=feedback, **options)


@pytest.fixture
def steps():
    return Steps()


def answer(account="12345", amount="50000", currency="USD", **more):
    """A model's reply that serves as a classification and as a proposal."""
    triage = {"in_scope": True, "category": "limit_change", "reason": "It asks.", "citations": ["request"]}
    change = {"account": account, "new": {"amount": amount, "currency": currency}}
    return {**triage, **change, "steps": ["Set it."], "risks": ["Fraud."], **more}


@pytest.mark.long
def test_the_workflow_is_valid_and_needs_no_bank_to_import():
    program = "from foureyes_examples.limit_change import app; print(app.workflows[0].definition().name)"
    clean = {name: value for name, value in os.environ.items() if not name.startswith("SAMPLE_BANK")}
    done = subprocess.run([sys.executable, "-c", program], env=clean, capture_output=True, text=True)
    assert done.stdout == "limit-change\n", done.stderr
    assert app.roles == ["triage", "execute", "approve", "apply"]


async def test_with_no_model_the_rules_do_the_work_and_say_so(steps):
    triage = await steps.run(classify, REQUEST)
    plan = await steps.run(propose, REQUEST, triage)
    review = await steps.run(check_policy, plan, REQUEST)
    assert (plan.account, plan.old, plan.new, review.decision) == (
        "12345",
        usd(5_000),
        usd(50_000),
        "approve",
    )
    assert triage.method == plan.method == "rule-based"
    assert review.justification.startswith("Rule-based")


async def test_the_effect_is_found_by_its_key_and_refuses_a_plan_that_has_gone_stale(steps):
    plan = await steps.plan()
    ctx = steps.context(set_limit)
    assert await set_limit.lookup(ctx, plan) is None
    assert await set_limit.function(ctx, plan) == await set_limit.lookup(ctx, plan)
    with pytest.raises(Stale):
        await steps.run(set_limit, plan)


@pytest.mark.parametrize("replies", [None, [answer(amount="9000")]], ids=["rules", "a credulous model"])
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Raise the limit of account 99999 to $9,000", "no account 99999"),
        ("Raise the limit of account 12345 to 9,000 EUR", "another currency"),
        ("Raise the limit of account 12345 from $6,000 to $9,000", "the bank has 5,000.00 USD"),
        ("Lower the limit of account 12345 to $9,000", "it is 5,000.00 USD now"),
        ("Do not raise the limit of account 12345 to $9,000", "negates"),
        ("Where is my card?", "not about a limit"),
    ],
)
async def test_triage_stops_what_must_not_be_planned_with_the_reason(steps, replies, text, reason):
    triage = await steps.run(classify, text, replies=replies)
    assert not triage.in_scope
    assert reason in triage.reason


async def test_a_model_can_be_stricter_than_the_rules(steps):
    triage = await steps.run(classify, REQUEST, replies=[answer("1", in_scope=False)])
    assert (triage.in_scope, triage.account, triage.method) == (False, None, "model")
    reject = {**APPROVE, "decision": "reject"}
    assert (await steps.run(check_policy, await steps.plan(), REQUEST, replies=[reject])).decision == "reject"


@pytest.mark.parametrize("invented", [answer("12346"), answer(amount="5000"), answer(currency="EUR")])
async def test_a_model_cannot_invent_an_account_or_an_amount(steps, invented):
    with pytest.raises(StepFailed, match="check_failed"):
        await steps.run(classify, REQUEST, replies=[invented] * 4)
    with pytest.raises(StepFailed, match="check_failed"):
        await steps.plan(replies=[invented] * 4)
    plan = await steps.plan(replies=[invented, answer()])
    assert (plan.account, plan.new, plan.method) == ("12345", usd(50_000), "model")


async def test_the_old_limit_is_the_banks_whatever_a_model_says(steps):
    plan = await steps.plan(replies=[answer(old={"amount": "49000", "currency": "USD"})])
    assert plan.old == usd(5_000)


@pytest.mark.parametrize(("amount", "decision"), [("250,000.00", "approve"), ("250,000.01", "reject")])
@pytest.mark.parametrize("replies", [None, [APPROVE]])
async def test_no_reviewer_approves_above_the_maximum(steps, replies, amount, decision):
    request = f"Raise the limit of account 12345 to ${amount}"
    review = await steps.run(check_policy, await steps.plan(request), request, replies=replies)
    assert review.decision == decision


@pytest.mark.parametrize("wrong", [{"account": "12346"}, {"new": usd(50_001)}, {"new": usd(0)}])
async def test_no_reviewer_approves_a_plan_that_goes_beyond_the_request(steps, wrong):
    plan = LimitChange(**{**dict(await steps.plan()), **wrong})
    assert (await steps.run(check_policy, plan, REQUEST, replies=[APPROVE])).decision == "reject"


async def test_a_model_cannot_hide_the_main_risk(steps):
    plan = await steps.plan(replies=[answer(risks=[])])
    assert "could move 50,000.00 USD a day" in plan.risks[0]


async def test_a_reviewing_model_cannot_talk_the_amount_down_to_a_lower_tier(steps):
    haggle = {**APPROVE, "decision": "request_changes", "required_changes": ["Make it $9,000"]}
    with pytest.raises(StepFailed, match="check_failed"):
        await steps.run(check_policy, await steps.plan(), REQUEST, replies=[haggle] * 3)


@pytest.mark.parametrize("replies", [None, [answer(), answer(amount="20000")]])
async def test_a_checkers_amount_is_planned_and_passes_review(steps, replies):
    plan = await steps.replan(await steps.plan(), "Make it $20,000", replies=replies)
    assert plan.new == usd(20_000)
    assert "in place of the 50,000.00 USD" in plan.risks[-1]
    assert (await steps.run(check_policy, plan, REQUEST)).decision == "approve"


async def test_what_else_a_checker_asked_for_reaches_the_next_approver(steps):
    plan = await steps.replan(await steps.plan(), "Too high. Please lower to $26,000 and get a payslip")
    assert plan.new == usd(26_000) and "get a payslip" in " ".join(plan.risks)


@pytest.mark.parametrize(
    ("reason", "noted"), [("A bit less", "A bit less"), ("Make it $60,000", "a new request")]
)
async def test_other_feedback_is_noted_and_the_last_amount_stands(steps, reason, noted):
    plan = await steps.replan(await steps.replan(await steps.plan(), "Make it $20,000"), reason)
    assert plan.new == usd(20_000)
    assert noted in " ".join(plan.risks)
