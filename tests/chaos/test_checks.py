"""Each check passes a sound history, and fires on one that has been doctored."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.chaos import checks
from tests.chaos.aftermath import Aftermath, Change, Completion, History, Listed, Recorded, recorded_in
from tests.chaos.faults import KINDS
from tests.chaos.ledger import Answer, Ledger, Request, Vote, draw_requests
from tests.chaos.schedule import draw_faults

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
YES, NO = Vote("acme/checker1", "approve", "d1"), Vote("acme/checker2", "reject", "d2")
TRIAGE = Completion("a.triage.1", 100, NOON, 0)
ASKS = Request("acme", "k3", "10003", 20_000, 1), Request("acme", "k3", "19998", 21_000, 1)
TURN = Answer(100, NOON, ("c.assist.1", 2), 2)


def sound():
    """Runs a, r and w of acme are approved, rejected and waiting. Run g of globex needs no vote.

    Run c is an agent's, with one action approved and one rejected.
    """
    runs = {
        Request("acme", "k0", "10000", 20_000, 1): "a",
        Request("acme", "k1", "10001", 20_000, 1): "r",
        Request("acme", "k2", "10002", 30_000, 2): "w",
        Request("globex", "k0", "10000", 8_001): "g",
        Request(*ASKS[0][:4], asks=ASKS): "c",
    }
    votes = {"a": [YES], "r": [NO], "w": [YES], "c": [YES, NO]}
    choices = dict(
        zip(
            [*list(runs)[:3], *ASKS],
            (["approve"], ["reject"], ["approve"], ["approve"], ["reject"]),
            strict=True,
        )
    )
    told = {("c", "10003"): {True}, ("c", "19998"): {False}}
    ledger = Ledger(list(runs), runs, votes, choices, told, [Answer(100, NOON + timedelta(seconds=1)), TURN])
    books = [
        Change("acme", "a.apply.1", "10000", 20_000),
        Change("acme", "c.set_limit-4.1", "10003", 20_000),
        Change("globex", "g.apply.1", "10000", 8_001),
    ]
    after = Aftermath(books, at_gates={"w"})
    for (request, id), state in zip(
        runs.items(), ("approved", "rejected", "waiting", "approved", "completed"), strict=True
    ):
        after.runs[id] = Listed(request.tenant, request.key, state)
        steps, summaries = [TRIAGE] * (id == "a"), [None] * (state != "waiting")
        after.histories[id] = History(
            request.tenant,
            {request.tenant},
            votes.get(id, []),
            steps,
            state,
            summaries,
            [Recorded(1)] * (id == "c"),
        )
    return ledger, after


def edit(name, key, **changes):
    def doctor(ledger, after):
        items = getattr(after, name)
        items[key] = items[key]._replace(**changes)

    return doctor


def book(*change):
    return lambda ledger, after: after.books.append(Change(*change))


def ask_again(attempt, rewound_by=None):
    def doctor(ledger, after):
        ledger.answers.append(TURN._replace(attempt=attempt))
        edit("histories", "c", recorded=[Recorded(1, rewound_by)])(ledger, after)

    return doctor


DOCTORED = {
    checks.nothing_is_lost: {
        "is gone": lambda ledger, after: after.runs.pop("a"),
        "is running, and should be approved": edit("runs", "a", state="running"),
        "is approved, and should be waiting": edit("runs", "w", state="approved"),
        "is approved, and should be rejected": edit("runs", "r", state="approved"),
        "is waiting, and should be completed": edit("runs", "c", state="waiting"),
        "no dead letter": edit("runs", "w", state="blocked"),
        "no gate": lambda ledger, after: after.at_gates.clear(),
        "started 2 runs": lambda ledger, after: after.runs.update(twin=after.runs["a"]),
    },
    checks.changes_are_applied_once: {
        "applied it 0 times": lambda ledger, after: after.books.pop(),
        "applied it 2 times": book("acme", "another key", "10000", 20_000),
        "the bank set 20001": edit("books", 0, limit=20_001),
        "says that it is stale": edit("runs", "a", state="stale"),
        "10001, which nobody approved": book("acme", "r.apply.1", "10001", 20_000),
        "10002, which nobody approved": book("acme", "w.apply.1", "10002", 30_000),
        "19999, which nobody approved": book("acme", "no run's", "19999", 1),
    },
    checks.actions_are_applied_once: {
        "is approved, and the bank applied it 0 times": lambda ledger, after: after.books.pop(1),
        "is approved, and the bank applied it 2 times": book("acme", "c.set_limit-7.1", "10003", 20_000),
        "is rejected, and the bank applied it 1 times": book("acme", "c.set_limit-5.1", "19998", 21_000),
        "is waiting, and the bank applied it 1 times": lambda ledger, after: ledger.choices.pop(ASKS[0]),
        "the bank set 21000": edit("books", 1, limit=21_000),
        "approved, and its agent was told otherwise": lambda ledger, after: ledger.told["c", "10003"].add(
            False
        ),
        "waiting, and its agent was told otherwise": lambda ledger, after: ledger.choices.pop(ASKS[1]),
        "never told": lambda ledger, after: ledger.told.popitem(),
    },
    checks.model_calls_are_made_once: {
        "attempt 2 of c.assist.1 asked again": ask_again(2),
        "attempt 3 of c.assist.1 asked again": ask_again(3),
        "attempt 4 of c.assist.1 asked again": ask_again(4, rewound_by=4),
    },
    checks.votes_count: {
        "is not on record": edit("histories", "w", votes=[]),
        "has it twice": edit("histories", "w", votes=[YES, YES]),
        "was not acknowledged": edit("histories", "g", votes=[YES]),
        "still open": lambda ledger, after: after.at_gates.add("a"),
    },
    checks.tenants_are_apart: {
        "globex read": lambda ledger, after: ledger.crossings.append("globex read acme's run a"),
        "both tenants": lambda ledger, after: ledger.runs.update({ledger.requests[3]: "a"}),
        "listed by": edit("runs", "a", tenant="globex"),
        "logged by": edit("histories", "a", tenant="globex"),
        "names globex": edit("histories", "a", named={"acme", "globex"}),
        "changed an account of globex": edit("books", 0, tenant="globex"),
    },
    checks.only_the_lease_holder_is_heard: {
        "completed 2 times": edit("histories", "a", completions=[TRIAGE, TRIAGE]),
        "took its output": edit("histories", "a", completions=[TRIAGE._replace(holder=101)]),
        "lost its lease": edit(
            "histories", "a", completions=[TRIAGE._replace(claimed_at=NOON.replace(hour=13))]
        ),
        "no answer of the model's": edit("histories", "a", completions=[TRIAGE._replace(answer=None)]),
    },
    checks.only_killers_are_blamed: {
        "did not cause": lambda ledger, after: ledger.dead_letters.update({"a.plan.1": "Its worker died"}),
        "no error": lambda ledger, after: ledger.dead_letters.update({"a.plan.1": ""}),
    },
    checks.the_log_verifies: {
        "rule fails": lambda ledger, after: after.log_faults.append("a rule fails"),
        "are []": edit("histories", "a", summaries=[]),
        "are [None, None]": edit("histories", "a", summaries=[None, None]),
        "are ['a hole']": edit("histories", "r", summaries=["a hole"]),
    },
    checks.runs_replay: {
        "not in the sealed log": lambda ledger, after: after.histories.pop("g"),
        "ends in a difference": edit("histories", "a", replayed="a difference: at record 3"),
        "ends in waiting": edit("histories", "a", replayed="waiting"),
    },
    checks.nothing_else_broke: {
        "died": lambda ledger, after: ledger.surprises.append("host-1 died"),
        "never acknowledged": lambda ledger, after: ledger.runs.popitem(),
    },
}


def test_a_sound_history_has_no_violation():
    assert checks.violations(*sound()) == {check: [] for check in DOCTORED}


@pytest.mark.parametrize(("check", "words"), [(check, it) for check in DOCTORED for it in DOCTORED[check]])
def test_a_check_fires_on_a_doctored_history(check, words):
    ledger, after = sound()
    DOCTORED[check][words](ledger, after)
    assert words in "\n".join(checks.violations(ledger, after)[check])


def test_a_run_that_is_blocked_on_a_listed_dead_letter_is_not_lost():
    ledger, after = sound()
    edit("runs", "w", state="blocked")(ledger, after)
    after.in_dead_letters.add("w")
    assert not list(checks.nothing_is_lost(ledger, after))


@pytest.mark.parametrize("doctor", [ask_again(1), ask_again(3, rewound_by=2)])
def test_a_stale_attempt_or_one_after_a_rewind_may_ask_the_model_again(doctor):
    doctor(*(history := sound()))
    assert not list(checks.model_calls_are_made_once(*history))


def test_a_rewind_excuses_only_the_model_calls_since_the_last_action():
    events = ["model.called", "action.answered", "model.called", "step.rewound", "model.called"]
    records = [
        SimpleNamespace(event_type=it, data={"attempt": 2}, payload={"reply": f"answer-{at}"})
        for at, it in enumerate(events)
    ]
    assert recorded_in(records) == (Recorded(0), Recorded(2, 2), Recorded(4))


def test_the_seed_decides_the_requests_and_the_faults():
    def draw(seed):
        return draw_requests(seed, 100), draw_faults(seed, 40, 100, list(KINDS))

    assert draw(1) == draw(1)
    assert all(one != other for one, other in zip(draw(1), draw(2), strict=True))


def test_every_kind_of_fault_comes_before_any_is_repeated():
    assert Counter(it.kind for it in draw_faults(7, len(KINDS), 100, list(KINDS))) == Counter(list(KINDS))
