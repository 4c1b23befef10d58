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
from foureyes_host.runs import inputs
from foureyes_host.runs.advance import advance
from foureyes_host.runs.amendments import amended_plan, is_made_already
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
    amend: bytes = b""
    """The fields of the plan to replace, as JSON."""

    @property
    def size(self) -> int:
        return len(self.amend)

    def want(self, wants: Wants) -> None:
        wants.step(self.gate)
        wants.is_uncached |= bool(self.amend)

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
        step = run.steps[f"{self.gate.name}.{self.gate.round}"]
        is_current = self.amend and step.gate and step.gate.digest == self.digest
        if (
            self.amend
            and not is_current
            and await is_made_already(batch, run, step, voter.principal, self.amend)
        ):
            return run, True
        plan = await amended_plan(batch, run, step, self.amend) if is_current else None
        run.values[reason.digest] = {"reason": self.reason}
        event = Voted(
            step.name, step.round, voter, self.choice, self.digest, reason.digest, plan and plan.digest
        )
        decision = await advance(batch, run, event, reason, plan)
        if decision.refusal:
            raise decision.refusal
        if plan:
            await inputs.take(batch, run, plan, [run.graph.gate_of(step.name).subject])
        run.tags.add(tags.by(self.caller.principal))
        return run, all(it.event_type != EventType.VOTE_CAST for it in decision.entries)
