"""Which samples and workers the dev stack and the demo start."""

import socket

import pytest

from foureyes import BlockingClient
from foureyes_cli.commands import demo, demo_story
from foureyes_local.dev_stack import DevStack

pytestmark = pytest.mark.slow

FIVE = ["triage", "execute", "approve", "apply", "audit"]


@pytest.fixture(autouse=True)
def a_model_that_is_never_asked(monkeypatch):
    monkeypatch.setenv("FOUREYES_MODEL", "unused")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("FOUREYES_MODEL_BASE_URL", f"http://127.0.0.1:{silent.getsockname()[1]}/v1")
        yield


def started(stack):
    with BlockingClient(stack.address, stack.tokens["acme/admin"]) as admin:
        return sorted(stack.worker_tokens), {workflow.name for workflow in admin.list_workflows()}


def test_the_dev_stack_has_every_sample_and_with_a_model_a_planner():
    with DevStack(None) as stack:
        workers, workflows = started(stack)
    assert workers == sorted([*FIVE, "plan"])
    assert workflows >= {"limit-change", "reconcile", "assistant", "dispute"}


def test_the_demo_has_five_workers_even_with_a_model(monkeypatch):
    seen = []
    monkeypatch.setattr(demo, "interrupt_once", lambda: None)
    monkeypatch.setattr(demo_story, "tell", lambda stack: seen.append(started(stack)))
    demo.demo()
    assert seen == [(sorted(FIVE), {"limit-change"})]
