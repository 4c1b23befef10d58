"""Sending an event to a run, or keeping it for a run that has yet to start."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from foureyes import limits
from foureyes.codec import exact_json, payloads
from foureyes.engine.events import Input, Received
from foureyes.engine.inputs import no_such_event
from foureyes.errors import Conflict, InvalidInput, NotFound
from foureyes.files import referred_to
from foureyes.ids import is_id, new_id
from foureyes.records import CHANGE, Entry, EventType
from foureyes.workflow.wait_nodes import EventNode
from foureyes_host.commit.batch import Batch, Command, Priority
from foureyes_host.commit.wants import Wants
from foureyes_host.runs import inputs
from foureyes_host.runs.advance import advance
from foureyes_host.runs.interventions import no_such_run, not_live
from foureyes_host.runs.submit import check_short
from foureyes_host.store import files, tags
from foureyes_host.store.ledger import timestamp
from foureyes_host.store.live_run import LiveRun

KEPT = timedelta(days=limits.KEPT_EVENT_DAYS)


class Sent(NamedTuple):
    outcome: str
    """delivered, late or kept."""
    run_id: str | None
    is_repeat: bool = False


def target_of(run_id: str, reference: str) -> str:
    if bool(run_id) == bool(reference):
        raise InvalidInput(
            "An event is sent either to a run, by its id, or to a reference such as dispute=17."
        )
    if run_id and not is_id(run_id):
        raise no_such_run(run_id)
    return run_id or tags.reference(reference)


class SendEvent(Command[Sent]):
    priority = Priority.WORK
    tenant: str

    def __init__(
        self, authors: Sequence[str], tenant: str, name: str, target: str, body: bytes, key: str
    ) -> None:
        """`target` is what `target_of` gives."""
        check_short(name, "event's name")
        check_short(key, "key")
        self.authors, self.tenant, self.name, self.key = authors, tenant, name, key or new_id()
        self.target, self.run_id = target, target if is_id(target) else ""
        self.body, self.value = body, payloads.parse(body, "event")
        self.fingerprint = hashlib.sha256(exact_json.dumps(self.value, sort_keys=True)).digest()

    @property
    def size(self) -> int:
        return len(self.body)

    def want(self, wants: Wants) -> None:
        wants.tenants.add(self.tenant)
        wants.runs.update(filter(None, [self.run_id]))
        wants.is_uncached = True

    async def apply(self, batch: Batch) -> Sent:
        if not self.run_id:
            await batch.db.execute("lock_references", self.tenant, [self.target])
        repeat = await self._earlier(batch, self.target)
        if repeat and (self.run_id or repeat.outcome != "late"):  # a late one may be in time for a new run
            return repeat
        if run := await self._run(batch):
            return await self.give_to(batch, run)
        if gone := await batch.db.value(
            "archived_run_of_event", self.tenant, self.target, self.name, self.key
        ):
            repeat = repeat or await self._earlier(batch, gone)  # it was first sent by that run's id
        return await self._note(batch, repeat or await self._keep(batch))

    async def give_to(self, batch: Batch, run: LiveRun) -> Sent:
        repeat = await self._earlier(batch, run.state.id)
        sent = repeat or await self._deliver(batch, run)
        return sent if run.state.progress.is_erased else await self._note(batch, sent)

    async def _earlier(self, batch: Batch, target: str) -> Sent | None:
        if (it := await batch.db.row("get_event", self.tenant, target, self.name, self.key)) is None:
            return None
        if (it["fingerprint"], it["authors"][0]) != (self.fingerprint, self.authors[0]):
            raise Conflict(f"The key '{self.key}' was used for another such event, or by another sender.")
        return Sent(it["outcome"], it["run_id"], is_repeat=True)

    async def _note(self, batch: Batch, sent: Sent) -> Sent:
        targets = sorted({self.target, sent.run_id or self.target})
        row = self.name, self.key, sent.run_id, sent.outcome, self.authors, self.fingerprint
        await batch.db.execute("put_event", self.tenant, targets, *row)
        return sent

    async def _deliver(self, batch: Batch, run: LiveRun) -> Sent:
        graph, name = run.graph, self.name
        if (node := graph.events.get(name)) is None:
            raise no_such_event(graph, name)
        payload = await inputs.offer(batch, run, graph.schemas[node.name], self.body, self.value, "event")
        made = await advance(
            batch, run, Received(name, Input(payload.digest, self.size, self.authors)), payload
        )
        is_late = any(it.event_type == EventType.EVENT_LATE for it in made.entries)
        if not run.state.progress.is_erased:
            nodes = [
                it.name for it in graph.waits.values() if isinstance(it, EventNode) and it.event_name == name
            ]
            await inputs.take(batch, run, payload, [] if is_late else nodes)
            run.tags.add(tags.by(self.authors[0]))
        return Sent("late" if is_late else "delivered", run.state.id)

    async def _run(self, batch: Batch) -> LiveRun | None:
        """Of a reference's runs that have this event, it is the open one, or else the latest."""
        if not (run_id := self.run_id):
            open, finished = set[str](), set[str]()
            for it in await batch.db.fetch("runs_of_reference", self.tenant, self.target):
                if self.name in (await batch.catalog.graph(batch.db, it["version"])).events:
                    (finished if it["is_finished"] else open).update((it["first"], it["last"]))
            if len(open) > 1:
                raise Conflict(
                    f"That reference matches more than one open run, such as {min(open)} and {max(open)}. "
                    "Nothing was sent. Send the event to one of them by its id."
                )
            if not (run_id := max(open or finished, default="")):
                return None
        run = await batch.lock_run(self.tenant, run_id)
        batch.runs.check_readable(self.tenant, [run_id])
        if run is None or run.graph.name == CHANGE:
            raise await not_live(batch, self.tenant, run_id)
        return run

    async def _keep(self, batch: Batch) -> Sent:
        db = batch.db
        await self._check_published(batch)
        if len(await db.fetch("kept_events", self.tenant, [self.target])) >= limits.KEPT_EVENTS:
            raise Conflict(
                f"That reference has no run yet, and {limits.KEPT_EVENTS} events are kept for it already."
            )
        if referred := referred_to(self.body, self.value):
            await files.check_uploaded(db, self.tenant, referred)
            for it in referred:
                await db.execute("renew_file", self.tenant, it.file_sha256, db.database.clock_offset + KEPT)
        await db.execute("keep_event", self.tenant, self.target, self.name, self.key, batch.now, self.body)
        (wants := Wants()).chain("messages", self.tenant)
        await batch.load(wants)
        batch.ledger.record(
            "messages", self.tenant, Entry(EventType.EVENT_KEPT, {"event": self.name}, self.authors[0])
        )
        return Sent("kept", None)

    async def _check_published(self, batch: Batch) -> None:
        """Some workflow must be able to take it."""
        refusal: Exception = NotFound(
            f"No run has that reference, and no workflow has an event {self.name[:70]!r}."
        )
        for row in await batch.db.fetch("list_workflows", self.tenant, ""):
            graph = await batch.catalog.graph(batch.db, row["version"])
            if node := graph.events.get(self.name):
                try:
                    graph.schemas[node.name].with_formats.check(self.value, "event")
                except InvalidInput as error:
                    refusal = error
                else:
                    return
        raise refusal


