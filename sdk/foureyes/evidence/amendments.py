"""Checks that a plan which is said to have been lowered has been only that."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from foureyes.codec import exact_json, payloads
from foureyes.evidence.demands import Node
from foureyes.evidence.findings import require

Plan = tuple[str, bytes]
"""A digest and its body, which is empty if it is hidden."""


class _Amended(NamedTuple):
    body: bytes
    first: str
    """The digest of what a step or the requester gave."""
    reviewed_as: tuple[str, ...]
    """Of the plans that it only lowers, whose reviews stand for it."""
    is_hidden: bool


class Amendments:
    """Of one run."""

    __slots__ = ("_plans",)

    def __init__(self) -> None:
        self._plans: dict[str, _Amended] = {}

    def add(self, gate: Node, old: Plan, record: Mapping[str, Any], body: bytes) -> None:
        earlier = self._plans.get(old[0], _Amended(old[1], old[0], (), False))
        amended = _Amended(body, earlier.first, (), False)
        require(
            record["payload_digest"] not in (*self._plans, earlier.first), "changed_plan", "a plan came back"
        )
        if record["data"]["is_lowered"]:
            require(gate.get("may_lower"), "changed_plan", "its gate lets nobody lower an amount")
            if body and old[1]:
                check_lowered(gate["may_lower"], payloads.load(old[1]), payloads.load(body))
            is_hidden = earlier.is_hidden or not (body and old[1])
            amended = amended._replace(reviewed_as=(*earlier.reviewed_as, old[0]), is_hidden=is_hidden)
        self._plans[record["payload_digest"]] = amended

    def plan(self, first: Plan, digest: str) -> Plan:
        """The plan with this digest, if it was made from `first` by amendments, and otherwise `first`."""
        it = self._plans.get(digest)
        return (digest, it.body) if it and it.first == first[0] else first

    def reviewed_as(self, digest: str) -> tuple[str, ...]:
        return (digest, *self._plans[digest].reviewed_as) if digest in self._plans else (digest,)

    def is_hidden(self, digest: str) -> bool:
        """Whether it is taken on trust that it was only lowered."""
        return digest in self._plans and self._plans[digest].is_hidden


def check_lowered(paths: list[str], old: Any, new: Any) -> None:
    """With each lowered amount put back, the two must be the same."""
    old, new = {"": old}, {"": new}
    for path in paths:
        *outer, last = ["", *path.split(".")[1:]]
        was, now = old, new
        for key in outer:
            was, now = (it.get(key) if isinstance(it, dict) else None for it in (was, now))
        if isinstance(was, dict) and isinstance(now, dict) and was.get(last) != now.get(last):
            require(_is_lower(was.get(last), now.get(last)), "changed_plan", f"`{path}` was not lowered")
            now[last] = was[last]
    is_same = exact_json.dumps(old, sort_keys=True) == exact_json.dumps(new, sort_keys=True)
    require(is_same, "changed_plan", "a plan was said to be lowered, and more of it was changed")


def _is_lower(was: Any, now: Any) -> bool:
    if not all(isinstance(it, dict) and it.keys() == {"amount", "currency"} for it in (was, now)):
        return False
    return was["currency"] == now["currency"] and 0 < Decimal(now["amount"]) < Decimal(was["amount"])
