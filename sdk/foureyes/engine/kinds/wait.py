"""What events, forms, timers and child runs share: a step that is a row, until something ends it."""

from datetime import datetime
from typing import Any, TypeVar, cast

from foureyes import limits
from foureyes.engine import budget, callers, routing
from foureyes.engine.events import Ask, Input
from foureyes.engine.state import StepState
from foureyes.engine.walk import Ending, NodeKind, Walk
from foureyes.records import HOST, Entry, EventType
from foureyes.workflow.wait_nodes import InputNode, WaitNode

_Node = TypeVar("_Node", bound=WaitNode)
_Asked = TypeVar("_Asked", bound=InputNode)


class WaitKind(NodeKind[_Node]):
    def start(self, walk: Walk, node: _Node, reason: str, feedback: str | None) -> None:
        given = walk.subject_of(node.name, node.sees[0]) if node.sees else None
        times = self.times(walk, node, given)
        walk.make_room(1)
        self._open(walk, node, walk.add_round(node.name, "waiting", input=given, **times), {"reason": reason})

    def ask(self, walk: Walk, node: _Node, caller: StepState, it: Ask) -> None:
        """As `start`, for a running step."""
        walk.check_messages()
        walk.make_room(1)
        times = self.times(walk, node, it.plan)
        step = callers.add(walk, node.name, caller.key, it.call, state="waiting", input=it.plan, **times)
        facts = {"reason": f"'{caller.name}' asked for it", "asked_by": walk.id_of(caller), "call": it.call}
        self._open(walk, node, step, facts)

    def _open(self, walk: Walk, node: _Node, step: StepState, facts: dict[str, Any]) -> None:
        kind = walk.graph.traits[node.name].kind
        data = {"step": walk.id_of(step), "kind": kind, **facts, "digest": step.input, "until": step.until}
        walk.entries.append(Entry(EventType.WAIT_OPENED, data | self.facts(walk, node)))
        self.begin(walk, node, step)

    def times(self, walk: Walk, node: _Node, given: str | None) -> dict[str, str | None]:
        """Its step's `until` and `reminds_at`. It changes nothing, and may raise `Ending`."""
        return {}

    def facts(self, walk: Walk, node: _Node) -> dict[str, Any]:
        """What its record says that it waits for."""
        return {}

    def begin(self, walk: Walk, node: _Node, step: StepState) -> None:
        """Once it is open."""

    def withdraw(self, walk: Walk, step: StepState) -> None:
        close(walk, step, "withdrawn")


class InputKind(WaitKind[_Asked]):
    def times(self, walk: Walk, node: _Asked, given: str | None) -> dict[str, str | None]:
        until, reminds_at = (it and (walk.now + it).isoformat() for it in (node.expires, node.remind))
        return {"until": until or None, "reminds_at": reminds_at or None}

    def expire(self, walk: Walk, step: StepState) -> None:
        node, until = walk.graph.wait_of(step.name), step.until and datetime.fromisoformat(step.until)
        if until and walk.now >= until:
            why = walk.ending("expired", f"nothing came for '{step.name}' in time")
            go_on(walk, close(walk, step, "expired"), why)
            return
        assert isinstance(node, InputNode) and node.remind and step.reminds_at
        # Those that fell due while no host was up are one.
        following = (
            walk.now + node.remind - (walk.now - datetime.fromisoformat(step.reminds_at)) % node.remind
        )
        is_last = step.reminders + 1 >= limits.REMINDERS or (until and following >= until)
        step = walk.put(
            step.changed(reminders=step.reminders + 1, reminds_at=None if is_last else following.isoformat())
        )
        data = {"step": walk.id_of(step), "kind": walk.graph.traits[node.name].kind, "number": step.reminders}
        facts = self.facts(walk, cast(_Asked, node))
        walk.entries.append(Entry(EventType.WAIT_REMINDED, {**data, "until": step.until, **facts}))


def close(
    walk: Walk, step: StepState, outcome: str, value: Input | None = None, by: str = HOST, **facts: Any
) -> StepState:
    progress, step = walk.progress, budget.lapse(walk, step)
    progress.listening = [it for it in progress.listening if it[1] != step.key]
    if value:
        step = step.changed(output=value.digest, size=value.size, order=progress.messages)
        facts |= {"bytes": value.size, "authors": list(value.authors)}
        progress.messages += 1
        progress.last_output = progress.last_output if step.caller else value.digest
        for it in value.authors:
            walk.add_author(it)
    data = {"step": walk.id_of(step), "outcome": outcome, **facts}
    walk.entries.append(Entry(EventType.WAIT_CLOSED, data, by, payload=step.output))
    return walk.put(step.changed(state="cancelled" if outcome == "withdrawn" else "done", cause=outcome))


def go_on(walk: Walk, step: StepState, how: str | Ending) -> None:
    """From a wait that has closed. One that has not ended well comes with how it would end the run."""
    if step.caller:
        detail = how.detail if isinstance(how, Ending) else f"'{step.name}' {how}"
        node = step.name.partition("-")[0]
        callers.answer(walk, step.caller, step.call, node, step.cause or "", detail, step.output)
        callers.wake_if_answered(walk, step.caller)
    elif isinstance(how, Ending):
        routing.branch(walk, step, how)
    else:
        routing.leave(walk, step, how)
