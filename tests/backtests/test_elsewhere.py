"""Backtests of runs that have left the database, and of tools that another server runs."""

from datetime import datetime

import pytest

from foureyes import Unavailable
from foureyes_agents import Draft
from tests.archives.conftest import host_settings, place, vault  # noqa: F401
from tests.backtests.drafts import apart, changes
from tests.upstream.conftest import people, upstream  # noqa: F401
from tests.upstream.test_tools_and_actions import PAY, foureyes_app, ledger  # noqa: F401

# ruff: noqa: F811


@pytest.mark.long
async def test_archived_runs_are_tried_as_live_ones_are(vault):
    old = await vault.pay()
    await vault.archive()
    new = await vault.pay()
    assert await vault.live() == {new.run_id}
    assert (await vault.auditor.backtest(Draft(vault.payments.app, "pay"))).same == 2

    [skill] = (it for it in vault.payments.app.skills if it.name == "plan")
    plan = skill.function

    async def dearer(ctx, order):
        return await plan(ctx, order.model_copy(update={"amount": str(int(order.amount) + 1)}))

    skill.function = dearer
    assert list(changes(await vault.auditor.backtest(Draft(vault.payments.app, "pay")))) == [
        old.run_id,
        new.run_id,
    ]


@pytest.mark.long
async def test_without_the_archives_it_fails_unless_its_period_begins_after_them(vault):
    await vault.pay()
    await vault.archive()
    new = await vault.pay()
    first, *_ = [it async for it in vault.auditor.records(new.run_id)]
    vault.place.rename(f"{vault.place}-gone")
    with pytest.raises(Unavailable, match="rchive"):
        await vault.auditor.backtest(Draft(vault.payments.app, "pay"))
    since = datetime.fromisoformat(first.ts)
    report = await vault.auditor.backtest(Draft(vault.payments.app, "pay"), since=since)
    assert (report.found, report.same) == (1, 1)


@pytest.mark.long
@pytest.mark.parametrize("ledger", ["http"], indirect=True)
async def test_no_tool_of_an_mcp_server_is_called(ledger, upstream, people, local):
    async def code(ctx):
        return [await ctx.call(ledger.balance, account=account), await ctx.act(ledger.pay, PAY)]

    ledger.code, account = code, "7"
    await people.start("plain")
    run, called = await people.vote(), upstream.calls
    assert (run.stop_reason, (await local.backtest(ledger.app, "plain")).same) == ("completed", 1)
    account = "8"
    assert apart(await local.backtest(ledger.app, "plain")) == {run.run_id: "not_on_record"}
    assert upstream.calls == called == [("balance", {"account": "7"}), ("pay", PAY)]
