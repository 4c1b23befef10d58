"""What the checks, the graph and the drawings know of a node, whatever its kind."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from foureyes.workflow.definition import Definition, Node
from foureyes.workflow.parts import Edge, Loop, Stop, View


class Traits(NamedTuple):
    """A kind of node has a trait if its class has a field or a property of that name."""

    name: str
    kind: str
    caption: Sequence[str] = ()
    """What a drawing says of it, below its name."""
    after: Sequence[str | Edge] | None = None
    """`None` if it has no fixed place in the graph."""
    join: str = "all"
    when: str | None = None
    role: str | None = None
    """Of the workers that run it."""
    skill: str | None = None
    duty: str | None = None
    """Its class of decision, for which somebody is responsible, if that is not its role."""
    tools: Sequence[str] = ()
    output_schema: dict[str, Any] | None = None
    """`None` if it has no output for later nodes and conditions to read."""
    sees: Sequence[str | View] = ()
    spawns: Sequence[str] = ()
    actions: Sequence[str] = ()
    waits: Sequence[str] = ()
    outcomes: Sequence[str] = ()
    """Those that its edges may follow, if it is a gate or a wait. A plain edge follows only the first."""
    lacks: str | None = None
    """What a wait has left out, and a step would have to give it."""
    on_dead_child: str = "wait"
    loops: Sequence[Loop] = ()
    stops: Sequence[Stop] = ()
    on_failure: str = "block"
    subject: str | None = None
    """The step whose output it decides on."""
    redo: str | None = None
    max_rounds: int = 1
    thresholds: Sequence[str] = ()
    """Its conditions over `subject`."""
    may_lower: Sequence[str] = ()
    undo_on_failure: bool = False
    applies: bool = False
    """Whether it changes the outside world."""
    gate: str | None = None
    """The gate whose approval it uses for that."""
    same_approval: bool = False
    undo: bool = False
    part: int | None = None
    stop_reason: str | None = None
    """With which the run ends as soon as it is reached."""
    other_stop_reasons: Sequence[str] = ()
    """Those with which it may end the run, beside its `stops` and the engine's own."""
    reads_to_start: Sequence[str] = ()
    """The outputs whose values, and not only their digests, are read when it starts."""
    reads_to_finish: Sequence[str] = ()

    @classmethod
    def of(cls, node: Node) -> Self:
        return cls(**{name: getattr(node, name) for name in cls._fields if hasattr(node, name)})

    @classmethod
    def of_all(cls, definition: Definition) -> list[Self]:
        """A wait has no place in the graph if a step lists it, and it claims none."""
        nodes = [*map(cls.of, definition.nodes)]
        listed = {name for it in nodes for name in it.waits}
        return [
            it._replace(after=None) if it.name in listed and it.is_wait and not it.after else it
            for it in nodes
        ]

    @property
    def is_wait(self) -> bool:
        return "done" in self.outcomes

    @property
    def asks(self) -> list[str]:
        """All that it may add to the run while it runs."""
        return [*self.spawns, *self.actions, *self.waits]

    @property
    def is_static(self) -> bool:
        return self.after is not None

    @property
    def edges(self) -> list[Edge]:
        return [Edge(step=it) if isinstance(it, str) else it for it in self.after or ()]

    @property
    def sources(self) -> list[str]:
        """What it sees, without its views."""
        return [it for it in self.sees if isinstance(it, str)]

    @property
    def exits(self) -> list[str]:
        """The conditions that are tried once it is done."""
        texts = [*(it.when for it in self.loops), *(it.when for it in self.stops)]
        return [it for it in texts if it is not None]

    @property
    def sends_back_to(self) -> str | None:
        """Where a request for changes leads, if it may have a second round."""
        return self.redo if self.max_rounds > 1 else None

    @property
    def ways_back(self) -> list[str]:
        return [*filter(None, [self.sends_back_to]), *(it.to for it in self.loops)]
