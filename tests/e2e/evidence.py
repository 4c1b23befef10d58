"""What happened, as the records and the bank's own file tell it."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal


def bank_changes(stack, account=None):
    """Every change in the bank's SQLite file, or those of one account, oldest first."""
    with closing(sqlite3.connect(stack.folder / "bank.sqlite")) as books:
        changes = [
            json.loads(change) for (change,) in books.execute("SELECT change FROM changes ORDER BY id")
        ]
    return [change for change in changes if account in (None, change["account"])]


def limits_set(stack, account):
    return [Decimal(change["new"]["amount"]) for change in bank_changes(stack, account)]


def step_of(record):
    return record.data["step"].split(".")[1] if "step" in record.data else None


def select(records, event_type, step=None):
    return [each for each in records if each.event_type == event_type and step in (None, step_of(each))]


def pid_of(record):
    """A worker is named `machine:pid:suffix`."""
    return int(record.fields["worker"].split(":")[-2])


def assert_taken_over(records, step, victim):
    """The victim's attempt lost its lease, and a later one, in another process, completed the step."""
    first, retry = select(records, "step.claimed", step)[0], select(records, "step.retried", step)[0]
    [done] = select(records, "step.completed", step)
    assert pid_of(first) == pid_of(retry) == victim != pid_of(done)
    assert retry.data["cause"] == "lease_expired"
    assert done.data["attempt"] > first.data["attempt"]
