"""A value that someone sends to a run. It is kept until a wait takes it, and is never a vote."""

from typing import Any

from foureyes import limits
from foureyes.engine import ending
from foureyes.engine.events import Input, Received
from foureyes.engine.kinds.wait import InputKind, close, go_on
from foureyes.engine.state import StepState
from foureyes.engine.walk import Walk
from foureyes.errors import Conflict, NotFound
from foureyes.records import Entry, EventType
from foureyes.workflow.graph import Graph
from foureyes.workflow.wait_nodes import EventNode


class EventKind(InputKind[EventNode]):
    def facts(self, walk: Walk, node: EventNode) -> dict[str, Any]:
        return {"event": node.event_name}

    def begin(self, walk: Walk, node: EventNode, step: StepState) -> None:
        walk.progress.listening = [*walk.progress.listening, [node.event_name, step.key]]
        if len(walk.progress.listening) > limits.EVENT_WAITS:
            raise walk.ending("failed", f"it would wait for more than {limits.EVENT_WAITS:,} events at once")


def no_such_event(graph: Graph, name: str) -> NotFound:
    known = f"It has: {', '.join(graph.events)}." if graph.events else "It has none."
    return NotFound(f"The workflow '{graph.name}' has no event {name[:70]!r}. {known}")


def receive(walk: Walk, event: Received) -> None:
    name, (digest, size, authors), progress = event.event, event.input, walk.progress
    if name not in walk.graph.events:
        raise no_such_event(walk.graph, name)
    ending.catch_up(walk, walk.steps(key for each, key in progress.listening if each == name))
    data = {"event": name, "bytes": size, "authors": list(authors)}
    if not _may_take(walk, name):
        payload = None if progress.is_erased else digest
        walk.entries.append(Entry(EventType.EVENT_LATE, data, authors[0], payload=payload))
        return
    if len(progress.kept) >= limits.KEPT_EVENTS and all(it[0] != name for it in progress.listening):
        raise Conflict(
            f"The run keeps {limits.KEPT_EVENTS} events that it has not used yet, and takes no more."
        )
    walk.entries.append(Entry(EventType.EVENT_RECEIVED, data, authors[0], payload=digest))
    progress.kept = [*progress.kept, [name, digest, size, authors[0]]]
    for it in authors:
        walk.add_author(it)


def _may_take(walk: Walk, event: str) -> bool:
    """Whether a wait for it is open, or may yet open."""
    graph, marks = walk.graph, walk.progress.marks
    names = {name for name, it in graph.waits.items() if isinstance(it, EventNode) and it.event_name == event}
    while askers := {it.name for it in graph.traits.values() if not names.isdisjoint(it.asks)} - names:
        names |= askers
    ahead = (it for name in names & graph.static.keys() for it in graph.shape.rings.get(name, [name]))
    return not walk.is_over and any(marks.get(it, "active") == "active" for it in ahead)


def deliver(walk: Walk) -> None:
    """The oldest event goes to the wait that has been open longest."""
    progress = walk.progress
    while not walk.is_over:
        first = {it[0]: it[1] for it in reversed(progress.listening)}
        if (event := next((it for it in progress.kept if it[0] in first), None)) is None:
            return
        progress.kept = [it for it in progress.kept if it is not event]
        name, digest, size, sender = event
        go_on(
            walk, close(walk, walk.step(first[name]), "done", Input(digest, size, [sender])), "had its event"
        )
