"""What is there once the faults are over: the bank's books, and what foureyes says of itself."""

import asyncio
import json
import multiprocessing
import re
import sqlite3
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from foureyes.errors import FoureyesError
from foureyes.evidence.bundle import Bundle
from foureyes.evidence.replay import replay
from foureyes.evidence.verify import verify
from foureyes_local.identities import TENANTS
from tests.chaos.acting import AGENT, TICK, WORKFLOWS
from tests.chaos.ledger import Instant, Vote, minutes
from tests.chaos.outside import STAMP
from tests.e2e.evidence import pid_of, select


class Change(NamedTuple):
    """A row of the bank's books."""

    tenant: str
    key: str
    account: str
    limit: Decimal


class Order(NamedTuple):
    """A refund or a letter in the bank's books."""

    tenant: str
    key: str
    kind: str
    account: str
    dispute_id: str
    amount: Decimal
    is_reversed: bool = False


class Listed(NamedTuple):
    """A run, as an operator sees it."""

    tenant: str
    key: str
    state: str
    """Its stop reason, if it has finished."""


class Completion(NamedTuple):
    step: str
    holder: int
    """The pid of the worker that had last claimed the step, when the answer was recorded."""
    claimed_at: datetime
    answer: int | None
    """Which of the model's answers its output holds."""


class Recorded(NamedTuple):
    """An answer of the model's that is on record."""

    answer: int
    rewound_by: int | None = None
    """The attempt whose own failure made the step ask afresh for it."""


class History(NamedTuple):
    """A run, as its sealed records tell it."""

    tenant: str
    """Whose log it is in."""
    named: frozenset[str]
    """The tenants of its records, and of the people in them."""
    votes: list[Vote]
    completions: list[Completion]
    replayed: str
    """The state that a replay ends in, or how it differs."""
    summaries: list[str | None]
    """The fault that each of the audit agent's summaries found."""
    recorded: tuple[Recorded, ...] = ()
    asks_the_model: bool = True
    received: tuple[str, ...] = ()
    """The text of each document that reached it, in time or late."""
    used: tuple[str, ...] = ()
    """That of each which ended a wait."""
    instant: Instant | None = None
    """The time of a schedule that its input names."""


@dataclass
class Aftermath:
    books: list[Change] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)
    runs: dict[str, Listed] = field(default_factory=dict)
    at_gates: set[str] = field(default_factory=set)
    at_waits: set[str] = field(default_factory=set)
    in_dead_letters: set[str] = field(default_factory=set)
    histories: dict[str, History] = field(default_factory=dict)
    skipped: list[tuple[Instant, str]] = field(default_factory=list)
    """With the reason that the log gives."""
    log_faults: list[str] = field(default_factory=list)
    seen: Counter[str] = field(default_factory=Counter)

    async def ask(self, load, folder, ledger):
        """The part that needs the system running."""
        await asyncio.gather(*(self._ask(load, tenant, folder, ledger) for tenant in TENANTS))

    async def _ask(self, load, tenant, folder, ledger):
        operator, auditor = load.client(tenant, "operator"), load.client(tenant, "auditor")
        try:
            for workflow in WORKFLOWS:
                for run in await operator.list_runs(workflow=workflow, limit=None):
                    self.runs[run.run_id] = Listed(tenant, run.key, run.stop_reason or run.state)
                    if run.waits:
                        self.at_waits.add(run.run_id)
            self.at_gates.update(it.run_id for it in await load.client(tenant, "checker1").list_gates())
            self.in_dead_letters.update(it.run_id for it in await operator.list_dead_letters())
            # Once the endings are sealed their summaries are written, and the export waits for those too.
            size = (await auditor.get_log()).size
            while (log := await auditor.get_log()).sealed < size and not log.alarm:
                await asyncio.sleep(0.1)
            if log.alarm:
                self.log_faults.append(f"the audit agent refuses to seal {tenant}'s log: {log.alarm}")
            await auditor.export(folder / f"{tenant}.zip", extending=ledger.checkpoints.get(tenant))
        except FoureyesError as error:
            self.log_faults.append(f"{tenant}'s evidence could not be read: {error}")

    def read(self, folder, ledger):
        """The part that needs only files."""
        with closing(sqlite3.connect(folder / "bank.sqlite")) as books:
            for *row, change in books.execute("SELECT tenant, key, account, change FROM changes ORDER BY id"):
                self.books.append(Change(*row, Decimal(json.loads(change)["new"]["amount"])))
            self.orders += _orders(books)
        with ProcessPoolExecutor(len(TENANTS), multiprocessing.get_context("spawn")) as pool:
            jobs = [pool.submit(_examine, folder, it, ledger.checkpoints.get(it)) for it in TENANTS]
            for part in (job.result() for job in jobs):
                twice = self.histories.keys() & part.histories.keys()
                self.log_faults += [*part.log_faults, *(f"run {it} is in two logs" for it in twice)]
                self.histories |= part.histories
                self.skipped += part.skipped
                self.seen += part.seen


