"""Filling in a form."""

from dataclasses import dataclass

from foureyes.codec import payloads
from foureyes.engine.events import Filled, Input
from foureyes.errors import NotFound
from foureyes.ids import StepId
from foureyes.workflow.wait_nodes import FormNode
from foureyes_host.access import Caller
from foureyes_host.commit.batch import Batch, Command
from foureyes_host.commit.wants import Wants
from foureyes_host.runs import inputs
from foureyes_host.runs.advance import advance
from foureyes_host.store import tags
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.people import as_voter


def no_such_form(form_id: object) -> NotFound:
    return NotFound(f"There is no form {str(form_id)[:120]!r}. `foureyes forms list` shows the open ones.")


@dataclass(slots=True)
class FillForm(Command[LiveRun]):
    caller: Caller
    tenant: str
    form: StepId
    body: bytes

    @property
    def size(self) -> int:
        return len(self.body)

    def want(self, wants: Wants) -> None:
        wants.step(self.form)
        wants.is_uncached = True

    async def apply(self, batch: Batch) -> LiveRun:
        caller, (run_id, name, round) = self.caller, self.form
        run = batch.runs.get(self.tenant, run_id)
        node = run.graph.wait_of(name) if run and f"{name}.{round}" in run.steps else None
        if run is None or not isinstance(node, FormNode):
            raise no_such_form(self.form)
        value = payloads.parse(self.body, "form")
        answer = await inputs.offer(batch, run, run.graph.schemas[node.name], self.body, value, "form")
        groups = as_voter(batch.tenants[self.tenant], caller.principal, caller.grant_in(self.tenant)).groups
        event = Filled(name, round, Input(answer.digest, len(self.body), caller.authors), groups)
        if refusal := (await advance(batch, run, event, answer)).refusal:
            raise refusal
        await inputs.take(batch, run, answer, [node.name])
        run.tags.add(tags.by(caller.principal))
        return run
