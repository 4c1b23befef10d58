"""What a new fork takes over from its lineage: authors, effects, and the need for a person."""

from dataclasses import dataclass, field

from foureyes import limits
from foureyes.engine.state import StepState
from foureyes.errors import Conflict
from foureyes.records import EDITION
from foureyes_host.commit.batch import Batch
from foureyes_host.runs.relatives import lineage_of, with_children
from foureyes_host.runs.rollback import rolled_back
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.upgrades import upgrade_of

_REFUSALS = ("rejected", "expired", "max_rounds")


@dataclass
class Inheritance:
    authors: list[str] = field(default_factory=list)
    needs_person: bool = False
    applied: dict[str, list[str]] = field(default_factory=dict)
    """The ids of the effects that stand, by their skills."""
    undone: list[str] = field(default_factory=list)
    open: list[LiveRun] = field(default_factory=list)
    """The run that is forked and its child runs, where they must be cancelled first."""

    @property
    def effects(self) -> list[str]:
        """Those that stand, the oldest run's first."""
        return sorted(
            (id for ids in self.applied.values() for id in ids), key=lambda id: id.partition(".")[0]
        )


async def inheritance_of(batch: Batch, forked: LiveRun) -> Inheritance:
    """Raises `Conflict` unless it is known what every earlier run did, and that none will do more."""
    found, lineage = Inheritance(), await lineage_of(batch, forked)
    if len(lineage) > limits.FORKS:
        raise Conflict(f"The run {lineage[0].state.id} has {limits.FORKS} forks already. Submit a new run.")
    for top in lineage:
        for run in await with_children(batch, top):
            state = run.state
            if state.progress.ending:
                raise Conflict(f"The run {state.id} is stopping. Fork it once that has finished.")
            if not state.stop_reason and top is not forked:
                raise Conflict(
                    f"The run {state.id} is working on the same request. Fork that one, or cancel it first."
                )
            if not state.stop_reason:
                found.open.append(run)
            _check_not_restored(batch, run)
            await _add_effects(batch, run, found)
            found.authors += state.progress.authors
            found.authors += [by for _, by in state.progress.amended.values()]
            found.needs_person = found.needs_person or await _was_contested(batch, run)
    if len(found.effects) + len(found.undone) > limits.FORK_EFFECTS:
        raise Conflict(f"A run that has applied over {limits.FORK_EFFECTS} effects cannot be forked.")
    found.needs_person |= bool(found.undone)
    return found


def _check_not_restored(batch: Batch, run: LiveRun) -> None:
    at = batch.tenants[run.tenant].restored_at
    if at and run.graph.effects and run.created_at <= at <= (run.finished_at or at):
        raise Conflict(
            f"The run {run.state.id} was open when the database was restored, so it may have applied "
            "effects that are not on record. Check the outside systems, and submit a new run."
        )


async def _add_effects(batch: Batch, run: LiveRun, found: Inheritance) -> None:
    run_id, steps = run.state.id, await batch.runs.effects(run)
    if unknown := next(filter(_is_unknown, steps), None):
        how = "Fork it once that is settled" if run.state.stop_reason else "Let that end, or cancel the run"
        raise Conflict(f"The effect {run_id}.{unknown.key} has started, and its outcome is unknown. {how}.")
    undone = await rolled_back(batch, run)
    undone |= {f"{run_id}.{it.undoes}" for it in steps if it.undoes and it.state == "done"}
    for it in steps:
        if it.state != "done" or it.undoes:
            continue
        if (id := f"{run_id}.{it.key}") in undone:
            found.undone.append(id)
        elif run.state.progress.is_erased:
            raise Conflict(f"The effect {id} was applied, and no approver could be shown it: it is erased.")
        else:
            found.applied.setdefault(run.graph.effect_of(it.name).skill, []).append(id)


def _is_unknown(effect: StepState) -> bool:
    return effect.started and effect.state not in ("done", "stale")


async def _was_contested(batch: Batch, run: LiveRun) -> bool:
    """Whether a plan was refused, changed, or put to people who did not approve it."""
    progress = run.state.progress
    if progress.needs_person or progress.amended or run.state.stop_reason in _REFUSALS:
        return True
    if progress.edition < EDITION and (await upgrade_of(batch.db, run.state.id)).needs_person:
        return True
    gates = await batch.runs.steps_of(run, run.graph.gates)
    return any(it.amended or (it.gate and it.gate.outcome != "approved") for it in gates)
