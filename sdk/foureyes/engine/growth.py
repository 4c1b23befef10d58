"""Steps that a result adds. They come from the definition's child nodes, so they can widen nothing."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from foureyes import limits
from foureyes.engine import routing, scheduling
from foureyes.engine.events import Spawn
from foureyes.engine.state import StepState
from foureyes.engine.walk import Walk
from foureyes.errors import SpawnRefused
from foureyes.records import Entry, EventType
from foureyes.workflow.definition import WorkNode


def check(walk: Walk, parent: StepState, spawns: Sequence[Spawn]) -> list[WorkNode]:
    """Gives the node of each."""
    bounds, node = walk.graph.bounds, walk.graph.work_of(parent.name)
    if len(spawns) > bounds.fan_out:
        raise SpawnRefused(f"It spawns {len(spawns):,} steps, over the fan-out limit of {bounds.fan_out:,}.")
    if parent.depth >= bounds.depth:
        raise SpawnRefused(f"Its children would be past the depth limit of {bounds.depth}.")
    children = map(walk.graph.work_of, walk.graph.traits[node.name].spawns)
    allowed = {(it.role, it.skill, it.version): it for it in children}
    for spawn in spawns:
        if spawn[:3] not in allowed:
            raise _not_allowed(walk, node, spawn)
        if len(spawn.sees) >= limits.STEP_INPUTS:
            raise SpawnRefused(f"A step may have at most {limits.STEP_INPUTS} inputs.")
    edges = {at: {*it.sees, *it.after} for at, it in enumerate(spawns) if it.sees or it.after}
    if any(not 0 <= source < len(spawns) for sources in edges.values() for source in sources):
        raise SpawnRefused("An edge names a step that this result does not spawn.")
    try:
        TopologicalSorter(edges).prepare()
    except CycleError as error:
        cycle = " -> ".join(f"{spawns[at].skill} #{at + 1}" for at in error.args[1][:20])
        raise SpawnRefused(f"Its edges make the cycle {cycle}.") from None
    return [allowed[spawn[:3]] for spawn in spawns]


def _not_allowed(walk: Walk, node: WorkNode, spawn: Spawn) -> SpawnRefused:
    for each in walk.graph.effects.values():
        if (each.role, each.skill) == spawn[:2]:
            return SpawnRefused(
                f"'{each.skill}' is an effect, which runs only behind the gate '{each.gate}'."
            )
    return SpawnRefused(
        f"The definition does not let '{node.name}' spawn version {spawn.version} of {spawn.skill[:70]!r}."
    )


def add(walk: Walk, parent: StepState, spawns: Sequence[Spawn], nodes: Sequence[WorkNode]) -> None:
    walk.make_room(len(spawns))
    walk.check_messages()
    walk.put(parent.changed(pending=len(spawns)))
    names = [f"{node.name}-{position}" for position, node in enumerate(nodes, walk.step_count + 1)]
    sources = [dict.fromkeys((*spawn.sees, *spawn.after)) for spawn in spawns]
    dependents: dict[int, list[str]] = {}
    for name, each in zip(names, sources, strict=True):
        for source in each:
            dependents.setdefault(source, []).append(name)
    key, id, reason = parent.key, walk.id_of(parent), f"'{parent.name}' spawned it"
    for at, spawn in enumerate(spawns):
        child = StepState(
            names[at],
            1,
            walk.step_count + 1,
            "held" if sources[at] else "queued",
            root=parent.root or key,
            parent=key,
            depth=parent.depth + 1,
            input=spawn.input,
            sees=[names[source] for source in spawn.sees] or (),
            blockers=len(sources[at]),
            dependents=dependents.get(at, ()),
        )
        walk.add(child)
        if child.blockers:
            data: dict[str, object] = {
                "step": walk.id_of(child),
                "parent": id,
                "after": [names[it] for it in sources[at]],
            }
            data["sees"] = child.sees
            walk.entries.append(Entry(EventType.STEP_HELD, data, stage=nodes[at].role, payload=spawn.input))
        else:
            scheduling.start_child(walk, child, {"reason": reason, "parent": id}, spawn.input)


def settle(walk: Walk, step: StepState, how: str) -> None:
    """The step and all its descendants are over, so whatever waited for them goes on."""
    while True:
        if step.state != "done":
            step = walk.put(step.changed(state="done"))
        if step.parent is None:
            return routing.leave(walk, step, how)
        for waiter in walk.steps(map(walk.key_of, step.dependents)):
            if waiter.state == "held":
                _unblock(walk, waiter, step)
        parent = _count_off(walk, step.parent, 1)
        if parent.pending:
            return walk.check_messages()
        step, how = parent, "and its descendants completed"


def _unblock(walk: Walk, step: StepState, source: StepState) -> None:
    step = walk.put(step.changed(blockers=step.blockers - 1, state="held" if step.blockers > 1 else "queued"))
    if not step.blockers:
        facts = {"reason": f"'{source.name}' completed", "parent": f"{walk.run.id}.{step.parent}"}
        scheduling.start_child(walk, step, facts)


def _count_off(walk: Walk, parent_key: str, children: int) -> StepState:
    parent = walk.step(parent_key)
    return walk.put(parent.changed(pending=parent.pending - children))


def goes_on_without(walk: Walk, step: StepState) -> bool:
    return (
        step.root is not None and walk.graph.static[step.root.partition(".")[0]].on_dead_child == "continue"
    )


def abandon(walk: Walk, step: StepState) -> None:
    """Leave a dead child unresolved, and with it the siblings that wait for it."""
    assert step.root is not None and step.parent is not None
    if step.dependents:
        walk.descendants(step.root)  # loads a long chain of them in one go
    walk.withdrawn.append(walk.id_of(step))
    lost = [walk.put(step.changed(state="unresolved"))]
    for each in lost:
        data = {"step": walk.id_of(each), "cause": each.cause}
        walk.entries.append(Entry(EventType.STEP_UNRESOLVED, data, stage=walk.graph.work_of(each.name).role))
        for waiter in walk.steps(map(walk.key_of, each.dependents)):
            if waiter.state == "held":
                lost.append(walk.put(waiter.changed(state="unresolved", cause="dependency")))
    parent = _count_off(walk, step.parent, len(lost))
    if not parent.pending:
        settle(walk, parent, "and its descendants settled")
