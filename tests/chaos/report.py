"""What a trial found, as text."""

from collections import Counter

from tests.chaos.checks import CHECKS
from tests.chaos.faults import KINDS

_SHOWN = 5
_BITES = {
    "retried: error": "steps retried after an error",
    "retried: lease_expired": "steps retried after their lease ran out",
    "take-overs": "of those, finished by another process",
    "agents retried": "agents' steps retried, for either cause",
    "step.rewound": "steps that failed by themselves, and asked the model afresh",
    "attempt.refused": "reports refused from attempts that had lost their lease",
    "lookups": "lookups that found a change already made",
    "repeated writes": "repeated writes that the bank accepted",
    "step.redriven": "dead letters redriven",
    "calls repeated": "calls made again after the client ran out of patience",
}


def report(ledger, after, schedule, found):
    seen = ledger.seen + after.seen
    states = Counter(after.runs[it].state for it in ledger.runs.values() if it in after.runs)
    endings = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    yield f"\nRequests: {len(ledger.runs):,} acknowledged of {len(ledger.requests):,}; {endings}"
    yield f"Votes: {sum(map(len, ledger.votes.values())):,} acknowledged"
    asks = Counter(ledger.outcome(ask) for it in ledger.runs for ask in it.asks if ask in ledger.choices)
    answers = sum(len(it.recorded) for it in after.histories.values())
    yield (
        f"Agents: {asks['approved']:,} actions approved and {asks['rejected']:,} rejected; "
        f"{seen['step.waiting']:,} waits, {answers:,} model calls on record"
    )
    disputes = [it for it in ledger.runs if it.claim]
    lowered = sum(bool(it.claim.lowered) for it in disputes if ledger.choices.get(it) == ["approve"])
    yield f"Disputes: {len(disputes):,}; {lowered:,} lowered; {len(ledger.given_up):,} letters lost to faults"
    yield (
        f"Documents: {sum(map(len, ledger.documents.values())):,} acknowledged; "
        f"{seen['documents before the wait']:,} before their wait, "
        f"{seen['documents kept']:,} before their run, "
        f"{seen['documents late']:,} late, {seen['documents sent again']:,} sent again"
    )
    yield (
        f"Schedules: {sum(bool(it.instant) for it in after.histories.values()):,} runs; "
        f"{len(ledger.due):,} times came, {sum(it in ledger.due for it, _ in after.skipped):,} were skipped; "
        f"{len(ledger.backfilled):,} in backfills"
    )
    refunds = [it.is_reversed for it in after.orders if it.kind == "refunds"]
    yield f"Bank: {len(after.books):,} changes; {len(refunds):,} refunds, {sum(refunds):,} of them reversed"
    yield f"Log: {seen['records']:,} records, {len(after.histories):,} runs replayed"
    yield f"Tenants: {seen['probes']:,} runs probed by the other"

    yield f"\nFaults: {schedule.landed.total():,} landed of {len(schedule.faults):,}"
    for name, kind in KINDS.items():
        if any(fault.kind == name for fault in schedule.faults):
            yield f"{schedule.landed[name]:>7,}  {name:<28}{kind.hits}: {schedule.hits[name]:,}"

    yield "\nWhat they caused"
    for name, meaning in _BITES.items():
        yield f"{seen[name]:>7,}  {meaning}"

    yield "\nChecks"
    for check, sentences in found.items():
        yield f"{'FAILED' if sentences else 'ok':>7}  {CHECKS[check]}"
        yield from (f"           {sentence}" for sentence in sentences[:_SHOWN])
        if len(sentences) > _SHOWN:
            yield f"           and {len(sentences) - _SHOWN:,} more"
    yield f"\nViolations: {sum(map(len, found.values())):,}"