def _orders(books):
    rows = books.execute("SELECT tenant, key, kind, confirmation FROM orders ORDER BY id")
    rows = [(*row, json.loads(confirmation)["order"]) for *row, confirmation in rows]
    reversed = {(tenant, it["refund_key"]) for tenant, _, kind, it in rows if kind == "reversals"}
    for tenant, key, kind, it in rows:
        if kind == "refunds":
            amount, is_reversed = Decimal(it["amount"]["amount"]), (tenant, key) in reversed
            yield Order(tenant, key, kind, it["account"], it["dispute_id"], amount, is_reversed)
        elif kind == "letters":
            amount, dispute_id = re.search(r"(\S+) USD for your dispute (\S+)\.", it["text"]).groups()
            yield Order(tenant, key, kind, it["account"], dispute_id, Decimal(amount.replace(",", "")))


def _examine(folder, tenant, checkpoint):
    found, path = Aftermath(), folder / f"{tenant}.zip"
    if not path.exists():
        return Aftermath(log_faults=[f"{tenant}'s log was not exported"])
    verdict = verify(path, (folder / "witness/witness.pub").read_text(), since=checkpoint)
    found.log_faults += [f"{tenant}: {it}" for it in verdict.failures]
    if verdict.ok and not verdict.is_fully_checked:
        found.log_faults.append(f"{tenant}'s log could be checked only in part")
    found.seen["records"] = verdict.records
    chains, definitions = defaultdict(list), {}
    with Bundle(path) as bundle:
        for record in bundle.records():
            chains[json.loads(record.line)["run_id"]].append(record)  # `run_id` would keep each line parsed
        for it in (it.data for it in select(chains.pop(None, []), "schedule.skipped")):
            times = minutes(*(datetime.fromisoformat(it[end]) for end in ("first", "last")))
            found.skipped += [(Instant(tenant, it["schedule"], time), it["reason"]) for time in times]
        while chains:
            run_id, records = chains.popitem()
            if (first := records[0].data)["workflow"] in WORKFLOWS:
                if first["version"] not in definitions:
                    definitions[first["version"]] = bundle.definition(first["version"])
                found.histories[run_id] = _history(tenant, definitions[first["version"]], records)
                found.seen.update(_setbacks(records))
    return found


def _history(tenant, definition, records):
    claims, recorders, completions = {}, {}, []
    for record in records:
        if record.event_type == "step.claimed":
            claims[record.data["step"]] = record
        elif (answer := _answer_in(record)) is not None:
            recorders[answer] = claims[record.data["step"]]
        elif record.event_type == "step.completed":
            step, answer = record.data["step"], (stamp := STAMP.search(record.body)) and int(stamp[1])
            claim = recorders.get(answer, claims[step])
            completions.append(Completion(step, pid_of(claim), datetime.fromisoformat(claim.ts), answer))
    people = {it.principal.partition("/")[0] for it in records} & set(TENANTS)
    # A checker who lowers an amount names the plan that they were shown, and approves the new one.
    shown = {it.fields["payload_digest"]: it.data["replaces"] for it in select(records, "gate.amended")}
    votes = [Vote(it.principal, it.data["choice"], it.data["digest"]) for it in select(records, "vote.cast")]
    again = replay(definition, records)
    return History(
        tenant,
        frozenset({*people, *(it.fields["tenant"] for it in records)}),
        [it._replace(digest=shown.get(it.digest, it.digest)) for it in votes],
        completions,
        (again.stop_reason or again.state) if again.identical else f"a difference: {again.difference}",
        [it.data["fault"] for it in select(records, "run.summarized")],
        recorded_in(records) if definition["name"] == AGENT else (),
        definition["name"] != "dispute",
        _documents(records, "event.received", "event.late"),
        _documents(records, "wait.closed"),
        _instant(tenant, *records[0].payload.split()) if definition["name"] == TICK else None,
    )


def _documents(records, *event_types):
    return tuple(it.payload["text"] for it in records if it.event_type in event_types and it.payload)


def _instant(tenant, schedule, time):
    return Instant(tenant, schedule, datetime.fromisoformat(time))


def _answer_in(record):
    if record.event_type == "model.called" and (
        stamp := STAMP.search(json.dumps(record.payload["reply"]).encode())
    ):
        return int(stamp[1])
    return None


def recorded_in(records):
    """Of a run with one step that asks the model. A rewind goes back no further than its last action."""
    settled, recent = [], []
    for record in records:
        if (answer := _answer_in(record)) is not None:
            recent.append(answer)
        elif record.event_type in ("action.answered", "step.rewound"):
            settled += [
                Recorded(it, record.data["attempt"] if record.event_type == "step.rewound" else None)
                for it in recent
            ]
            recent = []
    return (*settled, *map(Recorded, recent))


def _setbacks(records):
    lost, events = {}, [it.event_type for it in records]
    if "event.received" in events and "wait.opened" in events[events.index("event.received") :]:
        yield "documents before the wait"
    for record in records:
        if record.event_type == "step.retried":
            yield f"retried: {record.data['cause']}"
            if ".assist." in record.data["step"]:
                yield "agents retried"
            if record.data["cause"] == "lease_expired":
                lost[record.data["step"]] = pid_of(record)
        elif record.event_type == "step.completed":
            if lost.get(record.data["step"]) not in (None, pid_of(record)):
                yield "take-overs"
        elif record.event_type in ("attempt.refused", "step.redriven", "step.waiting", "step.rewound"):
            yield record.event_type
