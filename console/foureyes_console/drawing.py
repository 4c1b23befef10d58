"""A run's graph as boxes and lines, from top to bottom. Wide fan-outs are folded."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import NamedTuple

from foureyes.client.values import RunStep
from foureyes.ids import node_name
from foureyes.workflow.definition import Definition
from foureyes.workflow.traits import Traits

WIDTH, HEIGHT = 176, 52
_ACROSS, _DOWN, _MARGIN = WIDTH + 16, HEIGHT + 30, 24
_UNFOLDED = 3
"""Siblings of one kind that are still drawn one by one."""
_BOXES = 60
"""Past this many, all spawned steps of a kind share one box."""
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
    x: float = 0
    y: float = 0

    @property
    def state(self) -> str:
        states = {it.state for it in self.steps}
        return next((it for it in (*_BY_URGENCY, *states) if it in states), "")

    @property
    def caption(self) -> str:
        if len(self.steps) > 1:
            done = Counter(it.state for it in self.steps)["done"]
            return f"{done:,} of {len(self.steps):,} done"
        again = "".join(f", round {it.round}" for it in self.steps if it.round > 1)
        return f"{self.state}{again} · {self.kind}" if self.steps else self.kind


class Line(NamedTuple):
    path: str
    is_taken: bool
    is_spawn: bool


class Drawing(NamedTuple):
    boxes: list[Box]
    lines: list[Line]
    width: float
    height: float


def draw(definition: Definition, steps: Sequence[RunStep] = ()) -> Drawing:
    traits = {it.name: Traits.of(it) for it in definition.nodes}
    nodes = [it for it in traits.values() if it.is_static and not it.stop_reason]
    static = {it.name: Box(it.name, it.role or "people") for it in nodes}
    children: defaultdict[str, list[RunStep]] = defaultdict(list)
    for step in steps:
        if step.parent:
            children[step.parent].append(step)
        elif step.name in static:
            static[step.name].steps = [step]

    boxes = list(static.values())
    exits = {name: _grow([box], children, boxes) for name, box in static.items()}
    for node in nodes:
        static[node.name].sources = [box for edge in node.edges for box in exits[edge.step]]
    for action in (it for it in traits.values() if it.kind == "action"):
        askers = [it for it in boxes if it.name in traits and action.name in traits[it.name].actions]
        boxes += _of_action(action, askers, steps) if askers else []
    return _placed(boxes)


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
    lines = [
        Line(_path(source, box), bool(box.steps and source.steps), box.is_spawned)
        for box in boxes
        for source in box.sources
    ]
    return Drawing([box for row in rows for box in row], lines, width, (len(rows) - 1) * _DOWN + HEIGHT + 8)


def _path(source: Box, target: Box) -> str:
    """One that skips a row goes down the gutter beside its source, so that it does not seem to stop there."""
    left, top, right, bottom = source.x + WIDTH / 2, source.y + HEIGHT, target.x + WIDTH / 2, target.y - 2
    if target.y - source.y == _DOWN:
        return f"M{left} {top} {_bend(left, top, right, bottom)}"
    gutter, gap = source.x + WIDTH + (_ACROSS - WIDTH) / 2, _DOWN - HEIGHT
    out, back = _bend(left, top, gutter, top + gap), _bend(gutter, bottom - gap, right, bottom)
    return f"M{left} {top} {out} V{bottom - gap} {back}"


def _bend(x1: float, y1: float, x2: float, y2: float) -> str:
    return f"C{x1} {(y1 + y2) / 2} {x2} {(y1 + y2) / 2} {x2} {y2}"
