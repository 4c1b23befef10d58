"""A backtest's findings in words, for its page, the console and the command."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from foureyes.backtest.report import NOT_KNOWN, AttachedBacktest, Backtest, ModelUse, RunCourse, Tally
from foureyes.text.wording import counted

DIFFERENCES: Mapping[str, str] = {
    "unchecked": "Rejected, now unchecked",
    "ending": "Ends differently",
    "effects": "Has other effects",
    "people": "Needs other people",
    "plan": "Gets another plan",
    "output": "Gives another result",
}
CAUSES: Mapping[str, str] = {
    "not_on_record": "Needs what is not on record",
    "masked": "Its personal data is masked",
    "erased": "Its data has been erased",
    "altered": "Its data is altered or missing",
    "fork": "Is a fork of another run",
    "unfinished": "Has not come far enough yet",
    "no_model": "Needs a model, and has none",
    "budget": "The budget ran out",
    "refused": "The model's server refused it",
    "unavailable": "No answer came in time",
    "spot_check": "Could now be picked for a spot check",
}
_STANDINGS = {"waiting": "Is waiting", "running": "Is under way", "blocked": "Is blocked"}
_Rows = list[tuple[str, int]]


def verdict(tally: Tally) -> str:
    if unchecked := tally.differences.get("unchecked"):
        return f"{counted(unchecked, 'run')} that people rejected would now pass with nobody."
    if tally.changed_runs:
        return f"{tally.changed_runs:,} of {counted(tally.same + tally.changed_runs, 'run')} would change."
    return (
        f"None of {counted(tally.same, 'run')} would change." if tally.same else "No run could be compared."
    )


def caveat(tally: Tally) -> str:
    """What follows the verdict."""
    compared, more = counted(tally.same + tally.changed_runs, "run"), []
    if "unchecked" in tally.differences:
        more.append(f"In all, {tally.changed_runs:,} of {compared} would change.")
    if by_chance := tally.causes.get("spot_check", 0):
        more.append(f"{counted(by_chance, 'run')} that needed nobody could now be picked for a spot check.")
    if unknown := tally.apart_runs - by_chance:
        more.append(f"Nothing can be said of {counted(unknown, 'run')} counted apart.")
    return " ".join(more)


def tone(tally: Tally) -> str:
    if "unchecked" in tally.differences:
        return "bad"
    return "wait" if tally.changed_runs or tally.apart_runs or not tally.same else "good"


def gravest_first(attached: Iterable[AttachedBacktest]) -> list[AttachedBacktest]:
    """Of those that are equally grave, the proposed version's and then the newest."""

    def gravity(it: AttachedBacktest) -> tuple[int, ...]:
        if (found := it.report) is None:
            return True, True, it.seq
        signs = (found.differences.get("unchecked"), found.changed_runs, found.apart_runs, found.same)
        return (
            False,
            max((len(signs) - at for at, n in enumerate(signs) if n), default=0),
            it.is_exact,
            it.seq,
        )

    return sorted(attached, key=gravity, reverse=True)


def course(it: RunCourse, step: str | None = None, error: str | None = None) -> Iterator[str]:
    for gate in it.gates:
        people = " and ".join(f"{count} of {group}" for group, count in gate.seats.items()) or "nobody"
        outcome = f": {_spaced(gate.outcome)}" if gate.outcome and gate.seats else ""
        chance = ", for a spot check" if gate.seats else ", unless a spot check picks it"
        yield f"'{gate.gate}' needs {people}{chance * gate.is_spot_check}{outcome}"
    if it.effects:
        yield f"Goes on to {', '.join(map(repr, it.effects))}"
    if error:
        yield f"Fails at '{step}' with {error}"
    if it.ending:
        yield _STANDINGS.get(it.ending) or f"Ends {_spaced(it.ending)}"
    else:
        yield "The rest is not known"


def cost(use: ModelUse) -> str:
    recorded = f" {counted(use.recorded_calls, 'call')} had an answer on record." * bool(use.recorded_calls)
    if not use.calls:
        return f"No model was asked.{recorded}"
    money = " and ".join(f"{amount} {currency}" for currency, amount in use.cost.items())
    price = f"cost {money}" if money else "were not priced"
    calls = f"{counted(use.calls, 'call')} to {', '.join(use.models)}"
    return f"{calls} used {counted(use.tokens, 'token')}, which {price}.{recorded}"


def labelled(counts: Mapping[Any, int], labels: Mapping[str, str]) -> _Rows:
    return [(label, counts[name]) for name, label in labels.items() if name in counts]


def endings(report: Backtest) -> tuple[_Rows, _Rows]:
    """Before and after, with the same rows."""
    before, after = report.endings_before, report.endings_after
    names = sorted({*before, *after}, key=lambda it: (it == NOT_KNOWN, -before.get(it, 0), it))
    rows = [[(_spaced(it).capitalize(), side.get(it, 0)) for it in names] for side in (before, after)]
    return rows[0], rows[1]


def _spaced(name: str) -> str:
    return name.replace("_", " ")
