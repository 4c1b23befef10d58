"""Which steps may not start just now: those that are halted, paused, stopping or over a cap."""

from collections import Counter
from collections.abc import Sequence

from foureyes.engine.events import Lapsed
from foureyes.records import EventType
from foureyes.workflow.definition import Applier
from foureyes_host.commit.batch import Batch
from foureyes_host.runs.advance import advance
from foureyes_host.runs.attempts import locate, record
from foureyes_host.store.deliveries import Delivery, Lane


def why_stopped(batch: Batch, step: Delivery) -> str | None:
    run, tenant = batch.runs.live[step.run_id or ""], batch.tenants[step.tenant]
    if tenant.halts and tenant.holds_back(run.workflows, [locate(batch, step)[1].skill]):
        return "halted"
    if run.state.progress.is_paused:
        return "paused"
    is_stopping = run.state.progress.ending and not isinstance(locate(batch, step)[1], Applier)
    return "stopping" if is_stopping else None


async def interrupt(batch: Batch, step: Delivery, cause: str) -> None:
    """Take a step back from its worker, at no cost to its allowance of attempts."""
    record(batch, step, EventType.STEP_INTERRUPTED, cause=cause)
    batch.deliveries.take_back(step)
    step.state, step.attempt_base = "parked", step.attempt_base + 1
    step.lease_expires_at = step.deadline = None
    batch.deliveries.save(step)
    run, _ = locate(batch, step)
    if run.is_metered:
        await advance(batch, run, Lapsed(step.envelope["name"]))


async def held_back(batch: Batch, steps: Sequence[Delivery]) -> set[str]:
    """The ids of those that must wait. A stopped step is also parked, so that it holds up no other."""
    held: set[str] = set()
    caps: list[tuple[Delivery, int | None, int | None]] = []
    for it in steps:
        if why_stopped(batch, it):
            held.add(it.id)
            it.state = "parked"
            batch.deliveries.save(it)
        else:
            caps.append((it, locate(batch, it)[1].concurrency, batch.tenants[it.tenant].rules.concurrency))
    if capped := {step.tenant for step, own, common in caps if own or common}:
        locked, running = await _running(batch, capped) if batch.db.is_open else (set(), Counter())
        for step, own, common in caps:  # the earlier go first
            limits = ((step.lane, own), (step.tenant, common))
            if step.tenant in locked and all(cap is None or running[it] < cap for it, cap in limits):
                running.update(it for it, _ in limits)
            elif step.tenant in capped:
                held.add(step.id)
    return held


async def _running(batch: Batch, tenants: set[str]) -> tuple[set[str], Counter[Lane | str]]:
    """Counted under a lock, so that two hosts cannot both fill the last place."""
    locked = {row[0] for row in await batch.db.fetch("try_cap_locks", list(tenants))}
    released = {it.id for it in batch.deliveries.released()}
    running: Counter[Lane | str] = Counter()
    for id, queue, tenant in await batch.db.fetch("leased_steps", list(locked)):
        if id not in released:
            running.update([Lane(queue, tenant), tenant])
    return locked, running
