"""What records add to their tenant's hourly totals."""

from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from foureyes.records import Entry, EventType

COST = "cost:"
"""With a currency after it. The other measures are `submitted`, `finished`, `steps` and `tokens`."""

_COUNTED = {
    EventType.RUN_SUBMITTED: "submitted",
    EventType.RUN_FINISHED: "finished",
    EventType.STEP_COMPLETED: "steps",
}


def measures(kinds: list[EventType], entries: Iterable[Entry]) -> dict[str, int | Decimal]:
    """`kinds` are the event types of `entries`."""
    totals: dict[str, int | Decimal] = {name: kinds.count(it) for it, name in _COUNTED.items() if it in kinds}
    for call in entries if EventType.MODEL_CALLED in kinds else ():
        if call.event_type == EventType.MODEL_CALLED and not call.data.get("status"):
            totals["tokens"] = totals.get("tokens", 0) + sum(tokens_of(call).values())
            if cost := call.data.get("cost"):  # the host's own figure
                with suppress(
                    InvalidOperation
                ):  # its digits looked like personal data, and the line hides them
                    name = COST + cost["currency"]
                    totals[name] = totals.get(name, 0) + Decimal(cost["amount"])
    return totals


def tokens_of(call: Entry) -> dict[str, int]:
    """Of a model call, by kind. One that the server refused used none."""
    usage = {kind: call.data.get(f"{kind}_tokens") for kind in ("prompt", "completion")}
    counts = {kind: it for kind, it in usage.items() if type(it) is int and 0 <= it < 2**31}
    return {} if call.data.get("status") else counts
