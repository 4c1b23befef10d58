"""One delivery, from its arrival to its report."""

import asyncio
import hashlib
import math
from collections import Counter
from dataclasses import dataclass, field

from autogen_core import CancellationToken

from foureyes import limits
from foureyes.codec.payloads import printable
from foureyes.errors import FoureyesError, RetryLater, Stale, UnknownOutcome, Unproven
from foureyes.net import wire
from foureyes.skills.failures import is_passing
from foureyes_protos import workers_pb2
from foureyes_workers.remote_errors import name_of, text_of

_Failure = workers_pb2.Failure


@dataclass(eq=False, slots=True)
class Handling:
    delivery: workers_pb2.Delivery
    token: CancellationToken = field(default_factory=CancellationToken)
    task: asyncio.Task[None] | None = None
    timer: asyncio.TimerHandle | None = None
    ends_at: float = math.inf
    """When its timeout ends or, once it is stopped, its grace. Time that others block the loop is added."""
    is_lost: bool = False
    is_stopped: bool = False
    is_timed_out: bool = False
    is_applying: bool = False
    """Whether it has been let start its effect, and so may be changing the outside world."""
    notes: int = 0
    unconfirmed: list[asyncio.Future[workers_pb2.Ack]] = field(default_factory=list)
    """The notes that nobody has waited for. No result is reported unless they are on record."""
    reservations: int = 0
    calls: int = 0
    """How many replies it is waiting for."""
    outbox: list[workers_pb2.Send] | None = None
    """Where its publishes wait, while it runs, if they are to commit with its result."""
    _sent: Counter[str] | None = None

    @property
    def id(self) -> str:
        return self.delivery.lease.delivery_id

    @property
    def timeout(self) -> float | None:
        return self.delivery.timeout_ms / 1000 or None

    @property
    def grace(self) -> float:
        """How long it is waited for, once it has been told to stop."""
        return limits.EFFECT_GRACE_SECONDS if self.is_applying else limits.STOP_GRACE_SECONDS

    def check_confirmed(self) -> None:
        """Raises, now and from then on, if the host has refused a note that nobody waited for."""
        for it in self.unconfirmed:
            if it.done() and it.result().HasField("error"):
                raise wire.from_error(it.result().error)
        self.unconfirmed = [it for it in self.unconfirmed if not it.done()]

    def send_id(self, target: workers_pb2.Address, message: workers_pb2.Message) -> str:
        """The same on a later attempt that sends the same. What differs is never taken for a repeat."""
        what = hashlib.sha256(
            f"{target.type}/{target.key} {message.type_name} ".encode() + message.body
        ).hexdigest()
        self._sent = self._sent or Counter()
        self._sent[what] += 1
        return f"{self.id}/{what}/{self._sent[what]}"

    def name_as_waiter(self, call: workers_pb2.Send) -> None:
        if not self.delivery.HasField("state"):
            call.waiting_delivery = self.id
        elif self.outbox is not None:  # a task that outlives its handler holds up nobody
            call.waiting_agent.CopyFrom(self.delivery.recipient)

    def failure(self, error: BaseException) -> workers_pb2.Failure:
        if self.is_timed_out and not isinstance(error, UnknownOutcome):
            kind, error = _Failure.KIND_TIMED_OUT, TimeoutError(f"It took more than {self.timeout:g} s.")
        elif not self.delivery.HasField("topic") and not self.is_stopped:
            kind = _Failure.KIND_PERMANENT  # a call's error is its answer
        elif isinstance(error, Stale):
            kind = _Failure.KIND_STALE
        elif isinstance(error, Unproven):
            kind = _Failure.KIND_UNPROVEN
        elif isinstance(error, UnknownOutcome):
            kind = _Failure.KIND_UNKNOWN_OUTCOME
        elif isinstance(error, FoureyesError) and not error.retryable:
            kind = _Failure.KIND_PERMANENT
        else:
            kind = _Failure.KIND_RETRYABLE
        name = name_of(error) if not self.delivery.HasField("topic") else type(error).__name__
        failure = _Failure(
            lease=self.delivery.lease, kind=kind, error_type=name, message=printable(text_of(error))
        )
        failure.is_cut_short = not self.is_timed_out and (self.is_stopped or is_passing(error))
        if isinstance(error, RetryLater):
            failure.is_rate_limit = error.is_rate_limit
            if error.seconds > 0:
                failure.wait_ms = math.ceil(min(error.seconds, limits.RETRY_AFTER_SECONDS) * 1000)
        return failure
