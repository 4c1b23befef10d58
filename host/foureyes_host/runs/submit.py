"""What people do to runs, and what time does."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import orjson

from foureyes import limits
from foureyes.codec import exact_json, payloads
from foureyes.engine.events import Expired, Submitted, Tick, Voted
from foureyes.engine.state import Choice, Missing, Progress, RunState
from foureyes.errors import Conflict, InvalidInput, NotFound
from foureyes.files import referred_to
from foureyes.ids import StepId, new_id
from foureyes.records import CHANGE, Entry, EventType
from foureyes.workflow.definition import REQUEST
from foureyes.workflow.graph import Graph
from foureyes_host.access import Caller
from foureyes_host.commit.batch import Batch, Command, Wants
from foureyes_host.runs.advance import advance
from foureyes_host.store import files, tags
from foureyes_host.store.integrity import ALTERED
from foureyes_host.store.ledger import Chain, Payload
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.people import voter_at


class Submit(Command[LiveRun]):
    __slots__ = (
        "body",
        "files",
        "key",
        "principal",
        "references",
        "sponsor",
        "tenant",
        "topic_type",
        "value",
        "workflow",
    )

    def __init__(
        self,
        principal: str,
        tenant: str,
        workflow: str,
        body: bytes,
        key: str = "",
        topic_type: str = "",
        sponsor: str | None = None,
        references: Sequence[str] = (),
    ) -> None:
        for what, text in (("workflow's name", workflow), ("key", key)):
            if len(text) > limits.NAME_CHARS or not text.isprintable():
                raise InvalidInput(
                    f"The {what} must be printable text of at most {limits.NAME_CHARS} characters."
                )
        self.value = payloads.parse(body, "input")
        if isinstance(self.value, str) and not self.value.strip():
            raise InvalidInput("The request's text is empty. Say what is wanted.")
        if len(references) > limits.REQUEST_REFERENCES:
            raise InvalidInput(f"A request may have at most {limits.REQUEST_REFERENCES} references.")
        self.references = list(map(tags.reference, references))
        self.files = referred_to(body, self.value)
        self.principal, self.tenant, self.workflow, self.body = principal, tenant, workflow, body
        self.key, self.topic_type, self.sponsor = key or new_id(), topic_type, sponsor

    @property
    def size(self) -> int:
        return len(self.body)

    def want(self, wants: Wants) -> None:
        wants.tenants.add(self.tenant)
        wants.workflows.add((self.tenant, self.workflow))
        wants.keys.add((self.tenant, self.key))

    async def apply(self, batch: Batch) -> LiveRun:
        return await self.perform(batch)

    async def check(self, batch: Batch) -> LiveRun | None:
        """Gives the run that this request has started already, if it has."""
        graph = batch.workflows.get((self.tenant, self.workflow))
        if graph is None:
            raise NotFound(
                f"The tenant {self.tenant} has no workflow '{self.workflow}'. "
                "`foureyes workflows list` shows those that are published."
            )
        if self.topic_type and self.topic_type != graph.topic:
            raise InvalidInput(f"Requests for '{graph.name}' are published on {graph.topic}/{self.tenant}.")
        if earlier := batch.keyed.get((self.tenant, self.key)):
            return self.same_as(*earlier)
        graph.schemas[REQUEST].check(self.value, "input")
        if self.files:
            await files.check_uploaded(batch.db, self.tenant, self.files)
        return None

    async def perform(self, batch: Batch) -> LiveRun:
        return await self.check(batch) or await self.start(batch, batch.workflows[self.tenant, self.workflow])

    async def start(
        self, batch: Batch, graph: Graph, parent: str | None = None, authors: Sequence[str] = ()
    ) -> LiveRun:
        # An id tells its run's time, to within a batch, and those of one batch keep their order.
        run_id, request = new_id(batch.now + timedelta(microseconds=len(batch.keyed))), Payload.of(self.body)
        found = [*self.references, *tags.references_in(graph, REQUEST, self.value)]
        state = RunState(run_id, self.principal, request.digest, Progress())
        tenant = batch.tenants[self.tenant]
        responsible = {duty: tenant.person(owner) for duty, owner in graph.duties.items()}
        chain = Chain(run_id, self.tenant, run_id, on_behalf_of=self.principal, responsible=responsible)
        run = LiveRun(state, graph, chain, self.key, batch.now, is_new=True)
        run.values[request.digest] = self.value
        run.tags.update([tags.workflow(graph.name), tags.by(self.principal), *found])
        if parent:
            run.tags.add(tags.child_of(parent.partition(".")[0]))
        batch.runs.live[run_id] = run
        batch.keyed[self.tenant, self.key] = run, self.body
        if self.files:
            await files.use(batch.db, self.tenant, run_id, self.files)
        await advance(batch, run, Submitted(parent, [*authors, *filter(None, [self.sponsor])]), request)
        return run

    async def start_own(
        self, batch: Batch, graph: Graph, parent: str | None = None, authors: Sequence[str] = ()
    ) -> LiveRun:
        """On a definition that the host has made, and that is not published."""
        if self.files:
            await files.check_uploaded(batch.db, self.tenant, self.files)
        await batch.db.execute("put_definition", graph.version, graph.definition.canonical())
        return await self.start(batch, graph, parent, authors)

    def same_as(self, run: LiveRun, body: bytes | None) -> LiveRun:
        if body is None:
            fate = "has been erased" if run.state.progress.is_erased else ALTERED
            raise Conflict(
                f"The key '{self.key}' was used in run {run.state.id}, whose request {fate}. Nothing was "
                "started. If this is a new request, use another key."
            )
        if run.graph.name != self.workflow or _sorted(payloads.load(body)) != _sorted(self.value):
            raise Conflict(
                f"The key '{self.key}' was used for a different request, in run {run.state.id}. Use another."
            )
        if run.state.requester != self.principal:
            # Otherwise the second requester would not be on record as one, and could approve the run.
            raise Conflict(
                f"The key '{self.key}' was used by {run.state.requester}, in run {run.state.id}. Use another."
            )
        return run


def _sorted(value: Any) -> bytes:
    """Compared as JSON, since Python takes `true` and `1` for equal."""
    return exact_json.dumps(value, sort_keys=True)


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
        if run is None:
            raise NotFound(
                f"There is no gate {str(self.gate)[:120]!r}. `foureyes gates list` shows the open ones."
            )
        reason = Payload.of(orjson.dumps({"reason": self.reason}))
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


@dataclass(slots=True)
class ExpireGate(Command[None]):
    gate: StepId

    def want(self, wants: Wants) -> None:
        wants.step(self.gate)

    async def apply(self, batch: Batch) -> None:
        await advance(batch, batch.runs.live[self.gate.run_id], Expired(self.gate.name, self.gate.round))


@dataclass(slots=True)
class RingAlarm(Command[None]):
    run_id: str

    def want(self, wants: Wants) -> None:
        wants.runs.add(self.run_id)

    async def apply(self, batch: Batch) -> None:
        run = batch.runs.live[self.run_id]
        await advance(
            batch, run, Tick(await batch.runs.open_children(run) if run.state.progress.ending else ())
        )


@dataclass(slots=True)
class Summarize(Command[None]):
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
