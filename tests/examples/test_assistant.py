"""The sample `assistant`, with the real bank. Only the model is scripted."""

import pytest

from foureyes import usd
from foureyes_examples.bank.client import shared_bank
from foureyes_examples.samples import app
from tests.examples.test_limit_skills import bank  # noqa: F401
from tests.support.wires import calling


@pytest.fixture
def foureyes_app():
    return app


def change(account, old, new):
    amounts = {name: {"amount": f"{it}.00", "currency": "USD"} for name, it in (("old", old), ("new", new))}
    return "change_limit", {"account": account, **amounts}


@pytest.mark.long
async def test_with_no_model_it_says_that_it_needs_one(local):
    run = await (await local.client("acme/maker").submit("assistant", "Hello")).result()
    assert run.stop_reason == "completed" and "need a model" in run.output


@pytest.mark.long
async def test_each_change_of_a_reply_waits_for_its_tier_and_the_agent_hears_of_all(local):
    old = int((await shared_bank().account("acme", "12345")).daily_limit.amount)
    gated = change("12345", old, 25_000), change("12346", old, 25_001), change("99999", old, 100)
    reply = calling(*gated, change("12347", old, 250_001), change("12348", old, 0))
    lookups = [calling(("lookup_account", {"account": "12345"}))] * 12
    model = local.script("execute", *lookups, reply, "Two were changed.")
    run = await local.client("acme/maker").submit("assistant", "Raise them.")
    assert (await run.wait()).state == "waiting"
    gates = await local.client("acme/checker1").list_gates(run.run_id)
    assert [it.subject for it in gates] == [arguments for _, arguments in gated]
    for by, gate in [*(("checker1", it) for it in gates), ("checker2", gates[1])]:
        await local.client(f"acme/{by}").vote(gate.gate_id, "approve", digest=gate.digest, reason="Agreed.")

    ended = await run.result()
    assert (ended.stop_reason, ended.output) == ("completed", "Two were changed.")
    limits = [(await shared_bank().account("acme", f"1234{it}")).daily_limit for it in range(5, 9)]
    assert limits == [usd(25_000), usd(25_001), usd(old), usd(old)]
    *_, unknown, too_high, zero = (it.content for it in model.create_calls[-1]["messages"][-1].content)
    assert "no such account" in unknown and "not_allowed" in too_high and "above zero" in zero
