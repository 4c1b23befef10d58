"""The runs that share a run's work: its child runs, and its lineage of forks. They come back locked."""

from collections.abc import Collection

from foureyes.errors import Conflict
from foureyes_host.commit.batch import Batch
from foureyes_host.store import tags
from foureyes_host.store.live_run import LiveRun


async def with_children(batch: Batch, run: LiveRun) -> list[LiveRun]:
    """The run and all its descendants, each after its parent."""
    family = [run]
    for each in family:
        waits = await batch.runs.steps_of(each, each.graph.child_runs)
        family += [await _relative(batch, each, it.child) for it in waits if it.child]
    return family


async def lineage_of(batch: Batch, run: LiveRun) -> list[LiveRun]:
    """The run that was submitted, then every fork of it or of its forks. Only one of them is ever open."""
    while source := run.state.progress.forked_from:
        run = await _relative(batch, run, source)
    lineage = [run]
    for each in lineage:
        lineage += [await _relative(batch, each, id) for id in each.state.progress.forks]
    return lineage


async def open_forks_on(batch: Batch, tenant: str, ids: Collection[str]) -> dict[str, str]:
    """For each of these runs whose effects an open fork relies on, that fork."""
    await batch.runs.lock(
        [it[0] for it in await batch.db.fetch("tagged_runs", tenant, [*map(tags.child_of, ids)], None)]
    )
    forks = (
        it.state
        for it in batch.runs.live.values()
        if it.state.progress.forked_from and not it.state.stop_reason
    )
    found = {
        id.partition(".")[0]: it.id for it in forks for each in it.progress.applied.values() for id in each
    }
    return {id: found[id] for id in ids if id in found}


async def _relative(batch: Batch, of: LiveRun, run_id: str) -> LiveRun:
    if (run := await batch.lock_run(of.tenant, run_id)) is None:
        raise Conflict(
            f"That needs the run {run_id}, which shares the work of {of.state.id}. It has been archived, or "
            "cannot be read."
        )
    return run
