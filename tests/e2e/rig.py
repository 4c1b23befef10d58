"""A dev stack for tests to break: limit-change, a scripted model, and the real bank behind a proxy."""

import itertools
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from foureyes.client.blocking import BlockingClient
from foureyes_local import ports
from foureyes_local.dev_stack import DevStack
from tests.e2e.evidence import limits_set, pid_of, select
from tests.e2e.outside import Answers, BankProxy, Holds
from tests.support.blocking import until
from tests.support.ports import free_port
from tests.support.scripted_model import ScriptedModel

ROOT = Path(__file__).parents[2]
LIMIT = 8_000
"""Needs the approver agent, and no checker."""


def request_for(account, limit=LIMIT):
    return f"Increase daily transfer limit for account {account} to ${limit:,}."


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.holds = Holds()
        self.answers = Answers(self.holds)
        self.reports = []
        """What the dev stack said of deaths and restarts."""
        self._accounts = itertools.count(10_000)
        self._clients = {}
        self._extras = {}
        self._ended = set()
        self._stall_file = folder / "stall"

    def __enter__(self):
        with ExitStack() as exits:
            port, token = free_port(), {"SAMPLE_BANK_TOKEN": "the-apply-worker-alone"}
            arguments = ["--port", str(port), "--database", self.folder / "bank.sqlite"]
            exits.callback(_end, self._spawn("bank", ["foureyes_examples.bank", *arguments], token))
            self.bank = exits.enter_context(BankProxy(port, self.holds))
            self.model = exits.enter_context(ScriptedModel(respond=self.answers))
            self._env = {
                "FOUREYES_LEASE_SECONDS": "2",
                "SAMPLE_BANK_URL": self.bank.url,
                "E2E_STALL_FILE": str(self._stall_file),
                "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
                **self.model.environment(),
                **token,
            }
            stack = DevStack(None, "tests.e2e.stalling_app", env=self._env, report=self.reports.append)
            self.stack = exits.enter_context(stack)
            until(lambda: ports.http_is_serving(port))
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self.end_extras()
        self._exits.close()

    def recover(self):
        """Wait until every process of the stack that a test ended has been replaced."""
        until(lambda: self._ended.isdisjoint(self.stack.pids.values()))

    def client(self, name, address=None):
        key = name, address or self.stack.address
        if key not in self._clients:
            client = BlockingClient(key[1], self.stack.tokens[f"acme/{name}"])
            self._clients[key] = self._exits.enter_context(client)
        return self._clients[key]

    def new_account(self):
        return str(next(self._accounts))

    def submit(self, account, limit=LIMIT):
        return self.client("maker").submit("limit-change", request_for(account, limit))

    def records(self, *run_ids):
        return list(self.client("auditor").records(*run_ids))

    def holder(self, run_id, step):
        """The pid of the worker that last claimed this step."""
        return pid_of(select(self.records(run_id), "step.claimed", step)[-1])

    def closed(self, run_id):
        """The records of a run, once the audit agent has found their chain whole."""
        run = self.client("maker").wait(run_id)
        assert run.state == "finished", run
        [summary] = until(lambda: select(self.records(run_id), "run.summarized"))
        assert summary.data["fault"] is None
        return self.records(run_id)

    def applied_once(self, run_id, account, limit=LIMIT):
        records = self.closed(run_id)
        assert [it.data["stop_reason"] for it in select(records, "run.finished")] == ["approved"]
        assert limits_set(self, account) == [limit]
        return records

    def kill(self, pid, number=signal.SIGKILL):
        self._ended.add(pid)
        os.kill(pid, number)
        for process in self._extras.values():
            if process.pid == pid:
                process.wait()

    @contextmanager
    def frozen(self, pid):
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            if pid not in self._ended:
                os.kill(pid, signal.SIGCONT)

    @contextmanager
    def no_replacements(self):
        """A worker of the stack that dies within the block stays down until its end."""
        self._stall_file.touch()
        try:
            yield
        finally:
            self._stall_file.unlink()

    def replica(self, role, address=None):
        """The pid of a second worker for this role, which is started unless it is running."""
        name = f"{role}-replica"
        if not self._is_running(name):
            ready = self.folder / f"{name}.ready"
            ready.unlink(missing_ok=True)
            arguments = ["--role", role, "--app", "foureyes_examples.limit_change", "--ready-file", ready]
            settings = {
                "FOUREYES_ADDRESS": address or self.stack.address,
                "FOUREYES_TOKEN": self.stack.worker_tokens[role],
            }
            self._start_extra(name, ["worker", *arguments], settings, ready.exists)
        return self._extras[name].pid

    def second_host(self):
        """The address and the pid of another host on the database, which is started unless it is running."""
        if not self._is_running("host-2"):
            self._port = free_port()
            settings = {"FOUREYES_DATABASE_URL": self.stack.database_url}
            arguments = ["host", "--listen", f"127.0.0.1:{self._port}"]
            self._start_extra("host-2", arguments, settings, lambda: ports.grpc_is_serving(self._port))
        return f"127.0.0.1:{self._port}", self._extras["host-2"].pid

    def end_extras(self):
        while self._extras:
            _end(self._extras.popitem()[1])

    def logs(self):
        files = [*self.folder.glob("*.log"), *(self.stack.folder / "logs").glob("*.log")]
        return {file.stem: file.read_text() for file in files}

    def _is_running(self, name):
        return name in self._extras and self._extras[name].poll() is None

    def _start_extra(self, name, arguments, settings, is_ready):
        self._extras[name] = self._spawn(name, ["foureyes_cli", *arguments], self._env | settings)
        until(lambda: is_ready() or not self._is_running(name))
        assert self._is_running(name), self.logs()[name]

    def _spawn(self, name, arguments, settings):
        with (self.folder / f"{name}.log").open("ab") as log:
            command = [sys.executable, "-m", *arguments]
            return subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)


def _end(process):
    process.kill()
    process.wait()
