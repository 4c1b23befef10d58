"""What must hold, whatever the faults were. Each check yields a sentence for each violation."""

from collections import Counter, defaultdict

from tests.chaos.ledger import PAUSED

_ASK_THE_MODEL = ("triage", "plan", "review", "assist")
_ENDINGS = ("approved", "rejected", "completed", "refunded", "undone", "out_of_scope")


def nothing_is_lost(ledger, after):
    for request, run_id in ledger.runs.items():
        run, outcome = after.runs.get(run_id), ledger.outcome(request)
        if run is None:
            yield f"run {run_id} was acknowledged, and is gone"
        elif run.state == "blocked":
            if run_id not in after.in_dead_letters:
                yield f"run {run_id} is blocked, with no dead letter to show for it"
        elif run.state != outcome:
            yield f"run {run_id} is {run.state}, and should be {outcome}"
        elif run.state == "waiting" and request.claim and request not in ledger.documents:
            if run_id not in after.at_waits:
                yield f"run {run_id} has had no document, and does not say that it waits for one"
        elif run.state == "waiting" and run_id not in after.at_gates:
            yield f"run {run_id} is waiting, with no gate to show for it"
    for (tenant, key), count in Counter((run.tenant, run.key) for run in after.runs.values()).items():
        if count > 1:
            yield f"{tenant}'s {key} started {count} runs"


def _by_account(changes):
    books = defaultdict(list)
    for change in changes:
        books[change.tenant, change.account].append(change)
    return books


def changes_are_applied_once(ledger, after):
    books = _by_account(after.books)
    for request, run_id in ledger.runs.items():
        for ask in request.asks:  # the next check has those
            books.pop((ask.tenant, ask.account), None)
        if ledger.outcome(request) != "approved":
            continue
        changes = books.pop((request.tenant, request.account), [])
        if len(changes) != 1:
            yield f"run {run_id} was approved, and the bank applied it {len(changes)} times"
        elif changes[0].limit != request.limit:
            yield f"run {run_id} was approved for {request.limit}, and the bank set {changes[0].limit}"
        elif run_id in after.runs and (state := after.runs[run_id].state) != "approved":
            yield f"the bank applied run {run_id}, which says that it is {state}"
    for tenant, account in books:
        yield f"the bank changed {tenant}'s account {account}, which nobody approved"


def actions_are_applied_once(ledger, after):
    books = _by_account(after.books)
    for request, run_id in ledger.runs.items():
        for ask in request.asks:
            outcome, action = ledger.outcome(ask), f"run {run_id}'s action on account {ask.account}"
            changes, told = books[ask.tenant, ask.account], ledger.told.get((run_id, ask.account), set())
            if len(changes) != (outcome == "approved"):
                yield f"{action} is {outcome}, and the bank applied it {len(changes)} times"
            elif changes and changes[0].limit != ask.limit:
                yield f"{action} was approved for {ask.limit}, and the bank set {changes[0].limit}"
            if told - {bool(changes)} or (told and outcome == "waiting"):
                yield f"{action} is {outcome}, and its agent was told otherwise"
            elif not told and ledger.outcome(request) == "completed":
                yield f"{action} is {outcome}, and its agent was never told"


def events_are_used_once(ledger, after):
    for request, run_id in ledger.runs.items():
        if (history := after.histories.get(run_id)) is None:
            continue
        sent = ledger.documents.get(request, [])
        for text in Counter(sent) - Counter(history.received):
            yield f"{text!r} was acknowledged, and run {run_id} has no record of it"
        for text in Counter(history.received) - Counter(sent):
            yield f"run {run_id} has {text!r} twice, or was never sent it"
        if list(history.used) != sent[:1]:
            yield f"run {run_id} used {list(history.used)}, and should have used {sent[:1]}"
        if [shown := ledger.shown.get(request)] != (sent[:1] or [None]):
            yield f"the checker of run {run_id} was shown {shown!r}, and should have seen {sent[:1]}"


def refunds_match_approvals(ledger, after):
    books = defaultdict(list)
    for order in after.orders:
        books[order.tenant, order.key.partition(".")[0], order.kind].append(order)
    for request, run_id in ledger.runs.items():
        if (outcome := ledger.outcome(request)) not in ("refunded", "undone"):
            continue
        state = after.runs[run_id].state if run_id in after.runs else "gone"
        approved = request.account, request.claim.dispute_id, request.claim.lowered or request.limit
        for kind, count in (("refunds", 1), ("letters", outcome == "refunded")):
            orders = books.pop((request.tenant, run_id, kind), [])
            if len(orders) != count:
                yield f"run {run_id} should be {outcome}, and the bank has {len(orders)} {kind} of it"
            for it in orders:
                if (it.account, it.dispute_id, it.amount) != approved:
                    yield f"run {run_id} was approved for {approved}, and the bank has {it}"
                if kind == "refunds" and it.is_reversed != (state == "undone"):
                    fate = "was reversed" if it.is_reversed else "stands"
                    yield f"run {run_id} is {state}, and its refund {fate}"
    for tenant, run_id, kind in books:
        yield f"the bank has {kind} of {tenant}'s run {run_id}, which nobody approved"


