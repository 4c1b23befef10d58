"""The harness as a program: a short trial passes, and one with a safeguard switched off does not."""

import os
import re
import subprocess
import sys

import pytest

from tests.chaos import checks
from tests.chaos.faults import KINDS
from tests.e2e.rig import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(480)]


@pytest.fixture
def trial(tmp_path):
    def run(arguments):
        command = [sys.executable, "-m", "tests.chaos", "--minutes", "5", *arguments.split()]
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        print(done.stdout, done.stderr)
        return done.returncode, done.stdout

    return run


def failed(report):
    return {check for check, claim in checks.CHECKS.items() if f"FAILED  {claim}" in report}


def count(report, label):
    return int(re.search(rf"([\d,]+)  {label}", report)[1].replace(",", ""))


def test_every_kind_of_fault_bites_and_breaks_no_guarantee(trial):
    status, report = trial(f"--seed 1 --requests 300 --rate 10 --faults {len(KINDS)}")

    assert (status, failed(report)) == (0, set())
    scheduled = int(re.search(r"Schedules: ([1-9]\d*) runs", report)[1])
    assert "300 acknowledged of 300" in report and f"{300 + scheduled:,} runs replayed" in report
    assert [kind for kind in KINDS if count(report, f"{kind} ") != 1] == []
    for bite in ("steps retried after an error", "of those, finished", "reports refused", "lookups"):
        assert count(report, bite) > 0
    assert re.search("Agents: [1-9][0-9]* actions approved and [1-9]", report)
    for case in ("lowered", "before their run", "sent again", "of them reversed", "in backfills"):
        assert re.search(rf" [1-9]\d* {case}", report)


def test_it_notices_a_host_that_hears_a_worker_whose_lease_has_passed_on(trial):
    status, report = trial(
        "--requests 40 --rate 10 --faults 4 --only freeze-worker --no-agents --no-cases "
        "--entry tests.chaos.without_fencing"
    )

    assert status == 1
    assert checks.only_the_lease_holder_is_heard in failed(report)
    assert "took its output from an attempt that had lost its lease" in report


def test_it_notices_an_effect_whose_key_changes_and_a_model_call_that_is_made_again(trial):
    status, report = trial(
        "--requests 40 --faults 8 --only bank-500-after-commit --no-cases "
        "--entry tests.chaos.without_idempotency"
    )

    assert status == 1
    assert checks.changes_are_applied_once in failed(report)
    # A repeat is applied again, or is refused by the bank, which makes the run deny a change that it made.
    assert re.search("the bank applied (it . times|run .*, which says that it is stale)", report)
    assert checks.model_calls_are_made_once in failed(report)


def test_it_notices_a_worker_that_reads_a_plan_as_other_than_it_was_approved(trial):
    status, report = trial(
        "--requests 99 --rate 9 --faults 1 --only redeploy-changed-type --no-agents --no-cases "
        "--entry tests.chaos.without_plan_check"
    )

    assert status == 1
    assert checks.changes_are_applied_once in failed(report)
    assert "and the bank set 999999" in report
