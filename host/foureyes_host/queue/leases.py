"""A delivery's life: leased to an attempt, then finished, retried or dead."""

import random
from datetime import datetime, timedelta

from foureyes import limits
from foureyes.net.wire import UNREADABLE
from foureyes.workflow.definition import Retry
from foureyes_host.audit import sealing
from foureyes_host.commit.batch import Batch, Wants
from foureyes_host.messages import deliveries
from foureyes_host.queue import suspects
from foureyes_host.queue.dispatcher import Backlog, Dispatcher, Session
from foureyes_host.queue.kind import Fault, Kind
from foureyes_host.runs import admission, steps
from foureyes_host.store.deliveries import Delivery, Lane
from foureyes_host.store.ledger import Unreadable
from foureyes_protos import workers_pb2

_Match = tuple[Session, Delivery]

_STEPS = steps.Steps()
_BY_PREFIX: dict[str, Kind] = {sealing.PREFIX: sealing.Log(), deliveries.PREFIX: deliveries.Messages()}
_FOR_EVER = Retry(max_backoff=timedelta(seconds=30))
_RATE_LIMITED = Retry(max_backoff=timedelta(minutes=1))

_TIMEOUT_GRACE = timedelta(seconds=1)
"""Lets a live worker report its own timeout before the host takes the lease away."""


def kind_of(delivery_id: str) -> Kind:
    return _BY_PREFIX.get(delivery_id[:4], _STEPS)


def want_delivery(wants: Wants, tenant: str, delivery_id: str) -> None:
    kind_of(delivery_id).want(wants, tenant, delivery_id)
    wants.deliveries.add(delivery_id)


async def fail(batch: Batch, delivery: Delivery, fault: Fault) -> None:
    """End the current attempt, and retry after a backoff or give up."""
    retry = kind_of(delivery.id).retry(batch, delivery)
    tries = delivery.attempt - delivery.attempt_base
    # Spread out, or the steps that were told to wait together would all come back together.
    least = fault.wait * random.uniform(1, 1.2)
    if fault.cause == "rate_limited" and delivery.waits < limits.RATE_LIMIT_WAITS:
        delivery.attempt_base += 1
        delivery.waits += 1
        await _retry(batch, delivery, fault, max(least, _backoff(_RATE_LIMITED, delivery.waits)))
    elif retry is None or (fault.retryable and tries < retry.attempts):
        await _retry(batch, delivery, fault, max(least, _backoff(retry or _FOR_EVER, tries)))
    else:
        await _give_up(batch, delivery, fault)


async def lose(batch: Batch, delivery: Delivery) -> None:
    """End an attempt whose lease has run out with no word from its worker."""
    delivery.losses += 1
    if delivery.lease_expires_at == delivery.deadline:  # it was still being renewed
        why = "It ran past its timeout, and did not stop. It may have blocked, or ignored cancellation."
        await fail(batch, delivery, Fault.of("timed_out", True, "TimeoutError", why))
        return
    delivery.attempt_base += 1  # another delivery may be to blame, so this one is not charged
    retry = kind_of(delivery.id).retry(batch, delivery)
    if retry is None or delivery.losses < max(retry.attempts, suspects.FATAL_LOSSES):
        # It has cost a lease's wait already, so there is no backoff.
        await _retry(batch, delivery, Fault("lease_expired", retryable=True), timedelta())
    else:
        why = (
            f"Its worker died each time that it ran: {delivery.losses} times in a row. "
            "Look in the worker's log for a crash, a lack of memory or a hang."
        )
        await _give_up(batch, delivery, Fault.of("lease_expired", True, "WorkerDied", why))


async def _retry(batch: Batch, delivery: Delivery, fault: Fault, wait: timedelta) -> None:
    _end_attempt(batch, delivery, fault)
    delivery.state, delivery.due_at = "ready", batch.now + wait
    batch.deliveries.retried.append(delivery)
    await kind_of(delivery.id).retried(batch, delivery, fault)


async def _give_up(batch: Batch, delivery: Delivery, fault: Fault) -> None:
    _end_attempt(batch, delivery, fault)
    delivery.state, delivery.due_at = "dead", batch.now
    delivery.losses = delivery.waits = 0
    await kind_of(delivery.id).give_up(batch, delivery, fault)


def _end_attempt(batch: Batch, delivery: Delivery, fault: Fault) -> None:
    delivery.lease_expires_at = delivery.deadline = None
    delivery.cause, delivery.error = fault.cause, fault.error.digest if fault.error else None
    batch.deliveries.save(delivery)


