"""One transition in the making: what it reads, and what it has changed so far."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, Generic, TypeVar

from foureyes.engine.events import Attempt
from foureyes.engine.state import (
    OPEN,
    Assignment,
    Known,
    Missing,
    RunPhase,
    RunState,
    StepPhase,
    StepState,
    Transition,
)
from foureyes.errors import Conflict, FoureyesError, InvalidInput, Refused
from foureyes.records import Entry, EventType
from foureyes.workflow.conditions import Condition, condition_budget
from foureyes.workflow.cost import Budget
from foureyes.workflow.graph import Graph
from foureyes.workflow.parts import REQUEST
from foureyes.workflow.wait_nodes import RunNode

_Node = TypeVar("_Node")


class Ending(Exception):
    """Ends the run. Whatever raises it has left the walk consistent."""

    def __init__(self, stop_reason: str, detail: str, output: str | None) -> None:
        self.stop_reason, self.detail, self.output = stop_reason, detail, output


class NodeKind(ABC, Generic[_Node]):
    """What routing asks of a kind of node. The kind's own events finish its steps, with `routing.leave`."""

    @abstractmethod
    def start(self, walk: "Walk", node: _Node, reason: str, feedback: str | None) -> str | None:
        """Add the node's next round. If that is done at once, gives how, as in "needs no person"."""

    @abstractmethod
    def withdraw(self, walk: "Walk", step: StepState) -> None:
        """Close an open step, because the run is stopping or going back."""

    def expire(self, walk: "Walk", step: StepState) -> None:
        """The step's `due_at` has come."""
        raise NotImplementedError


