"""A step that waits for what it has asked of the host. It is woken once all of that has been answered."""

from typing import Any

from foureyes.engine.state import StepState
from foureyes.engine.walk import Walk
from foureyes.records import Entry, EventType


def add(walk: Walk, node: str, caller_key: str, call: int, **fields: Any) -> StepState:
    """The step that the caller now waits for."""
    position, caller = walk.step_count + 1, walk.step(caller_key)
    step = walk.add(StepState(f"{node}-{position}", 1, position, caller=caller_key, call=call, **fields))
    walk.put(caller.changed(awaited={**caller.awaited, str(call): step.key}))
    return step


def answer(
    walk: Walk, key: str, call: int, node: str, outcome: str, detail: str, payload: str | None, **facts: Any
) -> None:
    caller = walk.step(key)
    refusals = (
        caller.refusals if node in walk.graph.waits else 0 if outcome == "applied" else caller.refusals + 1
    )
    walk.put(
        caller.changed(
            awaited={number: it for number, it in caller.awaited.items() if number != str(call)},
            answers=[*caller.answers, [call, node, outcome, detail, payload, *facts.items()]],
            refusals=refusals,
        )
    )


def wake_if_answered(walk: Walk, key: str) -> None:
    if (step := walk.step(key)).awaited:
        return
    id, role = walk.id_of(step), walk.graph.work_of(step.name).role
    for call, node, outcome, detail, payload, *facts in step.answers:
        kind = "wait" if node in walk.graph.waits else "action"
        data = {"step": id, kind: node, "call": call, "outcome": outcome, "detail": detail, **dict(facts)}
        walk.entries.append(Entry(EventType(f"{kind}.answered"), data, stage=role, payload=payload))
    walk.put(step.changed(state="queued", answers=()))
    walk.woken.append(id)
