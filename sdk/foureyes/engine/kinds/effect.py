"""A change to the outside world. It uses up its gate's approval, and must ask before it starts."""

from typing import Any

from foureyes.engine import budget, ending, events, repeats, settling, undoing
from foureyes.engine.kinds import action
from foureyes.engine.kinds.work import WorkKind
from foureyes.engine.state import RunState, StepState
from foureyes.engine.walk import Ending, Walk
from foureyes.errors import Conflict, LeaseLost, StepFailed
from foureyes.records import EventType
from foureyes.signing.statements import effect_key
from foureyes.workflow.definition import Applier, EffectNode
from foureyes.workflow.graph import Graph


class EffectKind(WorkKind[EffectNode]):
    def start(self, walk: Walk, node: EffectNode, reason: str, feedback: str | None) -> None:
        plan = None if node.gate else walk.subject_of(node.name, walk.graph.static[node.name].sources[0])
        if plan:
            repeats.check_approved(walk, node)
        super().start(walk, node, reason, feedback)
        if plan:
            walk.put(walk.latest(node.name).changed(input=plan))

    def use_approval(self, walk: Walk, node: EffectNode) -> str | None:
        if node.gate is None:
            return None
        approval = walk.finished(node.gate)
        gate = approval.gate if approval else None
        plans = [walk.digest(source) for source in node.sees if isinstance(source, str)]
        is_spent = (
            gate
            and gate.used
            and (node.name in gate.used or not (node.same_approval or node.part is not None))
        )
        if not (approval and gate) or gate.outcome != "approved" or is_spent or plans != [gate.digest]:
            raise walk.ending("failed", f"'{node.name}' has no unused approval of its plan")
        return walk.put(approval.changed(gate=gate._replace(used=[*gate.used, node.name]))).key

    def accept(self, walk: Walk, node: EffectNode, event: events.Completed, facts: dict[str, Any]) -> None:
        """Applying a plan makes nobody its author."""

    def follow(self, walk: Walk, node: EffectNode, step: StepState, how: str) -> None:
        undoing.end_doubt(walk, step)
        if step.caller:
            action.applied(walk, step)
        elif step.undoes:
            undoing.go_on(walk, step)
        else:
            super().follow(walk, node, step, how)

    def check_overridable(self, step: StepState) -> None:
        if not step.started:
            raise Conflict(
                f"'{step.name}' never started, so it cannot have been applied. Redrive it instead."
            )

    def withdraw(self, walk: Walk, step: StepState) -> None:
        if step.started:
            ending.remark(walk, settling.unknown(step))
            settling.keep_track(walk, step)
        super().withdraw(walk, step)


def signed_key(graph: Graph, run: RunState, step: StepState) -> str | None:
    """An effect's idempotency key, if its approval is signed. Any other's is its step's id."""
    if step.approval not in run.progress.signed_gates:
        return None
    node = graph.effect_of(step.name)
    is_first = not (step.undoes or (isinstance(node, EffectNode) and node.same_approval))
    return effect_key(f"{run.id}.{step.approval}", node.name, is_first=is_first, part=node.part)


def start(walk: Walk, event: events.EffectStarted) -> None:
    attempt = event.attempt
    step = walk.acting(attempt.name)
    node = walk.graph.node_of(step.name)
    if not isinstance(node, Applier) or walk.progress.is_paused or step.key in walk.progress.in_doubt:
        raise Conflict(f"'{step.name}' is not an effect that may start now.")
    walk.check_duties(attempt.principal, "apply")
    gate = walk.step(step.approval).gate if step.approval else None
    facts: dict[str, Any] = {
        "digest": gate.digest if gate else step.input,
        "gate": gate and f"{walk.run.id}.{step.approval}",
        "halt_epoch": event.halt_epoch,
    }
    if not gate:
        facts["needs_approval"] = False
    if key := signed_key(walk.graph, walk.run, step):
        facts["key"] = key
    if step.undoes:
        facts["undoes"] = f"{walk.run.id}.{step.undoes}"
    if event.is_found:
        facts["found"] = True
    if gate and gate.expires_at and walk.now >= gate.expires_at and not step.undoes:
        walk.record(step, attempt, EventType.EFFECT_REFUSED, facts)
        if undoing.is_due(walk, step):  # it fails for good as any other does
            walk.progress.needs_person = True
            walk.refusal = StepFailed(
                f"The approval at '{node.gate}' lapsed before '{node.name}' could use it."
            )
            return
        why = Ending("expired", f"the approval at '{node.gate}' lapsed before it was used", gate.digest)
        if step.started or not step.caller:  # no agent is told that an effect failed which may be applied
            raise why
        walk.withdraw(step)
        walk.refusal = LeaseLost(f"The effect may not start: {why.detail}.")
        action.refuse(walk, step, why)
        return
    walk.put(step.changed(started=True, was_started=step.started))
    walk.record(step, attempt, EventType.EFFECT_STARTED, facts)


def return_start(walk: Walk, event: events.StartReturned) -> None:
    step = walk.work_in(event.attempt.name, "queued")
    if not step.started:
        raise Conflict(f"'{step.name}' has no start to give back.")
    step = walk.put(step.changed(started=step.was_started))
    walk.record(step, event.attempt, EventType.EFFECT_RETURNED, {})
    if walk.is_over_for(step):
        walk.withdraw(step)


def go_stale(walk: Walk, event: events.WentStale) -> None:
    step = budget.lapse(walk, walk.work_in(event.attempt.name, "queued"))
    if step.undoes:
        raise Conflict("An undo that cannot be applied is a dead letter.")
    is_looked_up = undoing.end_doubt(walk, step)
    facts = {"looked_up": True} if is_looked_up else {}
    walk.record(step, event.attempt, EventType.STEP_STALE, facts, event.error)
    step = step.changed(state="failed", started=False) if is_looked_up else step.changed(state="stale")
    step = walk.put(step.changed(attempts=event.attempt.number))
    if undoing.is_due(walk, step):
        undoing.begin(walk, step, step.error if is_looked_up else event.error)
        return
    why = Ending("stale", f"'{step.name}' found that the outside state had moved", event.error)
    action.refuse(walk, step, why)
