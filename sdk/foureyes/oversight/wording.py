"""How the command and the console put the figures of oversight."""

import re
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal

from foureyes.oversight.figures import BANDS, GateFigures, WorkflowFigures
from foureyes.text.wording import counted

_QUICK_SECONDS = 15
_LEAST_FOR_A_WARNING = 5


def banded(times: Mapping[str, int]) -> list[tuple[str, int]]:
    """With labels such as `5 s to 15 s`."""
    return [(_label(re.sub(r"(\d+)", r"\1 ", band)), count) for band, count in times.items()]


def endings(it: WorkflowFigures) -> list[tuple[str, int]]:
    """The most common first."""
    return [(_label(name), count) for name, count in Counter(it.outcomes).most_common()]


def outcomes(gates: GateFigures) -> list[tuple[str, int]]:
    return [
        ("Approved", gates.approved),
        ("Amended", gates.amended),
        ("Rejected", gates.rejected),
        ("Sent back", gates.changes_requested),
        ("Expired", gates.expired),
        ("Cancelled undecided", gates.withdrawn),
    ]


def share(part: int, whole: int) -> str:
    """Such as `3 of 40 (8%)`. Rounding never makes it none or all."""
    if not whole:
        return "-"
    percent = f"{part / whole:.0%}"
    if 0 < part < whole:
        percent = {"0%": "<1%", "100%": ">99%"}.get(percent, percent)
    return f"{part:,} of {whole:,} ({percent})"


def overturned(gates: GateFigures) -> str:
    return share(gates.overturned, gates.decided)


def quick_share(times: Mapping[str, int]) -> str:
    return share(_quick(times), sum(times.values()))


def is_hasty(times: Mapping[str, int]) -> bool:
    """Whether half of these approvals or more were too quick for anyone to have read the plan."""
    total = sum(times.values())
    return total >= _LEAST_FOR_A_WARNING and 2 * _quick(times) >= total


def warning(it: WorkflowFigures) -> str:
    """Empty if there is no cause."""
    return is_hasty(it.approval_times) * (
        f"In {it.workflow}, {quick_share(it.approval_times)} approvals came within {_QUICK_SECONDS} seconds "
        "of the gate opening."
    )


def cost(it: WorkflowFigures) -> str:
    """Never zero for what is not known."""
    known = [f"{_rounded(Decimal(amount))} {currency}" for currency, amount in it.cost.items()]
    unknown = [counted(it.unpriced_calls, "unpriced call")] if it.unpriced_calls else []
    return " + ".join(known + unknown) or "-"


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _rounded(amount: Decimal) -> str:
    return f"{amount:,.2f}" if amount >= 1 or not amount else f"{Decimal(f'{amount:.2g}'):f}"


def _quick(times: Mapping[str, int]) -> int:
    return sum(times[band] for band, end in BANDS.items() if end.total_seconds() <= _QUICK_SECONDS)
