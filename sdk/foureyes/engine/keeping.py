"""A fork's start: a step whose output it keeps is done as soon as its turn comes, and routed like any other.

A kept gate or review is passed over. It has no state, so no effect can use it as an approval.
"""

from collections import defaultdict
from collections.abc import Sequence

from foureyes.engine import routing
from foureyes.engine.events import Fork, KeptStep
from foureyes.engine.state import StepState
from foureyes.engine.walk import Walk
from foureyes.errors import InvalidInput
from foureyes.records import AUDIT, Entry, EventType


def begin(walk: Walk, fork: Fork) -> None:
    """What has not had its turn by the end of this is not kept."""
    progress, by_node = walk.progress, defaultdict[str, list[KeptStep]](list)
    progress.forked_from, progress.forked_at = fork.run_id, fork.step
    data = {"run": fork.run_id, "from_step": fork.step, "undone": list(fork.undone)}
    walk.entries.append(Entry(EventType.RUN_FORKED, data, fork.principal, payload=fork.reason))
    for it in fork.steps:
        by_node[it.node].append(it)
    walk.to_keep = set(by_node)
    routing.begin(walk)
    while walk.keeping:
        step = _keep(walk, by_node[walk.keeping[0]])
        del walk.keeping[0]
        routing.leave(walk, step, "was kept")


def _keep(walk: Walk, steps: Sequence[KeptStep]) -> StepState:
    """A node's rounds, then what the last of them spawned. Gives that round."""
    walk.make_room(len(steps))
    progress, node = walk.progress, walk.graph.static[steps[0].node]
    made: dict[str, StepState] = {}
    for it in steps:
        fields = {"output": it.output, "size": it.size, "type_name": it.type_name, "memory": it.memory}
        fields |= {"order": it.order, "seen": it.order, "kept_from": it.origin}
        facts = {"origin": it.origin, "order": it.order, "type": it.type_name, "bytes": it.size}
        if it.parent is None:
            step = walk.add_round(node.name, "done", cause=next(iter(node.outcomes), None), **fields)
            progress.last_output = it.output or progress.last_output
        elif parent := made.get(it.parent):
            position = walk.step_count + 1
            child = StepState(f"{it.spawned}-{position}", 1, position, "done", parent=parent.key)
            step = walk.add(child.changed(root=parent.root or parent.key, **fields))
            facts["parent"] = walk.id_of(parent)
        else:
            raise InvalidInput("A step is kept without the step that spawned it.")
        made[it.origin], progress.messages = step, max(progress.messages, it.order + 1)
        data = {"step": walk.id_of(step), **facts, **({"memory": it.memory} if it.memory else {})}
        stage = walk.graph.traits[it.spawned or node.name].role or AUDIT
        walk.entries.append(Entry(EventType.STEP_KEPT, data, stage=stage, payload=it.output))
    return walk.latest(node.name)
