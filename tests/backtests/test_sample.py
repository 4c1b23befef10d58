"""Backtests of the sample `limit-change`, with the real bank. Only the model is scripted."""

import itertools
import json
from datetime import datetime

import pytest

from foureyes import InvalidInput, NotFound, Refused, usd
from foureyes_agents import Draft
from foureyes_agents.models.configured import model_for
from foureyes_examples.bank.client import Bank
from foureyes_examples.limit_change import app
from foureyes_examples.limit_change.skills import REVIEW_PROMPT
from foureyes_examples.samples import app as samples
from tests.backtests.drafts import apart, changes, draft_of, free_up_to, limit_draft, request
from tests.cases.office import Office
from tests.examples.test_limit_skills import APPROVE, bank  # noqa: F401
from tests.support.office import CONTRACTS, INVOICES
from tests.support.scripted_model import ScriptedModel, fails, says

pytestmark = pytest.mark.slow

REJECT = APPROVE | {"decision": "reject"}
STRICTER = {json.dumps(REVIEW_PROMPT)[1:40]: "Be strict. You review"}
_accounts = itertools.count()


class Desk(Office):
    async def ask(self, amount, *votes):
        self.run_id = (await self.maker.submit("limit-change", request(next(_accounts), amount))).run_id
        for number, (choice, reason) in enumerate(votes, 1):
            await self.vote(f"checker{number}", choice, reason)
        await self.rest()
        return self.run_id


@pytest.fixture
def foureyes_app():
    return app


@pytest.fixture
def desk(local, tmp_path):
    return Desk(local, None, tmp_path)


@pytest.fixture
def no_bank(monkeypatch):
    """Once it is called, any request to the bank is an error."""
    return lambda: monkeypatch.setattr(
        Bank, "__getattribute__", lambda *_: pytest.fail("It reached the bank.")
    )


async def test_a_changed_threshold_names_exactly_the_runs_that_cross_it(desk, local, no_bank):
    yes, no = ("approve", "Fine."), ("reject", "Too high.")
    small, edge = await desk.ask(7_000), await desk.ask(10_000)
    approved, waiting = await desk.ask(10_001, yes), await desk.ask(15_000)
    rejected = await desk.ask(12_000, no)
    sent_back = await desk.ask(20_000, ("request_changes", "Lower it to $14,000."), yes)
    for asked in (
        [6_000],
        [15_001, yes],
        [20_000],
        [20_000, no],
        [50_000, yes, yes],
        [50_000, yes],
        [999_000],
    ):
        await desk.ask(*asked)
    await (await desk.maker.submit("limit-change", "What is the weather?")).result()
    no_bank()
    before = (await desk.auditor.get_log()).size

    same = await local.backtest(app, "limit-change")
    assert (same.runs, same.same, same.changed, same.apart) == (14, 14, (), ())
    assert same.endings_before == same.endings_after

    looser = await local.backtest(free_up_to(15_000), "limit-change")
    assert changes(looser) == {
        rejected: "unchecked effects people",
        approved: "people",
        waiting: "effects people",
    }  # after a request for changes, `sent_back` needs a person in any tier
    assert (looser.changed[0].run_id, looser.same, sent_back in apart(looser)) == (rejected, 11, False)
    assert {it.run_id: it.after.ending for it in looser.changed} == {
        approved: "approved",
        rejected: None,  # nobody knows what the bank would have said
        waiting: None,
    }

    stricter = await local.backtest(free_up_to(6_000), "limit-change")
    assert (changes(stricter), stricter.apart) == ({small: "people", edge: "people"}, ())
    assert {(it.after.ending, it.after.effects) for it in stricter.changed} == {(None, ())}

    added = [it async for it in desk.auditor.tail(before) if it.event_type != "run.summarized"]
    assert [(it.event_type, it.principal, len(it.data["runs"])) for it in added] == [
        ("backtest.read", "acme/auditor", 14)
    ] * 3
    assert [it.data["version"] for it in added] == [same.version, looser.version, stricter.version]
    await desk.ending(approved)