async def claim_kept(batch: Batch, run: LiveRun, references: Collection[str]) -> None:
    """One that this run cannot take stays for another."""
    db, tenant = batch.db, run.tenant
    if run.state.stop_reason or run.state.progress.ending:
        return
    await db.execute("lock_references", tenant, sorted(references))
    for target, name, key, sent_at in await db.fetch("kept_events", tenant, list(references)):
        if name in run.graph.events and batch.now < sent_at + KEPT:
            id = tenant, target, name, key
            [noted], body = await db.fetch("get_event", *id), await db.value("get_kept_event", *id)
            with suppress(InvalidInput, Conflict):
                await SendEvent(noted["authors"], tenant, name, target, body, key).give_to(batch, run)
                await db.execute("release_event", *id)


@dataclass(slots=True)
class DropEvent(Command[None]):
    """One that no run has come for."""

    priority = Priority.WORK
    tenant: str
    target: str
    name: str
    key: str

    def want(self, wants: Wants) -> None:
        wants.chain("messages", self.tenant)

    async def apply(self, batch: Batch) -> None:
        id = self.tenant, self.target, self.name, self.key
        await batch.db.execute("lock_references", self.tenant, [self.target])
        if sent_at := await batch.db.value("release_event", *id):
            sender, *_ = await batch.db.value("delete_event", *id)
            data = {"event": self.name, "sender": sender, "sent_at": timestamp(sent_at)}
            batch.ledger.record("messages", self.tenant, Entry(EventType.EVENT_DROPPED, data))


async def drop_kept(batch: Batch, tenant: str, reference: str) -> None:
    (wants := Wants()).chain("messages", tenant)
    for target, name, key, _ in await batch.db.fetch("kept_events", tenant, [reference]):
        await batch.load(wants)
        await DropEvent(tenant, target, name, key).apply(batch)
