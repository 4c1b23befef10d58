"""The faults that are in the workers' own code. `careless_app.py` is their other half."""

import asyncio
import signal
from contextlib import asynccontextmanager, suppress

from tests.chaos.careless_app import CHANGED_TYPE
from tests.chaos.cluster import LEASE_SECONDS, replicas

_OUTCOME_SECONDS = 80
"""How long a fault waits for the dead letter that it should cause."""


async def _until(condition):
    while not (value := condition()):
        await asyncio.sleep(0.05)
    return value


async def within_reason(condition, seconds=_OUTCOME_SECONDS):
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return bool(await _until(condition))
    return False


@asynccontextmanager
async def _order(cluster, role, text):
    """Gives the file of the order, once a step has taken it."""
    (draft := cluster.orders / f"draft-{role}").write_text(text)
    draft.rename(cluster.orders / role)
    try:
        [taken] = await _until(lambda: list(cluster.orders.glob(f"{role} *")))
        yield taken
    finally:
        for file in cluster.orders.glob(f"{role}*"):
            file.unlink(missing_ok=True)


async def block(cluster, role, dice):
    seconds = dice.uniform(1.5, 3) * LEASE_SECONDS
    async with _order(cluster, role, f"block {seconds}"):
        await asyncio.sleep(seconds)
    return 1


async def crash(cluster, role, dice):
    """One step kills each worker that runs it, until it is a dead letter or its run is undone."""
    async with _order(cluster, role, "crash") as taken:
        step = taken.name.split()[1]
        (ledger := cluster.ledger).killers.add(step)
        is_blamed = await within_reason(lambda: step in ledger.dead_letters or step in ledger.given_up)
    await asyncio.sleep(0.5)  # a redrive may have got in before the order was withdrawn
    await _until(lambda: all(map(cluster.is_ready, replicas(role))))
    return is_blamed


async def swallow(cluster, role, dice):
    """A step loses its lease, ignores that and does its work. Then its worker must obey SIGTERM."""
    async with _order(cluster, role, "swallow") as taken:
        pid = await _until(lambda: taken.read_text().partition("taken ")[2])
        [name] = [it for it in replicas(role) if cluster.pid_of(it) == int(pid)]
        cluster.signal(name, signal.SIGSTOP)
        await asyncio.sleep(2 * LEASE_SECONDS)
        cluster.signal(name, signal.SIGCONT)
    await asyncio.sleep(dice.uniform(1, 3))
    await cluster.restart(name)
    return 1


async def change_type(cluster, role, dice):
    """One replica reads plans with a field renamed, which has a default, until a plan has met it."""
    name, letters = dice.choice(replicas(role)), cluster.ledger.dead_letters
    before = set(letters)
    cluster.is_sound.clear()
    try:
        (cluster.orders / CHANGED_TYPE).touch()
        await cluster.restart(name)
        is_refused = await within_reason(
            lambda: any("limit" in letters[it] for it in letters.keys() - before)
        )
        (cluster.orders / CHANGED_TYPE).unlink()
        await cluster.restart(name)
    finally:
        cluster.is_sound.set()
    return is_refused
