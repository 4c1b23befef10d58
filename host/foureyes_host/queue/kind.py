"""What differs between kinds of delivery. Leases, retries and dead letters are the same for all."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple

import orjson

from foureyes.codec.payloads import printable
from foureyes.records import Entry
from foureyes.workflow.definition import Retry
from foureyes_host.access import Caller
from foureyes_host.commit.batch import Batch, Wants
from foureyes_host.store.deliveries import Delivery
from foureyes_host.store.ledger import Payload
from foureyes_protos import workers_pb2

JSON = "application/json"


class Fault(NamedTuple):
    """Why an attempt came to nothing."""

    cause: str
    """error, rate_limited, timed_out, lease_expired, invalid_output, spawn_refused, refused, stale or
    unknown_outcome."""
    retryable: bool
    error: Payload | None = None
    wait: timedelta = timedelta()
    """The least time before the next attempt."""

    @classmethod
    def of(cls, cause: str, retryable: bool, error_type: str, message: str) -> "Fault":
        body = orjson.dumps({"type": error_type[:200], "message": printable(message)})
        return cls(cause, retryable, Payload.of(body))


class Kind(ABC):
    @abstractmethod
    def want(self, wants: Wants, tenant: str, delivery_id: str) -> None:
        """Name the run or chain that guards this delivery."""

    @abstractmethod
    def retry(self, batch: Batch, delivery: Delivery) -> Retry | None:
        """`None` for one that is retried for ever."""

    def timeout(self, batch: Batch, delivery: Delivery) -> timedelta | None:
        return None

    def payloads(self, delivery: Delivery) -> Iterable[tuple[str, str]]:
        """The chain and digest of each payload that `fill` reads."""
        return ()

    @abstractmethod
    def fill(self, batch: Batch, delivery: Delivery, caller: Caller, out: workers_pb2.Delivery) -> None:
        """Say what is delivered, and to whom, for a delivery that has just been leased."""

    @abstractmethod
    async def succeed(self, batch: Batch, delivery: Delivery, result: workers_pb2.Result) -> Fault | None:
        """Take the result and delete the delivery, or else say what is wrong with the result."""

    async def retried(self, batch: Batch, delivery: Delivery, fault: Fault) -> None:  # noqa: B027
        """Record that another attempt will be made."""

    @abstractmethod
    async def give_up(self, batch: Batch, delivery: Delivery, fault: Fault) -> None:
        """No more attempts will be made. The delivery stays as a dead letter, unless this deletes it."""

    async def redriven(self, batch: Batch, delivery: Delivery, principal: str) -> None:  # noqa: B027
        """Record that a dead letter is queued again."""

    def refuse(self, batch: Batch, caller: Caller, lease: workers_pb2.Lease, entry: Entry) -> None:  # noqa: B027
        """Record that an attempt was heard from after it had lost its lease."""

    def has_succeeded(self, batch: Batch, lease: workers_pb2.Lease) -> bool:
        """Whether it was this attempt that finished a delivery which is now gone."""
        return True
