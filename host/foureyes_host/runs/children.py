"""What a run and its child runs do to each other, each in the transaction of its cause."""

from decimal import Decimal
from typing import NamedTuple

from foureyes import limits
from foureyes.codec import exact_json, payloads
from foureyes.engine.budget import BILLION
from foureyes.engine.events import Cancelled, ChildEnded, ChildStarted, Input, Paused, Spent
from foureyes.engine.state import Missing, Progress, StepState
from foureyes.errors import Conflict, FoureyesError, InvalidInput
from foureyes.files import referred_to
from foureyes.records import HOST, Entry, EventType
from foureyes.workflow.parts import REQUEST
from foureyes_host.commit.batch import Batch
from foureyes_host.runs.advance import advance, refer
from foureyes_host.runs.interventions import children_of, reason_of
from foureyes_host.runs.signatures import check_vouched_for
from foureyes_host.runs.submit import Submit
from foureyes_host.store import files, tags
from foureyes_host.store.guards import check_guards, load_guards
from foureyes_host.store.ledger import Payload
from foureyes_host.store.live_run import LiveRun


class Waiting(NamedTuple):
    run: LiveRun
    name: str
    """Of its step."""


async def waiting_for(batch: Batch, child: LiveRun) -> Waiting | None:
    """Its parent, if that still waits for it."""
    run_id, _, key = (child.state.progress.parent or "").partition(".")
    if (parent := await batch.lock_run(child.tenant, run_id)) is None:
        return None
    step = await _step(batch, parent, key)
    return Waiting(parent, step.name) if step.state == "waiting" else None


def hold_in_parent(step_id: str, hold: str) -> str:
    return f"{step_id}.{hold}"


async def _step(batch: Batch, run: LiveRun, key: str) -> StepState:
    if key not in run.steps:
        await batch.runs.load(run, Missing(steps=[key]))
    return run.steps[key]


async def tell_kin(batch: Batch, run: LiveRun, entry: Entry) -> None:
    data = entry.data
    match entry.event_type:
        case EventType.WAIT_OPENED:
            if (step := run.steps[data["step"].partition(".")[2]]).state == "waiting":
                await _launch(batch, run, step, data["version"])
        case EventType.WAIT_CLOSED:
            step = run.steps[data["step"].partition(".")[2]]
            if step.child and (child := await batch.lock_run(run.tenant, step.child)):
                reason = reason_of(f"Its parent, the run {run.state.id}, no longer waits for it.")
                if not child.state.progress.undoing:  # which only an operator may give up
                    await advance(batch, child, Cancelled(HOST, reason.digest), reason)
        case EventType.RUN_PAUSED | EventType.RUN_RESUMED:
            for _, child in await children_of(batch, run):
                await _pause_with(batch, run, child, entry.principal)
        case EventType.BUDGET_SPENT if run.state.progress.is_metered:
            if waiting := await waiting_for(batch, run):
                hold, cost = hold_in_parent(data["step"], data["hold"]), int(Decimal(data["cost"]) * BILLION)
                await advance(batch, waiting.run, Spent(waiting.name, hold, data["tokens"], cost))
        case EventType.RUN_FINISHED:
            if waiting := await waiting_for(batch, run):
                await _report(batch, waiting, run)


async def _launch(batch: Batch, run: LiveRun, step: StepState, version: str) -> None:
    try:
        if len(run.workflows) > (depth := min(run.graph.bounds.depth, limits.CHILD_DEPTH)):
            raise InvalidInput(f"Child runs may be nested only {depth} deep.")
        graph = await batch.catalog.graph(batch.db, version)
        check_guards(
            graph, await load_guards(batch.db, run.tenant)
        )  # they may be stricter than when it was pinned
        check_vouched_for(batch.tenants[run.tenant], graph, batch.now, Conflict)
        await batch.ledger.load([(run.state.id, step.input or "")])
        submit = Submit(run.state.requester, run.tenant, graph.name, batch.ledger.body(step.input or ""))
        graph.schemas[REQUEST].check(submit.value, "child run's request")
    except FoureyesError as error:
        await _end(batch, Waiting(run, step.name), None, "failed", {"message": str(error)})
        return
    child = await submit.start(batch, graph, f"{run.state.id}.{step.key}", run.state.progress.authors, run)
    await advance(batch, run, ChildStarted(step.name, child.state.id))
    await _pause_with(batch, run, child, HOST)


async def _pause_with(batch: Batch, parent: LiveRun, child: LiveRun, principal: str) -> None:
    is_paused, state = parent.state.progress.is_paused, child.state
    if is_paused != state.progress.is_paused and not (state.stop_reason or state.progress.ending):
        reason = reason_of(
            f"Its parent, the run {parent.state.id}, was {'paused' if is_paused else 'resumed'}."
        )
        await advance(batch, child, Paused(is_paused, principal, reason.digest), reason)


async def _report(batch: Batch, waiting: Waiting, child: LiveRun) -> None:
    state = child.state
    try:
        await batch.runs.load(child, Missing(values=[state.output] if state.output else []))
        output = child.values.get(state.output or "")
        payloads.parse(exact_json.dumps([state.id, output]), "child run's output")
    except FoureyesError as error:
        await _end(batch, waiting, child, "failed", {"message": str(error)})
    else:
        await _end(batch, waiting, child, state.stop_reason or "", output)


async def _end(
    batch: Batch, waiting: Waiting, child: LiveRun | None, stop_reason: str, output: object
) -> None:
    run, name = waiting
    value = {"run_id": child and child.state.id, "stop_reason": stop_reason, "output": output}
    result = Payload.of(exact_json.dumps(value))
    run.values[result.digest] = value
    if referred := referred_to(result.body, value):
        await files.use(batch.db, run.tenant, run.state.id, referred)
    its = child.state.progress if child else Progress()
    event = ChildEnded(
        name, Input(result.digest, len(result.body), its.authors), stop_reason, its.needs_person
    )
    await advance(batch, run, event, result)
    refer(batch, run, tags.references_in(run.graph, name.partition("-")[0], value))
