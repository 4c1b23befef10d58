"""Puts an event through the transition function, and does what that decides. No run changes otherwise."""

from datetime import timedelta

from foureyes import limits
from foureyes.engine.events import Event, Settled, Submitted, TakenBack, Upgraded
from foureyes.engine.state import Assignment, Missing, Transition
from foureyes.engine.transition import transition
from foureyes.records import EDITION, HOST_ROLES
from foureyes.workflow.soundness import ENGINE_STOP_REASONS
from foureyes_host.commit.batch import Batch, FailedRun, HostStep
from foureyes_host.queue.names import step_queue
from foureyes_host.store.deliveries import Delivery
from foureyes_host.store.ledger import Payload
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.upgrades import upgrade_of

_FAILURES = ENGINE_STOP_REASONS | {"rejected"}
_MAY_GO_ON = timedelta(seconds=2 * limits.EFFECT_GRACE_SECONDS)


async def upgrade(batch: Batch, run: LiveRun) -> None:
    """Have a run that an earlier release started follow the present rules from now on."""
    if run.state.progress.edition < EDITION:
        await advance(batch, run, await upgrade_of(batch.db, run.state.id))


async def decide(batch: Batch, run: LiveRun, event: Event) -> Transition:
    """What the event would do. Nothing is changed."""
    while True:
        try:
            return transition(run.graph, run.state, run.known, event, batch.now)
        except Missing as missing:
            await batch.runs.load(run, missing)


async def advance(batch: Batch, run: LiveRun, event: Event, *payloads: Payload | None) -> Transition:
    """Put an event through the transition function. Of `payloads`, those that it records are kept."""
    if not (run.finished_at or isinstance(event, Submitted | Upgraded)):
        await upgrade(batch, run)
    made = await decide(batch, run, event)
    was_paused, run.state = run.state.progress.is_paused, made.run
    if was_paused and not run.state.progress.is_paused:
        await batch.deliveries.unpark(run.tenant, run.state.id)
    is_settled = isinstance(event, Settled) and not run.state.progress.unsettled
    if run.state.state == "finished" and (is_settled or not run.finished_at):
        run.finished_at = run.finished_at or batch.now
        if run.graph.definition.rollback_on_failure and run.state.stop_reason in _FAILURES:
            batch.follow_ups.append(FailedRun(run))
    batch.runs.put_steps(run, made.steps)
    first = run.chain.seq + 1
    unkept = {payload.digest: payload for payload in payloads if payload}
    for entry in made.entries:
        batch.ledger.append(run.chain, entry, unkept.pop(entry.payload, None) if entry.payload else None)
    if made.woken:
        await _wake(batch, made.woken, first, run.chain.seq)
    if made.withdrawn:
        await _take_back(batch, run, made.withdrawn)
    for assignment in made.assignments:
        _queue(batch, run, assignment)
    return made


async def _wake(batch: Batch, ids: list[str], first: int, last: int) -> None:
    """Their answers are among the records from `first` to `last`."""
    await batch.deliveries.lock(ids)
    for delivery in map(batch.deliveries.live.__getitem__, ids):
        delivery.state, delivery.due_at = "ready", batch.now
        delivery.remember(first, last)
        batch.deliveries.save(delivery)


async def _take_back(batch: Batch, run: LiveRun, ids: list[str]) -> None:
    await batch.deliveries.lock(ids)
    attempts = {}
    for id in ids:
        if delivery := batch.deliveries.live.get(id):
            batch.deliveries.take_back(delivery)
            if run.is_unsettled(id):
                _keep_for_lookup(batch, delivery)
            else:
                batch.deliveries.delete(delivery)
            attempts[id.partition(".")[2]] = delivery.attempt
    await advance(batch, run, TakenBack(attempts))


def _keep_for_lookup(batch: Batch, it: Delivery) -> None:
    """An effect that did not end by itself may still be running, and a lookup would miss it."""
    # With this cause, it has no lookup or is known to be running still, so it waits for operators.
    if not (it.state == "dead" and it.cause == "unknown_outcome"):
        has_ended = it.reported == it.effect_attempt and it.cause != "timed_out"
        since = it.due_at if it.state == "dead" else batch.now
        it.state, it.due_at = "ready", batch.now if has_ended else max(batch.now, since + _MAY_GO_ON)
    it.attempt_base, it.effect_attempt = it.attempt, it.effect_attempt or it.attempt
    it.lease_expires_at = it.deadline = None
    batch.deliveries.save(it)


def _queue(batch: Batch, run: LiveRun, it: Assignment) -> None:
    if it.node.role in HOST_ROLES:
        batch.follow_ups.append(HostStep(run, it))
        return
    envelope = {
        "topic": it.node.role,
        "name": it.id.name,
        "round": it.id.round,
        "inputs": list(map(tuple, it.inputs)),
        "feedback": it.feedback,
        "previous": it.previous,
        "memory": it.memory,
        "unresolved": it.unresolved,
    }
    queue = step_queue(it.node.role, it.node.skill, it.node.version)
    delivery = Delivery(str(it.id), run.tenant, queue, it.id.run_id, envelope, "ready", batch.now)
    if run.is_unsettled(delivery.id):
        attempts = max(run.steps[f"{it.id.name}.{it.id.round}"].attempts, 1)
        delivery.attempt = delivery.attempt_base = delivery.effect_attempt = attempts
    batch.deliveries.add(delivery)
