"""A host keeps no state: it can be killed, and another can serve the same database."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.evidence import assert_taken_over, pid_of, select
from tests.e2e.rig import request_for

pytestmark = pytest.mark.slow


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor()
    yield pool
    pool.shutdown(wait=False)  # a call that never returns must fail its test, not hang it


@pytest.mark.parametrize(("point", "step"), [("execute", "plan"), ("after write", "apply")])
def test_workers_and_a_waiting_client_go_on_after_the_host_is_killed(rig, account, threads, point, step):
    """Pitfall R5: restart the host. The held step goes on while there is no host to hear of it."""
    hold, before = rig.holds.at(point, account), dict(rig.stack.pids)
    run_id = rig.submit(account)
    waiting = threads.submit(rig.client("maker").result, run_id)
    hold.wait()
    assert not select(rig.records(run_id), "step.completed", step)
    rig.kill(before["host"])
    hold.release()

    assert waiting.result(60).stop_reason == "approved"
    records = rig.applied_once(run_id, account)
    assert len(rig.bank.writes[account]) == 1
    work = [*select(records, "step.completed"), *select(records, "run.summarized")]
    assert list(map(pid_of, work)) == [
        before[it] for it in ("triage", "execute", "approve", "apply", "audit")
    ]
    rig.recover()
    assert [name for name, pid in rig.stack.pids.items() if pid != before[name]] == ["host"]


def test_two_hosts_make_one_run_of_one_key_and_count_each_others_votes(rig, threads):
    addresses = [rig.stack.address, rig.second_host()[0]]
    makers = [rig.client("maker", address) for address in addresses]
    checkers = [rig.client(f"checker{n}", address) for n, address in enumerate(addresses, 1)]
    accounts = [rig.new_account() for _ in range(6)]
    texts = [request_for(account, 50_000) for account in accounts]

    run_ids, again = threads.map(lambda it: it.submit_many("limit-change", texts, key=accounts[0]), makers)
    assert run_ids == again
    assert [makers[1].wait(run_id).state for run_id in run_ids] == ["waiting"] * 6
    votes = [
        threads.submit(checker.vote, gate.gate_id, "approve", digest=gate.digest, reason="Confirmed.")
        for run_id in run_ids
        for gate in makers[1].list_gates(run_id)
        for checker in checkers
    ]
    assert len([vote.result(60) for vote in votes]) == 12

    for run_id, account in zip(run_ids, accounts, strict=True):
        assert makers[1].result(run_id).stop_reason == "approved"
        [closed] = select(rig.applied_once(run_id, account, 50_000), "gate.closed")
        assert sorted(closed.data["approvers"]) == ["acme/checker1", "acme/checker2"]


def test_a_host_finishes_a_run_that_a_dead_host_began(rig, account):
    address, host = rig.second_host()
    stranded = rig.replica("triage", address)
    hold = rig.holds.at("triage", account)
    # A host gives a new step to a worker of its own, if it has one with room.
    run_id = rig.client("maker", address).submit("limit-change", request_for(account))
    hold.wait()
    rig.kill(host)

    assert_taken_over(rig.applied_once(run_id, account), "triage", stranded)
