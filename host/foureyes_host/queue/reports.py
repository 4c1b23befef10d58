"""What a worker reports about a delivery. Each report names its attempt, and only the latest is heard."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import ClassVar

from foureyes import limits
from foureyes.errors import Conflict, FoureyesError, InvalidInput, LeaseLost, NotFound, Refused
from foureyes.records import Entry, EventType
from foureyes_host.access import Caller
from foureyes_host.commit.batch import Batch, Command, Wants
from foureyes_host.messages.deliveries import sibling_id
from foureyes_host.messages.sending import Publish, check_together
from foureyes_host.queue.dispatcher import Session
from foureyes_host.queue.kind import Fault
from foureyes_host.queue.leases import fail, kind_of, lose, want_delivery
from foureyes_host.store.deliveries import Delivery
from foureyes_protos import workers_pb2

_Failure = workers_pb2.Failure
_CAUSES = {
    _Failure.KIND_RETRYABLE: ("error", True),
    _Failure.KIND_PERMANENT: ("error", False),
    _Failure.KIND_TIMED_OUT: ("timed_out", True),
    _Failure.KIND_STALE: ("stale", False),
    _Failure.KIND_UNKNOWN_OUTCOME: ("unknown_outcome", False),
}


@dataclass(slots=True)
class Report(Command[None]):
    what: ClassVar[str]
    session: Session
    lease: workers_pb2.Lease
    tenant: str = field(init=False)

    def __post_init__(self) -> None:
        self.tenant = self.lease.tenant
        if self.session.caller.tenant(self.tenant) != self.tenant:
            raise InvalidInput("A lease must name its tenant.")

    def want(self, wants: Wants) -> None:
        want_delivery(wants, self.tenant, self.lease.delivery_id)

    async def apply(self, batch: Batch) -> None:
        lease, caller = self.lease, self.session.caller
        delivery = batch.deliveries.get(self.tenant, lease.delivery_id)
        if delivery and delivery.state == "leased" and delivery.attempt == lease.attempt:
            if (delivery.principal, delivery.worker) != (caller.principal, self.session.worker):
                raise Refused(f"{caller.principal} does not hold the lease on {delivery.id}.")
            await self.hear(batch, delivery)
            return
        kind = kind_of(lease.delivery_id)
        has_ended = delivery.reported == lease.attempt if delivery else kind.has_succeeded(batch, lease)
        if not has_ended:
            data = {"attempt": lease.attempt, "report": self.what}
            kind.refuse(
                batch,
                caller,
                lease,
                Entry(EventType.ATTEMPT_REFUSED, data, caller.principal, worker=self.session.worker),
            )
        elif self.what in ("result", "failure"):
            return  # sent again, because its acknowledgement was lost
        raise LeaseLost(f"Attempt {lease.attempt} at {lease.delivery_id} no longer holds its lease.")

    @abstractmethod
    async def hear(self, batch: Batch, delivery: Delivery) -> None: ...


class Succeed(Report):
    """What the handler published commits with its result, or not at all."""

    __slots__ = ("_publishes", "_refusal", "result")
    what = "result"

    def __init__(self, session: Session, result: workers_pb2.Result) -> None:
        super().__init__(session, result.lease)
        self.result = result
        self._publishes: list[Publish] = []
        self._refusal: FoureyesError | None = None
        try:
            if sends := result.publishes:
                if len(sends) > limits.ATOMIC_PUBLISHES:
                    raise InvalidInput(
                        f"One handler may commit at most {limits.ATOMIC_PUBLISHES:,} publishes."
                    )
                self._publishes = [Publish(session.caller, session.worker, send) for send in sends]
        except FoureyesError as error:
            self._refusal = error

    @property
    def size(self) -> int:
        return self.result.ByteSize()

    def want(self, wants: Wants) -> None:
        super().want(wants)
        for publish in self._publishes:
            publish.want(wants)

    async def hear(self, batch: Batch, delivery: Delivery) -> None:
        fault = await self._check_publishes(batch) if self._publishes or self._refusal else None
        if fault := fault or await kind_of(delivery.id).succeed(batch, delivery, self.result):
            delivery.reported, delivery.losses = delivery.attempt, 0
            await fail(batch, delivery, fault)
        else:
            for publish in self._publishes:
                await publish.perform(batch)

    async def _check_publishes(self, batch: Batch) -> Fault | None:
        try:
            if self._refusal:
                raise self._refusal
            await check_together(batch, self._publishes)
        except FoureyesError as error:
            return Fault.of("publish_refused", False, type(error).__name__, str(error))
        return None


@dataclass(slots=True)
class TakeSiblings(Report):
    """Finishes the other deliveries of one publish, for a runtime that hands an event to all its subscribers.

    This delivery then stands for them all. Whichever stream asks first wins, since the others' are gone.
    """

    what = "take_siblings"
    agent_types: Sequence[str]

    def want(self, wants: Wants) -> None:
        Report.want(self, wants)
        wants.directory(self.lease.tenant)
        wants.deliveries.update(self._siblings)

    @property
    def _siblings(self) -> set[str]:
        return {sibling_id(self.lease.delivery_id, each) for each in self.agent_types} - {
            self.lease.delivery_id
        }

    async def hear(self, batch: Batch, delivery: Delivery) -> None:
        for agent_type in self.agent_types:
            batch.directories[delivery.tenant].require_owner(self.session.caller, agent_type)
        for id in self._siblings:
            sibling = batch.deliveries.get(delivery.tenant, id)
            if sibling and not sibling.mailbox:
                batch.deliveries.delete(sibling)


@dataclass(slots=True)
class Fail(Report):
    what = "failure"
    failure: workers_pb2.Failure

    async def hear(self, batch: Batch, delivery: Delivery) -> None:
        cause, retryable = _CAUSES.get(self.failure.kind, ("error", False))
        delivery.reported, delivery.losses = delivery.attempt, 0
        if retryable and self.failure.is_rate_limit:
            cause = "rate_limited"
        fault = Fault.of(cause, retryable, self.failure.error_type, self.failure.message)
        wait = timedelta(seconds=min(self.failure.wait_ms / 1000, limits.RETRY_AFTER_SECONDS))
        await fail(batch, delivery, fault._replace(wait=wait))


@dataclass(slots=True)
class LateHeartbeat(Report):
    """Records a heartbeat that renewed nothing."""

    what = "heartbeat"

    async def hear(self, batch: Batch, delivery: Delivery) -> None:
        """It is held after all."""


@dataclass(slots=True)
class ExpireLease(Command[None]):
    tenant: str
    delivery_id: str

    def want(self, wants: Wants) -> None:
        want_delivery(wants, self.tenant, self.delivery_id)
        wants.afresh = True

    async def apply(self, batch: Batch) -> None:
        delivery = batch.deliveries.get(self.tenant, self.delivery_id)
        if delivery and delivery.lease_expires_at and delivery.lease_expires_at <= batch.now:
            await lose(batch, delivery)


@dataclass(slots=True)
class Redrive(Command[None]):
    caller: Caller
    tenant: str
    delivery_id: str

    def want(self, wants: Wants) -> None:
        wants.directory(self.tenant)
        want_delivery(wants, self.tenant, self.delivery_id)

    async def apply(self, batch: Batch) -> None:
        delivery = batch.deliveries.get(self.tenant, self.delivery_id)
        run = batch.runs.get(self.tenant, delivery.run_id or "") if delivery else None
        if delivery and delivery.state != "dead" and run and run.is_unsettled(delivery.id):
            raise Conflict(f"The lookup of {delivery.id} is queued already, and has yet to answer.")
        if delivery is None or delivery.state != "dead":
            raise NotFound(
                f"There is no dead letter {self.delivery_id[:120]!r}. See `foureyes dead-letters list`."
            )
        await kind_of(delivery.id).redriven(batch, delivery, self.caller.principal)
        if delivery.state == "dead":  # a stateful agent's message has joined its line instead
            delivery.state = "ready"
        delivery.due_at, delivery.attempt_base = batch.now, delivery.attempt
        batch.deliveries.save(delivery)