async def test_a_period_and_a_seeded_sample_choose_the_runs(desk, local):
    made = [await desk.auditor.get_run(await desk.ask(9_000)) for _ in range(8)]
    ids, times, told = [it.run_id for it in made], [datetime.fromisoformat(it.created_at) for it in made], []

    async def tried(**options):
        report = await local.backtest(free_up_to(1), "limit-change", **options)
        assert report.runs == len(report.changed)
        return list(changes(report))

    assert await tried(since=times[2], until=times[5]) == ids[2:5]
    samples = [await tried(sample=3, seed=seed) for seed in range(6)]
    assert {len(it) for it in samples} == {3} and len({*map(tuple, samples)}) > 1
    assert await tried(sample=3, seed=4, progress=lambda *it: told.append(it)) == samples[4]
    assert told == [(0, 3), (1, 3), (2, 3), (3, 3)]
    assert await tried(sample=100, concurrency=4) == ids


async def test_what_cannot_be_tried_is_refused_with_its_cause(desk):
    await desk.ask(9_000)
    unskilled = draft_of(*app.workflows, skills=[])
    for name, draft, options, error, cause in (
        ("maker", (app, "limit-change"), {}, Refused, "auditor"),
        ("auditor", (app, "limit"), {}, NotFound, "It has: limit-change"),
        ("auditor", (unskilled, "limit-change"), {}, InvalidInput, "needs the skill 'classify'"),
        ("auditor", (app, "limit-change"), {"sample": 0}, InvalidInput, "`sample`"),
        ("auditor", (app, "limit-change"), {"budget": usd(-1)}, InvalidInput, "zero or more"),
    ):
        with pytest.raises(error, match=cause):
            await desk.client(name).backtest(Draft(*draft), **options)


@pytest.fixture
async def reviewed(desk, local, monkeypatch):
    """Three runs that a configured model has reviewed, and that model, which now rejects 9,000."""
    with ScriptedModel(respond=lambda _: says(APPROVE)) as model:
        for name, value in model.environment("approve").items():
            monkeypatch.setenv(name, value)
        local._models["approve"] = configured = model_for("approve")
        desk.ids = [await desk.ask(it) for it in (7_000, 8_000, 9_000)]
        await configured.close()
        model.requests.clear()
        model.respond = lambda it: says(
            REJECT if "Be strict" in it.system and "9000.00" in str(it.messages) else APPROVE
        )
        yield model


async def test_a_changed_prompt_goes_to_the_model_and_an_unchanged_one_costs_nothing(
    desk, reviewed, monkeypatch
):
    monkeypatch.setenv("FOUREYES_PRICES", '{"scripted": {"input": 1000, "output": 2000}}')
    unchanged = await desk.auditor.backtest(Draft(free_up_to(8_000), "limit-change"))
    assert (changes(unchanged), reviewed.requests) == ({desk.ids[2]: "people"}, [])
    assert (unchanged.model.calls, unchanged.model.recorded_calls, unchanged.model.cost) == (0, 3, {})

    report = await desk.auditor.backtest(Draft(limit_draft(STRICTER), "limit-change"), noise=True)
    [it] = report.changed
    assert (it.run_id, it.before.ending, it.after.ending) == (desk.ids[2], "approved", "rejected")
    assert (it.differences, it.is_noise, report.noise.same, len(reviewed.requests)) == (
        ("ending",),
        False,
        3,
        6,
    )
    for use in (report.model, report.noise.model):
        assert (use.models, use.calls, use.tokens, use.cost["USD"]) == (("scripted",), 3, 54, "0.075")

    reviewed.respond = lambda it: says(REJECT if "7000.00" in str(it.messages) else APPROVE)
    noisy = await desk.auditor.backtest(Draft(app, "limit-change", fresh=True), noise=True)
    assert [(it.run_id, it.is_noise) for it in noisy.changed] == [(desk.ids[0], True)]

    monkeypatch.setenv("FOUREYES_APPROVE_MODEL", "another")
    assert list(changes(await desk.auditor.backtest(Draft(app, "limit-change")))) == [desk.ids[0]]


