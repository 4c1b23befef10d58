"""A person's vote at a gate."""

from dataclasses import dataclass

from foureyes.engine.events import Voted
from foureyes.engine.state import Choice, Missing
from foureyes.errors import NotFound
from foureyes.ids import StepId
from foureyes.records import CHANGE, EventType
from foureyes_host.access import Caller
from foureyes_host.commit.batch import Batch, Command
from foureyes_host.commit.wants import Wants
from foureyes_host.runs.advance import advance
from foureyes_host.runs.interventions import reason_of
from foureyes_host.store import tags
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.people import voter_at


@dataclass(slots=True)
class Vote(Command[tuple[LiveRun, bool]]):
    """Gives the run, and whether the voter had cast this vote already."""

    caller: Caller
    tenant: str
    gate: StepId
    choice: Choice
    digest: str
    reason: str

    def want(self, wants: Wants) -> None:
        wants.step(self.gate)

    async def apply(self, batch: Batch) -> tuple[LiveRun, bool]:
        run = batch.runs.get(self.tenant, self.gate.run_id)
        if run is None or f"{self.gate.name}.{self.gate.round}" not in run.steps:
            raise NotFound(
                f"There is no gate {str(self.gate)[:120]!r}. `foureyes gates list` shows the open ones."
            )
        reason = reason_of(self.reason)
        # Once a change has ended no vote counts, and an erasure has removed its own request.
        request = {"tenants": [self.tenant]}
        if run.graph.name == CHANGE and run.state.state != "finished":
            await batch.runs.load(run, Missing(values=[run.state.request]))
            request = run.values[run.state.request]
        voter = voter_at(self.caller, batch.tenants[self.tenant], run.graph.name, request)
        event = Voted(self.gate.name, self.gate.round, voter, self.choice, self.digest, reason.digest)
        decision = await advance(batch, run, event, reason)
        if decision.refusal:
            raise decision.refusal
        run.tags.add(tags.by(self.caller.principal))
        return run, all(it.event_type != EventType.VOTE_CAST for it in decision.entries)
