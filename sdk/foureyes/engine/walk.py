"""Moves a run along its graph, and gathers what that changes."""

from datetime import datetime
from typing import Any

from foureyes.engine.state import (
    Assignment,
    Decision,
    GateOutcome,
    GateState,
    Known,
    RunState,
    StepPhase,
    StepState,
)
from foureyes.errors import FoureyesError
from foureyes.ids import StepId
from foureyes.records import Entry, EventType
from foureyes.workflow.conditions import as_money
from foureyes.workflow.definition import (
    REQUEST,
    EffectNode,
    EndNode,
    GateNode,
    Node,
    ReviewNode,
    Tier,
    TierTable,
    WorkNode,
)
from foureyes.workflow.graph import Graph


class Walk:
    """One transition in the making. It never alters the state that it was given."""

    def __init__(self, graph: Graph, run: RunState, known: Known, now: datetime) -> None:
        self.graph = graph
        self.run = run
        self.now = now
        self.steps = dict(known.steps)
        self.values = known.values
        self.entries: list[Entry] = []
        self.refusal: FoureyesError | None = None
        self._changed: dict[tuple[str, int], StepState] = {}
        self._assignments: list[Assignment] = []

    def decision(self) -> Decision:
        return Decision(self.run, list(self._changed.values()), self._assignments, self.entries, self.refusal)

    def step_id(self, step: StepState) -> str:
        return str(StepId(self.run.id, step.name, step.round))

    def put(self, step: StepState) -> StepState:
        self.steps[step.name] = self._changed[step.name, step.round] = step
        return step

    def digest(self, name: str) -> str:
        digest = self.run.request if name == REQUEST else self.steps[name].output
        assert digest is not None, f"'{name}' is read before it has an output"
        return digest

    def finish(self, stop_reason: str, detail: str, output: str | None) -> None:
        self.run = self.run._replace(state="finished", stop_reason=stop_reason, detail=detail, output=output)
        data = {"stop_reason": stop_reason, "detail": detail, "output": output}
        self.entries.append(Entry(EventType.RUN_FINISHED, data))

    def finish_at(self, node: Node, stop_reason: str, detail: str) -> None:
        self.finish(stop_reason, detail, self.digest(self.graph.last_output(node)))

    def leave(self, node: Node, how: str) -> None:
        """Go on to the one successor whose condition holds."""
        successors = self.graph.successors[node.name]
        if not successors:
            return self.finish_at(node, "completed", f"'{node.name}' {how}, and nothing follows it")
        taken = []
        for successor in successors:
            holds = self._holds(successor)
            if holds is None:
                return self.finish_at(node, "failed", f"`{successor.when}` is neither true nor false")
            if holds:
                taken.append(successor)
        if not taken:
            return self.finish_at(node, "no_route", f"no condition after '{node.name}' holds")
        if len(taken) > 1:
            return self.finish_at(node, "failed", f"more than one condition after '{node.name}' holds")
        [successor] = taken
        return self.enter(
            successor, f"'{node.name}' {how}" + (f" and `{successor.when}` holds" if successor.when else "")
        )

    def _holds(self, node: Node) -> bool | None:
        condition = self.graph.conditions.get(node.name)
        if condition is None:
            return True
        return condition.evaluate({name: self.values[self.digest(name)] for name in condition.reads})

    def enter(self, node: Node, reason: str) -> None:
        if isinstance(node, EndNode):
            self.finish_at(node, node.stop_reason, reason)
        elif isinstance(node, GateNode):
            self._open(node, reason)
        else:
            self._schedule(node, reason)

    def send_back(self, node: ReviewNode | GateNode, feedback: str) -> None:
        if self.steps[node.name].round >= node.max_rounds:
            return self.finish("max_rounds", f"'{node.name}' wants changes after its last round", feedback)
        target = self.graph.nodes[node.redo]
        assert isinstance(target, WorkNode)
        return self._schedule(target, f"'{node.name}' requested changes", feedback, self.digest(target.name))

    def _new_step(
        self, node: WorkNode | GateNode, state: StepPhase, gate: GateState | None = None
    ) -> StepState:
        last = self.steps.get(node.name)
        self.run = self.run._replace(
            state="waiting" if state == "waiting" else "running", step_count=self.run.step_count + 1
        )
        return self.put(
            StepState(node.name, last.round + 1 if last else 1, self.run.step_count, state, gate=gate)
        )

    def _schedule(
        self, node: WorkNode, reason: str, feedback: str | None = None, previous: str | None = None
    ) -> None:
        inputs = tuple(map(self.digest, node.sees))
        data: dict[str, Any] = {}
        if isinstance(node, EffectNode):
            approval = self.steps[node.gate]
            gate = approval.gate
            # The graph's rules already ensure this. It is the last line of defence, so it is checked anyway.
            if gate is None or gate.outcome != "approved" or gate.used or inputs != (gate.digest,):
                return self.finish("failed", f"'{node.name}' has no unused approval of its plan", None)
            self.put(approval._replace(gate=gate._replace(used=True)))
            data["gate"] = self.step_id(approval)
        step = self._new_step(node, "queued")
        step_id = StepId(self.run.id, step.name, step.round)
        self._assignments.append(Assignment(step_id, node, inputs, feedback, previous))
        data.update(
            step=str(step_id),
            skill=node.skill,
            version=node.version,
            reason=reason,
            inputs=dict(zip(node.sees, inputs, strict=True)),
            feedback=feedback,
        )
        return self.entries.append(Entry(EventType.STEP_SCHEDULED, data, stage=node.role))

    def _open(self, node: GateNode, reason: str) -> None:
        digest = self.digest(node.subject)
        tier = None
        if isinstance(node.quorum, TierTable):
            tier = self._tier(node, node.quorum)
            if tier is None:
                return
            quorum = tier.quorum
        else:
            quorum = node.quorum
        expires_at = self.now + node.expires if node.expires and quorum else None
        step = self._new_step(node, "waiting", GateState(digest, quorum, expires_at))
        data = {
            "gate": self.step_id(step),
            "reason": reason,
            "digest": digest,
            "group": node.group,
            "quorum": quorum,
            "tier": tier and f"up to {tier.up_to}",
            "expires_at": expires_at and expires_at.isoformat(),
        }
        self.entries.append(Entry(EventType.GATE_OPENED, data))
        if quorum == 0:
            self.close_gate(node, "approved")
            self.leave(node, "needs no person in this tier")

    def _tier(self, node: GateNode, table: TierTable) -> Tier | None:
        """The tier that the subject falls in. Where there is none, the run ends."""
        value = self.values[self.digest(node.subject)]
        for key in table.field.split(".")[1:]:
            value = value.get(key) if isinstance(value, dict) else None
        amount, top = as_money(value), table.tiers[-1].up_to
        if amount is None or amount.currency != top.currency or amount.amount < 0:
            self.finish_at(node, "failed", f"`{table.field}` is not an amount of zero or more {top.currency}")
        elif amount > top:
            self.finish_at(
                node, table.above, f"`{table.field}` is above {top}, the top tier of '{node.name}'"
            )
        else:
            return next(tier for tier in table.tiers if amount <= tier.up_to)
        return None

    def close_gate(self, node: GateNode, outcome: GateOutcome) -> None:
        step = self.steps[node.name]
        assert step.gate is not None
        self.put(step._replace(state="done", gate=step.gate._replace(outcome=outcome)))
        data = {
            "gate": self.step_id(step),
            "digest": step.gate.digest,
            "outcome": outcome,
            "approvers": [vote.principal for vote in step.gate.votes if vote.choice == "approve"],
        }
        self.entries.append(Entry(EventType.GATE_CLOSED, data))
