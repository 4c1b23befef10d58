"""Effects that a running step asks for. Each request gets a gate and an effect, and the step waits."""

from typing import Any

from foureyes.engine import budget, scheduling
from foureyes.engine.events import Ask, Parked
from foureyes.engine.kinds.gate import gate_for, open_gate
from foureyes.engine.state import Assignment, Shown, StepState
from foureyes.engine.walk import Ending, Walk
from foureyes.errors import InvalidInput, Refused
from foureyes.ids import StepId
from foureyes.records import Entry, EventType
from foureyes.workflow.definition import SUBJECT


def park(walk: Walk, event: Parked) -> None:
    attempt, asks = event
    step = walk.work_in(attempt.name, "queued")
    node = walk.graph.traits[walk.graph.work_of(step.name).name]
    if node.gate or any(it.action not in node.actions for it in asks):
        raise Refused(f"The definition does not let '{node.name}' wait for that action.")
    if len(calls := {it.call for it in asks if it.call > step.call}) < len(asks):
        raise InvalidInput(
            "Each of a step's requests needs a number of its own, above those of earlier waits."
        )
    step = budget.lapse(walk, step)
    walk.record(step, attempt, EventType.STEP_WAITING, {"actions": len(asks)})
    for action, plan, call, within in asks:
        facts = {"action": action, "call": call, **({"within": within} if within else {})}
        walk.record(step, attempt, EventType.ACTION_REQUESTED, facts, plan)
    step = walk.put(
        step.changed(state="waiting", attempts=attempt.number, call=max(calls, default=step.call))
    )
    if walk.is_over:
        walk.withdraw(step)
        return
    for ask in asks:
        walk.add_author(attempt.principal)
        if step.refusals >= walk.graph.actions[ask.action].max_rounds:
            detail = f"'{step.name}' asked for '{ask.action}' after {step.refusals} refusals in a row"
            raise walk.ending("max_rounds", detail)
        _open(walk, walk.step(step.key), ask)
    _wake_if_answered(walk, step.key)


def _open(walk: Walk, caller: StepState, ask: Ask) -> None:
    walk.check_messages()
    walk.make_room(2)
    node, root = walk.graph.actions[ask.action], caller.root or caller.key
    asker, first = walk.progress.acted.get(node.skill, (root, None))
    repeats = first if asker != root and not root.endswith(".1") else None
    try:
        gate, grounds = gate_for(walk, walk.graph.gates[node.gate], ask.plan, needs_person=bool(repeats))
    except Ending as why:
        _answer(walk, caller.key, ask.call, node.name, "not_allowed", why.detail, None)
        return
    grounds |= {"asked_by": walk.id_of(caller), "call": ask.call}
    if repeats:
        grounds["repeats"] = f"{walk.run.id}.{repeats}"
    step = _add(walk, node.gate, caller.key, ask.call, state="waiting", gate=gate, repeats=repeats)
    step = open_gate(walk, step, f"'{caller.name}' asked for '{node.name}'", grounds)
    if step.state == "done":
        apply(walk, step, "needs no person in this tier")


def _add(walk: Walk, node: str, caller_key: str, call: int, **fields: Any) -> StepState:
    """The step that the caller now waits for."""
    position, caller = walk.step_count + 1, walk.step(caller_key)
    step = walk.add(StepState(f"{node}-{position}", 1, position, caller=caller_key, call=call, **fields))
    walk.put(caller.changed(awaited={**caller.awaited, str(call): step.key}))
    return step


def apply(walk: Walk, approval: StepState, how: str) -> None:
    """Queue the effect of an action whose gate has passed."""
    gate, node = approval.gate, walk.graph.actions[_action_of(walk, approval)]
    assert gate and approval.caller
    walk.make_room(1)
    walk.put(approval.changed(gate=gate._replace(used=[node.name])))
    step = _add(walk, node.name, approval.caller, approval.call, state="queued", approval=approval.key)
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
    _answer(
        walk, caller.key, effect.call, node.name, "applied", f"'{effect.name}' was applied", effect.output
    )
    _wake_if_answered(walk, caller.key)


def refuse(walk: Walk, step: StepState, why: Ending) -> None:
    """What ends a run at one of its own gates or effects ends only the action, and is its answer."""
    if not step.caller or walk.is_over:
        raise why
    walk.progress.needs_person |= why.stop_reason != "stale"
    reason = None if why.stop_reason == "expired" else why.output
    _answer(walk, step.caller, step.call, _action_of(walk, step), why.stop_reason, why.detail, reason)
    _wake_if_answered(walk, step.caller)


def _action_of(walk: Walk, step: StepState) -> str:
    node = step.name.partition("-")[0]
    return node if node in walk.graph.actions else node.removesuffix("_gate")


def _answer(
    walk: Walk, caller_key: str, call: int, action: str, outcome: str, detail: str, payload: str | None
) -> None:
    caller = walk.step(caller_key)
    walk.put(
        caller.changed(
            awaited={number: it for number, it in caller.awaited.items() if number != str(call)},
            answers=[*caller.answers, [call, action, outcome, detail, payload]],
            refusals=0 if outcome == "applied" else caller.refusals + 1,
        )
    )


def _wake_if_answered(walk: Walk, key: str) -> None:
    if (step := walk.step(key)).awaited:
        return
    id, role = walk.id_of(step), walk.graph.work_of(step.name).role
    for call, action, outcome, detail, payload in step.answers:
        data = {"step": id, "action": action, "call": call, "outcome": outcome, "detail": detail}
        walk.entries.append(Entry(EventType.ACTION_ANSWERED, data, stage=role, payload=payload))
    walk.put(step.changed(state="queued", answers=()))
    walk.woken.append(id)