class Walk:
    """It never alters the state that it was given."""

    def __init__(
        self, graph: Graph, kinds: Mapping[type, NodeKind[Any]], run: RunState, known: Known, now: datetime
    ) -> None:
        self.graph = graph
        self.run = run
        """Its `progress`, `state` and `step_count` stay as they were before the event."""
        self.progress = run.progress.copy()
        self.step_count = run.step_count
        self.now = now
        self.entries: list[Entry] = []
        self.assignments: dict[str, Assignment] = {}
        self.withdrawn: list[str] = []
        self.woken: list[str] = []
        self.refusal: FoureyesError | None = None
        self.to_keep: Collection[str] = ()
        """At a fork's start, the nodes that are kept when their first turn comes."""
        self.keeping: list[str] = []
        """Those whose turn has come."""
        self._kinds = kinds
        self._known = known
        self._budget: Budget | None = None
        self._drawn = 0
        self._changed: dict[str, StepState] = {}

    def transition(self) -> Transition:
        id, requester, request, _, _, _, stop_reason, detail, output = self.run
        run = RunState(
            id, requester, request, self.progress, self._phase(), self.step_count, stop_reason, detail, output
        )
        assignments = [*self.assignments.values()]
        return Transition(
            run, self._changed, assignments, self.withdrawn, self.woken, self.entries, self.refusal
        )

    def _phase(self) -> RunPhase:
        open = self.progress.open
        if self.run.stop_reason:
            return "finished"
        if self.progress.is_paused:
            return "paused"
        if (self.progress.ending and not self.progress.undoing) or "queued" in open:
            return "running"
        return "blocked" if "dead" in open else "waiting"

    @property
    def is_over(self) -> bool:
        """Whether it has finished, or is stopping."""
        return bool(self.progress.ending or self.run.stop_reason)

    def is_over_for(self, step: StepState) -> bool:
        """An undo goes on while its run is stopping."""
        return self.is_over and not (step.undoes and self.progress.undoing)

    def ending(self, stop_reason: str, detail: str) -> Ending:
        return Ending(stop_reason, detail, self.progress.last_output or self.run.request)

    def is_true(self, condition: Condition, values: Mapping[str, Any]) -> bool:
        self._budget = self._budget or condition_budget()
        try:
            return condition.decide(values, self._budget)
        except InvalidInput as error:
            raise self.ending("failed", f"`{condition.source}` {error}") from None

    def check_time(self) -> None:
        timer = self.progress.timer
        if timer and not self.is_over and self.now >= datetime.fromisoformat(timer):
            raise self.ending("timed_out", "the run took longer than its bound")

    def check_messages(self) -> None:
        bound = self.graph.bounds.messages
        if bound is not None and self.progress.messages >= bound:
            raise self.ending("max_messages", f"the run has reached its bound of {bound:,} messages")

    def add_author(self, principal: str) -> None:
        if principal not in self.progress.authors:
            self.progress.authors = [*self.progress.authors, principal]

    def check_duties(self, principal: str, act: str) -> None:
        if principal == self.run.requester or principal in self.progress.authors:
            raise Refused(
                f"{principal} had a hand in this plan, and so cannot {act} it. Give each role a "
                "principal of its own, then redrive the step."
            )

    def start(self, name: str, reason: str, feedback: str | None = None) -> str | None:
        self.check_messages()
        if name in self.to_keep and name not in self.progress.rounds:
            self.progress.marks[name] = "active"
            self.keeping.append(name)
            return None
        node = self.graph.nodes[name]
        return self._kinds[type(node)].start(self, node, reason, feedback)

    def withdraw(self, step: StepState) -> None:
        if step.state in OPEN:
            self.kind_of(step.name).withdraw(self, step)

    def kind_of(self, step_name: str) -> NodeKind[Any]:
        return self._kinds[type(self.graph.node_of(step_name))]

    def record(
        self,
        step: StepState,
        by: Attempt,
        event_type: EventType,
        facts: dict[str, Any],
        payload: str | None = None,
    ) -> None:
        """What a worker's attempt did."""
        data = {"step": f"{self.run.id}.{step.name}.{step.round}", "attempt": by.number, **facts}
        role = self.graph.work_of(step.name).role
        self.entries.append(Entry(event_type, data, by.principal, role, by.worker, payload))

    def key_of(self, name: str) -> str:
        """Of a node's latest round, or of a spawned step, which has only one."""
        return f"{name}.{self.progress.rounds.get(name, 1)}"

    def rounds_of(self, name: str) -> int:
        return self.progress.rounds.get(name, int("-" in name))

    def id_of(self, step: StepState) -> str:
        return f"{self.run.id}.{step.name}.{step.round}"

    def step(self, key: str) -> StepState:
        step = self._changed.get(key) or self._known.steps.get(key)
        if step is None:
            raise Missing(steps=[key])
        return step

    def steps(self, keys: Iterable[str]) -> list[StepState]:
        wanted = list(keys)
        if missing := [key for key in wanted if key not in self._changed and key not in self._known.steps]:
            raise Missing(steps=missing)
        return [self.step(key) for key in wanted]

    def latest(self, name: str) -> StepState:
        key = f"{name}.{self.progress.rounds.get(name, 1)}"
        return self._changed.get(key) or self._known.steps.get(key) or self.step(key)

    def work_in(self, name: str, state: StepPhase) -> StepState:
        node, is_spawned, _ = name.partition("-")
        exists = node in self.graph.work and (is_spawned or name in self.progress.rounds)
        if not exists or (step := self.latest(name)).state != state:
            raise Conflict(f"The step '{name}' is not {state}.")
        return step

    def wait_in(self, name: str, kind: type) -> StepState:
        """The open step of a wait of this class."""
        exists = isinstance(self.graph.wait_of(name), kind) and self.rounds_of(name)
        if not exists or (step := self.latest(name)).state != "waiting":
            raise Conflict(f"The run is not waiting for '{name}'.")
        return step

    def spender(self, name: str) -> StepState:
        """A step that is running, or the wait through which a child run spends."""
        return self.wait_in(name, RunNode) if self.graph.wait_of(name) else self.work_in(name, "queued")

    def acting(self, name: str) -> StepState:
        """The step of an attempt that asks to start something."""
        step = self.spender(name)
        if self.is_over_for(step):
            raise Conflict("The run is stopping, so nothing more may start.")
        self.check_time()
        return step

    def descendants(self, root: str) -> list[StepState]:
        if root not in self._known.families:
            raise Missing(family=root)
        return [step for step in {**self._known.steps, **self._changed}.values() if step.root == root]

    def finished(self, name: str) -> StepState | None:
        """The node's step, if it is done in the current round."""
        return self.latest(name) if isinstance(self.progress.marks.get(name), list) else None

    def digest(self, name: str) -> str | None:
        """Of the node's output, as approvers may have changed it."""
        digest = self.run.request if name == REQUEST else (step := self.finished(name)) and step.output
        return self.progress.current(digest) if digest else None

    def subject_of(self, name: str, subject: str) -> str:
        """The digest of what the node is to decide on, or to work from."""
        if (digest := self.digest(subject)) is None:
            lacks = "has nothing to decide on" if self.graph.traits[name].subject else "lacks its input"
            cause = "gave none" if self.finished(subject) else "did not run"
            raise self.ending("failed", f"'{name}' {lacks}, as '{subject}' {cause}")
        return digest

    def value(self, digest: str | None) -> Any:
        if digest is None:
            return None
        if digest not in self._known.values:
            raise Missing(values=[digest])
        return self._known.values[digest]

    def result(self, step: StepState, value: Callable[[], Any]) -> str:
        """The digest of a gate's result."""
        if step.key not in self._known.results:
            raise Missing(results={step.key: value()})
        return self._known.results[step.key]

    def draw(self) -> float:
        if self._drawn == len(self._known.draws):
            raise Missing(draws=self._drawn or 1)  # twice as many each time, for a step with many actions
        self._drawn += 1
        return self._known.draws[self._drawn - 1]

    def make_room(self, steps: int) -> None:
        if self.progress.timer:
            self.check_time()
        if self.step_count + steps > self.graph.bounds.steps:
            raise self.ending("max_steps", f"the run would have more than {self.graph.bounds.steps:,} steps")

    def add_round(self, name: str, state: StepPhase, **fields: Any) -> StepState:
        """Of a static node."""
        progress = self.progress
        round = progress.rounds[name] = progress.rounds.get(name, 0) + 1
        progress.marks[name] = "active"
        return self.add(StepState(name, round, self.step_count + 1, state, **fields))

    def add(self, step: StepState) -> StepState:
        self.step_count += 1
        self._count(step, 1)
        self._changed[f"{step.name}.{step.round}"] = step
        return step

    def put(self, step: StepState) -> StepState:
        key = f"{step.name}.{step.round}"
        before = self._changed.get(key) or self._known.steps[key]
        if before.state != step.state:
            self._count(before, -1)
            self._count(step, 1)
        self._changed[key] = step
        return step

    def _count(self, step: StepState, change: int) -> None:
        if step.state in OPEN:
            open = self.progress.open
            if count := open.pop(step.state, 0) + change:
                open[step.state] = count
            if step.root:
                self.progress.children += change
