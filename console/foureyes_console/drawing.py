"""A run's graph as boxes and lines, from top to bottom. Wide fan-outs are folded."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import NamedTuple

from foureyes.client.values import RunStep
from foureyes.ids import node_name
from foureyes.workflow.definition import Definition
from foureyes.workflow.traits import Traits
from foureyes_console.outcomes import undos_of

WIDTH, HEIGHT = 176, 52
_ACROSS, _DOWN, _MARGIN = WIDTH + 16, HEIGHT + 30, 24
_UNFOLDED = 3
"""Siblings of one kind that are still drawn one by one."""
_BOXES = 60
"""Past this many, all spawned steps of a kind share one box."""
_BRANCHES = ("rejected", "expired", "failed")
_KINDS = {"gate": "people", "run": "child run"}
_BY_URGENCY = (
    "dead",
    "failed",
    "running",
    "queued",
    "waiting",
    "joining",
    "held",
    "unresolved",
    "stale",
    "cancelled",
    "done",
)


@dataclass(eq=False)
class Box:
    name: str
    kind: str
    """The node's, with the role that runs it."""
    steps: list[RunStep] = field(default_factory=list)
    """A static node's latest round, or the spawned steps that it stands for."""
    sources: list["Box"] = field(default_factory=list)
    is_spawned: bool = False
    about: str = ""
    """What its caption has no room for."""
    outcome: str = ""
    """Of its one step, where that says more than its state. Of an ending, that it was reached."""
    follows: dict["Box", Sequence[str]] = field(default_factory=dict)
    """The outcomes of its sources that lead here, where its edges name them."""
    x: float = 0
    y: float = 0

    @property
    def state(self) -> str:
        states = {it.state for it in self.steps}
        return self.outcome or next((it for it in (*_BY_URGENCY, *states) if it in states), "")

    @property
    def caption(self) -> str:
        if len(self.steps) > 1:
            done = Counter(it.state for it in self.steps)["done"]
            return f"{done:,} of {len(self.steps):,} done"
        again = "".join(f", round {it.round}" for it in self.steps if it.round > 1)
        return f"{self.state.replace('_', ' ')}{again} · {self.kind}" if self.state else self.kind

    def is_led_to_by(self, source: "Box") -> bool:
        if not source.steps or self.is_spawned:
            return bool(source.steps)
        ways = self.follows.get(source, ("done",))
        if source.outcome in _BRANCHES:
            return source.outcome in ways
        return "done" in ways or "approved" in ways


class Line(NamedTuple):
    path: str
    is_taken: bool
    is_spawn: bool
    label: str
    x: float
    y: float
    """Where its label goes."""


class Drawing(NamedTuple):
    boxes: list[Box]
    lines: list[Line]
    width: float
    height: float


def draw(
    definition: Definition,
    steps: Sequence[RunStep] = (),
    outcomes: Mapping[str, str] = {},
    stop_reason: str | None = None,
) -> Drawing:
    """Endings are drawn only where edges name outcomes, since such a branch may have nothing else."""
    traits = {it.name: it for it in Traits.of_all(definition)}
    has_branches = any(edge.on for it in traits.values() for edge in it.edges)
    nodes = [it for it in traits.values() if it.is_static and (has_branches or not it.stop_reason)]
    static = {it.name: _box(it) for it in nodes}
    children: defaultdict[str, list[RunStep]] = defaultdict(list)
    for step in steps:
        if step.parent:
            children[step.parent].append(step)
        elif step.name in static:
            static[step.name].steps = [step]

    boxes = list(static.values())
    exits = {name: _grow([box], children, boxes) for name, box in static.items()}
    for node in nodes:
        box = static[node.name]
        box.sources = [*dict.fromkeys(it for edge in node.edges for it in exits[edge.step])]
        for edge in (it for it in node.edges if it.on):
            box.follows[static[edge.step]] = (*box.follows.get(static[edge.step], ()), *edge.on)
    for asked in traits.values():
        askers = [
            it for it in boxes if (by := traits.get(it.name)) and asked.name in (*by.actions, *by.waits)
        ]
        if askers:
            boxes += _of_action(asked, askers, steps) if asked.applies else _of_wait(asked, askers, steps)
    boxes += _of_undos(definition, static, steps)
    for box in (it for it in boxes if len(it.steps) == 1):
        box.outcome = outcomes.get(box.steps[0].id, "")
    for box in (static[it.name] for it in nodes if stop_reason and it.stop_reason == stop_reason):
        box.outcome = "reached" if any(map(box.is_led_to_by, box.sources)) else ""
    return _placed(boxes)


