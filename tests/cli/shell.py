"""Runs the `foureyes` command as a user does."""

import json
import re
import shlex
import sys

from tests.cli import forking

COMMAND = [sys.executable, "-m", "foureyes_cli"]


def run(line, *more, **options):
    return forking.run([*COMMAND, *shlex.split(line), *more], **options)


def said(line, *more, **options):
    done = run(line, *more, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def answer(line, *more, **options):
    return json.loads(said(line, *more, "--json", **options))


def assert_one_sentence(done, status, cause):
    assert (done.returncode, done.stdout) == (status, "")
    assert len(done.stderr.splitlines()) == 1
    assert re.search(cause, done.stderr), done.stderr


def waiting_gate(account):
    text = f"Increase daily transfer limit for account {account} to $20,000."
    submitted = answer("submit limit-change --wait --as acme/maker", text)
    assert submitted["state"] == "waiting"
    [gate] = answer(f"gates list --run {submitted['run_id']} --as acme/checker1")
    return gate


def second(change, identity="acme/admin2"):
    """Agree to a change, and give its finished run."""
    [gate] = answer(f"gates list --run {change['run_id']} --as {identity}")
    said(f"gates approve {gate['gate_id']} --digest {gate['digest']} --reason Agreed --as {identity}")
    return answer(f"runs watch {change['run_id']} --as {identity}")
