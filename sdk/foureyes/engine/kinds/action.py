"""Effects that a running step asks for. Each request gets a gate and an effect, and the step waits."""

from foureyes.engine import callers, routing, scheduling
from foureyes.engine.events import Ask
from foureyes.engine.gates import gate_for, open_gate
from foureyes.engine.state import Assignment, Shown, StepState
from foureyes.engine.walk import Ending, Walk
from foureyes.ids import StepId
from foureyes.workflow.parts import SUBJECT


def ask(walk: Walk, caller: StepState, it: Ask) -> None:
    if caller.refusals >= walk.graph.actions[it.action].max_rounds:
        detail = f"'{caller.name}' asked for '{it.action}' after {caller.refusals} refusals in a row"
        raise walk.ending("max_rounds", detail)
    walk.check_messages()
    walk.make_room(2)
    node, root = walk.graph.actions[it.action], caller.root or caller.key
    asker, first = walk.progress.acted.get(node.skill, (root, None))
    repeats = first if asker != root and not root.endswith(".1") else None
    try:
        gate, grounds = gate_for(walk, walk.graph.gates[node.gate], it.plan, needs_person=bool(repeats))
    except Ending as why:
        callers.answer(walk, caller.key, it.call, node.name, "not_allowed", why.detail, None)
        return
    grounds |= {"asked_by": walk.id_of(caller), "call": it.call}
    if repeats:
        grounds["repeats"] = f"{walk.run.id}.{repeats}"
    step = callers.add(walk, node.gate, caller.key, it.call, state="waiting", gate=gate, repeats=repeats)
    step = open_gate(walk, step, f"'{caller.name}' asked for '{node.name}'", grounds)
    if step.state == "done":
        apply(walk, step, "needs no person in this tier")


def apply(walk: Walk, approval: StepState, how: str) -> None:
    """Queue the effect of an action whose gate has passed."""
    gate, node = approval.gate, walk.graph.actions[_action_of(walk, approval)]
    assert gate and approval.caller
    walk.make_room(1)
    walk.put(approval.changed(gate=gate._replace(used=[node.name])))
    step = callers.add(walk, node.name, approval.caller, approval.call, state="queued", approval=approval.key)
    inputs = scheduling.Inputs()
    inputs.origins[SUBJECT] = gate.digest
    assignment = Assignment(StepId(walk.run.id, step.name, 1), node, [Shown(SUBJECT, [gate.digest], [0])])
    facts = {"reason": f"'{approval.name}' {how}", "gate": walk.id_of(approval)}
    scheduling.assign(walk, assignment, inputs, facts)


def applied(walk: Walk, effect: StepState) -> None:
    assert effect.caller
    walk.put(effect.changed(state="done"))
    caller, node = walk.step(effect.caller), walk.graph.effect_of(effect.name)
    walk.progress.acted = {node.skill: [caller.root or caller.key, effect.key], **walk.progress.acted}
    facts = {"amended": True} if walk.step(effect.approval or "").amended else {}
    detail = f"'{effect.name}' was applied"
    callers.answer(walk, caller.key, effect.call, node.name, "applied", detail, effect.output, **facts)
    callers.wake_if_answered(walk, caller.key)


def refuse(walk: Walk, step: StepState, why: Ending) -> None:
    """What ends a run at one of its own gates or effects ends only an action, and is its answer.

    A gate of the graph may have a branch for it.
    """
    if walk.is_over or not (step.caller or walk.graph.shape.branches[step.name]):
        raise why
    walk.progress.needs_person |= why.stop_reason != "stale"
    if not step.caller:
        routing.branch(walk, step, why)
        return
    reason = None if why.stop_reason == "expired" else why.output
    callers.answer(walk, step.caller, step.call, _action_of(walk, step), why.stop_reason, why.detail, reason)
    callers.wake_if_answered(walk, step.caller)


def _action_of(walk: Walk, step: StepState) -> str:
    node = step.name.partition("-")[0]
    return node if node in walk.graph.actions else node.removesuffix("_gate")
