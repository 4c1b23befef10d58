"""The commands of operators and administrators, against one dev stack."""

import json
import os

import httpx
import pytest

from tests.cli.shell import answer, assert_one_sentence, run, said, second, waiting_gate

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("stack")]

CLASSIFY = {"kind": "step", "name": "sort", "role": "triage", "skill": "classify", "sees": ["request"]}


def submit(account, options=""):
    text = f"Increase daily transfer limit for account {account} to $6,000."
    return answer(f"submit limit-change {options} --as acme/maker", text)["run_id"]


def limit_of(stack, account):
    return httpx.get(f"{stack.bank_url}/acme/accounts/{account}", trust_env=False).json()["daily_limit"]


def following(shown):
    """The last command that an output offers."""
    return shown.rpartition(" foureyes ")[2].strip()


def workflow_file(folder, name, *nodes):
    file = folder / f"{name}.json"
    file.write_text(json.dumps({"name": name, "owner": "payments-risk", "nodes": nodes}))
    return file


def test_nothing_starts_between_halt_and_unhalt(stack):
    assert_one_sentence(run("halt --reason Drill --as acme/maker"), 1, "operator")
    halted = said("halt --reason Drill --as acme/operator")
    assert answer("halt --skill classify --reason Audit --as acme/operator")["outcome"] == "stopped"
    run_id = submit(10001)
    assert {(it["skill"], it["reason"]) for it in answer("halts --as acme/maker")} == {
        (None, "Drill"),
        ("classify", "Audit"),
    }
    assert answer("halts --as globex/maker") == []

    assert "Audit" in said(following(halted).replace("''", "Over"))
    assert [it["attempts"] for it in answer(f"runs show {run_id} --as acme/maker")["steps"]] == [0]
    assert "No halt is on" in said("unhalt --skill classify --reason Over --as acme/operator")
    assert answer(f"runs watch {run_id} --as acme/maker")["stop_reason"] == "approved"
    assert limit_of(stack, 10001) == "6000.00"


def test_a_halt_of_a_misspelt_name_is_refused():
    done = run("halt --workflow limit-chnage --reason Drill --as globex/operator")
    assert_one_sentence(done, 1, "Nothing is halted.*'limit-chnage'")


def test_a_paused_run_takes_its_vote_and_applies_nothing_until_it_is_resumed(stack):
    gate = waiting_gate(10002)
    shown = said(f"runs pause {gate['run_id']} --reason Query --as acme/operator")
    vote = f"gates approve {gate['gate_id']} --digest {gate['digest']} --reason Fine --as acme/checker1"
    assert (answer(vote)["state"], limit_of(stack, 10002)) == ("paused", "5000.00")

    said(following(shown).replace("''", "Answered"), "--as", "acme/operator")
    assert answer(f"runs watch {gate['run_id']} --as acme/maker")["stop_reason"] == "approved"
    assert limit_of(stack, 10002) == "20000.00"
    assert_one_sentence(run(f"runs pause {gate['run_id']} --reason Late --as acme/operator"), 1, "finished")


def test_a_cancel_says_whether_it_came_in_time():
    waiting, applied = waiting_gate(10003)["run_id"], submit(10004, "--wait")
    cancelled = answer(f"runs cancel {waiting} --reason Withdrawn --as acme/operator")
    assert (cancelled["stop_reason"], cancelled["receipt"]["outcome"]) == ("cancelled", "stopped")
    assert "had been applied already" in said(f"runs cancel {applied} --reason Withdrawn --as acme/operator")


def test_a_rollback_restores_the_limit_once_a_checker_approves(stack):
    run_id = submit(10005, "--wait")
    rollback = answer(f"runs rollback {run_id} --reason Mistaken --as acme/operator")
    assert (rollback["state"], limit_of(stack, 10005)) == ("waiting", "6000.00")
    assert "Mistaken" in said(f"gates list --run {rollback['run_id']} --as acme/checker1")
    assert second(rollback, "acme/checker1")["stop_reason"] == "completed"
    assert limit_of(stack, 10005) == "5000.00"


