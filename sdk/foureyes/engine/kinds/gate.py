"""People's decision on a step's output."""

from foureyes.engine.gates import close_gate, gate_for, open_gate
from foureyes.engine.kinds import action
from foureyes.engine.state import GateState, StepState
from foureyes.engine.walk import Ending, NodeKind, Walk
from foureyes.records import Entry, EventType
from foureyes.workflow.definition import GateNode


class GateKind(NodeKind[GateNode]):
    def start(self, walk: Walk, node: GateNode, reason: str, feedback: str | None) -> str | None:
        digest = walk.subject_of(node.name, node.subject)
        try:
            gate, grounds = gate_for(walk, node, digest)
        except Ending as why:
            if why.stop_reason != "rejected" or "rejected" not in walk.graph.shape.branches[node.name]:
                raise
            walk.make_room(1)
            step = walk.add_round(node.name, "waiting", gate=GateState(digest, {}, None))
            open_gate(walk, step, reason, {"tier": None, "refusal": why.detail})
            walk.progress.needs_person = True
            return "was above its top tier"
        walk.make_room(1)
        step = open_gate(walk, walk.add_round(node.name, "waiting", gate=gate), reason, grounds)
        return "needs no person in this tier" if step.state == "done" else None

    def withdraw(self, walk: Walk, step: StepState) -> None:
        close_gate(walk, step, "withdrawn")

    def expire(self, walk: Walk, step: StepState) -> None:
        gate, node = step.gate, walk.graph.gate_of(step.name)
        assert gate is not None
        if gate.expires_at and walk.now >= gate.expires_at:
            why = Ending("expired", f"'{step.name}' was not decided in time", gate.digest)
            action.refuse(walk, close_gate(walk, step, "expired"), why)
            return
        assert node.escalate
        walk.put(step.changed(gate=gate._replace(is_escalated=True)))
        walk.entries.append(
            Entry(EventType.GATE_ESCALATED, {"gate": walk.id_of(step), "to": node.escalate.to})
        )
