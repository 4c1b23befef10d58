"""Requests that schemathesis makes from the document, valid and not.

For a longer run, set FUZZ_PHASES=coverage,fuzzing, FUZZ_EXAMPLES and FUZZ_SEED.
"""

import asyncio
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from foureyes import limits
from foureyes_api.routes import OPERATIONS
from tests.deploy.files import ROOT

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.fixture
def schemathesis(tmp_path):
    """In an environment of its own, since it needs an older jsonschema-rs than the product's."""
    venv.create(home := tmp_path / "venv", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--quiet", "--no-compile"]
    lock = ROOT / "requirements/schemathesis.lock"
    subprocess.run([*pip, "--no-deps", "--require-hashes", "--requirement", lock], check=True)
    return home / "bin/schemathesis"


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_no_request_gets_a_500_or_a_reply_that_is_off_its_schema(
    schemathesis, api, world, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "HTTP_WAIT_SECONDS", 0.01)
    names = await world.one_of_each() | {"workflow": "echo", "event": "paper", "reference": "case=18"}
    names |= {"tenant": "acme", "reason": "Because.", "since": "2026-01-01", "until": "2999-01-01"}
    token = await world.system.new_key("all", ["checker", "operator", "auditor", "unmask"], groups=["risk"])
    options = {
        "header": f"Authorization: Bearer {token}",
        "checks": CHECKS,
        "phases": os.environ.get("FUZZ_PHASES", "fuzzing"),
        "max-examples": os.environ.get("FUZZ_EXAMPLES", 12),
        "seed": os.environ.get("FUZZ_SEED", 1),
        "request-timeout": 90,
        "suppress-health-check": "all",
        "generation-database": "none",
        "generation-with-security-parameters": "false",
    }
    hooks = {
        "SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzz_hooks.py")),
        "REAL_NAMES": json.dumps(names),
    }
    command = [schemathesis, "run", f"{api}/openapi.json", "--no-shrink"]
    done = await asyncio.to_thread(
        subprocess.run,
        [*command, *(f"--{name}={value}" for name, value in options.items())],
        cwd=tmp_path,
        env=os.environ | hooks | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=850,
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert f"Tested: {len(OPERATIONS)}\n" in done.stdout
    assert any(it.principal == "all" for it in await world.system.log()), "No request got as far as an act."