def schedules_fire_once(ledger, after):
    runs = Counter(it.instant for it in after.histories.values() if it.instant)
    skips = Counter(instant for instant, _ in after.skipped)
    for instant, count in runs.items():
        if count > 1:
            yield f"{instant} has {count} runs"
    for instant in sorted(ledger.backfilled - runs.keys()):
        yield f"{instant} was backfilled, and has no run"
    for instant in sorted(ledger.due - ledger.backfilled):
        if not runs[instant] + skips[instant]:
            yield f"{instant} has no run, and no record says why"
        elif runs[instant] and instant.schedule == PAUSED:
            yield f"{instant} ran during a pause"
    for instant, reason in after.skipped:
        excuses = ("missed", "paused" if instant.schedule == PAUSED else "overlap")
        if instant in ledger.due and (skips[instant] > 1 or reason not in excuses):
            yield f"{instant} was skipped as {reason}, for no cause or more than once"
    for run_id, history in after.histories.items():
        if history.instant and history.replayed != "completed":
            yield f"run {run_id}, for {history.instant}, is {history.replayed}"


def model_calls_are_made_once(ledger, after):
    """An earlier attempt, which has lost its lease and does not know it, may still ask."""
    asked = defaultdict(list)
    for number, it in enumerate(ledger.answers):
        asked[it.turn].append((number, it.attempt))
    for history in after.histories.values():
        for recorded in history.recorded:
            first = ledger.answers[recorded.answer]
            for number, attempt in asked[first.turn]:
                if number > recorded.answer and first.attempt <= attempt <= (recorded.rewound_by or attempt):
                    yield f"attempt {attempt} of {first.turn[0]} asked again for answer {recorded.answer}"


def votes_count(ledger, after):
    for request, run_id in ledger.runs.items():
        acknowledged = Counter(ledger.votes.get(run_id, ()))
        recorded = Counter(after.histories[run_id].votes if run_id in after.histories else ())
        for vote in acknowledged - recorded:
            yield f"{vote.principal}'s vote on run {run_id} was acknowledged, and is not on record"
        for vote in recorded - acknowledged:
            yield f"run {run_id} has a vote of {vote.principal} that was not acknowledged, or has it twice"
        if run_id in after.at_gates and ledger.outcome(request) != "waiting":
            yield f"run {run_id} has had its votes, and its gate is still open"


def tenants_are_apart(ledger, after):
    yield from ledger.crossings
    owners = {}
    for request, run_id in ledger.runs.items():
        if owners.setdefault(run_id, request.tenant) != request.tenant:
            yield f"both tenants were given run {run_id}"
        found = {after.runs[run_id].tenant} if run_id in after.runs else set()
        if history := after.histories.get(run_id):
            found |= {history.tenant, *history.named}
        for other in sorted(found - {request.tenant}):
            yield f"{request.tenant}'s run {run_id} is listed by, logged by or names {other}"
    for change in after.books:
        if (owner := owners.get(change.key.partition(".")[0], change.tenant)) != change.tenant:
            yield f"{owner}'s step {change.key} changed an account of {change.tenant}"


def only_the_lease_holder_is_heard(ledger, after):
    for history in after.histories.values():
        for step, count in Counter(it.step for it in history.completions).items():
            if count > 1:
                yield f"step {step} completed {count} times"
        for it in history.completions:
            if it.answer is not None:
                answer = ledger.answers[it.answer]
                if answer.pid != it.holder or answer.asked_at < it.claimed_at:
                    yield f"step {it.step} took its output from an attempt that had lost its lease"
            elif history.asks_the_model and it.step.split(".")[1] in _ASK_THE_MODEL:
                yield f"step {it.step} has an output that is no answer of the model's"


def only_killers_are_blamed(ledger, after):
    for step, error in ledger.dead_letters.items():
        if "worker died" in error and step not in ledger.killers:
            yield f"step {step} was blamed for deaths that it did not cause"
        elif not error:
            yield f"step {step} was a dead letter with no error"


def the_log_verifies(ledger, after):
    yield from after.log_faults
    for run_id, history in after.histories.items():
        if history.replayed in _ENDINGS and history.summaries != [None]:
            yield f"run {run_id} should have one clean summary, and its summaries are {history.summaries}"


def runs_replay(ledger, after):
    for run_id in dict.fromkeys([*ledger.runs.values(), *after.runs]):
        history, run = after.histories.get(run_id), after.runs.get(run_id)
        if history is None:
            yield f"run {run_id} is not in the sealed log"
        elif run and history.replayed != run.state:
            yield f"run {run_id} is {run.state}, and its replay ends in {history.replayed}"


def nothing_else_broke(ledger, after):
    yield from ledger.surprises
    if unheard := len(ledger.requests) - len(ledger.runs):
        yield f"{unheard:,} requests were never acknowledged"


CHECKS = {
    nothing_is_lost: "Every acknowledged request finished, or is visibly waiting or blocked",
    changes_are_applied_once: "Each approved change was applied exactly once, and no other",
    actions_are_applied_once: "Each approved action was applied exactly once, and no other",
    events_are_used_once: "No acknowledged event was lost, or used twice",
    refunds_match_approvals: "The bank's refunds and letters match the approvals",
    schedules_fire_once: "Each time of a schedule has one run, or a record of why it has none",
    model_calls_are_made_once: "No agent made a recorded model call again",
    votes_count: "Every acknowledged vote counts, once",
    tenants_are_apart: "Nothing crossed tenants",
    only_the_lease_holder_is_heard: "Each step's output came from the attempt that held its lease",
    only_killers_are_blamed: "Only a step that killed its workers was blamed for that",
    the_log_verifies: "The log verifies",
    runs_replay: "Every run replays",
    nothing_else_broke: "No process died and no call failed, except by a fault",
}


def violations(ledger, after):
    return {check: list(check(ledger, after)) for check in CHECKS}
