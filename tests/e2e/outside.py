"""The model and the way to the bank. Both can stop a step at a known point, until the test lets it go."""

import http.client
import re
import threading
from collections import defaultdict, deque
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from foureyes_examples.limit_change.skills import PLAN_PROMPT, REVIEW_PROMPT, TRIAGE_PROMPT
from tests.support.scripted_model import calls, says

_ROLES = {TRIAGE_PROMPT: "triage", PLAN_PROMPT: "execute", REVIEW_PROMPT: "approve"}


class Hold:
    def __init__(self):
        self.reached = threading.Event()
        self.released = threading.Event()

    def wait(self):
        assert self.reached.wait(60), "no step reached the hold"

    def release(self):
        self.released.set()


class Holds:
    """Each hold stops the next call that passes its point, and only that one."""

    def __init__(self):
        self._waiting = defaultdict(deque)
        self._all = []

    def at(self, *point):
        hold = Hold()
        self._all.append(hold)
        self._waiting[point].append(hold)
        return hold

    def pass_through(self, *point):
        with suppress(IndexError):
            hold = self._waiting[point].popleft()
            hold.reached.set()
            hold.released.wait()

    def release_all(self):
        self._waiting.clear()
        while self._all:
            self._all.pop().release()


def review(decision, justification="It meets the policy.", required_changes=()):
    return says(
        {
            "citations": ["policy:2", "plan.new"],
            "decision": decision,
            "justification": justification,
            "required_changes": required_changes,
        }
    )


class Answers:
    """A `ScriptedModel`'s `respond`: a sound model, unless scripted. Its holds are at (role, account)."""

    def __init__(self, holds):
        self._holds = holds
        self._scripts = defaultdict(deque)

    def script(self, role, account, *replies):
        self._scripts[role, account].extend(replies)

    def __call__(self, request):
        role = next(role for prompt, role in _ROLES.items() if request.system.startswith(prompt))
        text = re.search(r'<data name="request">\n(.*)\n', request.messages[1]["content"])[1]
        account, amount = re.search(r"account (\d+) to \$([\d,]*\d)", text).groups()
        script = self._scripts[role, account]
        reply = script.popleft() if script else _sound_reply(request, role, account, amount)
        self._holds.pass_through(role, account)
        return reply


def _sound_reply(request, role, account, amount):
    change = {"account": account, "new": {"amount": amount.replace(",", ""), "currency": "USD"}}
    if role == "approve":
        return review("approve")
    if role == "triage":
        triage = {"in_scope": True, "category": "limit_change", "reason": "It asks for one."}
        return says({**triage, **change, "citations": ["request"]})
    if request.body.get("tools") and request.messages[-1]["role"] != "tool":
        return calls("lookup_account", account=account)
    return says({"steps": ["Set the limit."], "risks": ["Fraud."], **change})


class BankProxy(ThreadingHTTPServer):
    """Its holds are at ("before write", account), ("after write", account) and ("after lookup",)."""

    request_queue_size = 128

    def __init__(self, bank_port, holds):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.bank_port = bank_port
        self.holds = holds
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.writes = defaultdict(list)
        """By account, the idempotency key and the status of each write that the bank answered."""
        self.lookups = defaultdict(list)
        """By key, the status of each lookup."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Forward(BaseHTTPRequestHandler):
    def do_GET(self):
        answer, body = self._ask_bank(None)
        if "/changes/" in self.path:
            self.server.lookups[unquote(self.path.rpartition("/")[2])].append(answer.status)
            self.server.holds.pass_through("after lookup")
        self._reply(answer, body)

    def do_PUT(self):
        account, sent = self.path.split("/")[3], self.rfile.read(int(self.headers["Content-Length"]))
        self.server.holds.pass_through("before write", account)
        answer, body = self._ask_bank(sent)
        self.server.writes[account].append((self.headers["Idempotency-Key"], answer.status))
        self.server.holds.pass_through("after write", account)
        self._reply(answer, body)

    def _ask_bank(self, body):
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.bank_port, timeout=30)) as bank:
            bank.request(self.command, self.path, body, dict(self.headers))
            answer = bank.getresponse()
            return answer, answer.read()

    def _reply(self, answer, body):
        with suppress(ConnectionError):  # the worker may have been killed meanwhile
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
