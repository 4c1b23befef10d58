"""Which past step stands for one of a draft's, and what the world did at that step."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

from foureyes.backtest.course import Course, Fact, Payloads, Trace
from foureyes.engine import events
from foureyes.engine.state import StepState, Voter
from foureyes.ids import node_name
from foureyes.money import Money
from foureyes.records import EDITION, EventType

_TELLING = {"effect": ("skill",), "event": ("event",), "run": ("workflow", "version")}
"""Beside its node and its subject, what must be the same for a step to be given another's answers."""


class Twins:
    """A past step is the twin of at most one. Those that are alike are taken in their order."""

    def __init__(self, past: Course, payloads: Payloads) -> None:
        self._payloads = payloads
        self._unread = defaultdict[str, list[Trace]](list)
        self._untaken = defaultdict[object, deque[Trace]](deque)
        self._gates = defaultdict[str, list[Mapping[str, Any]]](list)
        for it in past.of_kind("gate"):
            self._gates[it.node].append(it.opening)
        for it in past.steps.values():
            self._unread[it.node].append(it)

    def take(self, step: Trace) -> Trace | None:
        for it in self._unread.pop(step.node, ()):  # only now, since its subject may be masked
            self._untaken[self._likeness(it)].append(it)
        alike = self._untaken[self._likeness(step)]
        return alike.popleft() if alike else None

    def draw_for(self, opening: Mapping[str, Any]) -> float | None:
        """The number, if any, that was drawn for this plan at this gate. For a new plan, the gate's."""
        gates = [it for it in self._gates[node_name(opening["gate"])] if "draw" in it]
        gates = [it for it in gates if self._payloads.are_equal(it["digest"], opening["digest"])] or gates
        gates = [it for it in gates if it["gate"] == opening["gate"]] or gates
        return min((float(it["draw"]) for it in gates), default=None)

    def _likeness(self, step: Trace) -> object:
        subject = step.subject and self._payloads.content(step.subject)
        return step.node, step.kind, subject, *map(step.opening.get, _TELLING.get(step.kind, ()))


def answers_of(twin: Trace) -> Iterator[Fact]:
    """An amendment's vote also names the plan that it `replaces`."""
    for before, fact in zip(twin.facts, twin.facts[1:], strict=False):
        if before.event_type == EventType.GATE_AMENDED:
            fact = fact._replace(data={**fact.data, "replaces": before.data["replaces"]})
        yield fact


def event_for(step: StepState, fact: Fact, payloads: Payloads) -> events.Event | None:
    """What made that record of the step's twin, as it would come to the step."""
    data, digest = fact.data, fact.payload or ""
    attempt = events.Attempt(step.name, data.get("attempt", 0), fact.principal, None)
    match fact.event_type:
        case EventType.VOTE_CAST:
            return _vote(step, fact, payloads)
        case EventType.EFFECT_STARTED | EventType.EFFECT_REFUSED:
            return events.EffectStarted(attempt)
        case EventType.EFFECT_RETURNED:
            return events.StartReturned(attempt)
        case EventType.STEP_COMPLETED:
            return events.Completed(attempt, digest, data["bytes"], data["type"])
        case EventType.STEP_STALE:
            return events.WentStale(attempt, digest)
        case EventType.STEP_DEAD:
            return events.Died(attempt, data["cause"], fact.payload, data["exhausted"])
        case EventType.STEP_REDRIVEN:
            return events.Redriven(step.name, fact.principal)
        case EventType.STEP_OVERRIDDEN:
            operators = [fact.principal, *data["seconded_by"]]
            return events.Overridden(
                step.name, digest, data["bytes"], data["type"], operators, data["change"]
            )
        case EventType.CHILD_STARTED:
            return events.ChildStarted(step.name, data["run"])
        case EventType.WAIT_CLOSED if "groups" in data:
            return events.Filled(step.name, step.round, _input(fact), data["groups"])
        case EventType.WAIT_CLOSED if "stop_reason" in data:
            return events.ChildEnded(step.name, _input(fact), data["stop_reason"], data["needs_person"])
    return None


def submission_of(first: Fact) -> events.Submitted:
    """Under the run's own edition, so that no change of the engine's passes for one of the draft's."""
    data = first.data
    return events.Submitted(
        data.get("parent"),
        data.get("authors", ()),
        min(data.get("edition", 1), EDITION),
        data.get("within", ()),
        needs_person=data.get("needs_person", False),
        applied=data.get("applied", {}),
    )


def event_for_run(fact: Fact) -> events.Event | None:
    """An event that came too late may be in time for a draft."""
    match fact.event_type:
        case EventType.EVENT_RECEIVED | EventType.EVENT_LATE:
            return events.Received(fact.data["event"], _input(fact))
        case EventType.RUN_UPGRADED:
            return events.Upgraded(min(fact.data["edition"], EDITION), fact.data["needs_person"])
        case EventType.RUN_CANCELLED:
            return events.Cancelled(fact.principal, fact.payload or "")
    return None


def _input(fact: Fact) -> events.Input:
    return events.Input(fact.payload or "", fact.data["bytes"], fact.data["authors"])


def _vote(step: StepState, fact: Fact, payloads: Payloads) -> events.Voted | None:
    """Only on the very plan that the voter had read."""
    data = fact.data
    if not (step.gate and payloads.are_equal(step.gate.digest, data.get("replaces", data["digest"]))):
        return None
    limits = {group: [*map(Money.model_validate, top)] for group, top in data["limits"].items()}
    voter = Voter(fact.principal, tuple(data["roles"]), tuple(data["groups"]), limits)
    vote = events.Voted(step.name, step.round, voter, data["choice"], step.gate.digest, fact.payload or "")
    return vote._replace(choice="approve", amended=data["digest"]) if "replaces" in data else vote
