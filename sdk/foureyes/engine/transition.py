"""The one function that decides every transition. It does no I/O, and takes the time as an argument."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from foureyes.engine import (
    budget,
    ending,
    events,
    expiry,
    inputs,
    interventions,
    keeping,
    parking,
    results,
    routing,
    settling,
    votes,
)
from foureyes.engine.kinds import KINDS, child_run, effect
from foureyes.engine.kinds.event import deliver
from foureyes.engine.state import Known, RunState, Transition
from foureyes.engine.walk import Ending, Walk
from foureyes.errors import Conflict, LeaseLost
from foureyes.records import Entry, EventType
from foureyes.workflow.graph import Graph


def transition(graph: Graph, run: RunState, known: Known, event: events.Event, now: datetime) -> Transition:
    """Raises a `FoureyesError` for an event that cannot apply, and `Missing` if it must know more."""
    walk = Walk(graph, KINDS, run, known, now)
    try:
        HANDLERS[type(event)](walk, event)
        if walk.progress.kept:
            deliver(walk)
    except Ending as why:
        ending.stop(walk, why)
        if isinstance(event, events.Reserve | events.EffectStarted):
            walk.refusal = LeaseLost(f"The run has stopped: {why.detail}.")
    if walk.progress.ending:
        ending.finish_if_quiet(walk)
    return walk.transition()


def _submit(walk: Walk, event: events.Submitted) -> None:
    graph, run = walk.graph, walk.run
    if walk.progress.marks or walk.is_over:
        raise Conflict("This run has started already.")
    data: dict[str, Any] = {"workflow": graph.name, "version": graph.version, "owner": graph.definition.owner}
    if event.edition > 1:
        data["edition"] = walk.progress.edition = event.edition
    if event.parent:
        data["parent"] = event.parent
    if event.within:
        data["within"] = walk.progress.within = list(event.within)
        data["is_metered"] = walk.progress.is_metered = event.is_metered
        walk.progress.parent = event.parent
    if event.fork:
        data["forked_from"] = event.fork.run_id
    if event.within or event.fork:
        data["needs_person"] = walk.progress.needs_person = event.needs_person
    if event.applied:
        data["applied"] = walk.progress.applied = event.applied
    if event.authors:
        data["authors"] = walk.progress.authors = list(event.authors)
    walk.entries.append(Entry(EventType.RUN_SUBMITTED, data, run.requester, graph.topic, payload=run.request))
    if graph.bounds.time:
        walk.progress.timer = (walk.now + graph.bounds.time).isoformat()
    if event.fork:
        keeping.begin(walk, event.fork)
    else:
        routing.begin(walk)


def _upgrade(walk: Walk, event: events.Upgraded) -> None:
    progress = walk.progress
    if event.edition <= progress.edition:
        raise Conflict(f"This run follows edition {progress.edition} already.")
    progress.edition = event.edition
    progress.needs_person |= event.needs_person
    data = {"edition": event.edition, "needs_person": progress.needs_person}
    walk.entries.append(Entry(EventType.RUN_UPGRADED, data))
    settling.find_unsettled(walk)


HANDLERS: dict[type, Callable[[Walk, Any], None]] = {
    events.Submitted: _submit,
    events.Upgraded: _upgrade,
    events.Tick: ending.tick,
    events.Completed: results.complete,
    events.Parked: parking.park,
    events.Died: results.die,
    events.TakenBack: results.take_back,
    events.Reserve: budget.reserve,
    events.Spent: budget.spend,
    events.Lapsed: budget.lapse_attempt,
    events.Voted: votes.vote,
    events.Expired: expiry.expire_if_due,
    events.Received: inputs.receive,
    events.Filled: inputs.fill,
    events.ChildStarted: child_run.started,
    events.ChildEnded: child_run.ended,
    events.EffectStarted: effect.start,
    events.StartReturned: effect.return_start,
    events.WentStale: effect.go_stale,
    events.Settled: settling.settle,
    events.Cancelled: interventions.cancel,
    events.Paused: interventions.pause,
    events.Redriven: interventions.redrive,
    events.Overridden: interventions.override,
    events.RollbackStarted: interventions.note_rollback,
    events.ForkStarted: interventions.note_fork,
    events.Erased: interventions.erase,
}
