"""The `foureyes` command, run as a user runs it, against one dev stack."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version
from socket import socket

import pytest

from tests.cli.shell import COMMAND, answer, assert_one_sentence, run, said, second, waiting_gate

pytestmark = pytest.mark.slow

SAMPLES = "foureyes_examples.limit_change"


def test_an_approver_sees_the_whole_plan_and_a_command_that_works(stack):
    gate = waiting_gate(10001)
    shown = said(f"gates list --run {gate['run_id']} --as acme/checker1", env={**os.environ, "COLUMNS": "40"})
    for part in (gate["request"], gate["digest"], "20000.00 USD", "0 of 1", *gate["subject"]["risks"]):
        assert part in shown

    own = run(f"gates approve {gate['gate_id']} --digest {gate['digest']} --reason mine --as acme/maker")
    assert_one_sentence(own, 1, "requester")
    assert "gates approve" not in said(f"gates list --run {gate['run_id']} --as acme/maker")
    command = shown.partition("    foureyes ")[2]
    assert_one_sentence(run(command), 1, "needs a reason")
    assert "recorded" in said(command.replace("''", "fine"))

    finished = answer(f"runs watch {gate['run_id']} --as acme/maker")
    assert finished["stop_reason"] == "approved"
    assert all({"id", "name", "state", "attempts"} <= step.keys() for step in finished["steps"])
    lines = said(f"audit show {gate['run_id']} --json --as acme/auditor").splitlines()
    records = [json.loads(line) for line in lines]
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    assert records[0]["payload"] == gate["request"]


def test_a_rejected_run_is_reported_with_status_0(stack):
    gate = waiting_gate(10002)
    vote = f"gates reject {gate['gate_id']} --digest {gate['digest']} --reason no --as acme/checker2"
    assert answer(vote)["stop_reason"] == "rejected"
    assert gate["run_id"] in said("runs list --stop-reason rejected --state finished --as acme/maker")


def test_a_batch_keeps_row_order_and_is_safe_to_repeat(stack, tmp_path):
    (tmp_path / "rows.csv").write_text("text\n" + "".join(f"Where is card {n}, please?\n" for n in range(40)))
    line = f"submit limit-change --batch {tmp_path}/rows.csv --column text --key B --as globex/maker"
    runs = answer(line, "--wait")
    assert [each["key"] for each in runs] == [f"B:{n}" for n in range(1, 41)]
    assert {(each["stop_reason"], each["output"]["in_scope"]) for each in runs} == {("out_of_scope", False)}
    assert [each["run_id"] for each in answer(line)] == [each["run_id"] for each in runs]
    assert answer("runs show --key B:3 --as globex/maker")["input"] == "Where is card 2, please?"

    (tmp_path / "rows.csv").write_text("text\nWhere is card 0, please?\nSomething else\n")
    assert_one_sentence(run(line), 1, "Line 3: .* 1 of 2 rows")


def test_a_batch_with_a_bad_row_submits_nothing(stack, tmp_path):
    (tmp_path / "rows.csv").write_text("id,text\n1,Hello\n2,\n")
    line = f"submit limit-change --batch {tmp_path}/rows.csv --column text --key C --as acme/maker"
    assert_one_sentence(run(line), 1, "line 3")
    assert run("runs show --key C:1 --as acme/maker").returncode == 1


def test_other_peoples_text_is_shown_as_text(stack):
    text = "[red]hi[/bold] :smile: \x1b[2J \u202e \x9b\rx\noutput: forged"
    colour = {**os.environ, "FORCE_COLOR": "1"}
    shown = said("submit limit-change --key T --as acme/maker", text, env=colour)
    assert r"[red]hi[/bold] :smile: \x1b[2J \u202e \x9b\rx" in shown
    assert "| output: forged" in re.sub(r"\x1b\[[0-9;]*m", "", shown)
    raw = said("runs show --key T --json --as acme/maker")
    assert raw.isascii()
    assert json.loads(raw)["input"] == text


def test_common_options_work_before_the_command_and_the_folder_is_found_from_below(stack, tmp_path):
    (tmp_path / ".foureyes").symlink_to(stack.folder)
    (tmp_path / "deep").mkdir()
    environment = {**os.environ, "FOUREYES_DEV_DIR": ""}
    shown = said("--json --as=acme/checker3 whoami", cwd=tmp_path / "deep", env=environment)
    assert json.loads(shown)["groups"] == ["risk"]


def test_a_misspelt_group_is_warned_of_to_the_proposer_and_the_seconder(stack, tmp_path):
    create = "keys create acme/zoe --role checker --group risk --group risc --as acme/admin"
    for command in (f"{create} --token-file {tmp_path / 'token'}", "gates list --as acme/admin2"):
        told = said(command)
        assert "uses the group 'risc'" in told and "uses the group 'risk'" not in told


def test_a_new_key_works_from_its_file_until_it_is_revoked(stack, tmp_path):
    file = tmp_path / "token"
    create = f"keys create acme/alice --role checker --group risk --token-file {file} --as acme/admin"
    key = answer(create)
    assert (key["token"], file.stat().st_mode & 0o777) == (None, 0o600)
    assert_one_sentence(run(create), 1, "exists")

    environment = {**os.environ, "FOUREYES_ADDRESS": stack.address, "FOUREYES_TOKEN_FILE": str(file)}
    assert run("whoami", env=environment).returncode == 1
    second(key["change"])
    assert "acme/alice" in said("whoami", env=environment)
    said(f"keys revoke {key['key_id']} --as acme/admin")
    [listed] = [each for each in answer("keys list --as acme/admin") if each["principal"] == "acme/alice"]
    assert listed["revoked_at"]


def test_the_version_that_is_validated_is_the_one_that_is_published(stack):
    [valid] = answer(f"workflows validate --app {SAMPLES}")
    [published] = answer(f"workflows publish --app {SAMPLES} --as acme/admin")
    assert published["version"] == valid["version"]
    assert valid["version"] in said("workflows show limit-change --as acme/admin")


def test_the_log_is_read_from_a_position_or_from_its_end(stack):
    def positions(options):
        lines = said(f"audit tail {options} --json --as acme/auditor").splitlines()
        return [json.loads(line)["position"] for line in lines]

    assert positions("--from 2 --limit 3 --follow") == [2, 3, 4]
    first, last = positions("--limit 2")
    assert last == first + 1 > 4


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("submit nothing hello --as acme/maker", 1, "no workflow"),
        ("submit limit-change ' ' --as acme/maker", 1, "empty"),
        ("submit limit-change --input '{oops' --as acme/maker", 2, "--input is not valid JSON"),
        ("submit limit-change '\udcff' --as acme/maker", 2, "Argument 3 is not valid UTF-8"),
        ("submit limit-change --as acme/maker", 2, "exactly one way"),
        ("submit limit-change --batch absent.csv --column text --as acme/maker", 1, "absent.csv .* No such"),
        ("dead-letters redrive nothing --as acme/operator", 1, "no dead letter"),
        ("runs list --as acme/nobody", 1, "no identity .* acme/maker"),
        ("runs list --as acme/maker --dir absent", 1, "foureyes dev"),
        ("runs list", 1, "FOUREYES_TOKEN"),
        ("runs list --limit none", 2, "--limit.*foureyes runs list --help"),
        ("worker --role triage", 2, "--app"),
        ("migrate", 2, "FOUREYES_DATABASE_URL"),
    ],
)
def test_an_error_is_one_sentence_that_names_the_cause(stack, line, status, cause):
    assert_one_sentence(run(line), status, cause)


def test_a_host_that_is_down_is_named(stack):
    with closing(socket()) as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert_one_sentence(run(f"runs list --as acme/maker --address {address}"), 1, address)


def test_a_closed_pipe_gives_no_traceback(stack):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "audit", "tail", "--as", "acme/auditor"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "The output was closed before all of it was written.\n")


def test_ctrl_c_gives_no_traceback(stack):
    command = [*COMMAND, "audit", "tail", "--follow", "--as", "acme/auditor"]
    # A shell starts its background jobs with SIGINT ignored, and a child would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as tail:
        signal.signal(signal.SIGINT, previous)
        tail.stdout.readline()
        tail.send_signal(signal.SIGINT)
        assert (tail.communicate()[1], tail.returncode) == ("Interrupted.\n", 1)


def test_client_commands_import_nothing_slow(stack):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", *arguments]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip().partition(".")[0] for line in report.splitlines()}

    slow = {"pydantic", "structlog", "httpx", "rich", "asyncpg", "openai", "autogen_core", "autogen_ext"}
    slow |= {"foureyes_host", "foureyes_workers", "foureyes_agents", "foureyes_examples"}
    used = imported("-m", "foureyes_cli", "submit", "limit-change", "Hello", "--json", "--as", "acme/maker")
    assert "grpc" in used
    assert used & slow == set()


def test_the_version_is_the_distributions():
    assert said("--version") == f"foureyes {version('foureyes')}\n"


def test_the_demo_tells_the_whole_story_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "tmp").mkdir()
    shown = said("demo", cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path / "tmp")})
    for part in ("Rule-based", "vote.refused", "acme/checker2 approves", "exactly once", "run.summarized"):
        assert part in shown
    assert shown.index("run.summarized") < shown.index("Verified.") < shown.index("The copy does not verify.")
    forgery = shown.partition("approvals that no checker made")[2]
    for part in (
        "was not started, because acme/checker1 did not sign",
        "still 50000.00",
        "rule 'signature' fails",
    ):
        assert part in forgery
    assert [path.name for path in tmp_path.rglob("*")] == ["tmp"]
    pids = re.findall(r"\d+", re.search("Processes: .*", shown)[0])
    assert len(set(pids)) == 7
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def test_a_cancel_prints_how_the_run_ended(stack):
    run_id = waiting_gate(10090)["run_id"]
    assert_one_sentence(run(f"runs cancel {run_id} --reason no --as acme/maker"), 1, "operator")
    assert answer(f"runs cancel {run_id} --reason Withdrawn --as acme/operator")["stop_reason"] == "cancelled"


def test_planning_with_no_model_says_that_it_needs_one(stack):
    assert_one_sentence(run("plan 'Raise a limit' --as acme/maker"), 1, "Planning needs a model")
