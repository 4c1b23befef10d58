"""What people give a waiting run: an event, or a form's answer. Either makes its giver an author."""

from collections.abc import Collection

from foureyes import limits
from foureyes.engine import expiry
from foureyes.engine.events import Filled, Received
from foureyes.engine.kinds.form import person_of
from foureyes.engine.kinds.wait import close, go_on
from foureyes.engine.walk import Walk
from foureyes.errors import Conflict, NotFound, Refused
from foureyes.records import Entry, EventType
from foureyes.workflow.graph import Graph
from foureyes.workflow.wait_nodes import EventNode, FormNode


def no_such_event(graph: Graph, name: str) -> NotFound:
    known = f"It has: {', '.join(graph.events)}." if graph.events else "It has none."
    return NotFound(f"The workflow '{graph.name}' has no event {name[:70]!r}. {known}")


def receive(walk: Walk, event: Received) -> None:
    name, (digest, size, authors), progress = event.event, event.input, walk.progress
    if name not in walk.graph.events:
        raise no_such_event(walk.graph, name)
    expiry.catch_up(walk, walk.steps(key for each, key in progress.listening if each == name))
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


def objection(node: FormNode, requester: str, who: str, groups: Collection[str]) -> str | None:
    """Why this person may not fill it in."""
    if node.group in groups or person_of(node, requester) == who:
        return None
    asked = f"the group '{node.group}'" if node.group else person_of(node, requester)
    return f"This form is for {asked}, and not for {who}."


def fill(walk: Walk, event: Filled) -> None:
    node, who = walk.graph.wait_of(event.name), event.input.authors[0]
    if not isinstance(node, FormNode):
        raise Conflict(f"'{event.name}' is not a form.")
    if sentence := objection(node, walk.run.requester, who, event.groups):
        raise Refused(sentence)
    expiry.catch_up(walk, [walk.step(key := f"{event.name}.{event.round}")])
    if (step := walk.step(key)).state != "waiting":
        how = {"done": "has been filled in already", "expired": "has expired"}.get(step.cause or "")
        walk.refusal = Conflict(f"This form {how or 'has been withdrawn'}.")
        return
    go_on(walk, close(walk, step, "done", event.input, who, groups=list(event.groups)), "was filled in")
