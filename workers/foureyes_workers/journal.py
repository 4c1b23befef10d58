"""A running step's way to its run's records."""

import orjson

from foureyes.context import Facts, Step
from foureyes.errors import LeaseLost
from foureyes.records import EventType
from foureyes_protos import workers_pb2
from foureyes_workers.inbox import Inbox


class HostJournal:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox

    async def note(self, step: Step, event_type: EventType, facts: Facts, payload: bytes) -> None:
        handling = self._inbox.running(_lease(step))
        if handling is None:
            raise LeaseLost(f"Attempt {step.attempt} at {step.id} is over, and can record nothing more.")
        handling.notes += 1
        note = workers_pb2.Note(
            lease=_lease(step),
            position=handling.notes,
            event_type=event_type,
            facts=orjson.dumps(facts),
            payload=payload,
        )
        await self._inbox.link.perform(workers_pb2.Operation(note=note))

    async def start_effect(self, step: Step) -> None:
        await self._inbox.link.perform(workers_pb2.Operation(start_effect=_lease(step)))


def _lease(step: Step) -> workers_pb2.Lease:
    return workers_pb2.Lease(tenant=step.tenant, delivery_id=step.id, attempt=step.attempt)
