"""The whole flow with a model on triage, execute and approve."""

import json

import pytest

from tests.e2e.evidence import bank_changes, select, step_of
from tests.e2e.outside import review
from tests.e2e.rig import LIMIT, request_for
from tests.support.scripted_model import USAGE, calls, fails, says

pytestmark = pytest.mark.slow


def plan(account, step, limit=LIMIT):
    new = {"amount": str(limit), "currency": "USD"}
    return says({"steps": [step], "risks": [], "account": account, "new": new})


def test_every_model_call_and_tool_call_is_recorded(rig, account):
    asked_before = len(rig.model.requests)
    records = rig.applied_once(rig.submit(account), account)

    kinds = ("model.called", "tool.started", "tool.finished")
    assert [
        (step_of(it), it.data["outcome"] if it.event_type == "model.called" else it.event_type)
        for it in records
        if it.event_type in kinds
    ] == [
        ("triage", "tool.started"),
        ("triage", "tool.finished"),
        ("triage", "answered"),
        ("plan", "tool.started"),
        ("plan", "tool.finished"),
        ("plan", "tool_calls"),
        ("plan", "tool.started"),
        ("plan", "tool.finished"),
        ("plan", "answered"),
        ("review", "answered"),
    ]
    received = [it for it in rig.model.requests[asked_before:] if account in it.messages[1]["content"]]
    for record, request in zip(select(records, "model.called"), received, strict=True):
        assert record.payload["messages"][0]["content"] == request.system
        assert (record.data["model"], record.data["prompt_tokens"]) == ("scripted", USAGE["prompt_tokens"])
    assert "5000.00" in received[2].messages[-1]["content"], "the model was not told what the bank said"


def test_a_requested_change_goes_back_and_only_the_new_plan_runs(rig, account):
    rig.answers.script("execute", account, plan(account, "Set it."), plan(account, "Phone, then set it."))
    rig.answers.script("approve", account, review("request_changes", "Too thin.", ["Phone the customer."]))
    records = rig.applied_once(rig.submit(account), account)

    first, second = select(records, "step.completed", "review")
    assert (first.data["choice"], second.data["choice"]) == ("request_changes", "approve")
    assert (
        select(records, "effect.started")[0].data["digest"] == second.data["digest"] != first.data["digest"]
    )
    prompts = [it.payload["messages"][1]["content"] for it in select(records, "model.called", "plan")]
    assert ["Phone the customer." in prompt for prompt in prompts] == [False, True]
    assert select(records, "run.summarized")[0].payload["plan"]["steps"] == ["Phone, then set it."]


def test_invalid_output_is_a_dead_letter_that_a_redrive_recovers(rig, account):
    bad = [says("APPROVED"), says({"decision": "approve"}), review("yes")]
    rig.answers.script("approve", account, *bad)
    run_id, operator = rig.submit(account), rig.client("operator")

    assert operator.wait(run_id).state == "blocked"
    records = rig.records(run_id)
    assert [it.data["outcome"] for it in select(records, "model.called", "review")] == ["invalid"] * 3
    assert not select(records, "gate.opened")
    assert not bank_changes(rig, account)
    [letter] = [it for it in operator.list_dead_letters() if it.run_id == run_id]
    assert "no usable answer" in letter.error

    operator.redrive(letter.id)
    records = rig.applied_once(run_id, account)
    assert [it.principal for it in select(records, "step.redriven", "review")] == ["acme/operator"]
    assert letter.id not in [it.id for it in operator.list_dead_letters()]


def test_logs_are_json_and_hold_no_request_text_or_model_output(rig, account):
    # Failures are what gets logged, so each role meets some that quote business data.
    rig.answers.script("triage", account, fails(500, "Overloaded by Ocelot."))
    rig.answers.script(
        "execute",
        account,
        calls("lookup_account", '{"account": "Narwhal'),
        says({"steps": "Pangolin"}),
        plan(account, "Ask Axolotl."),
    )
    rig.answers.script("approve", account, *[review("Capybara")] * 3, review("approve", "Says Wombat."))
    text = f"{request_for(account)}\n\nKind regards,\nZoe Quillfeather"
    run_id, operator = rig.client("maker").submit("limit-change", text), rig.client("operator")
    assert operator.wait(run_id).state == "blocked"
    operator.redrive(next(it.id for it in operator.list_dead_letters() if it.run_id == run_id))
    payloads = b"".join(it.body for it in rig.applied_once(run_id, account)).decode()

    logs = rig.logs()
    assert logs.keys() >= {"host", "triage", "execute", "approve", "apply", "audit", "bank"}
    assert run_id in logs["triage"] and run_id in logs["approve"], "the failures were not logged"
    words = ["Ocelot", "Narwhal", "Pangolin", "Axolotl", "Capybara", "Wombat"]
    for word in ["Quillfeather", "daily transfer limit", f"account {account}", *words]:
        assert word in payloads
        assert [name for name, log in logs.items() if word in log] == []
    del logs["bank"]  # it stands for someone else's system, and announces its address in prose
    for name, log in logs.items():
        assert log
        assert [line for line in log.splitlines() if not is_json_event(line)] == [], name


def is_json_event(line):
    try:
        return {"event", "level", "ts"} <= json.loads(line).keys()
    except ValueError:
        return False
