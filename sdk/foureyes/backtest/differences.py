"""How a draft's course differs from the past one. Only what the record settles counts as a difference."""

import re
from collections import defaultdict, deque
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple, get_args

from foureyes import limits
from foureyes.backtest.course import Course, Payloads, Trace
from foureyes.backtest.report import WORD, ApartRun, Difference, DifferingRun, GatePassage, RunCourse
from foureyes.backtest.trial import Trial
from foureyes.records import EventType
from foureyes.workflow.graph import Graph
from foureyes.workflow.soundness import FAILURES

GRAVITY: tuple[Difference, ...] = get_args(Difference)


class _Pair(NamedTuple):
    """Steps of one node. Either may be missing."""

    before: Trace | None
    after: Trace | None

    @property
    def has_other_plan(self) -> bool:
        return bool(self.before and self.after and not self.after.twin)


def compare(
    run_id: str, graph: Graph, past: Course, trial: Trial, payloads: Payloads
) -> DifferingRun | ApartRun | None:
    """`None` if it is the same."""
    draft, gap = trial.course, next(iter(trial.gaps.values()), None)
    gates, effects = (list(_pairs(past, draft, kind)) for kind in ("gate", "effect"))
    is_level = trial.ending == past.ending
    is_whole = is_level and bool(draft.finished)
    """Only then does it count that the draft lacks a step. Another ending says so already."""
    found: dict[Difference, bool] = {
        "unchecked": _passes_unchecked(past, draft, gates),
        "ending": not is_level and trial.ending not in (None, "running"),
        "effects": any(not it.before or (is_whole and not it.after) for it in effects),
        "people": any(_needs(it.before) != _needs(it.after) for it in gates if it.after or is_whole),
        "plan": any(it.has_other_plan for it in (*gates, *effects)),
        "output": is_whole and _has_other_output(past, draft, payloads),
    }
    if differences := tuple(it for it in GRAVITY if found[it]):
        node, error = trial.failure or (gap and gap.node, None)
        fields = (name for it in (*gates, *effects) for name in _other_fields(graph, it, payloads))
        return DifferingRun(
            run_id=run_id,
            differences=differences,
            before=_outline(past, past.ending),
            after=_outline(draft, trial.ending, trial.undrawn),
            plan_fields=tuple(dict.fromkeys(fields))[: limits.BACKTEST_PARTS],
            step=node,
            error=type(error).__name__[:63] if error else None,
        )
    if gap:
        return ApartRun(run_id=run_id, cause=gap.cause, step=gap.node)
    is_behind = not draft.finished and any(not it.after for it in (*gates, *effects))
    if is_behind or "running" in (past.ending, trial.ending):
        return ApartRun(run_id=run_id, cause="unfinished")
    if trial.undrawn:
        return ApartRun(run_id=run_id, cause="spot_check", step=trial.undrawn[0].node)
    return None


def _pairs(past: Course, draft: Course, kind: str) -> Iterator[_Pair]:
    """Twins, and then the rest of each node's steps in their order."""
    own, left = draft.of_kind(kind), defaultdict[str, deque[Trace]](deque)
    taken = {it.twin for it in own}
    for it in past.of_kind(kind):
        if it not in taken:
            left[it.node].append(it)
    for it in own:
        yield _Pair(it.twin or (left[it.node].popleft() if left[it.node] else None), it)
    yield from (_Pair(it, None) for rest in left.values() for it in rest)


def _needs(gate: Trace | None) -> tuple[Mapping[str, int], bool]:
    """Whom, and whether only for a spot check."""
    return (gate.opening["seats"], "spot_check" in gate.opening) if gate else ({}, False)


def _outcome(gate: Trace) -> str | None:
    return str(gate.closed.data["outcome"]) if gate.closed else None


def _passes_by_itself(gate: Trace | None) -> bool:
    return bool(gate and not gate.opening["seats"] and _outcome(gate) == "approved")


def _passes_unchecked(past: Course, draft: Course, gates: list[_Pair]) -> bool:
    """Whether people rejected something, where the draft passes a gate or reaches an effect with nobody."""
    votes = ((it.node, vote) for it in past.of_kind("gate") for vote in it.all_of(EventType.VOTE_CAST))
    if not (rejected := {node for node, vote in votes if vote.data["choice"] == "reject"}):
        return False
    for effect in draft.of_kind("effect"):
        gate = draft.steps.get(effect.opening.get("gate", "").partition(".")[2])
        if not effect.twin and (gate is None or _passes_by_itself(gate)):
            return True
    for before, after in reversed(gates):  # back to the last one at which the draft asks anybody
        if after and after.opening["seats"]:
            break
        if after and after.node in rejected and _passes_by_itself(after) and not _passes_by_itself(before):
            return draft.ending not in FAILURES
    return False


def _has_other_output(past: Course, draft: Course, payloads: Payloads) -> bool:
    """That of a run which failed or was rejected only words the reason."""
    before, after = (it.finished and it.finished.data["output"] for it in (past, draft))
    return past.ending not in FAILURES and not payloads.are_equal(before, after)


def _other_fields(graph: Graph, pair: _Pair, payloads: Payloads) -> list[str]:
    """Only names that the definition has, since a plan's own keys may be personal data."""
    before, after = pair
    if not (pair.has_other_plan and before and after and before.subject and after.subject):
        return []
    action = graph.actions.get(after.node.removesuffix("_gate"))
    subject = graph.gates[after.node].subject if after.node in graph.gates else ""
    schema = action.input_schema if action else graph.output_schema_of(subject)
    old, new = payloads.value(before.subject), payloads.value(after.subject)
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return []
    return [
        it
        for it in schema.get("properties", ())
        if old.get(it) != new.get(it) and re.fullmatch(WORD, it, re.ASCII)
    ]


def _outline(course: Course, ending: str | None, undrawn: Container[Trace] = ()) -> RunCourse:
    gates = (
        GatePassage(
            gate=it.node,
            seats=it.opening["seats"],
            outcome=_outcome(it),
            is_spot_check="spot_check" in it.opening or it in undrawn,
        )
        for it in course.of_kind("gate")[: limits.BACKTEST_PARTS]
    )
    effects = tuple(it.node for it in course.of_kind("effect")[: limits.BACKTEST_PARTS])
    return RunCourse(ending=ending, gates=tuple(gates), effects=effects)
