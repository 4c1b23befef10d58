"""Does what a transition has left for the host, in the same transaction. It is recorded like any work."""

from collections.abc import Awaitable, Callable
from typing import Any

from foureyes.codec import exact_json
from foureyes.engine.events import Attempt, Died, EffectStarted, WentStale
from foureyes.engine.state import Assignment
from foureyes.errors import FoureyesError, Stale
from foureyes.records import HOST
from foureyes.workflow.definition import EffectNode
from foureyes_host.commit.batch import Batch, FailedRun, FollowUp, HostStep, KinNews, Referred
from foureyes_host.controls.applying import apply_change
from foureyes_host.controls.planning.skills import check_plan, start_plan
from foureyes_host.queue.kind import Fault
from foureyes_host.queue.values import Outcome
from foureyes_host.runs.advance import advance
from foureyes_host.runs.children import tell_kin
from foureyes_host.runs.events import claim_kept
from foureyes_host.runs.outcomes import complete
from foureyes_host.runs.rollback import roll_back_failure
from foureyes_host.store.live_run import LiveRun

_SKILLS: dict[str, Callable[..., Awaitable[Any]]] = {
    it.__name__: it for it in (check_plan, start_plan, apply_change)
}


async def follow_up(batch: Batch, it: FollowUp) -> None:
    batch.db.require()
    match it:
        case FailedRun(run):
            await roll_back_failure(batch, run)
        case Referred(run, tags):
            await claim_kept(batch, run, tags)
        case KinNews(run, entry):
            await tell_kin(batch, run, entry)
        case HostStep(run, assignment):
            # Otherwise a later command has withdrawn it.
            if run.steps[run.state.key_of(assignment.id.name)].state == "queued":
                await _attempt(batch, run, assignment)


async def _attempt(batch: Batch, run: LiveRun, assignment: Assignment) -> None:
    attempt = Attempt(assignment.id.name, 1, HOST, None)
    try:
        await _run(batch, run, assignment, attempt)
    except FoureyesError as error:
        told = Fault.of("error", False, type(error).__name__, str(error)).error
        assert told is not None
        is_stale = isinstance(error, Stale)
        event = WentStale(attempt, told.digest) if is_stale else Died(attempt, "error", told.digest)
        await advance(batch, run, event, told)


async def _run(batch: Batch, run: LiveRun, assignment: Assignment, attempt: Attempt) -> None:
    digests = [shown.digests[0] for shown in assignment.inputs]
    await batch.ledger.load((run.state.id, digest) for digest in digests)
    inputs = [exact_json.loads(batch.ledger.body(digest)) for digest in digests]
    start = EffectStarted(attempt, batch.tenants[run.tenant].halt_epoch)
    if isinstance(assignment.node, EffectNode) and (await advance(batch, run, start)).refusal:
        return
    output = await _SKILLS[assignment.node.skill](batch, run, assignment.id, *inputs)
    shown = [(it.source, it.digests, it.is_list) for it in assignment.inputs]
    await complete(batch, run, attempt, Outcome(exact_json.dumps(output)), shown)
