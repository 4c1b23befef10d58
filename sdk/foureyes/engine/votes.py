"""What a vote does, and what time does to a gate."""

from foureyes.engine import ending, routing
from foureyes.engine.eligibility import Objection, Panel, amounts_in, are_filled
from foureyes.engine.events import Expired, Voted
from foureyes.engine.kinds import action
from foureyes.engine.kinds.gate import close_gate
from foureyes.engine.state import Vote
from foureyes.engine.walk import Ending, Walk
from foureyes.errors import Conflict, NotFound
from foureyes.records import Entry, EventType
from foureyes.workflow.definition import GateNode


def expire(walk: Walk, event: Expired | Voted) -> None:
    if walk.rounds_of(event.name) != event.round:
        return
    step = walk.latest(event.name)
    if walk.is_over:  # a spawned step's actions stay open until the run's timer comes to it
        walk.withdraw(step)
        return
    gate = step.gate
    if gate is None or gate.outcome or gate.due_at is None or walk.now < gate.due_at:
        return
    if gate.expires_at and walk.now >= gate.expires_at:
        close_gate(walk, step, "expired")
        why = Ending("expired", f"'{step.name}' was not decided in time", gate.digest)
        action.refuse(walk, step, why)
        return
    node = walk.graph.gate_of(step.name)
    assert node.escalate
    walk.put(step.changed(gate=gate._replace(is_escalated=True)))
    walk.entries.append(Entry(EventType.GATE_ESCALATED, {"gate": walk.id_of(step), "to": node.escalate.to}))


def vote(walk: Walk, event: Voted) -> None:
    gate_id, voter = f"{walk.run.id}.{event.name}.{event.round}", event.voter
    node = walk.graph.node_of(event.name)
    if not isinstance(node, GateNode) or not 1 <= event.round <= walk.rounds_of(event.name):
        raise NotFound(f"There is no gate {gate_id[:120]!r}. `foureyes gates list` shows the open ones.")
    try:  # a late vote must not get in ahead of the sweep
        expire(walk, event)
        walk.check_time()
    except Ending as late:
        ending.stop(walk, late)
        ending.finish_if_quiet(walk)
        expire(walk, event)
    step = walk.step(f"{event.name}.{event.round}")
    gate, is_latest = step.gate, walk.rounds_of(event.name) == event.round
    assert gate is not None
    if (
        is_latest
        and event.digest == gate.digest
        and (voter.principal, event.choice) in (it[:2] for it in gate.votes)
    ):
        return  # the same vote again

    # Reading the plan raises if it has been altered, and so was not shown.
    is_weighed = event.choice == "approve" and gate.outcome is None
    plan = walk.value(gate.digest) if is_weighed else None
    amounts = amounts_in(plan, node.amount_field) if is_weighed and voter.limits else None
    panel = Panel(node, gate, walk.run.requester, walk.progress.authors, amounts or [])
    data = {
        "gate": gate_id,
        "choice": event.choice,
        "roles": list(voter.roles),
        "groups": list(voter.groups),
        "limits": {group: [it.model_dump(mode="json") for it in top] for group, top in voter.limits.items()},
    }
    mismatch = _mismatch(event, gate.digest, is_latest)
    if objection := (panel.bar(voter) or mismatch) if mismatch else panel.objection(voter, event.choice):
        walk.refusal, data["rule"] = objection.error, objection.rule
        walk.entries.append(Entry(EventType.VOTE_REFUSED, data, voter.principal, payload=event.reason))
        return
    votes = (*gate.votes, Vote(voter.principal, event.choice, event.reason, panel.seats_for(voter)))
    step = walk.put(step.changed(gate=gate._replace(votes=votes)))
    data |= {"digest": gate.digest, "version": walk.graph.version}
    walk.entries.append(Entry(EventType.VOTE_CAST, data, voter.principal, payload=event.reason))
    if event.choice == "reject":
        close_gate(walk, step, "rejected")
        why = Ending("rejected", f"{voter.principal} rejected it at '{node.name}'", event.reason)
        action.refuse(walk, step, why)
    elif event.choice == "request_changes":
        close_gate(walk, step, "changes_requested")
        walk.add_author(voter.principal)
        walk.progress.needs_person = True
        if step.caller:
            why = Ending("changes_requested", f"{voter.principal} asked for changes", event.reason)
            action.refuse(walk, step, why)
        else:
            routing.send_back(walk, node.name, event.reason)
    elif are_filled(gate.seats, (it.seats for it in votes)):
        step = close_gate(walk, step, "approved")
        (action.apply if step.caller else routing.leave)(walk, step, "was approved")


def _mismatch(event: Voted, digest: str, is_latest: bool) -> Objection | None:
    if not is_latest:
        sentence = "This gate is closed, and a later round has replaced it. List the gates again."
        return Objection("closed", Conflict(sentence))
    if event.digest != digest:
        sentence = (
            "That digest is not of the plan at this gate. List the gates, read the plan and use its digest."
        )
        return Objection("wrong_digest", Conflict(sentence))
    return None
