"""What a definition demands before an effect, worked out from its JSON and with none of the engine's code."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import cache
from itertools import combinations
from typing import Any

from pydantic import TypeAdapter

from foureyes.evidence.findings import Breach
from foureyes.ids import node_name
from foureyes.workflow.conditions import Condition

Amount = Mapping[str, str]
Node = Mapping[str, Any]
_DURATION = TypeAdapter(timedelta)


@cache
def duration(text: str) -> timedelta:
    return _DURATION.validate_python(text)


class Demands:
    def __init__(self, definition: Any) -> None:
        self.nodes: dict[str, Node] = {node["name"]: node for node in definition["nodes"]}
        self.subjects = {node["subject"] for node in self.nodes.values() if node["kind"] == "gate"}
        self._certain: dict[str, set[str]] = {}

    def node_of(self, step_id: str) -> Node:
        return self.nodes[node_name(step_id)]

    def reviews_before(self, effect: Node, subject: str) -> list[str]:
        """Those of its plan that every way to it passes."""
        passed = map(self.nodes.__getitem__, self._passed(effect["name"]))
        return sorted(it["name"] for it in passed if it["kind"] == "review" and it["subject"] == subject)

    def _passed(self, name: str) -> set[str]:
        if name not in self._certain:
            sources = [it if isinstance(it, str) else it["step"] for it in self.nodes[name]["after"]]
            ways = [{source, *self._passed(source)} for source in sources]
            self._certain[name] = set.intersection(*ways) if ways else set()
        return self._certain[name]


def amount_field(gate: Node) -> str | None:
    field: str | None = gate["amount"] or (
        gate["quorum"]["field"] if isinstance(gate["quorum"], dict) else None
    )
    return field


def reads_plan(gate: Node) -> bool:
    return bool(amount_field(gate)) or any(quota["when"] for quota in gate["also"])


def amounts_at(plan: Any, field: str | None) -> list[Amount]:
    for key in (field or "").split(".")[1:]:
        plan = plan[key]
    return [] if field is None else plan if isinstance(plan, list) else [plan]


def is_allowed(amounts: Iterable[Amount], limit: Sequence[Amount] | None) -> bool:
    if limit is None:
        return True
    tops = {
        it["currency"]: Decimal(it["amount"]) for it in sorted(limit, key=lambda it: Decimal(it["amount"]))
    }
    return all(abs(Decimal(it["amount"])) <= tops.get(it["currency"], -1) for it in amounts)


def places(gate: Node, plan: Any) -> dict[str, int]:
    """How many people of each group it needs for this plan."""
    quorum = gate["quorum"]
    if isinstance(quorum, dict):
        amounts = amounts_at(plan, quorum["field"])
        quorum = next(
            (tier["quorum"] for tier in quorum["tiers"] if is_allowed(amounts, [tier["up_to"]])), None
        )
        if quorum is None:
            raise Breach(
                "controls", "quorum", "the amount is above the gate's top tier, where nobody may approve"
            )
    needed = {gate["group"]: quorum}
    for quota in gate["also"]:
        if not quota["when"] or _condition(quota["when"]).evaluate({"subject": plan}) is not False:
            needed[quota["group"]] = max(needed.get(quota["group"], 0), quota["quorum"])
    return needed


@cache
def _condition(text: str) -> Condition:
    return Condition(text, ["subject"])


def shortfall(needed: Mapping[str, int], people: Collection[set[str]]) -> str | None:
    """By Hall's theorem, distinct people can fill all places if they can for each set of groups."""
    groups = [group for group, count in needed.items() if count]
    for size in range(1, len(groups) + 1):
        for some in combinations(groups, size):
            wanted, able = sum(needed[it] for it in some), sum(not it.isdisjoint(some) for it in people)
            if able < wanted:
                return f"it needed {wanted} of {' and '.join(map(repr, some))}, and had {able}"
    return None
