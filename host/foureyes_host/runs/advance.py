"""Puts an event through the transition function, and does what that decides. No run changes otherwise."""

from collections.abc import Iterable
from datetime import timedelta

from foureyes import limits
from foureyes.codec import exact_json
from foureyes.engine.events import Event, Settled, Submitted, TakenBack, Upgraded
from foureyes.engine.kinds.effect import signed_key
from foureyes.engine.state import Assignment, Missing, Transition
from foureyes.engine.transition import transition
from foureyes.ids import node_name
from foureyes.records import EDITION, HOST_ROLES, Entry, EventType
from foureyes.workflow.soundness import FAILURES, UNDONE
from foureyes_host.commit.batch import Batch, FailedRun, HostStep, KinNews, Referred
from foureyes_host.queue.names import step_queue
from foureyes_host.store.deliveries import Delivery
from foureyes_host.store.ledger import Payload
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.upgrades import upgrade_of

_FOR_PARENT = (EventType.BUDGET_SPENT, EventType.RUN_FINISHED)
_FOR_CHILDREN = (EventType.RUN_PAUSED, EventType.RUN_RESUMED)
_MAY_GO_ON = timedelta(seconds=2 * limits.EFFECT_GRACE_SECONDS)


async def upgrade(batch: Batch, run: LiveRun) -> None:
    """Have a run that an earlier release started follow the present rules from now on."""
    if run.state.progress.edition < EDITION:
        await advance(batch, run, await upgrade_of(batch.db, run.state.id))


def refer(batch: Batch, run: LiveRun, tags: Iterable[str]) -> None:
    """Give the run these references."""
    run.tags |= (found := set(tags))
    if found and run.graph.events:
        batch.follow_ups.append(Referred(run, found))


async def decide(
    batch: Batch, run: LiveRun, event: Event, unkept: dict[str, Payload] | None = None
) -> Transition:
    """What the event would do. Nothing is changed, but `unkept` gains the payloads that it needs made."""
    known = run.known
    while True:
        try:
            return transition(run.graph, run.state, known, event, batch.now)
        except Missing as missing:
            await batch.runs.load(run, missing)
            run.draws.extend(batch.draw() for _ in range(missing.draws))
            for key, value in missing.results.items():
                result = Payload.of(exact_json.dumps(value))
                known, run.values[result.digest] = (
                    known._replace(results={**known.results, key: result.digest}),
                    value,
                )
                if unkept is not None:
                    unkept[result.digest] = result


async def advance(batch: Batch, run: LiveRun, event: Event, *payloads: Payload | None) -> Transition:
    """Put an event through the transition function. Of `payloads`, those that it records are kept."""
    if not (run.finished_at or isinstance(event, Submitted | Upgraded)):
        await upgrade(batch, run)
    unkept = {payload.digest: payload for payload in payloads if payload}
    made = await decide(batch, run, event, unkept)
    run.draws.clear()
    was_paused, run.state = run.state.progress.is_paused, made.run
    if was_paused and not run.state.progress.is_paused:
        await batch.deliveries.unpark(run.tenant, run.state.id)
    if run.graph.child_runs or run.state.progress.parent:
        _note_for_kin(batch, run, made.entries)
    is_settled = isinstance(event, Settled) and not run.state.progress.unsettled
    if run.state.state == "finished" and (is_settled or not run.finished_at):
        run.finished_at = run.finished_at or batch.now
        if run.graph.definition.rollback_on_failure and _has_failed(run):
            batch.follow_ups.append(FailedRun(run))
    batch.runs.put_steps(run, made.steps)
    first = run.chain.seq + 1
    for entry in made.entries:
        batch.ledger.append(run.chain, entry, unkept.pop(entry.payload, None) if entry.payload else None)
    if made.woken:
        await _wake(batch, made.woken, first, run.chain.seq)
    if made.withdrawn:
        await _take_back(batch, run, made.withdrawn)
    for assignment in made.assignments:
        _queue(batch, run, assignment)
    return made


def _has_failed(run: LiveRun) -> bool:
    """A definition that undoes nothing may have an ending of that name."""
    return run.state.stop_reason in FAILURES and (run.state.stop_reason != UNDONE or bool(run.graph.undos))


def _note_for_kin(batch: Batch, run: LiveRun, entries: Iterable[Entry]) -> None:
    children, launches = run.graph.child_runs, []
    for it in entries:
        kind, is_child = it.event_type, node_name(it.data.get("step", "..")) in children
        if is_child and kind == EventType.WAIT_OPENED:
            launches.append(KinNews(run, it))
        elif (
            (is_child and kind == EventType.WAIT_CLOSED and it.data["outcome"] == "withdrawn")
            or (kind in _FOR_CHILDREN and children)
            or (kind in _FOR_PARENT and run.state.progress.parent)
        ):
            batch.follow_ups.append(KinNews(run, it))
    batch.launches += reversed(launches)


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
                keep_for_lookup(batch, delivery)
            else:
                batch.deliveries.delete(delivery)
            attempts[id.partition(".")[2]] = delivery.attempt
    await advance(batch, run, TakenBack(attempts))


def keep_for_lookup(batch: Batch, it: Delivery) -> None:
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
    is_provable = run.state.progress.signed_gates or run.graph.has_spot_checks
    if is_provable and (step := run.steps[f"{it.id.name}.{it.id.round}"]).approval:
        envelope["effect_key"] = signed_key(run.graph, run.state, step)
        envelope["gate"] = f"{run.state.id}.{step.approval}"
    queue = step_queue(it.node.role, it.node.skill, it.node.version)
    delivery = Delivery(str(it.id), run.tenant, queue, it.id.run_id, envelope, "ready", batch.now)
    if run.is_unsettled(delivery.id):
        attempts = max(run.steps[f"{it.id.name}.{it.id.round}"].attempts, 1)
        delivery.attempt = delivery.attempt_base = delivery.effect_attempt = attempts
    batch.deliveries.add(delivery)
