"""Who may vote, what a vote does, and when a gate expires."""

from foureyes.engine import ending, routing
from foureyes.engine.events import Expired, Voted
from foureyes.engine.gates import close_gate
from foureyes.engine.state import GateState, Vote
from foureyes.engine.walk import Stop, Walk
from foureyes.errors import Conflict, FoureyesError, NotFound, RecordedRefusal
from foureyes.ids import StepId
from foureyes.records import Entry, EventType
from foureyes.workflow.definition import GateNode


def expire(walk: Walk, event: Expired | Voted) -> None:
    if walk.progress.rounds.get(event.name) == event.round:
        step = walk.latest(event.name)
        gate = step.gate
        if gate and gate.outcome is None and gate.expires_at is not None and walk.now >= gate.expires_at:
            close_gate(walk, step, "expired")
            raise Stop("expired", f"'{step.name}' was not decided in time", gate.digest)


def vote(walk: Walk, event: Voted) -> None:
    gate_id = str(StepId(walk.run.id, event.name, event.round))
    node = walk.graph.nodes.get(event.name)
    if not isinstance(node, GateNode) or not 1 <= event.round <= walk.progress.rounds.get(event.name, 0):
        raise NotFound(f"There is no gate {gate_id[:120]!r}. `foureyes gates list` shows the open ones.")
    try:  # a late vote must not get in ahead of the sweep
        expire(walk, event)
        walk.check_time()
    except Stop as why:
        ending.stop(walk, why)
        ending.finish_if_quiet(walk)
    step = walk.latest(event.name)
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
    if event.choice == "approve":  # raises if the stored plan has been altered, and so was not shown
        walk.value(gate.digest)
    votes = (*gate.votes, Vote(event.principal, event.choice, event.reason))
    step = walk.put(step._replace(gate=gate._replace(votes=votes)))
    walk.entries.append(
        Entry(EventType.VOTE_CAST, {**data, "digest": gate.digest}, event.principal, payload=event.reason)
    )
    if event.choice == "reject":
        close_gate(walk, step, "rejected")
        raise Stop("rejected", f"{event.principal} rejected it at '{node.name}'", event.reason)
    if event.choice == "request_changes":
        close_gate(walk, step, "changes_requested")
        routing.send_back(walk, node, event.reason)
    elif len(votes) >= gate.quorum:
        routing.leave(walk, close_gate(walk, step, "approved"), "was approved")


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