async def test_runs_that_the_model_cannot_be_asked_about_are_counted_apart(desk, reviewed, monkeypatch):
    def tried(**options):
        return desk.auditor.backtest(Draft(limit_draft(STRICTER), "limit-change"), **options)

    with pytest.raises(InvalidInput, match="no price in USD"):
        await tried(budget=usd(1))
    # A call reserves $1.024 for its reply, and then uses a dollar of that.
    monkeypatch.setenv("FOUREYES_PRICES", '{"scripted": {"input": 0, "output": 1000}}')
    reviewed.respond = lambda _: says(APPROVE, usage={"prompt_tokens": 1, "completion_tokens": 1000})
    report = await tried(budget=usd("2.50"))
    assert (report.same, report.causes, report.model.cost, len(reviewed.requests)) == (
        2,
        {"budget": 1},
        {"USD": "2"},
        2,
    )
    assert (await tried(max_tokens=100)).causes == {"budget": 3}

    for status, cause in ((503, "unavailable"), (401, "refused")):
        reviewed.respond = lambda _, status=status: fails(status)
        assert (await tried()).causes == {cause: 3}

    for name in reviewed.environment("approve"):
        monkeypatch.delenv(name)
    assert [(it.cause, it.step) for it in (await tried()).apart] == [("no_model", "review")] * 3
    assert (await desk.auditor.backtest(Draft(app, "limit-change"))).same == 3


async def test_masked_and_erased_runs_are_counted_apart(desk, local):
    erased, _ = await desk.ask(9_000), await desk.ask(20_000, ("approve", "I called ann@example.com."))
    text = f"{request(next(_accounts), 9_000)} Thanks, ann@example.com"
    masked = await (await desk.maker.submit("limit-change", text)).wait()
    await desk.erase(run_id=erased)
    report = await local.backtest(app, "limit-change")
    assert (apart(report), report.same) == ({erased: "erased", masked.run_id: "masked"}, 1)

    whole = await desk.client("auditor", unmask=True).backtest(Draft(free_up_to(1), "limit-change"))
    assert apart(whole) == {erased: "erased"} and "ann@" not in whole.model_dump_json()
    await desk.auditor.get_log()
    assert [it async for it in desk.auditor.search(event_type="data.unmasked")]


@pytest.mark.parametrize("foureyes_app", [samples], ids=["samples"])
async def test_the_other_samples_come_out_the_same_with_no_bank(desk, local, tmp_path, no_bank):
    for account in ("12345", "19999"):  # the second's letter fails, and its refund is undone
        dispute = {"dispute_id": f"B-{account}", "account": account, "amount": usd(100), "reason": "Lost."}
        desk.run_id = (await desk.maker.submit("dispute", dispute)).run_id
        await desk.maker.send("document", {"text": "The receipt."}, run_id=desk.run_id)
        await desk.vote(amend={"amount": usd(40)})
        await desk.maker.result(desk.run_id)
    files = []
    for name, text in (("invoices.csv", INVOICES), ("contracts.csv", CONTRACTS)):
        (tmp_path / name).write_text(text)
        files.append(await desk.maker.upload(tmp_path / name))
    desk.run_id = (
        await desk.maker.submit("reconcile", {"invoices": files[0], "contracts": files[1:]})
    ).run_id
    await desk.vote()
    await desk.maker.result(desk.run_id)
    no_bank()
    for workflow, endings in (("dispute", {"refunded": 1, "undone": 1}), ("reconcile", {"completed": 1})):
        report = await local.backtest(samples, workflow)
        assert (report.changed, report.apart, report.endings_after) == ((), (), endings)
