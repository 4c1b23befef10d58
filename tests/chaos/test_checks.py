"""Each check passes a sound history, and fires on one that has been doctored."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import product
from types import SimpleNamespace

import pytest

from tests.chaos import checks
from tests.chaos.aftermath import Aftermath, Change, Completion, History, Listed, Order, Recorded, recorded_in
from tests.chaos.faults import KINDS
from tests.chaos.ledger import (
    MINUTE,
    PAUSED,
    Answer,
    Claim,
    Instant,
    Ledger,
    Moment,
    Request,
    Vote,
    draw_requests,
    minutes,
)
from tests.chaos.schedule import draw_faults

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
YES, NO = Vote("acme/checker1", "approve", "d1"), Vote("acme/checker2", "reject", "d2")
TRIAGE = Completion("a.triage.1", 100, NOON, 0)
ASKS = Request("acme", "k3", "10003", 20_000, 1), Request("acme", "k3", "19998", 21_000, 1)
TURN = Answer(100, NOON, ("c.assist.1", 2), 2)
LOWERED = Request("acme", "k4", "10004", 100, 1, claim=Claim("D-4", lowered=40))
NO_ADDRESS = Request("acme", "k5", "19999", 200, 1, claim=Claim("D-5"))
AGAIN = Request("acme", "k6", "10006", 200, 1, claim=Claim("D-5", follows=NO_ADDRESS))
FIRED, MISSED = Instant("acme", "plain", NOON), Instant("acme", "plain", NOON + MINUTE)
HELD, FILLED = Instant("acme", PAUSED, NOON), Instant("acme", "backfilled", NOON)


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
    add_disputes(ledger, after)
    add_schedules(ledger, after)
    return ledger, after


def add_run(after, id, state, votes=(), **history):
    after.runs[id] = Listed("acme", id, state)
    summaries = [None] * (state != "waiting")
    after.histories[id] = History("acme", {"acme"}, list(votes), [], state, summaries, **history)


def add_disputes(ledger, after):
    """Run d is lowered and refunded, and had two documents. Run u is undone, and n opens its dispute anew."""
    for request, id, state, sent in [
        (LOWERED, "d", "refunded", ["first", "second"]),
        (NO_ADDRESS, "u", "undone", ["only"]),
        (AGAIN, "n", "waiting", []),
    ]:
        ledger.requests.append(request)
        ledger.runs[request] = id
        add_run(after, id, state, [YES] * bool(sent), received=sent, used=sent[:1])
        if sent:
            ledger.documents[request], ledger.shown[request] = sent, sent[0]
            ledger.votes[id], ledger.choices[request] = [YES], ["approve"]
    after.at_waits.add("n")
    after.orders += [
        Order("acme", "d.refund.1", "refunds", "10004", "D-4", 40),
        Order("acme", "d.letter.1", "letters", "10004", "D-4", 40),
        Order("acme", "u.refund.1", "refunds", "19999", "D-5", 200, is_reversed=True),
    ]


def add_schedules(ledger, after):
    ledger.due, ledger.backfilled = {FIRED, MISSED, HELD}, {FILLED}
    after.skipped += [(MISSED, "missed"), (HELD, "paused")]
    add_run(after, "s", "completed", instant=FIRED)
    add_run(after, "b", "completed", instant=FILLED)


def order(at, **changes):
    return lambda ledger, after: after.orders.append(after.orders[at]._replace(**changes))


def fire(instant):
    return lambda ledger, after: add_run(after, "another", "completed", instant=instant)


def skip(*skipped):
    return lambda ledger, after: after.skipped.append(skipped)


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
        "is undone, and should be refunded": edit("runs", "d", state="undone"),
        "is refunded, and should be undone": edit("runs", "u", state="refunded"),
        "does not say that it waits": lambda ledger, after: after.at_waits.clear(),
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
    checks.events_are_used_once: {
        "'second' was acknowledged, and run d has no record": edit("histories", "d", received=["first"]),
        "has 'only' twice": edit("histories", "u", received=["only", "only"]),
        "run n has 'only' twice, or was never sent it": edit("histories", "n", received=["only"]),
        "used [], and": edit("histories", "d", used=[]),
        "used ['second'], and": edit("histories", "d", used=["second"]),
        "used ['only', 'only'], and": edit("histories", "u", used=["only", "only"]),
        "was shown 'second'": lambda ledger, after: ledger.shown.update({LOWERED: "second"}),
        "was shown None": lambda ledger, after: ledger.shown.clear(),
        "run n was shown 'only'": lambda ledger, after: ledger.shown.update({AGAIN: "only"}),
    },
    checks.refunds_match_approvals: {
        "0 refunds": lambda ledger, after: after.orders.pop(0),
        "2 refunds": order(0, key="d.refund.2"),
        "0 letters": lambda ledger, after: after.orders.pop(1),
        "undone, and the bank has 1 letters": order(1, key="u.letter.1"),
        "amount=100": edit("orders", 0, amount=100),
        "amount=101": edit("orders", 1, amount=101),
        "account='10005'": edit("orders", 0, account="10005"),
        "is refunded, and its refund was reversed": edit("orders", 0, is_reversed=True),
        "is undone, and its refund stands": edit("orders", 2, is_reversed=False),
        "run n, which nobody approved": order(0, key="n.refund.1"),
        "run d, which nobody approved": lambda ledger, after: ledger.choices.update({LOWERED: ["reject"]}),
        "globex's run d": order(0, tenant="globex"),
    },
    checks.schedules_fire_once: {
        "plain has 2 runs": fire(FIRED),
        "backfilled has 2 runs": fire(FILLED),
        "12:00 of acme's schedule plain has no run": lambda ledger, after: after.histories.pop("s"),
        "12:01 of acme's schedule plain has no run": lambda ledger, after: after.skipped.pop(0),
        "was backfilled, and has no run": lambda ledger, after: after.histories.pop("b"),
        "ran during a pause": fire(HELD),
        "skipped as missed": skip(MISSED, "missed"),
        "skipped as paused": skip(FIRED, "paused"),
        "is waiting": edit("histories", "s", replayed="waiting"),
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


def test_a_letter_that_faults_made_fail_for_good_calls_for_a_reversal():
    ledger, after = sound()
    ledger.given_up.add("d.letter.1")
    edit("runs", "d", state="undone")(ledger, after)
    del after.orders[1]
    [violation] = checks.refunds_match_approvals(ledger, after)
    assert "its refund stands" in violation and not list(checks.nothing_is_lost(ledger, after))


def test_a_period_holds_the_whole_minutes_at_both_its_ends():
    assert list(minutes(NOON, NOON + MINUTE)) == [NOON, NOON + MINUTE]
    assert list(minutes(NOON + MINUTE / 2, NOON + MINUTE * 1.9)) == [NOON + MINUTE]


def test_the_short_trial_has_every_kind_of_dispute():
    disputes = [it for it in draw_requests(1, 300) if it.claim]
    approved = [it for it in disputes if "approve" in dict(it.ballots).values() and it.claim.sends]
    assert {(it.account == "19999", bool(it.claim.lowered)) for it in approved} == set(
        product((0, 1), (0, 1))
    )
    assert {it.claim.sends[0].moment for it in approved} == set(Moment) - {Moment.AT_THE_END}
    assert {(0,), (0, 0), (0, 1)} <= {tuple(send.number for send in it.claim.sends) for it in approved}
    assert any(it.claim.follows for it in disputes)
    assert any("reject" in dict(it.ballots).values() for it in disputes)


def test_the_seed_decides_the_requests_and_the_faults():
    def draw(seed):
        return draw_requests(seed, 100), draw_faults(seed, 40, 100, list(KINDS))

    assert draw(1) == draw(1)
    assert all(one != other for one, other in zip(draw(1), draw(2), strict=True))


def test_every_kind_of_fault_comes_before_any_is_repeated():
    assert Counter(it.kind for it in draw_faults(7, len(KINDS), 100, list(KINDS))) == Counter(list(KINDS))
