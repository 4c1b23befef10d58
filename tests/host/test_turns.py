from collections import Counter
from types import SimpleNamespace

from foureyes import limits
from foureyes_host.commit.fairness import Load, Pending, Waiting
from foureyes_host.queue.dispatcher import Dispatcher, Session


def waiting(size=0, puts_the_quiet_first=True, **counts):
    lines = Waiting(puts_the_quiet_first=puts_the_quiet_first)
    for tenant, count in counts.items():
        for number in range(count):
            lines.add(tenant, Pending((tenant, number), None, size))
    return lines


def tenants_in(turn):
    return Counter(it.command[0] for it in turn.pending)


def test_a_quiet_tenant_goes_first_and_alone_and_the_busy_one_then_has_small_batches():
    lines = waiting(busy=1_000)
    whole = len(lines.take(()).pending)
    lines.add("quiet", Pending(("quiet", 0), None, 0))
    first = lines.take(())
    assert (tenants_in(first), first.claims) == ({"quiet": 1}, 0)
    assert 0 < len(lines.take(()).pending) < whole


def test_a_quiet_tenant_does_not_share_its_batch_with_anothers_backlog():
    assert waiting(quiet=1).take({"busy"}).claims == 0
    assert waiting(busy=1).take({"busy"}).claims > 0


def test_a_stream_of_quiet_tenants_does_not_starve_a_busy_one():
    lines, served = waiting(busy=100), Counter()
    for number in range(20):
        lines.add(f"quiet{number}", Pending(("quiet", number), None, 0))
        served += tenants_in(lines.take(()))
    assert served["busy"] == 100


def test_busy_tenants_share_a_batch_equally():
    shares = tenants_in(waiting(one=5_000, other=500).take(()))
    assert shares["one"] == shares["other"]


def test_every_command_is_taken_once_and_in_its_tenants_order():
    counts = {f"t{number}": number % 7 * number % 50 + 1 for number in range(300)}
    lines, taken = waiting(limits.MIB, **counts), {}
    while lines.count:
        batch = lines.take(()).pending
        assert 0 < len(batch) <= 16
        for tenant, number in (it.command for it in batch):
            taken.setdefault(tenant, []).append(number)
    assert taken == {tenant: list(range(count)) for tenant, count in counts.items()}
    assert lines.size == 0


def test_where_nobody_is_waiting_on_an_answer_the_quiet_share_a_whole_batch():
    whole = len(waiting(busy=1_000).take(()).pending)
    turn = waiting(puts_the_quiet_first=False, busy=1_000, quiet=1).take(())
    assert tenants_in(turn) == {"quiet": 1, "busy": whole - 1}


def test_a_worker_gets_no_more_of_a_tenants_backlog_while_its_results_for_that_tenant_pile_up():
    dispatcher = Dispatcher()
    session = Session(SimpleNamespace(tenants=frozenset({"busy", "quiet"})), "w", print, credit=4)
    dispatcher.offer(session, frozenset({"q"}))
    dispatcher.note_ready([("q", "busy")])
    session.uncommitted["busy"] = 5
    assert not dispatcher.work.has_work()
    dispatcher.note_ready([("q", "quiet")])
    assert list(dispatcher.work.take_turns(1)) == [("q", "quiet")]
    session.uncommitted["busy"] = 3
    assert list(dispatcher.work.take_turns(1)) == [("q", "busy")]


def test_a_high_load_is_remembered_through_a_short_lull(monkeypatch):
    now = 100.0
    monkeypatch.setattr("foureyes_host.commit.fairness.time", SimpleNamespace(monotonic=lambda: now))
    load = Load()
    now += 1
    assert load.read() == (True, 1)
    with load.idle():
        now += 1
        assert load.read() == (True, 1)
        now += 10
        assert load.read() == (False, 10)
