"""The dev stack's own hosts archive with nobody's help, and the commands verify the result."""

import json
import subprocess
import sys
import time

import pytest

from foureyes import BlockingClient
from foureyes_local.dev_stack import DevStack

pytestmark = pytest.mark.slow


def test_the_dev_stack_archives_by_itself_and_the_commands_verify_one_history(tmp_path):
    def command(*words, **options):
        return subprocess.check_output([sys.executable, "-m", "foureyes_cli", *map(str, words)], **options)

    with DevStack(tmp_path / "dev", "foureyes_examples.benchmark") as stack:
        admin, second, maker, auditor = (
            BlockingClient(stack.address, stack.tokens[f"acme/{it}"])
            for it in ("admin", "admin2", "maker", "auditor")
        )
        with admin, second, maker, auditor:
            second.second(admin.set_rules({"archive_after": "100ms"}), reason="Agreed.")
            run_id, deadline = maker.submit("benchmark", {"n": 1}), time.monotonic() + 120
            output = maker.result(run_id).output
            while not (run := auditor.get_run(run_id)).archive:
                assert time.monotonic() < deadline, auditor.list_archives()
                time.sleep(0.1)
        assert run.output == output
        settings = {"FOUREYES_ADDRESS": stack.address, "FOUREYES_TOKEN": stack.tokens["acme/auditor"]}
        command("audit", "export", "--live", "-o", live := tmp_path / "live.zip", env=settings)
        key, place = stack.witness_key, stack.folder / "archives"
        verdict = json.loads(command("verify", live, "--key", key, "--archives", place, "--json"))
        assert (verdict["ok"], verdict["archives"], verdict["scope"]) == (True, 1, "tenant")
        assert b"with none missing" in command("verify", place / run.archive, "--key", key)
