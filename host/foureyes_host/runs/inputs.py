"""Giving a run a value from outside: an event, a form, or an approver's change to a plan."""

from collections.abc import Iterable
from typing import Any

from foureyes.files import referred_to
from foureyes.workflow.schemas import Schema
from foureyes_host.commit.batch import Batch
from foureyes_host.runs.advance import refer
from foureyes_host.store import files, tags
from foureyes_host.store.ledger import Payload
from foureyes_host.store.live_run import LiveRun


async def offer(batch: Batch, run: LiveRun, schema: Schema, body: bytes, value: Any, what: str) -> Payload:
    """Raises `InvalidInput` if the run could not take it. Nothing is stored yet."""
    schema.with_formats.check(value, what)
    if referred := referred_to(body, value):
        await files.check_uploaded(batch.db, run.tenant, referred)
    payload = Payload.of(body)
    run.values[payload.digest] = value
    return payload


async def take(batch: Batch, run: LiveRun, payload: Payload, sources: Iterable[str]) -> None:
    """Once it is on record, the run has its files, and the references that these nodes find in it."""
    value = run.values[payload.digest]
    if referred := referred_to(payload.body, value):
        await files.use(batch.db, run.tenant, run.state.id, referred)
    refer(batch, run, (it for name in sources for it in tags.references_in(run.graph, name, value)))
