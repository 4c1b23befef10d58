"""What a definition demands before an effect, worked out from its JSON and with none of the engine's code."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import cache
from typing import Any, TypeGuard

from pydantic import TypeAdapter

from foureyes.evidence.findings import Breach
from foureyes.ids import UNDO, node_name
from foureyes.workflow.conditions import Condition

Amount = Mapping[str, str]
Node = Mapping[str, Any]
_DURATION = TypeAdapter(timedelta)


@cache
def duration(text: str) -> timedelta:
    return _DURATION.validate_python(text)


class Demands:
    def __init__(self, definition: Any) -> None:
        self.name: str = definition["name"]
        self.nodes: dict[str, Node] = {node["name"]: node for node in definition["nodes"]}
        self.subjects = {node["subject"] for node in self.nodes.values() if node["kind"] == "gate"}
        effects = [it for it in self.nodes.values() if it["kind"] == "effect"]
        self.subjects.update(it["sees"][0] for it in effects if it["gate"] is None)
        for it in effects:
            if it["undo"] and self.nodes.get(it["gate"], {}).get("undo_on_failure"):
                name = f"{it['name']}_undo"
                self.nodes[name] = {**it, "name": name, "skill": it["skill"] + UNDO, "undoes": it["name"]}
        self.shares_approvals = any(it.get("same_approval") for it in effects)
        for action in [it for it in self.nodes.values() if it["kind"] == "action"]:
            gate = f"{action['name']}_gate"
            self.nodes[gate] = {**action["approval"], "kind": "gate", "name": gate, "action": action["name"]}
            self.nodes[action["name"]] = {**action, "kind": "effect", "gate": gate, "part": None, "after": []}
        self._certain: dict[str, set[str]] = {}

    def node_of(self, step_id: str) -> Node:
        return self.nodes[node_name(step_id)]

    def reviews_before(self, effect: Node, subject: str) -> list[str]:
        """Those of its plan that every way to it passes."""
        passed = map(self.nodes.__getitem__, self.passed(effect["name"]))
        return sorted(it["name"] for it in passed if it["kind"] == "review" and it["subject"] == subject)

    def effects_before(self, effect: Node) -> set[str]:
        """Those under its approval that every way to it passes."""
        return {it for it in self.passed(effect["name"]) if self.nodes[it].get("gate") == effect["gate"]}

    def passed(self, name: str) -> set[str]:
        """The nodes that every way to this one passes."""
        if name not in self._certain:
            sources = [it if isinstance(it, str) else it["step"] for it in self.nodes[name]["after"]]
            ways = [{source, *self.passed(source)} for source in sources]
            self._certain[name] = set.intersection(*ways) if ways else set()
        return self._certain[name]


def amount_field(gate: Node) -> str | None:
    field: str | None = gate["amount"] or (
        gate["quorum"]["field"] if isinstance(gate["quorum"], dict) else None
    )
    return field


def reads_plan(gate: Node) -> bool:
    return bool(amount_field(gate)) or any(quota["when"] for quota in gate["also"])


def _at(plan: Any, field: str) -> Any:
    for key in field.split(".")[1:]:
        plan = plan[key]
    return plan


def amounts_at(plan: Any, field: str | None, currency: str | None) -> list[Amount]:
    found = [] if field is None else _at(plan, field)
    amounts = found if isinstance(found, list) else [found]
    if currency is None:
        return amounts
    code = _at(plan, currency) if "." in currency else currency
    return [{"amount": str(it), "currency": code.upper()} for it in amounts]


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
        amounts = amounts_at(plan, quorum["field"], gate.get("currency"))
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


def is_draw(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1


def is_spot_checked(gate: Node, opened: Mapping[str, Any]) -> bool:
    """`opened` is the data of its `gate.opened`. Only a draw of at least the share lets a plan off."""
    share, draw = gate.get("spot_check"), opened.get("draw")
    return bool(share) and not (is_draw(draw) and draw >= float(str(share)))


@cache
def _condition(text: str) -> Condition:
    return Condition(text, ["subject"])


def shortfall(needed: Mapping[str, int], people: Collection[set[str]]) -> str | None:
    """Seats people one place at a time. If one stays empty, the groups that were tried have too few."""
    able = {group: {at for at, it in enumerate(people) if group in it} for group in needed}
    seated: dict[str, set[int]] = {group: set() for group in needed}
    free = set(range(len(people)))

    def seat(group: str, tried: set[str]) -> bool:
        """With someone free, or someone whose place in another group can be filled again."""
        tried.add(group)
        if found := able[group] & free:
            free.remove(person := min(found))
            seated[group].add(person)
            return True
        for other in needed:
            if other not in tried and (found := able[group] & seated[other]) and seat(other, tried):
                seated[other].remove(person := min(found))
                seated[group].add(person)
                return True
        return False

    for group, count in needed.items():
        for _ in range(count):
            if not seat(group, tried := set[str]()):
                some = [it for it in needed if it in tried]
                wanted, had = sum(needed[it] for it in some), sum(not it.isdisjoint(some) for it in people)
                return f"it needed {wanted} of {' and '.join(map(repr, some))}, and had {had}"
    return None