def test_the_map_names_who_is_responsible_and_who_acted():
    planned = {
        it["decisions"]: it["responsible"] for it in answer("responsibility limit-change --as acme/maker")
    }
    assert planned.keys() >= {"triage", "execute", "approve", "apply", "gates"}
    gate = waiting_gate(10006)
    second(gate, "acme/checker2")
    rows = {it["decisions"]: it for it in answer(f"responsibility --run {gate['run_id']} --as acme/auditor")}
    assert {name: it["responsible"] for name, it in rows.items()} == planned
    assert (rows["gates"]["acted"], rows["apply"]["acted"]) == (["acme/checker2"], ["worker/apply"])
    assert "acme/maker" in said(f"responsibility --run {gate['run_id']} --as acme/auditor")
    assert_one_sentence(run("responsibility --as acme/maker"), 2, "--run")


def test_a_workflow_is_published_by_two_administrators_with_a_warning_of_an_unknown_skill(tmp_path):
    file = workflow_file(tmp_path, "misspelt", {**CLASSIFY, "skill": "clasify"})
    done = run(f"workflows publish {file} --as acme/admin")
    assert (done.returncode, "skill 'clasify'" in done.stderr) == (0, True)
    assert "misspelt" not in said("workflows list --as acme/admin")

    listing = following(done.stdout)
    assert "gates approve" not in said(listing, "--as", "acme/admin")
    said(following(said(listing, "--as", "acme/admin2")).replace("''", "Read"))
    [change] = [word for word in listing.split() if len(word) > 20]
    assert answer(f"runs watch {change} --as acme/admin")["stop_reason"] == "approved"
    assert "misspelt" in said("workflows list --as acme/admin")
    assert "acme/admin2" in said(f"responsibility --run {change} --as acme/auditor")


def test_rules_are_set_by_two_administrators_with_a_warning_of_an_unknown_skill(tmp_path):
    (tmp_path / "rules.yaml").write_text("planning: {gated: {set_limit: {quorum: 2}, setlimit: {}}}")
    done = run(f"rules set {tmp_path}/rules.yaml --json --as acme/admin")
    [warning] = done.stderr.splitlines()
    assert "'setlimit'" in warning
    assert answer("rules show --as acme/admin")["planning"]["gated"] == {}
    second(json.loads(done.stdout)["change"])
    assert answer("rules show --as acme/admin")["planning"]["gated"]["set_limit"]["quorum"] == 2


def test_a_rotated_key_keeps_its_scope_and_its_old_token_ends(stack):
    def holding(key):
        return {**os.environ, "FOUREYES_ADDRESS": stack.address, "FOUREYES_TOKEN": key["token"]}

    old = answer("keys create acme/night-shift --role operator --days 1 --as acme/admin")
    second(old["change"])
    new = answer("keys rotate", env=holding(old))
    me = answer("whoami", env=holding(new))
    assert (me["principal"], me["roles"], bool(me["expires_at"])) == ("acme/night-shift", ["operator"], True)
    assert_one_sentence(run("whoami", env=holding(old)), 1, "key")


def test_two_operators_override_a_blocked_step_and_the_summary_names_them(tmp_path):
    file = workflow_file(tmp_path, "blocking", {**CLASSIFY, "sees": ["request", "request"]})
    second(answer(f"workflows publish {file} --as acme/admin")[0]["change"])
    blocked = answer("submit blocking Hello --wait --as acme/maker")
    [step] = blocked["steps"]
    override = f"runs override {step['id']} --reason Sorted --as acme/operator --output"
    assert_one_sentence(run(override, "other"), 2, "not valid JSON")

    shown = said(override, '{"category": "other", "in_scope": false}')
    assert answer(f"runs show {blocked['run_id']} --as acme/maker")["state"] == "blocked"
    said(following(said(following(shown), "--as", "acme/operator2")).replace("''", "Agreed"))
    assert answer(f"runs watch {blocked['run_id']} --as acme/maker")["output"]["category"] == "other"

    last = {}
    while last.get("event_type") != "run.summarized":
        last = json.loads(said(f"audit show {blocked['run_id']} --json --as acme/auditor").splitlines()[-1])
    summary = last["payload"]
    assert (summary["category"], summary["triaged_by"]) == ("other", "acme/operator")
    assert summary["overrides"] == [
        {"step": step["id"], "by": "acme/operator", "seconded_by": ["acme/operator2"]}
    ]


def test_a_limit_for_a_name_that_no_key_has_is_warned_of(tmp_path):
    file = tmp_path / "rules.yaml"
    file.write_text("limits: {people: {acme/chekcer: [{amount: 5, currency: USD}]}}")
    assert "no key has 'acme/chekcer'" in run(f"rules set {file} --as acme/admin").stderr
