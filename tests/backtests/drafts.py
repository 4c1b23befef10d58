"""Drafts to try, and how a test reads what came of them."""

import json

from foureyes import App, Definition
from foureyes_examples import limit_change

REPORT = {
    **dict.fromkeys(("since", "until", "sample", "noise")),
    **dict.fromkeys(("seed", "found", "runs", "same", "changed_runs"), 0),
    **{name: {} for name in ("differences", "causes", "endings_before", "endings_after")},
    "workflow": "echo",
    "version": "0" * 64,
    "made_at": "2026-01-31T17:00:00Z",
    "model": {"models": [], "calls": 0, "recorded_calls": 0, "tokens": 0, "cost": {}},
    "changed": [],
    "apart": [],
}
"""Of no runs."""


def draft_of(*flows, skills, edits=()):
    """An app with these workflows, in whose definitions each of some texts is replaced by another."""
    app = App()
    app.skills += skills
    for flow in flows:
        text = flow.definition().canonical().decode()
        for old, new in dict(edits).items():
            assert old in text
            text = text.replace(old, new)
        app.add_workflow(Definition.from_data(json.loads(text)))
    return app


def limit_draft(edits=()):
    return draft_of(limit_change.flow, skills=limit_change.app.skills, edits=edits)


def free_up_to(amount):
    """The sample, with another threshold for changes that need nobody."""
    return limit_draft({'"10000.00"': f'"{amount}.00"'})


def request(number, amount):
    return f"Set the daily transfer limit for account {10_000 + number} to ${amount:,}."


def changes(report):
    return {it.run_id: " ".join(it.differences) for it in report.changed}


def apart(report):
    return {it.run_id: it.cause for it in report.apart}
