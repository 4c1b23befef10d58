"""Backtests on proposals. Making one runs an app's code, which the command does."""

from typing import Any

from foureyes import AttachedBacktest, Backtest, Client, limits
from foureyes.codec import payloads
from foureyes_api.operation import Body, operation
from foureyes_api.replies import Page


class NewBacktest(Body):
    report: Any
    """What `foureyes backtest --json` prints."""


@operation("GET", "/runs/{run_id}/backtests")
async def list_backtests(client: Client, run_id: str) -> Page[AttachedBacktest]:
    """The backtests that are attached to a proposal, oldest first."""
    return Page(await client.list_backtests(run_id))


@operation("POST", "/runs/{run_id}/backtests")
async def attach_backtest(client: Client, run_id: str, body: NewBacktest) -> AttachedBacktest:
    """Attach a backtest to an open proposal of its workflow. The same again changes nothing."""
    report = Backtest._read(payloads.dump(body.report, "backtest"), limits.PAYLOAD_BYTES)
    return await client.attach_backtest(run_id, report)
