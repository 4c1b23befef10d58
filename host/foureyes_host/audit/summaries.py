"""The audit agent's closing summary of a run."""

from dataclasses import dataclass

from foureyes.errors import NotFound
from foureyes.records import Entry, EventType
from foureyes_host.commit.batch import Batch, Command, Priority
from foureyes_host.commit.wants import Wants
from foureyes_host.store.ledger import Payload


@dataclass(slots=True)
class Summarize(Command[None]):
    priority = Priority.WORK
    principal: str
    worker: str
    tenant: str
    run_id: str
    length: int
    head: str
    fault: str
    body: bytes

    @property
    def size(self) -> int:
        return len(self.body)

    def want(self, wants: Wants) -> None:
        wants.runs.add(self.run_id)

    async def apply(self, batch: Batch) -> None:
        run = batch.runs.get(self.tenant, self.run_id)
        if run is None or run.state.state != "finished":
            raise NotFound(f"There is no finished run {self.run_id[:70]!r} to summarize.")
        if not run.summarized:
            run.summarized = True
            fault = self.fault
            if not fault and self.length == run.chain.seq and self.head != run.chain.head:
                fault = f"record {self.length} does not have the hash that the run holds for it"
            data = {
                "length": self.length,
                "head": self.head,
                "intact": not fault,
                "fault": fault or None,
            }
            entry = Entry(EventType.RUN_SUMMARIZED, data, self.principal, worker=self.worker)
            batch.ledger.append(run.chain, entry, Payload.of(self.body))
