"""What records add to their tenant's hourly totals."""

from collections.abc import Iterator
from decimal import Decimal, InvalidOperation

from foureyes.records import Entry, EventType

COST = "cost:"
"""With a currency after it. The other measures are `submitted`, `finished`, `steps` and `tokens`."""

_COUNTED = {
    EventType.RUN_SUBMITTED: "submitted",
    EventType.RUN_FINISHED: "finished",
    EventType.STEP_COMPLETED: "steps",
}


def measures(entry: Entry) -> Iterator[tuple[str, int | Decimal]]:
    if measure := _COUNTED.get(entry.event_type):
        yield measure, 1
    elif entry.event_type == EventType.MODEL_CALLED and not entry.data.get("status"):
        usage = [entry.data.get("prompt_tokens"), entry.data.get("completion_tokens")]
        yield from (("tokens", it) for it in usage if type(it) is int and 0 <= it < 2**31)
        if cost := entry.data.get("cost"):  # the host's own figure
            try:
                yield COST + cost["currency"], Decimal(cost["amount"])
            except InvalidOperation:  # its digits looked like personal data, and the line hides them
                return
