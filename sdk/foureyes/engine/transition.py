"""The one function that decides every transition. It does no I/O, and takes the time as an argument."""

from datetime import datetime
from typing import Any

from foureyes.engine import votes
from foureyes.engine.events import (
    Attempt,
    Completed,
    Died,
    Event,
    Expired,
    Redriven,
    Submitted,
    Voted,
    WentStale,
)
from foureyes.engine.state import Decision, Known, RunState, StepPhase, StepState
from foureyes.engine.walk import Walk
from foureyes.errors import Conflict
from foureyes.records import Entry, EventType
from foureyes.workflow.definition import ReviewNode, WorkNode
from foureyes.workflow.graph import Graph


def transition(graph: Graph, run: RunState, known: Known, event: Event, now: datetime) -> Decision:
    """Raises a `FoureyesError` for an event that cannot apply, and so changes and records nothing."""
    walk = Walk(graph, run, known, now)
    match event:
        case Completed():
            _complete(walk, event)
        case Submitted():
            _submit(walk)
        case Voted():
            votes.vote(walk, event)
        case Expired():
            votes.expire(walk, event)
        case WentStale():
            node = _settle(walk, event.attempt, "stale", EventType.STEP_STALE, event.error)
            walk.finish("stale", f"'{node.name}' found that the outside state had moved", event.error)
        case Died():
            _settle(walk, event.attempt, "dead", EventType.STEP_DEAD, event.error, cause=event.cause)
            walk.run = walk.run._replace(state="blocked")
        case Redriven():
            _redrive(walk, event)
    return walk.decision()


def _submit(walk: Walk) -> None:
    graph, run = walk.graph, walk.run
    if run.step_count:
        raise Conflict("This run has started already.")
    data = {"workflow": graph.name, "version": graph.version, "owner": graph.definition.owner}
    walk.entries.append(
        Entry(EventType.RUN_SUBMITTED, data, run.requester, graph.first.role, payload=run.request)
    )
    walk.enter(graph.first, "the request was submitted")


def _work_in(walk: Walk, name: str, state: StepPhase) -> tuple[WorkNode, StepState]:
    node, step = walk.graph.nodes.get(name), walk.steps.get(name)
    if not isinstance(node, WorkNode) or step is None or step.state != state:
        raise Conflict(f"The step '{name}' is not {state}.")
    return node, step


def _settle(
    walk: Walk, attempt: Attempt, state: StepPhase, event_type: EventType, payload: str | None, **facts: Any
) -> WorkNode:
    node, step = _work_in(walk, attempt.name, "queued")
    walk.put(step._replace(state=state, attempts=attempt.number, output=payload if state == "done" else None))
    data = {"step": walk.step_id(step), "attempt": attempt.number, **facts}
    walk.entries.append(Entry(event_type, data, attempt.principal, node.role, attempt.worker, payload))
    return node


def _complete(walk: Walk, event: Completed) -> None:
    node = walk.graph.nodes.get(event.attempt.name)
    if not isinstance(node, ReviewNode):
        _settle(walk, event.attempt, "done", EventType.STEP_COMPLETED, event.output)
        return walk.leave(walk.graph.nodes[event.attempt.name], "completed")

    _work_in(walk, node.name, "queued")
    review = walk.values[event.output]
    choice = review.get("decision") if isinstance(review, dict) else None
    if choice not in ("approve", "reject", "request_changes"):
        choice = None
    subject = walk.digest(node.subject)
    _settle(
        walk, event.attempt, "done", EventType.STEP_COMPLETED, event.output, choice=choice, digest=subject
    )
    if choice == "approve":
        return walk.leave(node, "approved the plan")
    if choice == "request_changes":
        return walk.send_back(node, event.output)
    if choice == "reject":
        return walk.finish("rejected", f"'{node.name}' rejected the plan", event.output)
    return walk.finish("failed", f"'{node.name}' gave no decision", event.output)


def _redrive(walk: Walk, event: Redriven) -> None:
    node, step = _work_in(walk, event.name, "dead")
    walk.put(step._replace(state="queued"))
    walk.run = walk.run._replace(state="running")
    walk.entries.append(
        Entry(EventType.STEP_REDRIVEN, {"step": walk.step_id(step)}, event.principal, node.role)
    )