def _backoff(retry: Retry, tries: int) -> timedelta:
    seconds = min(retry.backoff.total_seconds() * 2 ** min(tries - 1, 40), retry.max_backoff.total_seconds())
    return timedelta(seconds=seconds * random.uniform(0.5, 1))


class Handout:
    """Leases deliveries within a batch, as far as the sessions' credit allows."""

    def __init__(self, dispatcher: Dispatcher, backlog: Backlog, claims: int) -> None:
        self._backlog = backlog
        self._claims = claims
        self._dispatcher = dispatcher
        self._spent: list[Session] = []
        self._ready: list[tuple[Session, workers_pb2.Delivery]] = []

    async def prepare(self, batch: Batch) -> None:
        self._dispatcher.unsent.add(self)
        self._dispatcher.release(it.tenant for it in batch.deliveries.released() if it.run_id)
        matches = await self._from_backlog(batch)
        taken = {delivery.id for _, delivery in matches}
        for delivery in [*batch.deliveries.changed.values(), *batch.deliveries.new.values()]:
            if delivery.state != "ready" or delivery.due_at > batch.now or delivery.id in taken:
                continue
            if session := self._dispatcher.take_at_once(delivery.queue, delivery.tenant):
                self._spent.append(session)
                matches.append((session, delivery))
            else:
                self._dispatcher.note_ready([delivery.lane])
        matches = await self._admitted(batch, matches)
        await batch.ledger.load(pair for _, it in matches for pair in kind_of(it.id).payloads(it))
        await batch.agents.load_states(it.mailbox for _, it in matches if it.mailbox)
        lease_end = batch.now + batch.settings.lease
        for session, delivery in matches:
            self._lease_to(batch, session, delivery, lease_end)

    async def _admitted(self, batch: Batch, matches: list[_Match]) -> list[_Match]:
        held_back = await admission.held_back(batch, [it for _, it in matches])
        left_out = held_back | await suspects.put_off(
            batch, [it for it in matches if it[1].id not in held_back]
        )
        if not left_out:
            return matches
        for session, delivery in matches:
            if delivery.id in left_out:
                session.credit += 1
            if delivery.id in held_back and delivery.state != "parked":
                self._dispatcher.hold_back(delivery.lane)
        matches = [match for match in matches if match[1].id not in left_out]
        self._spent = [session for session, _ in matches]
        return matches

    async def _from_backlog(self, batch: Batch) -> list[_Match]:
        turns = self._backlog.take_turns(self._claims) if self._claims else {}
        if not turns:
            return []
        self._spent.extend(session for sessions in turns.values() for session in sessions)
        claimed = await batch.deliveries.claim({lane: len(each) for lane, each in turns.items()}, batch.now)
        await batch.runs.lock({it.run_id for it in claimed if it.run_id}, wait=False)
        matches = [
            (turns[it.lane].pop(), it) for it in claimed if not it.run_id or it.run_id in batch.runs.live
        ]
        full: list[Lane] = [lane for lane, unused in turns.items() if not unused]
        self._dispatcher.note_ready(full)
        for unused in turns.values():
            for session in unused:
                session.credit += 1
        self._spent = [session for session, _ in matches]
        return matches

    def _lease_to(self, batch: Batch, session: Session, delivery: Delivery, lease_end: datetime) -> None:
        kind = kind_of(delivery.id)
        timeout = kind.timeout(batch, delivery)
        delivery.state, delivery.attempt, delivery.notes = "leased", delivery.attempt + 1, 0
        delivery.principal, delivery.worker = session.caller.principal, session.worker
        delivery.deadline = batch.now + timeout + _TIMEOUT_GRACE if timeout else None
        delivery.lease_expires_at = lease_end
        batch.deliveries.save(delivery)
        out = workers_pb2.Delivery()
        lease = out.lease
        lease.tenant, lease.delivery_id, lease.attempt = delivery.tenant, delivery.id, delivery.attempt
        out.timeout_ms = max(1, int(timeout.total_seconds() * 1000)) if timeout else 0
        try:
            kind.fill(batch, delivery, session.caller, out)
        except Unreadable as error:
            # Sent as a message that nothing can decode, it becomes a dead letter by the usual way.
            out.message.type_name, out.message.content_type = str(error), UNREADABLE
        self._ready.append((session, out))

    def send(self) -> None:
        """After the commit."""
        for session, delivery in self._ready:
            session.deliver(delivery)
        self._dispatcher.unsent.discard(self)

    def refund(self) -> None:
        """After a rollback. The next poll finds the lanes again."""
        for session in self._spent:
            session.credit += 1
        self._dispatcher.unsent.discard(self)
