"""A requester takes back a proposal, or a request of an MCP call."""

from dataclasses import dataclass

from foureyes.engine.events import Cancelled
from foureyes.errors import Conflict, Refused
from foureyes_host.access import Caller
from foureyes_host.commit.batch import Batch, Command
from foureyes_host.commit.wants import Wants
from foureyes_host.runs.advance import advance
from foureyes_host.runs.interventions import effects_with_children, no_such_run, reason_of
from foureyes_host.runs.signatures import PROPOSALS
from foureyes_host.store import tags
from foureyes_host.store.live_run import LiveRun


@dataclass(slots=True)
class Withdraw(Command[tuple[LiveRun, bool]]):
    """Gives the run, and whether it had ended already. It holds the run's lock, as a vote does."""

    caller: Caller
    tenant: str
    run_id: str
    reason: str

    def want(self, wants: Wants) -> None:
        wants.runs.add(self.run_id)
        wants.is_uncached = True

    async def apply(self, batch: Batch) -> tuple[LiveRun, bool]:
        run, me = batch.runs.get(self.tenant, self.run_id), self.caller.principal
        if run is None or not (run.state.requester == me or self.caller.may_see(self.tenant, run.graph.name)):
            raise no_such_run(self.run_id)
        is_proposal = run.graph.name in PROPOSALS
        if run.state.requester != me:
            raise Refused(
                f"Only {run.state.requester}, who proposed it, may withdraw it. Others can reject it."
                if is_proposal
                else f"Only its requester may withdraw the run {self.run_id}."
            )
        if is_proposal and run.state.stop_reason == "approved":
            raise Conflict("It is too late to withdraw this proposal: it has been agreed to, and applied.")
        if run.state.stop_reason or run.state.progress.ending:
            return run, True
        if not is_proposal:
            await _check_request(batch, run)
        reason = reason_of(self.reason)
        await advance(batch, run, Cancelled(me, reason.digest), reason)
        return run, False


async def _check_request(batch: Batch, run: LiveRun) -> None:
    references = await batch.db.fetch("references_of", [run.state.id])
    is_free_call = run.graph.definition.forwards and not run.state.progress.parent
    if not (is_free_call or any(tags.is_request(it) for (it,) in references)):
        raise Refused(
            "The run is no proposal, and was not started by an MCP call, so only an operator can cancel it."
        )
    if any(it.started for _, it in await effects_with_children(batch, run)):
        raise Conflict("One of the run's effects has started, so only an operator can cancel it.")
