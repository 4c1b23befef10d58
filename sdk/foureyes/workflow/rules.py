"""What makes a node sound, given the path that leads to it. Each error completes a sentence on the node."""

from collections.abc import Sequence
from itertools import pairwise

from foureyes.errors import InvalidInput
from foureyes.records import AUDIT
from foureyes.workflow.definition import (
    REQUEST,
    EffectNode,
    EndNode,
    GateNode,
    Node,
    ReviewNode,
    StepNode,
    TierTable,
    WorkNode,
)

ENGINE_STOP_REASONS = frozenset(
    ["cancelled", "expired", "timed_out", "max_rounds", "budget_exceeded", "no_route", "stale", "failed"]
)


def check_node(node: Node, path: Sequence[Node], siblings: Sequence[Node], *, is_first: bool) -> None:
    """`path` holds the node's ancestors, nearest first; `siblings`, the earlier nodes with its `after`."""
    if is_first:
        _require(isinstance(node, StepNode), "the first node must be a plain step")
        _require(node.when is None, "the first step cannot have a condition")
    else:
        _require(bool(path), "only the first step may have no `after`")
        _require(not isinstance(path[0], EndNode), "nothing can follow an ending")
        _require(
            not siblings or all(each.when for each in (node, *siblings)),
            f"several nodes follow '{node.after}', so each needs a condition",
        )
    if isinstance(node, WorkNode):
        _require(node.role != AUDIT, f"the role '{AUDIT}' belongs to the audit agent")
        for source in node.sees:
            if source != REQUEST:
                _earlier_work(source, path)
    if isinstance(node, ReviewNode | GateNode):
        _check_decision(node, path)
    if isinstance(node, EffectNode):
        _check_effect(node, path)
    if isinstance(node, EndNode):
        _check_stop_reason(node.stop_reason)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise InvalidInput(otherwise)


def _earlier_work(name: str, path: Sequence[Node]) -> WorkNode:
    for node in path:
        if node.name == name and isinstance(node, WorkNode):
            return node
    raise InvalidInput(f"'{name}' is not a step that runs before it")


def _check_stop_reason(stop_reason: str) -> None:
    _require(stop_reason not in ENGINE_STOP_REASONS, f"only the engine ends a run as '{stop_reason}'")


def _check_decision(node: ReviewNode | GateNode, path: Sequence[Node]) -> None:
    subject, redo = _earlier_work(node.subject, path), _earlier_work(node.redo, path)
    loop = path[: path.index(redo) + 1]
    _require(subject in loop, f"redoing '{redo.name}' would not produce its subject anew")
    _require(
        not any(isinstance(each, EffectNode) for each in loop),
        "requesting changes would run an effect again, so its subject must come after that effect",
    )
    if isinstance(node, ReviewNode):
        _require(node.sees[:1] == (node.subject,), "a review must see its subject first")
        _require(node.role != subject.role, f"the role '{node.role}' cannot review its own work")
    elif isinstance(node.quorum, TierTable):
        _check_tiers(node, node.quorum)


def _check_tiers(node: GateNode, table: TierTable) -> None:
    _check_stop_reason(table.above)
    _require(
        table.field.split(".")[0] == node.subject,
        f"its tiers must read what is approved, as in '{node.subject}.amount'",
    )
    _require(len({tier.up_to.currency for tier in table.tiers}) == 1, "its tiers must share one currency")
    _require(all(a.up_to < b.up_to for a, b in pairwise(table.tiers)), "its tiers must ascend")


def _check_effect(node: EffectNode, path: Sequence[Node]) -> None:
    gate = next((each for each in path if each.name == node.gate), None)
    if not isinstance(gate, GateNode):
        raise InvalidInput("an effect must come after a gate")
    _require(node.sees == (gate.subject,), "an effect sees the subject of its gate, and nothing else")
    _require(
        not any(isinstance(each, EffectNode) and each.gate == gate.name for each in path),
        f"an earlier effect uses the approval of '{gate.name}', so it needs a gate of its own",
    )
    _require(
        not any(isinstance(each, StepNode | ReviewNode) and each.role == node.role for each in path),
        f"the role '{node.role}' proposes or reviews, so it cannot also apply",
    )
