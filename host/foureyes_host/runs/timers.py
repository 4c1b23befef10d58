"""What time does to a run."""

from dataclasses import dataclass

from foureyes.engine.events import Expired, Tick
from foureyes.ids import StepId
from foureyes_host.commit.batch import Batch, Command, Priority
from foureyes_host.commit.wants import Wants
from foureyes_host.runs.advance import advance


@dataclass(slots=True)
class FireTimer(Command[None]):
    priority = Priority.WORK
    tenant: str
    id: str
    """A run's, or a step's."""

    def want(self, wants: Wants) -> None:
        if step := StepId.parse(self.id):
            wants.step(step)
        else:
            wants.runs.add(self.id)
        wants.is_uncached = True

    async def apply(self, batch: Batch) -> None:
        run = batch.runs.live[self.id.partition(".")[0]]
        if step := StepId.parse(self.id):
            await advance(batch, run, Expired(step.name, step.round))
        else:
            children = await batch.runs.open_children(run) if run.state.progress.ending else ()
            await advance(batch, run, Tick(children))
