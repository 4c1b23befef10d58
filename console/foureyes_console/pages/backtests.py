"""A backtest that is attached to a proposal."""

from functools import partial

from starlette.responses import Response

from foureyes.backtest.page import findings
from foureyes.errors import NotFound
from foureyes_console.visit import Visit, page


@page("/runs/{run}/backtests/{seq}")
async def show(visit: Visit) -> Response:
    run_id = visit.part("run")
    attached = await visit.client.list_backtests(run_id)
    if (found := next((it for it in attached if str(it.seq) == visit.part("seq")), None)) is None:
        raise NotFound("That proposal has no such backtest.")
    gates = await visit.client.list_gates(run_id, brief=True)
    link = partial(visit.url, "runs") if visit.has("maker", "checker", "operator", "auditor") else None
    return visit.show(
        "backtest",
        attached=found,
        back=visit.url("gates", gates[0].gate_id) if gates else visit.url("runs", run_id),
        findings=found.report and findings(found.report, link),
    )
