"""How the builder's calls refer to nodes, to edges from them and to views of their outputs."""

from dataclasses import dataclass
from typing import Any, get_args

from foureyes.workflow.parts import Edge, Outcome, View
from foureyes.workflow.problems import require


@dataclass(frozen=True)
class Ref:
    """A node of the workflow, or its request."""

    name: str

    def when(self, condition: str | None = None, *, group: str | None = None, optional: bool = False) -> Edge:
        """For `after`: an edge whose condition must hold, unless it is `optional` or its source skipped."""
        return Edge(step=self.name, when=condition, group=group, optional=optional)

    def on(self, *outcomes: Outcome, when: str | None = None) -> Edge:
        """For `after`: an edge from a gate or a wait, which is followed if it has one of these outcomes."""
        known = get_args(Outcome)
        require(
            outcomes and all(it in known for it in outcomes),
            f"`on` takes outcomes, each as an argument, among: {', '.join(known)}.",
        )
        return Edge(step=self.name, on=outcomes, when=when)

    def all(self, *, type: type | None = None) -> View:
        """For `sees`: a list of the outputs of all its rounds."""
        return self._view(type)

    def first(self, count: int, *, type: type | None = None) -> View:
        return self._view(type, first=count)

    def last(self, count: int, *, type: type | None = None) -> View:
        return self._view(type, last=count)

    def spawned(self, *, type: type | None = None, first: int | None = None, last: int | None = None) -> View:
        """For `sees`: a list of the outputs of its descendants."""
        return self._view(type, spawned=True, first=first, last=last)

    def _view(self, kind: type | None, **fields: Any) -> View:
        return View(step=self.name, type=kind.__name__ if kind else None, **fields)
