"""What a vote does."""

from foureyes.engine import amending, expiry, routing
from foureyes.engine.eligibility import Objection, Panel, amounts_in, are_filled, lets_amend
from foureyes.engine.events import Voted
from foureyes.engine.gates import close_gate
from foureyes.engine.kinds import action
from foureyes.engine.state import Vote
from foureyes.engine.walk import Ending, Walk
from foureyes.errors import Conflict, NotFound, RecordedRefusal
from foureyes.records import Entry, EventType
from foureyes.workflow.definition import GateNode

UNSIGNED = "signature"
"""The rule by which a vote is refused that is not signed as it must be."""


def vote(walk: Walk, event: Voted) -> None:
    gate_id, voter = f"{walk.run.id}.{event.name}.{event.round}", event.voter
    node = walk.graph.node_of(event.name)
    if not isinstance(node, GateNode) or not 1 <= event.round <= walk.rounds_of(event.name):
        raise NotFound(f"There is no gate {gate_id[:120]!r}. `foureyes gates list` shows the open ones.")
    expiry.catch_up(walk, [walk.latest(event.name)] if walk.rounds_of(event.name) == event.round else [])
    step = walk.step(f"{event.name}.{event.round}")
    gate, is_latest = step.gate, walk.rounds_of(event.name) == event.round
    assert gate is not None
    if (
        is_latest
        and not event.amended
        and event.digest == gate.digest
        and (voter.principal, event.choice) in (it[:2] for it in gate.votes)
    ):
        return  # the same vote again

    # Reading the plan raises if it has been altered, and so was not shown.
    is_weighed = event.choice == "approve" and gate.outcome is None
    plan = walk.value(gate.digest) if is_weighed else None
    amounts = amounts_in(plan, node) if is_weighed and voter.limits else None
    panel = Panel(node, gate, walk.run.requester, walk.progress.authors, amounts or [])
    data = {
        "gate": gate_id,
        "choice": event.choice,
        "roles": list(voter.roles),
        "groups": list(voter.groups),
        "limits": {group: [it.model_dump(mode="json") for it in top] for group, top in voter.limits.items()},
    }
    mismatch = _mismatch(event, gate.digest, is_latest)
    objection = (panel.bar(voter) or mismatch) if mismatch else panel.objection(voter, event.choice)
    if event.flaw and lets_amend(objection):
        objection = Objection(UNSIGNED, RecordedRefusal(event.flaw))
    signed = {"signature": event.signature} if event.signature else {}
    if event.amended and lets_amend(objection):
        if not amending.is_lowered(node, plan, walk.value(event.amended)):
            amending.edit(walk, step, event, data | signed)
            return
        step, panel = amending.lower(walk, step, event)
        gate = panel.gate
    elif objection:
        walk.refusal, data["rule"] = objection.error, objection.rule
        walk.entries.append(Entry(EventType.VOTE_REFUSED, data, voter.principal, payload=event.reason))
        return
    votes = (
        *gate.votes,
        Vote(voter.principal, event.choice, event.reason, panel.seats_for(voter), bool(signed)),
    )
    step = walk.put(step.changed(gate=gate._replace(votes=votes)))
    data |= {"digest": gate.digest, "version": walk.graph.version, **signed}
    walk.entries.append(Entry(EventType.VOTE_CAST, data, voter.principal, payload=event.reason))
    if event.choice == "reject":
        step = close_gate(walk, step, "rejected")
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
