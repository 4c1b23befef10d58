"""How nodes must stand to each other. Each error completes a sentence on the node.

A rule that needs only the node itself is in its class's `check`.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from foureyes import limits
from foureyes.errors import InvalidInput
from foureyes.records import AUDIT, GATES, WORKFLOW
from foureyes.workflow.parts import REQUEST, Loop, View
from foureyes.workflow.problems import require
from foureyes.workflow.shape import Shape
from foureyes.workflow.traits import Traits

UNDONE = "undone"
"""The stop reason of a run that has undone its effects. Earlier definitions may use it too."""
ENGINE_STOP_REASONS = frozenset(
    [
        *("cancelled", "expired", "no_route", "stale", "failed"),
        *("max_steps", "max_messages", "timed_out", "max_tokens", "budget_exceeded"),
        *("max_rounds", "max_attempts", "step_timed_out", "step_budget_exceeded"),
    ]
)

FAILURES = ENGINE_STOP_REASONS | {"rejected", UNDONE}
"""The stop reasons of runs that did not do their work."""

_Nodes = Mapping[str, Traits]


def check_counts(nodes: Collection[Traits]) -> None:
    """Before anything else, since the other checks take time for each of these."""
    edges = sum(len(it.after or ()) + len(it.sees) - len(it.sources) for it in nodes)
    _at_most(edges, limits.WORKFLOW_EDGES, "edges and views")
    _at_most(sum(len(it.ways_back) for it in nodes), limits.WORKFLOW_LOOPS, "loops and ways to redo")
    lengths = [
        len(text)
        for it in nodes
        for text in (it.when, *(edge.when for edge in it.edges), *it.exits, *it.thresholds)
        if text is not None
    ]
    _at_most(len(lengths), limits.WORKFLOW_CONDITIONS, "conditions")
    _at_most(sum(lengths), limits.WORKFLOW_CONDITION_CHARS, "characters of conditions")


def _at_most(count: int, limit: int, what: str) -> None:
    require(count <= limit, f"it has {count:,} {what}, over the limit of {limit:,}")


def check_names(node: Traits, nodes: _Nodes, taken: Collection[str]) -> None:
    require(node.name not in taken, "that name is taken, so give it another")
    sources = [edge.step for edge in node.edges]
    require(len(set(sources)) == len(sources), "it follows one node twice")
    for source in sources:
        require(source in nodes, f"it follows '{source}', which is not a node")
        require(
            nodes[source].is_static or not nodes[source].is_wait,
            f"a step waits for '{source}', so follow that step",
        )
        require(nodes[source].is_static, f"'{source}' is a child, so follow its parent")
        require(not nodes[source].stop_reason, "nothing can follow an ending")
    for edge in node.edges:
        outcomes = nodes[edge.step].outcomes
        require(outcomes or not edge.on, f"'{edge.step}' is not a gate or a wait, so it has no outcomes")
        for it in edge.on:
            require(it in outcomes, f"'{edge.step}' cannot end as {it}, but only as {' or '.join(outcomes)}")


def check_node(node: Traits, nodes: _Nodes, shape: Shape) -> None:
    require(node.role != AUDIT, f"the role '{AUDIT}' belongs to the audit agent")
    require(node.role not in (GATES, WORKFLOW), f"'{node.role}' is a class of decision, and not a role")
    for name in node.spawns:
        child = nodes.get(name)
        require(not (child and child.applies), f"'{name}' is an effect, so it is not spawned")
        require(child and child.kind == "child", f"it spawns '{name}', which is not a child node")
    for name in node.actions:
        require(name in nodes and nodes[name].kind == "action", f"it lists '{name}', which is not an action")
    for name in node.waits:
        wait = nodes.get(name)
        require(wait and wait.is_wait, f"it lists '{name}', which is not an event, a timer, a form or a run")
        assert wait is not None
        require(
            not (wait.is_static or wait.when or wait.sees or wait.loops or wait.stops),
            f"it lists '{name}', which must then have no place in the graph and read no step",
        )
    skills = [nodes[name].skill for name in node.actions]
    require(
        len({*skills, *node.tools}) == len(skills) + len({*node.tools}),
        "two of its actions and tools share a name",
    )
    for source in node.sees if node.is_static else ():
        _check_source(node, source, nodes, shape)
    for loop in node.loops if node.is_static else ():
        _check_loop(node, loop, nodes, shape)
    for it in (*(stop.stop_reason for stop in node.stops), node.stop_reason, *node.other_stop_reasons):
        require(it not in ENGINE_STOP_REASONS, f"only the engine ends a run as '{it}'")
    if node.subject:
        _check_decision(node, node.subject, nodes, shape)
    if node.is_static and node.lacks:
        raise InvalidInput(f"it needs {node.lacks}, as no step lists it")
    if node.gate and node.is_static:
        _check_effect(node, nodes.get(node.gate), nodes, shape)
    if node.undo_on_failure:
        _check_undoing(node, nodes, shape)
    if node.applies:
        require(not node.is_static or len(node.sources) == len(node.sees) == 1, "an effect sees one output")
        is_apart = all(it.applies or it.role != node.role for it in nodes.values())
        require(is_apart, f"the role '{node.role}' proposes or reviews, so it cannot also apply")


def _step_among(name: str, names: Collection[str], nodes: _Nodes) -> Traits:
    require(name in names, f"'{name}' is not a step that runs before it")
    require(nodes[name].output_schema is not None, f"'{name}' is a {nodes[name].kind}, and has no output")
    return nodes[name]


def _check_source(node: Traits, source: str | View, nodes: _Nodes, shape: Shape) -> None:
    if isinstance(source, str):
        is_gate = source in shape.ancestors[node.name] and nodes[source].kind == "gate"
        if source != REQUEST and not is_gate:
            _step_among(source, shape.ancestors[node.name], nodes)
        return
    require(not (source.first and source.last), "a view takes `first` or `last`, not both")
    if source.spawned:
        parent = _step_among(source.step, shape.before[node.name], nodes)
        require(parent.spawns, f"'{source.step}' spawns nothing")
    elif source.step != REQUEST:
        earlier = shape.ancestors[node.name]
        rings = {shape.rings[it] for it in (node.name, *earlier) if it in shape.rings}
        _step_among(source.step, earlier.union(*rings), nodes)


def _check_loop(node: Traits, loop: Loop, nodes: _Nodes, shape: Shape) -> None:
    earlier = {node.name, *shape.ancestors[node.name]}
    if not (loop.to in earlier and nodes[loop.to].is_wait):
        _step_among(loop.to, earlier, nodes)
    body = shape.between(loop.to, node.name)

    def is_conditional(name: str) -> bool:
        return bool(nodes[name].when) or any(
            edge.when or edge.on for group in shape.groups[name] for edge in group
        )

    has_exit = (
        loop.when is not None
        or loop is not node.loops[0]
        or any(nodes[it].stops or (it != loop.to and is_conditional(it)) for it in body)
    )
    cycle = " -> ".join([*(name for name in nodes if name in body), loop.to])
    require(has_exit, f"the cycle {cycle} has no exit, so give its loop a condition")
    redone = set(shape.redone_with(loop.to))
    for each in _redone(node, loop.to, nodes, shape):
        require(
            not each.gate or each.gate in redone,
            f"its loop would run the effect '{each.name}' again without its gate",
        )


def _redone(node: Traits, target: str, nodes: _Nodes, shape: Shape) -> list[Traits]:
    """What has run already, when `node` goes back to `target`. Work that is under way is withdrawn then."""
    behind = []
    for each in map(nodes.__getitem__, shape.redone_with(target)):
        if each is node or each.name in shape.before[node.name]:
            behind.append(each)
        elif each.applies or each.asks or each.kind == "run":
            require(
                node.name in shape.before[each.name],
                f"'{each.name}' could be under way when it goes back to '{target}', and cannot be withdrawn",
            )
    return behind


def _check_decision(node: Traits, subject: str, nodes: _Nodes, shape: Shape) -> None:
    earlier = shape.before[node.name]
    if node.role:  # an agent decides
        author = _step_among(subject, earlier, nodes).role
        require(node.sees[:1] == (subject,), "a review must see its subject first")
        require(node.role != author, f"the role '{node.role}' cannot review its own work")
        require(
            all(it.subject or it.applies for it in nodes.values() if it.role == node.role),
            f"the role '{node.role}' reviews, so it cannot also do other steps",
        )
    elif subject != REQUEST:
        _step_among(subject, earlier, nodes)
    if redo := node.sends_back_to:
        _step_among(redo, earlier, nodes)
        require(
            subject in shape.between(redo, node.name), f"redoing '{redo}' would not produce its subject anew"
        )
        require(
            not any(each.applies for each in _redone(node, redo, nodes, shape)),
            "requesting changes would run an effect again, so its subject must come after that effect",
        )


def _check_effect(node: Traits, gate: Traits | None, nodes: _Nodes, shape: Shape) -> None:
    if not (gate and gate.kind == "gate" and gate.name in shape.before[node.name]):
        raise InvalidInput("an effect must come after a gate")
    require(node.sees == (gate.subject,), "an effect sees the subject of its gate, and nothing else")
    ways = (edge for it in (node.name, *shape.ancestors[node.name]) for edge in nodes[it].edges)
    require(
        any(edge.step == gate.name and (not edge.on or "approved" in edge.on) for edge in ways),
        f"it runs only when '{gate.name}' has not approved, so it needs another gate, or no approval",
    )
    others = [it for it in _effects_of(gate, nodes) if it is not node and it.part == node.part]
    earlier = [it for it in others if it.name in shape.before[node.name]]
    require(earlier or not node.same_approval, f"no effect before it uses the approval of '{gate.name}'")
    for other in others:
        first, second = (other, node) if other in earlier else (node, other)
        is_shared = second.same_approval and first.name in shape.before[second.name]
        require(
            is_shared or (node.when and other.when and other.name not in shape.ancestors[node.name]),
            f"the effect '{other.name}' uses the approval of '{gate.name}', so it needs its own gate, or the "
            "later of the two needs `same_approval`",
        )


def _effects_of(gate: Traits, nodes: _Nodes) -> list[Traits]:
    return [it for it in nodes.values() if it.gate == gate.name and it.is_static]


def _check_undoing(gate: Traits, nodes: _Nodes, shape: Shape) -> None:
    effects = _effects_of(gate, nodes)
    followed = [it for it in effects if any(it.name in shape.ancestors[later.name] for later in effects)]
    require(followed, "`undo_on_failure` needs an effect after its first, with `same_approval`")
    for it in followed:
        require(it.undo, f"it would undo the effect '{it.name}' on a failure, and that has no undo")


def check_lowered(paths: Iterable[str], schema: Mapping[str, Any]) -> None:
    for path in paths:
        field = field_in(path, schema, "may lower")
        is_plain = isinstance(field, dict) and field.get("type") not in (None, "object")
        require(not is_plain, f"it may lower `{path}`, which is not an amount of the type Money")


def field_in(path: str, schema: Mapping[str, Any], verb: str) -> Any:
    """The schema of the first field on the path, if its source's schema lists all that there are."""
    source, *keys = path.split(".")
    fields = schema.get("properties")
    if not (keys and isinstance(fields, dict)) or schema.get("additionalProperties"):
        return None
    require(keys[0] in fields, f"it {verb} `{path}`, and '{source}' has only: {', '.join(fields)}")
    return fields[keys[0]]
