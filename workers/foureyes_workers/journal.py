"""A running step's way to its run's records."""

import orjson

from foureyes.context import Facts, Step
from foureyes.records import EventType
from foureyes_protos import workers_pb2
from foureyes_workers.handling import current
from foureyes_workers.link import Link


class HostJournal:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def note(self, step: Step, event_type: EventType, facts: Facts, payload: bytes) -> None:
        handling = current.get()
        assert handling is not None, "a step's context is used outside its handler"
        handling.notes += 1
        note = workers_pb2.Note(
            lease=_lease(step),
            position=handling.notes,
            event_type=event_type,
            facts=orjson.dumps(facts),
            payload=payload,
        )
        await self._link.perform(workers_pb2.Operation(note=note))

    async def start_effect(self, step: Step) -> None:
        await self._link.perform(workers_pb2.Operation(start_effect=_lease(step)))


def _lease(step: Step) -> workers_pb2.Lease:
    return workers_pb2.Lease(tenant=step.tenant, delivery_id=step.id, attempt=step.attempt)
