"""Which steps may not start just now: those over a concurrency cap, and those of a run that is stopping."""

from collections import Counter
from collections.abc import Sequence

from foureyes.workflow.definition import EffectNode
from foureyes_host.batch import Batch
from foureyes_host.database import SQL
from foureyes_host.queue.steps import locate
from foureyes_host.store.deliveries import Delivery, Lane


async def held_back(batch: Batch, steps: Sequence[Delivery]) -> set[str]:
    """The ids of those that must wait. The earlier of `steps` go first."""
    if not steps:
        return set()
    held: set[str] = set()
    caps: dict[str, int] = {}
    for step in steps:
        run, node = locate(batch, step)
        if run.state.progress.ending and not isinstance(node, EffectNode):
            held.add(step.id)
        elif node.concurrency:
            caps[step.id] = node.concurrency
    rows = await batch.connection.fetch(SQL["tenant_caps"], list({step.tenant for step in steps}))
    tenant_caps = {tenant: cap for tenant, cap in rows if cap}
    if capped := {step.tenant for step in steps if step.id in caps}.union(tenant_caps):
        locked, running = await _running(batch, capped)
        for step in steps:
            if step.tenant in capped and step.id not in held:
                limits = ((step.lane, caps.get(step.id)), (step.tenant, tenant_caps.get(step.tenant)))
                if step.tenant in locked and all(cap is None or running[it] < cap for it, cap in limits):
                    running.update(it for it, _ in limits)
                else:
                    held.add(step.id)
    return held


async def _running(batch: Batch, tenants: set[str]) -> tuple[set[str], Counter[Lane | str]]:
    """Counted under a lock, so that two hosts cannot both fill the last place."""
    locked = {row[0] for row in await batch.connection.fetch(SQL["try_cap_locks"], list(tenants))}
    released = {it.id for it in batch.deliveries.released()}
    running: Counter[Lane | str] = Counter()
    for id, queue, tenant in await batch.connection.fetch(SQL["leased_steps"], list(locked)):
        if id not in released:
            running.update([Lane(queue, tenant), tenant])
    return locked, running