def _box(node: Traits) -> Box:
    kind = "no approval" if node.applies and not node.gate else node.role or _KINDS.get(node.kind, node.kind)
    undoes = ["undoes its effects if a later one fails"] * node.undo_on_failure
    return Box(node.stop_reason or node.name, kind, about=", ".join([*node.caption, *undoes]))


def _of_wait(wait: Traits, askers: list[Box], steps: Sequence[RunStep]) -> list[Box]:
    box = _box(wait)
    box.sources, box.is_spawned = askers, True
    box.steps = [it for it in steps if it.asked_by and node_name(it.id) == wait.name]
    return [box]


def _of_undos(definition: Definition, static: Mapping[str, Box], steps: Sequence[RunStep]) -> list[Box]:
    """Those that have begun, in their order, below the effect whose failure set them off."""
    undos, boxes = undos_of(definition), list[Box]()
    effects = [it.name for it in Traits.of_all(definition) if it.same_approval]
    failed = [static[it] for it in effects if static[it].state in ("failed", "stale")]
    for step in (it for it in steps if it.name in undos):
        boxes.append(Box(step.name, "undo", [step], boxes[-1:] or failed, is_spawned=True))
    return boxes


def _of_action(action: Traits, askers: list[Box], steps: Sequence[RunStep]) -> list[Box]:
    """All of its requests share one box for their gates, and one for their effects."""
    gate = Box(action.gate or "", "people", sources=askers, is_spawned=True)
    effect = Box(action.name, action.role or "", sources=[gate], is_spawned=True)
    for box in (gate, effect):
        box.steps = [it for it in steps if node_name(it.id) == box.name]
    return [gate, effect]


def _grow(parents: list[Box], children: dict[str, list[RunStep]], boxes: list[Box]) -> list[Box]:
    """Adds the boxes of all descendants, a generation at a time. Gives those that have no children."""
    leaves: list[Box] = []
    while parents:
        born: dict[object, Box] = {}
        is_crowded = len(boxes) + len(parents) > _BOXES
        for parent in parents:
            own = [child for step in parent.steps for child in children.get(step.id, ())]
            counts = Counter(node_name(it.id) for it in own)
            leaves += [] if own else [parent]
            for step in own:
                name = node_name(step.id)
                key = name if is_crowded else (parent, name) if counts[name] > _UNFOLDED else step.id
                box = born.get(key) or born.setdefault(key, Box(name, step.role or "", is_spawned=True))
                box.steps.append(step)
                if parent not in box.sources:
                    box.sources.append(parent)
        parents = list(born.values())
        boxes += parents
    return leaves


def _placed(boxes: list[Box]) -> Drawing:
    depth: dict[Box, int] = {}
    for box in TopologicalSorter({box: box.sources for box in boxes}).static_order():
        depth[box] = max((depth[it] + 1 for it in box.sources), default=0)
    rows: list[list[Box]] = [[] for _ in range(max(depth.values(), default=0) + 1)]
    for box in boxes:
        rows[depth[box]].append(box)
    width = max(map(len, rows)) * _ACROSS - (_ACROSS - WIDTH) + 2 * _MARGIN
    for level, row in enumerate(rows):
        row.sort(key=lambda box: sum(it.x for it in box.sources) / max(len(box.sources), 1))
        for place, box in enumerate(row):
            box.x = (width - WIDTH) / 2 + (place - (len(row) - 1) / 2) * _ACROSS
            box.y = 4 + level * _DOWN
    lines = [_line(source, box) for box in boxes for source in box.sources]
    return Drawing([box for row in rows for box in row], lines, width, (len(rows) - 1) * _DOWN + HEIGHT + 8)


def _line(source: Box, target: Box) -> Line:
    """One that skips a row goes down the gutter beside its source, so that it does not seem to stop there."""
    left, top, right, bottom = source.x + WIDTH / 2, source.y + HEIGHT, target.x + WIDTH / 2, target.y - 2
    path, gap = f"M{left} {top}", _DOWN - HEIGHT
    if target.y - source.y != _DOWN:
        gutter = source.x + WIDTH + (_ACROSS - WIDTH) / 2
        path += f" {_bend(left, top, gutter, top + gap)} V{bottom - gap}"
        left, top = gutter, bottom - gap
    is_taken = bool(target.state) and target.is_led_to_by(source)
    label = " or ".join(target.follows.get(source, ()))
    middle = (left + right) / 2, (top + bottom) / 2
    return Line(f"{path} {_bend(left, top, right, bottom)}", is_taken, target.is_spawned, label, *middle)


def _bend(x1: float, y1: float, x2: float, y2: float) -> str:
    return f"C{x1} {(y1 + y2) / 2} {x2} {(y1 + y2) / 2} {x2} {y2}"
