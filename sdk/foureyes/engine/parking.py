"""An attempt that ends with requests for actions and waits, and no result."""

from foureyes.engine import budget, callers
from foureyes.engine.events import Parked
from foureyes.engine.kinds import WAITS, action
from foureyes.engine.walk import Walk
from foureyes.errors import InvalidInput, Refused
from foureyes.records import EventType


def park(walk: Walk, event: Parked) -> None:
    attempt, asks = event
    step = walk.work_in(attempt.name, "queued")
    node, waits = walk.graph.traits[walk.graph.work_of(step.name).name], walk.graph.waits
    if node.applies or any(it.action not in (*node.actions, *node.waits) for it in asks):
        raise Refused(f"The definition does not let '{node.name}' wait for that action.")
    if len(calls := {it.call for it in asks if it.call > step.call}) < len(asks):
        raise InvalidInput(
            "Each of a step's requests needs a number of its own, above those of earlier waits."
        )
    step = budget.lapse(walk, step)
    walk.record(step, attempt, EventType.STEP_WAITING, {"actions": len(asks)})
    for name, plan, call, within in asks:
        kind = "wait" if name in waits else "action"
        facts = {kind: name, "call": call, **({"within": within} if within else {})}
        walk.record(step, attempt, EventType(f"{kind}.requested"), facts, plan)
    step = walk.put(
        step.changed(state="waiting", attempts=attempt.number, call=max(calls, default=step.call))
    )
    if walk.is_over:
        walk.withdraw(step)
        return
    for ask in asks:
        walk.add_author(attempt.principal)
        if wait := waits.get(ask.action):
            WAITS[type(wait)].ask(walk, wait, walk.step(step.key), ask)
        else:
            action.ask(walk, walk.step(step.key), ask)
    callers.wake_if_answered(walk, step.key)
