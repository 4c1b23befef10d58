"""Deliveries that tell the audit agent of a new stretch of a tenant's log.

Nothing about them is recorded, since each such record would call for another delivery.
"""

from datetime import datetime

import orjson

from foureyes.records import AUDIT
from foureyes_host.access import Caller
from foureyes_host.batch import Batch, Wants
from foureyes_host.queue.kind import JSON, Fault, Kind
from foureyes_host.queue.names import LOG_QUEUE
from foureyes_host.store.deliveries import Delivery
from foureyes_protos import workers_pb2

PREFIX = "log-"


def stretch(tenant: str, start: int, end: int, now: datetime) -> Delivery:
    envelope = {"topic": AUDIT, "start": start, "end": end}
    return Delivery(f"{PREFIX}{tenant}-{start}", tenant, LOG_QUEUE, None, envelope, "ready", now)


class Log(Kind):
    def want(self, wants: Wants, tenant: str, delivery_id: str) -> None:
        """The delivery's own lock is enough."""

    def retry(self, batch: Batch, delivery: Delivery) -> None:
        return None

    def fill(self, batch: Batch, delivery: Delivery, caller: Caller, out: workers_pb2.Delivery) -> None:
        out.recipient.type = out.topic.type = AUDIT
        out.recipient.key = out.topic.key = delivery.tenant
        out.message_id = delivery.id
        body = {
            "tenant": delivery.tenant,
            "start": delivery.envelope["start"],
            "end": delivery.envelope["end"],
        }
        out.message.type_name, out.message.content_type, out.message.body = (
            "LogGrew",
            JSON,
            orjson.dumps(body),
        )

    async def succeed(self, batch: Batch, delivery: Delivery, result: workers_pb2.Result) -> None:
        batch.deliveries.delete(delivery)

    async def give_up(self, batch: Batch, delivery: Delivery, fault: Fault) -> None:
        raise AssertionError("a stretch of the log is retried for ever")
