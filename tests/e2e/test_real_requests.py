"""Text as people write it, sent with the real command to the rule-based roles."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from foureyes.client.blocking import BlockingClient
from foureyes_local.dev_stack import DevStack
from tests.e2e.evidence import bank_changes, limits_set

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# Model-labelled: the text, the limit that it asks for, and the checkers that this needs.
REWORDINGS = [
    ("Please raise the daily limit on account {} to $7,500.", 7_500, 0),
    ("Lower the transfer limit for acct {} to 1,200 dollars", 1_200, 0),
    ("Can you set account {}'s daily transfer limit to 10k?", 10_000, 0),
    ("I'd like the daily limit on account {} increased to USD 9,999.50, thanks.", 9_999.5, 0),
    ("Account {}: new daily transfer limit of $12,000 please", 12_000, 1),
    ("Change the limit on account #{} from $5,000 to $25,000.", 25_000, 1),
    ("We need the daily transfer cap for account {} lifted to twenty thousand dollars.", 20_000, 1),
    ("bump the daily limit for account {} to $15k", 15_000, 1),
    ("Hello,\n\nCould you increase the limit on account {} to $40,000?\n\nThanks,\nSam", 40_000, 2),
    ("For account number {}, please update the daily transfer limit to 100,000 USD.", 100_000, 2),
    ("RAISE DAILY LIMIT ON ACCOUNT {} TO $250,000", 250_000, 2),
    ("The customer wants the daily limit of account {} raised to $30,000.", 30_000, 2),
]


@pytest.fixture(scope="module")
def stack():
    with DevStack(None) as running:
        yield running


def submit_batch(stack, file):
    command = [Path(sys.executable).with_name("foureyes"), "submit", "limit-change"]
    command += ["--batch", file, "--column", "text", "--wait", "--json"]
    identity = {"FOUREYES_ADDRESS": stack.address, "FOUREYES_TOKEN": stack.tokens["acme/maker"]}
    done = subprocess.run(command, env=os.environ | identity, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def sign_in(stack, name):
    return BlockingClient(stack.address, stack.tokens[f"acme/{name}"])


def test_no_banking77_question_changes_an_account(outside_data, stack):
    file = outside_data / "banking77" / "test.csv"
    with file.open(newline="", encoding="utf-8") as rows:
        texts = [row["text"] for row in csv.DictReader(rows)]
    before = bank_changes(stack)

    runs = submit_batch(stack, file)

    assert [run["stop_reason"] for run in runs] == ["out_of_scope"] * 3_080
    assert bank_changes(stack) == before
    with sign_in(stack, "auditor") as auditor:
        records = auditor.records(*(run["run_id"] for run in runs))
        assert [it.payload for it in records if it.event_type == "run.submitted"] == texts


def test_ordinary_rewordings_set_the_limit_that_they_ask_for(stack, tmp_path):
    cases = dict(zip(map(str, range(13_000, 14_000)), REWORDINGS, strict=False))
    file = tmp_path / "requests.csv"
    with file.open("w", newline="", encoding="utf-8") as rows:
        csv.writer(rows).writerows(
            [["text"], *([case[0].format(account)] for account, case in cases.items())]
        )

    runs = submit_batch(stack, file)

    expected = ["waiting" if quorum else "approved" for _, _, quorum in REWORDINGS]
    assert [run["stop_reason"] or run["state"] for run in runs] == expected
    with sign_in(stack, "checker1") as first, sign_in(stack, "checker2") as second:
        for run, (account, (_, limit, quorum)) in zip(runs, cases.items(), strict=True):
            for checker in [first, second][:quorum]:
                [gate] = checker.list_gates(run["run_id"])
                assert not bank_changes(stack, account)
                checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="Confirmed.")
            assert first.wait(run["run_id"]).stop_reason == "approved"
            assert limits_set(stack, account) == [limit]
    assert len(bank_changes(stack)) == len(cases)
