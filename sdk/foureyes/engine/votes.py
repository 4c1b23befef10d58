"""Who may vote, what a vote does, and when a gate expires."""

from foureyes.engine.events import Expired, Voted
from foureyes.engine.state import GateState, Vote
from foureyes.engine.walk import Walk
from foureyes.errors import Conflict, FoureyesError, NotFound, RecordedRefusal
from foureyes.ids import StepId
from foureyes.records import Entry, EventType
from foureyes.workflow.definition import GateNode


def expire(walk: Walk, event: Expired | Voted) -> None:
    node, step = walk.graph.nodes.get(event.name), walk.steps.get(event.name)
    if not isinstance(node, GateNode) or step is None or step.gate is None or step.round != event.round:
        return
    if step.gate.outcome is None and step.gate.expires_at is not None and walk.now >= step.gate.expires_at:
        walk.close_gate(node, "expired")
        walk.finish("expired", f"'{node.name}' was not decided in time", step.gate.digest)


def vote(walk: Walk, event: Voted) -> None:
    gate_id = str(StepId(walk.run.id, event.name, event.round))
    node, step = walk.graph.nodes.get(event.name), walk.steps.get(event.name)
    if not isinstance(node, GateNode) or step is None or not 1 <= event.round <= step.round:
        raise NotFound(f"There is no gate {gate_id[:120]!r}. `foureyes gates list` shows the open ones.")
    expire(walk, event)  # a late vote must not get in ahead of the sweep
    step = walk.steps[event.name]
    assert step.gate is not None
    gate = step.gate if step.round == event.round else None
    if gate and event.digest == gate.digest and _choice_of(event.principal, gate) == event.choice:
        return  # the same vote again

    data = {"gate": gate_id, "choice": event.choice, "groups": list(event.groups)}
    if objection := _objection(walk, node, gate, event):
        rule, walk.refusal = objection
        walk.entries.append(
            Entry(EventType.VOTE_REFUSED, {**data, "rule": rule}, event.principal, payload=event.reason)
        )
        return

    assert gate is not None
    votes = (*gate.votes, Vote(event.principal, event.choice, event.reason))
    walk.put(step._replace(gate=gate._replace(votes=votes)))
    walk.entries.append(
        Entry(EventType.VOTE_CAST, {**data, "digest": gate.digest}, event.principal, payload=event.reason)
    )
    if event.choice == "reject":
        walk.close_gate(node, "rejected")
        walk.finish("rejected", f"{event.principal} rejected it at '{node.name}'", event.reason)
    elif event.choice == "request_changes":
        walk.close_gate(node, "changes_requested")
        walk.send_back(node, event.reason)
    elif len(votes) >= gate.quorum:
        walk.close_gate(node, "approved")
        walk.leave(node, "was approved")


def _choice_of(principal: str, gate: GateState) -> str | None:
    return next((vote.choice for vote in gate.votes if vote.principal == principal), None)


def _objection(
    walk: Walk, node: GateNode, gate: GateState | None, event: Voted
) -> tuple[str, FoureyesError] | None:
    """The rule that this vote breaks, if any. `gate` is `None` when a later round has replaced it."""
    who = event.principal
    if who == walk.run.requester:
        return "requester", RecordedRefusal(
            f"{who} is the requester of this run and cannot vote on it. Someone else must."
        )
    if node.group not in event.groups:
        return "not_eligible", RecordedRefusal(
            f"{who} is not a checker in the group '{node.group}', which decides this gate."
        )
    if gate is None:
        return "closed", Conflict(
            "This gate is closed, and a later round has replaced it. List the gates again."
        )
    if event.digest != gate.digest:
        return "wrong_digest", Conflict(
            "That digest is not of the plan at this gate. List the gates, read the plan and use its digest."
        )
    if earlier := _choice_of(who, gate):
        return "already_voted", Conflict(
            f"{who} has voted '{earlier}' at this gate already, and a vote is final."
        )
    if gate.outcome is not None:
        return "closed", Conflict(f"This gate is closed: its outcome was '{gate.outcome}'.")
    return None
