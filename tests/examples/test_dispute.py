"""The sample `dispute` in local mode, with the real bank."""

import os
from uuid import uuid4

import httpx
import pytest

from foureyes import InvalidInput, Money, Refused, usd
from foureyes_examples.samples import app
from tests.cases.office import Office
from tests.examples.test_limit_skills import bank  # noqa: F401


class Case(Office):
    """One dispute, with an id of its own."""

    def __init__(self, local, folder):
        super().__init__(local, None, folder)
        self.id = f"D-{uuid4().hex}"

    async def open(self, **changes):
        dispute = {"dispute_id": self.id, "account": "12345", "amount": usd(100), "reason": "Never came."}
        self.run_id = (await self.maker.submit("dispute", dispute | changes)).run_id
        return await self.rest()

    async def documented(self, **changes):
        await self.open(**changes)
        await self.maker.send("document", {"text": "The receipt."}, reference=f"dispute={self.id}")

    def _listed(self, what):
        listed = httpx.get(f"{os.environ['SAMPLE_BANK_URL']}/acme/{what}", trust_env=False).json()
        return [it for it in listed if self.id in str(it)]

    def refunds(self):
        return [(it["amount"]["amount"], it["reversed"]) for it in self._listed("refunds")]

    def letters(self):
        return [it["text"].partition(" for ")[0] for it in self._listed("letters")]


@pytest.fixture
def foureyes_app():
    return app


@pytest.fixture
def case(local, tmp_path):
    return Case(local, tmp_path)


@pytest.mark.long
async def test_one_approval_lowers_the_refund_and_covers_the_letter_and_a_rollback_undoes_both(case):
    await case.documented(account=12345)
    gate = await case.gate()
    assert (gate.subject["account"], gate.subject["document"]) == ("12345", "The receipt.")
    assert (gate.quorum, gate.effects, case.refunds()) == (1, ("pay_refund", "send_letter"), [])
    await case.vote(amend={"amount": {"amount": "40.00", "currency": "USD"}})
    assert (await case.ending())[0] == "refunded"
    assert (case.refunds(), case.letters()) == ([("40.00", False)], ["We have refunded 40.00 USD"])

    rollback = await case.operator.roll_back(case.run_id, reason="It came after all.")
    await case.vote("checker2", run_id=rollback.run_id)
    await case.ending(rollback.run_id)
    assert case.refunds() == [("40.00", True)]
    assert case.letters()[1:] == ["We are taking back the refund of 40.00 USD"]


@pytest.mark.long
async def test_with_no_address_the_refund_is_reversed_with_no_new_vote_and_may_be_claimed_again(case):
    await case.documented(account="19999")
    await case.vote()
    stop_reason, error = await case.ending()
    assert (stop_reason, "no address" in error["message"]) == ("undone", True)
    assert (case.refunds(), case.letters()) == ([("100.00", True)], [])
    assert (await case.open()).state == "waiting"


@pytest.mark.long
async def test_it_reminds_and_gives_up_after_fourteen_days_with_no_document(case):
    await case.open()
    for days in (3, 3, 3, 3, 1.9):
        await case.local.advance(days=days)
    assert ((await case.rest()).state, len(await case.records("wait.reminded"))) == ("waiting", 4)
    await case.local.advance(days=0.1)
    assert ((await case.ending())[0], case.refunds()) == ("no_document", [])


@pytest.mark.long
async def test_one_checker_decides_any_amount_within_their_limit(case):
    await case.local.set_rules({"limits": {"people": {"acme/checker1": usd(50)}}})
    await case.documented(amount=usd(10**14))
    with pytest.raises(Refused, match="approval limit"):
        await case.vote()
    await case.vote(choice="reject")
    assert ((await case.maker.result(case.run_id)).stop_reason, case.refunds()) == ("rejected", [])
    await case.documented(amount=usd(10**14))
    await case.vote("checker2")
    assert (await case.maker.result(case.run_id)).stop_reason == "refunded"


@pytest.mark.long
async def test_what_the_bank_could_not_refund_ends_at_once_and_says_why(case):
    for changes, why in [
        *(({"account": it}, "no such account") for it in ("99999", 99999, -1, "", "../x", "1" * 100_000)),
        ({"amount": usd(0)}, "above zero"),
        ({"amount": usd(-5)}, "above zero"),
        ({"amount": Money(amount="5", currency="EUR")}, "held in USD, not EUR"),
    ]:
        run = await case.open(**changes)
        assert (run.stop_reason, why in run.output["reason"]) == ("out_of_scope", True)
    for changes in ({"dispute_id": ""}, {"dispute_id": "D 1"}, {"account": 1.5}, {"amount": 5}, {"x": 1}):
        with pytest.raises(InvalidInput, match="The input is not valid"):
            await case.open(**changes)


@pytest.mark.long
async def test_a_dispute_is_never_refunded_twice_even_by_runs_that_are_open_together(case):
    runs = [await case.open(), await case.open(dispute_id=case.id.upper())]
    endings = []
    for run in runs:
        await case.maker.send("document", {"text": "The receipt."}, run_id=run.run_id)
        await case.vote(run_id=run.run_id)
        endings.append((await case.maker.result(run.run_id)).stop_reason)
    late = await case.open(dispute_id=case.id.lower())
    assert [*endings, late.stop_reason] == ["refunded", "stale", "out_of_scope"]
    assert "refunded already" in late.output["reason"]
    assert (case.refunds(), len(case.letters())) == ([("100.00", False)], 1)
